import asyncio
import contextlib
import gc
import itertools
import re

import anyio
import cloudpickle
import pytest
from hypothesis import given
from hypothesis import strategies as st

import otel_evals as oe
from otel_evals import connection
from otel_evals.evaluators import PII
from otel_evals.streaming import StreamingEvaluator
from otel_evals.tracing import scopes
from tests.harness import eventually
from tests.mock_llm import Reply
from tests.tracing.clients import STREAMS, ask_anthropic, ask_openai, read

SAFE = "Here is the card that you asked for: "
LEAK = ["Here is the card ", "that you asked for: 41", "11 1111 ", "1111 1111", " as promised."]
MORE = [" And so on."] * 2000


@pytest.fixture
def collector(locked):
    return locked


def in_process():
    guard = StreamingEvaluator()
    guard.add_eval("pii", PII())
    return guard


@pytest.fixture(params=["policy", "in process"])
def guard(request):
    return "no-pii" if request.param == "policy" else in_process()


def run(style, tokens, shown, **options):
    """Read an observed stream into `shown`, where None marks that the source was closed."""

    def source():
        try:
            yield from tokens
        finally:
            shown.append(None)

    async def asource():
        for token in (made := source()):
            try:
                yield token
            except GeneratorExit:
                made.close()
                raise

    async def drain(stream):
        async for item in stream:
            shown.append(item)

    function = asource if "async" in style else source
    stream = oe.observe(**options)((lambda: function()) if "returned" in style else function)()
    if "async" in style:
        asyncio.run(drain(stream))
    else:
        for item in stream:
            shown.append(item)


def text(shown):
    return "".join(filter(None, shown))


