import asyncio
import contextlib
import contextvars
import gc
import inspect
import io
import json
import time

import pytest
from opentelemetry import trace

import otel_evals as oe


@oe.observe
def helper():
    return "helped"


@oe.observe
def replay(items):
    yield from items


@oe.observe
async def areplay(items):
    for item in items:
        yield item


async def drain(stream):
    return [item async for item in stream]


@pytest.fixture(autouse=True)
def nothing_is_logged(caplog):
    yield
    assert caplog.get_records("call") == []


@pytest.mark.parametrize(
    "read", [lambda t: list(replay(t)), lambda t: asyncio.run(drain(areplay(t)))]
)
def test_every_token_is_recorded_with_its_place_and_time(traced, read):
    tokens = [f"wörd{n}😀 " for n in range(2500)]
    assert read(tokens) == tokens
    assert traced.one("output") == "".join(tokens)
    assert traced.one("token_count, stopped, ttft_ms >= 0", "streams") == (2500, False, True)
    texts, times = zip(*traced.rows("text, epoch_us(time)", "tokens", "token_index"), strict=True)
    assert list(texts) == tokens
    assert list(times) == sorted(times)


def test_time_to_first_token_ignores_empty_items(traced):
    @oe.observe
    def slow():
        yield ""
        time.sleep(0.05)
        yield "a"

    list(slow())
    assert traced.one("token_count, ttft_ms >= 50", "streams") == (1, True)


def test_bytes_are_decoded_across_items(traced):
    pieces = [bytes([byte]) for byte in "né東".encode()]
    assert list(replay(pieces)) == pieces
    assert traced.one("output") == "né東"


def test_other_items_are_recorded_as_a_list_in_order(traced):
    list(replay([{"step": 1}, "a", "b", 7, b"\xff\xd8"]))
    assert json.loads(traced.one("output")) == [{"step": 1}, "ab", 7, "<2 bytes>"]


def test_text_hook_reads_other_shapes(traced):
    items = [{"piece": "a"}, {"done": True}, {"piece": "b"}]
    assert list(oe.observe(text=lambda item: item.get("piece"))(lambda: iter(items))()) == items
    assert traced.one("output") == "ab"


def test_endless_output_is_cut_but_counted(traced):
    list(replay(["x" * 1000] * 1500))
    output = traced.one("output")
    assert len(output) <= 1_000_000
    assert output.endswith("[cut from 1500000 characters]")
    assert traced.one("token_count", "streams") == 1500


def test_caller_that_breaks_ends_the_span_with_what_it_got(traced):
    for _ in replay("abc"):
        break
    assert traced.one("output, status") == ("a", "ok")


def test_generator_keeps_send_throw_close_and_its_return_value(traced):
    closed = []

    @oe.observe
    def talk():
        try:
            heard = yield "ready"
            try:
                yield heard
            except ValueError:
                yield "caught"
            return "result"
        finally:
            closed.append(helper())

    stream = talk()
    assert inspect.isgenerator(stream)
    assert [next(stream), stream.send("echo"), stream.throw(ValueError())] == [
        *("ready", "echo", "caught")
    ]
    with pytest.raises(StopIteration, match="result"):
        next(stream)
    stream = talk()
    next(stream)
    stream.close()
    assert closed == ["helped"] * 2
    assert traced.rows("name, parent_span_id is null") == [("talk", True), ("helper", False)] * 2


def test_async_generator_keeps_asend_athrow_and_aclose(traced):
    closed = []

    @oe.observe
    async def talk():
        try:
            yield (yield "ready")
        except ValueError:
            yield "caught"
        finally:
            await asyncio.sleep(0)
            closed.append(True)

    async def main():
        stream = talk()
        assert inspect.isasyncgen(stream)
        said = [await anext(stream), await stream.asend("echo"), await stream.athrow(ValueError())]
        await stream.aclose()
        return said, list(closed)

    assert asyncio.run(main()) == (["ready", "echo", "caught"], [True])
    assert traced.one("output, status") == ("readyechocaught", "ok")


def test_wrong_arguments_fail_at_the_call(traced):
    with pytest.raises(TypeError):
        replay()


def test_failure_in_mid_stream_keeps_the_text_so_far(traced):
    @oe.observe
    def broken():
        yield "a"
        raise OSError("reset")

    with pytest.raises(OSError, match="reset"):
        list(broken())
    assert traced.one("output, status") == ("a", "error")


def test_callers_work_between_items_is_not_the_generators_child(traced):
    @oe.observe
    def stream():
        with oe.span("inside"):
            yield "a"
            oe.observe(name="nested")(lambda: None)()
            yield "b"

    with oe.span("caller"):
        for _ in stream():
            helper()
    expected = {"stream": "caller", "inside": "stream", "nested": "inside", "helper": "caller"}
    assert traced.parents() == {"caller": None, **expected}


def test_generators_parent_is_the_span_that_called_it(traced):
    with oe.span("maker"):
        stream = replay("ab")
    with oe.span("reader"):
        list(stream)
    assert traced.parents()["replay"] == "maker"


def test_apps_context_variables_behave_as_in_any_generator(traced):
    variable = contextvars.ContextVar("variable")

    @oe.observe
    def stream():
        yield "a"
        variable.set(variable.get() + 1)
        yield "b"

    items = stream()
    next(items)
    variable.set(1)
    next(items)
    assert variable.get() == 2


@pytest.mark.parametrize("ending", ["another task", "collected", "loop's end"])
@pytest.mark.parametrize("inner_span", [oe.span, trace.get_tracer("other").start_as_current_span])
def test_async_generator_left_early_disturbs_no_context(traced, ending, inner_span):
    kept = []

    @oe.observe
    async def stream():
        with inner_span("inside"):
            try:
                yield "a"
                yield "b"
            finally:
                await asyncio.sleep(0)

    async def main():
        with oe.span("caller"):
            kept.append(stream())
            await anext(kept[0])
            if ending == "another task":
                await asyncio.create_task(kept[0].aclose())
            elif ending == "collected":
                kept.clear()
                await asyncio.sleep(0.01)
            helper()

    asyncio.run(main())
    expected = {"caller": None, "stream": "caller", "inside": "stream", "helper": "caller"}
    assert traced.parents() == expected
    assert traced.rows("output, status")[1] == ("a", "ok")


def test_returned_generator_keeps_its_functions_span_open(traced):
    def tokens():
        yield "a"
        yield helper()

    stream = oe.observe(name="ask")(lambda: tokens())()
    assert inspect.isgenerator(stream)
    assert list(stream) == ["a", "helped"]
    assert traced.rows("name, output") == [("ask", "ahelped"), ("helper", "helped")]
    assert traced.parents()["helper"] == "ask"


def test_async_generator_returned_by_a_coroutine_is_followed(traced):
    @oe.observe
    async def ask():
        return areplay.__wrapped__("ab")

    async def main():
        return await drain(await ask())

    assert asyncio.run(main()) == ["a", "b"]
    assert traced.one("output") == "ab"


def test_returned_stream_that_is_never_read_still_ends_its_span(traced):
    oe.observe(name="generator")(lambda: (c for c in "ab"))()
    oe.observe(name="iterator")(lambda: iter("ab"))()
    gc.collect()
    assert traced.rows("name") == [("generator",), ("iterator",)]


def test_returned_iterator_keeps_its_class_and_attributes(traced):
    class Tokens:
        model = "tiny"

        def __init__(self):
            self.left = ["b", "a"]

        def __iter__(self):
            return self

        def __next__(self):
            if not self.left:
                raise StopIteration
            return self.left.pop()

    stream = oe.observe(lambda: Tokens())()
    assert isinstance(stream, Tokens)
    assert (stream.model, list(stream)) == ("tiny", ["a", "b"])
    assert traced.one("output") == "ab"


def test_returned_iterator_may_serve_both_kinds_of_loop(traced):
    class Either:
        def __init__(self):
            self.left = ["b", "a"]

        def __iter__(self):
            return self

        __aiter__ = __iter__

        def __next__(self):
            if not self.left:
                raise StopIteration
            return self.left.pop()

        async def __anext__(self):
            if not self.left:
                raise StopAsyncIteration
            return self.left.pop()

    stream = oe.observe(lambda: Either())

    async def main():
        return [item async for item in stream()]

    assert list(stream()) == asyncio.run(main()) == ["a", "b"]
    assert traced.rows("output") == [("ab",), ("ab",)]


def test_returned_generator_that_has_started_takes_send_at_once(traced):
    def doubler():
        text = yield
        while True:
            text = yield text * 2

    items = doubler()
    next(items)
    followed = oe.observe(lambda: items)()
    assert followed.send("a") == "aa"
    followed.close()
    assert traced.one("output") == "aa"


def test_returned_iterator_goes_on_after_an_error_or_a_timeout(traced):
    numbers = oe.observe(lambda: map(int, "x12"))()
    with pytest.raises(ValueError):
        next(numbers)
    assert list(numbers) == [1, 2]

    class Inbox(asyncio.Queue):
        __anext__ = asyncio.Queue.get

    async def main():
        inbox = oe.observe(lambda: Inbox())()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(anext(inbox), 0.01)
        inbox.put_nowait("late")
        return await anext(inbox)

    assert asyncio.run(main()) == "late"


def test_returned_file_is_left_alone(traced):
    file = io.StringIO("line")
    assert oe.observe(lambda: file)() is file
    assert traced.one("output") == '"<StringIO>"'


def test_observed_generator_can_be_a_context_manager(traced):
    @contextlib.contextmanager
    @oe.observe
    def resource():
        yield 5

    with pytest.raises(KeyError), resource() as value:
        raise KeyError(value)
    assert traced.one("status") == "error"


def test_dropping_a_returned_generator_leaves_it_to_its_other_readers(traced):
    shared = (letter for letter in "abc")
    get = oe.observe(lambda: shared)
    assert [next(get()), next(get())] == ["a", "b"]
    stream = get()
    next(stream)
    stream.close()
    assert inspect.getgeneratorstate(shared) == inspect.GEN_CLOSED
    assert traced.rows("output") == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize("is_closed", [True, False])
def test_block_left_open_in_an_unobserved_generator_does_not_keep_the_context(traced, is_closed):
    async def stream():
        with oe.span("inside"):
            yield "a"

    async def main():
        items = stream()
        with oe.span("caller"):
            await anext(items)
            if is_closed:
                await asyncio.create_task(items.aclose())
                helper()
        oe.observe(name="after")(len)("")

    asyncio.run(main())
    expected = {"caller": None, "inside": "caller", "after": None}
    assert traced.parents() == expected | ({"helper": "caller"} if is_closed else {})