@contextlib.contextmanager
def no_collection():
    """The garbage collector would close a forgotten connection too, some time."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


STYLES = ["sync", "async", "returned sync", "returned async"]


@pytest.mark.parametrize("style", STYLES)
def test_stop_hides_the_match_closes_the_source_and_is_recorded(traced, guard, style):
    shown = []
    with pytest.raises(oe.StreamStopped) as stop:
        run(style, itertools.chain(LEAK, itertools.cycle(MORE)), shown, guard=guard)
    assert SAFE.startswith(text(shown))
    assert text(shown).startswith("Here is the card")
    assert (stop.value.reason, stop.value.safe_text) == ("pii", text(shown))
    assert None in shown
    assert traced.one("output, status") == (text(shown), "ok")
    assert traced.one("stopped, stop_reason, released_chars", "streams") == (
        *(True, "pii", len(text(shown))),
    )


@pytest.mark.parametrize("style", STYLES)
def test_stop_message_takes_the_exceptions_place(traced, guard, style):
    shown = []
    run(style, LEAK[:-1], shown, guard=guard, stop_message="[withheld]")
    assert shown[-1] == "[withheld]"
    assert SAFE.startswith(text(shown[:-1]))


@pytest.mark.parametrize("style", STYLES)
def test_stream_that_passes_comes_out_item_for_item(traced, guard, style):
    tokens, shown = ["Your ", "", "ord", "er 12 ", "ships ", "today"], []
    run(style, tokens, shown, guard=guard)
    assert [item for item in shown if item is not None] == tokens
    assert traced.one("stopped, token_count", "streams") == (False, 5)


def test_guard_guards_without_init(project, guard, monkeypatch):
    for name, value in project.collector.env.items():
        monkeypatch.setenv(name, value)
    connection.use(None)
    for style in STYLES:
        shown = []
        with pytest.raises(oe.StreamStopped, match="pii"):
            run(style, LEAK, shown, guard=guard)
        assert SAFE.startswith(text(shown))


def test_guard_guards_a_copy_made_by_cloudpickle(traced):
    @oe.observe(guard="no-pii")
    def chat():
        yield from LEAK

    with pytest.raises(oe.StreamStopped):
        list(cloudpickle.loads(cloudpickle.dumps(chat))())


@given(st.lists(st.integers(0, 80), max_size=12), st.booleans())
def test_no_split_of_text_or_bytes_shows_any_of_the_match(cuts, as_bytes):
    whole = "Voilà, 東京: write to ann.lee@example.com for more."
    data = whole.encode() if as_bytes else whole
    pieces = [data[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), None])]
    shown = []
    with pytest.raises(oe.StreamStopped):
        run("sync", pieces, shown, guard=in_process())
    safe = data[: data.index(b"ann" if as_bytes else "ann")]
    assert safe.startswith(data[:0].join(filter(None, shown)))


@pytest.mark.parametrize("way", STREAMS)
def test_stop_closes_the_providers_connection_and_withholds_whole_chunks(traced, llm, way):
    llm.script(Reply(tokens=LEAK + MORE, token_delay_s=0.005))
    shown = []
    with no_collection():
        with pytest.raises(oe.StreamStopped):
            read(way, llm, oe.observe(guard=in_process()), shown)
        eventually(lambda: llm.requests[0].cut_off)
    assert text(shown) == LEAK[0]
    assert traced.root("output") == LEAK[0]


@pytest.mark.parametrize("way", STREAMS)
def test_stop_message_comes_in_the_providers_own_shape(traced, llm, way):
    llm.script(Reply(tokens=LEAK))
    shown = read(way, llm, oe.observe(guard=in_process(), stop_message="[withheld]"))
    assert text(shown) == LEAK[0] + "[withheld]"


def test_whole_results_are_guarded_too(traced, guard, llm):
    async def later(value):
        return value

    guarded, polite = oe.observe(guard=guard), oe.observe(guard=guard, stop_message="No.")
    assert guarded(str.strip)("All is well.") == asyncio.run(guarded(later)("All is well."))
    with pytest.raises(oe.StreamStopped):
        guarded(str.strip)(text(LEAK))
    assert asyncio.run(polite(later)(text(LEAK))) == "No."
    llm.answer = text(LEAK)
    for ask in (ask_openai, ask_anthropic):
        reply = polite(ask)(llm, stream=False).model_dump_json()
        assert "No." in reply
        assert not re.search(r"\b4111", reply)
    assert "4111" not in str(traced.rows("output"))


def test_unreadable_item_stops_unless_a_hook_reads_it_or_the_guard_may_fail_open(traced, guard):
    items, shown = [{"piece": "Fine."}], []
    with pytest.raises(oe.StreamStopped, match="text="):
        run("sync", items, shown, guard=guard)
    assert shown == [None]
    for options in ({"text": lambda item: item["piece"]}, {"fail_open": True}):
        shown = []
        run("sync", items, shown, guard=guard, **options)
        assert items[0] in shown


def test_unknown_policy_shows_nothing(traced):
    shown = []
    with pytest.raises(oe.StreamStopped, match="no-such"):
        run("sync", ["Fine. "] * 9, shown, guard="no-such")
    assert text(shown) == ""


def test_sources_failure_reaches_the_caller_without_the_held_text(traced, guard):
    def tokens():
        yield from LEAK[:3]
        raise OSError("reset")

    shown = []
    with pytest.raises(OSError, match="reset"):
        run("sync", tokens(), shown, guard=guard)
    assert SAFE.startswith(text(shown))
    assert traced.one("status") == "error"


def test_caller_that_leaves_still_has_the_violation_recorded(traced, guard):
    @oe.observe(guard=guard)
    def chat():
        yield "Here is the card that you asked for: 4111 1111 1111 1111"
        yield "."

    for _ in chat():
        break
    assert traced.rows("passed", "scores", "1") == [(False,)]


def test_cancelled_reader_still_has_the_violation_recorded(traced, guard):
    """Starlette ends a response in this way when its client disconnects."""

    @oe.observe(guard=guard)
    async def chat(scope):
        yield "Here is the card that you asked for: "
        yield "4111 1111 1111 1111"
        scope.cancel()
        await asyncio.sleep(60)

    async def main():
        with anyio.CancelScope() as scope:
            async for _ in chat(scope):
                pass
        await asyncio.to_thread(eventually, lambda: traced.rows("1", "scores", "1"), 10)

    asyncio.run(main())
    assert traced.rows("passed", "scores", "1") == [(False,)]


def test_guarded_generator_takes_thrown_errors_and_returns_its_value(traced):
    @oe.observe(guard=in_process())
    def chat():
        try:
            yield from itertools.repeat("Some words. ")
        except ValueError:
            yield "Caught."
        return "result"

    stream = chat()
    next(stream)
    rest = [stream.throw(ValueError())]
    with pytest.raises(StopIteration, match="result"):
        while True:
            rest.append(next(stream))
    assert rest[-1] == "Caught."


def test_private_streams_text_is_checked_but_not_stored(project, guard):
    project.init(capture=False)
    run("sync", LEAK, [], guard=guard, stop_message="")
    assert "card that" not in str([project.rows("*", table, "1") for table in ("spans", "chunks")])
    assert project.one("stopped", "streams")


def test_experiment_item_learns_of_a_stop_that_a_message_hid(traced):
    with scopes.item_trace("item", "e1") as item:
        run("sync", LEAK, [], guard=in_process(), stop_message="No.")
    assert item.stopped.reason == "pii"


@pytest.mark.parametrize("ask", [ask_openai, ask_anthropic])
def test_stop_closes_a_connection_behind_other_observed_functions(traced, llm, ask):
    @oe.observe
    def middle():
        for chunk in oe.observe(ask)(llm, stream=True):  # noqa: UP028
            yield chunk

    @oe.observe(guard=in_process(), stop_message="No.")
    def outer():
        for chunk in middle():  # noqa: UP028
            yield chunk

    llm.script(Reply(tokens=LEAK + MORE, token_delay_s=0.005))
    with no_collection():
        list(outer())
        eventually(lambda: llm.requests[0].cut_off)
    assert {"outer", "middle", ask.__name__} <= traced.parents().keys()


def test_each_of_several_summaries_is_checked(traced):
    events = [{"type": "response.output_text.done", "text": said} for said in (SAFE, text(LEAK))]
    shown = []
    with pytest.raises(oe.StreamStopped):
        run("sync", events, shown, guard=in_process())
    assert events[1] not in shown
