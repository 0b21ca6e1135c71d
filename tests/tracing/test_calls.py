import asyncio
import contextvars
import functools
import inspect
import json
import pickle
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pydantic
import pytest
from opentelemetry import trace

import otel_evals as oe
from otel_evals.errors import InvalidInput
from otel_evals.tracing import scopes


@oe.observe
def helper(value=None):
    return value


@oe.observe
def letters():
    yield from "abc"


def test_call_records_its_arguments_by_name_and_its_result(traced):
    @oe.observe(kind="tool")
    def add(a, /, b, *more, scale=1, **options):
        return {"sum": (a + b + sum(more)) * scale}

    assert add(1, 2, 3, scale=2, self="me") == {"sum": 12}
    name, kind, status, given, output = traced.one("name, kind, status, input, output")
    assert (name, kind, status, output) == ("add", "tool", "ok", '{"sum":12}')
    assert json.loads(given) == {"a": 1, "b": 2, "more": [3], "scale": 2, "self": "me"}


def test_every_kind_of_function_keeps_its_kind_and_signature():
    def plain(a: int, b: str = "x") -> str:
        """Docs."""

    async def coroutine(a: int, *, b=2): ...

    def generator(a: int):
        yield

    async def async_generator(a: int):
        yield

    checks = (
        inspect.isfunction,
        inspect.iscoroutinefunction,
        inspect.isgeneratorfunction,
        inspect.isasyncgenfunction,
        inspect.signature,
        inspect.getdoc,
        inspect.getsource,
        inspect.get_annotations,
        lambda function: (function.__name__, function.__qualname__, function.__module__),
    )
    for function in (plain, coroutine, generator, async_generator):
        for observed in (oe.observe(function), oe.observe(oe.observe(function))):
            assert [check(observed) for check in checks] == [check(function) for check in checks]


def test_methods_of_every_kind_work_in_either_order_and_omit_the_receiver(traced):
    class Bot(pydantic.BaseModel):
        secret_sauce: str = "hidden"

        @oe.observe
        def method(self, q):
            return q

        @oe.observe
        def stream(self, q):
            yield q

        @oe.observe
        @classmethod
        def outer_class(cls, q):
            return cls.__name__

        @classmethod
        @oe.observe
        def inner_class(cls, q):
            yield cls.__name__

        @oe.observe
        @staticmethod
        def outer_static(q):
            return q

        @staticmethod
        @oe.observe
        def inner_static(q):
            return q

    bot = Bot()
    assert [bot.method("q"), *bot.stream("q"), bot.outer_static("q"), Bot.inner_static("q")] == [
        "q"
    ] * 4
    assert [bot.outer_class("q"), *Bot.inner_class("q")] == ["Bot", "Bot"]
    assert inspect.isgeneratorfunction(bot.stream)
    assert traced.rows("input") == [('{"q":"q"}',)] * 6


def test_partials_and_callable_objects_are_traced(traced):
    class Agent:
        async def __call__(self, q):
            await asyncio.sleep(0)
            return helper(q)

    def repeat(text, times):
        yield from [text] * times

    assert asyncio.run(oe.observe(Agent())("hi")) == "hi"
    assert list(oe.observe(functools.partial(repeat, "a"))(2)) == ["a", "a"]
    assert traced.rows("name, output") == [("Agent", "hi"), ("helper", "hi"), ("repeat", "aa")]
    assert traced.parents()["helper"] == "Agent"


def test_exception_is_recorded_and_reaches_the_caller_unchanged(traced):
    error = KeyError("no such order")

    @oe.observe
    def fail():
        raise error

    with pytest.raises(KeyError) as caught:
        fail()
    assert caught.value is error
    status, message = traced.one("status, error")
    assert status == "error"
    assert "KeyError" in message and "no such order" in message


def test_exception_that_cannot_be_printed_still_reaches_the_caller(traced):
    class Unprintable(Exception):
        def __str__(self):
            raise RuntimeError

    with pytest.raises(Unprintable), oe.span("block"):
        raise Unprintable
    assert traced.one("status") == "error"


def test_runaway_recursion_is_the_apps_own_error_and_tracing_goes_on(traced):
    @oe.observe
    def forever():
        forever()

    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 200)
    try:
        with pytest.raises(RecursionError):
            forever()
    finally:
        sys.setrecursionlimit(limit)
    helper()
    assert traced.rows("name, parent_span_id")[-1] == ("helper", None)


def test_concurrent_coroutines_keep_their_own_parents(traced):
    @oe.observe
    async def inner(n):
        await asyncio.sleep(0.001 * (n % 3))

    @oe.observe
    async def outer(n):
        await asyncio.gather(inner(n), asyncio.to_thread(helper, n))

    async def main():
        await asyncio.gather(*map(outer, range(20)))

    asyncio.run(main())
    traces = {}
    for trace_id, given in traced.rows("trace_id, input"):
        traces.setdefault(trace_id, []).extend(json.loads(given).values())
    assert sorted(traces.values()) == [[n] * 3 for n in range(20)]


def test_timed_out_coroutine_is_an_error(traced):
    @oe.observe
    async def slow():
        await asyncio.sleep(60)

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(slow(), 0.05))
    assert traced.one("status") == "error"


def test_threads_lose_nothing_and_join_a_trace_through_a_copied_context(traced):
    threads = [threading.Thread(target=lambda: list(map(helper, range(200)))) for _ in range(8)]
    for thread in threads:
        thread.start()
    with oe.span("root"), ThreadPoolExecutor() as pool:
        pool.submit(contextvars.copy_context().run, oe.observe(len), "abc").result()
    for thread in threads:
        thread.join()
    assert traced.one("count(*), count(distinct trace_id)") == (1602, 1601)
    assert traced.parents()["len"] == "root"


def test_seeding_random_neither_repeats_ids_nor_is_disturbed(traced):
    drawn = set()
    for _ in range(2):
        random.seed(1)
        helper()
        drawn.add(random.random())
    assert drawn == {random.Random(1).random()}
    assert traced.one("count(distinct trace_id)") == 2


def test_annotations_fill_their_columns_and_outrank_what_is_inferred(traced):
    @oe.observe(kind="llm", tags=["beta"])
    def ask(question):
        oe.annotate(model="gpt-4o-mini", input_tokens=1000, output_tokens=10, cached_tokens=200)
        oe.annotate(output="shorter", tags="urgent", metadata={"a": 1})
        oe.annotate(metadata={"b": 2})
        return "the whole answer"

    with oe.span("chat", session_id=7, user_id="ann"):
        ask("why?")
    columns = "session_id, user_id, model, input_tokens, cached_tokens, output, tags, cost_usd > 0"
    assert traced.rows(columns)[1] == (
        *("7", "ann", "gpt-4o-mini", 1000, 200, "shorter"),
        *('["beta","urgent"]', True),
    )
    assert traced.one("session_id, user_id, input_tokens", "traces") == ("7", "ann", 1000)
    assert '\\"a\\":1,\\"b\\":2' in traced.rows("attributes::varchar")[1][0]


def test_retriever_results_become_documents(traced):
    oe.observe(kind="retriever")(lambda q: [{"id": "faq", "content": "Returns take a week."}])("q")
    assert "Returns take a week." in traced.one("documents::varchar")


def test_opentelemetrys_api_reaches_the_observed_span(traced):
    with oe.span("outer"):
        trace.get_current_span().set_attribute("shop.order", 12)
        with trace.get_tracer("other").start_as_current_span("foreign"):
            helper()
    assert traced.parents() == {"outer": None, "foreign": "outer", "helper": "foreign"}
    assert traced.rows("attributes ->> '$.\"shop.order\"'")[0] == ("12",)


def test_scores_attach_now_or_later(traced):
    with oe.span("chat") as span:
        oe.score("length", 0.5)
        assert oe.current_trace_id() == span.trace_id
    oe.flush()
    oe.score("helpful", False, trace_id=span.trace_id, reasoning="Wrong size.", source="human")
    oe.score("mood", "calm", trace_id=span.trace_id.upper(), span_id=span.span_id)
    columns = "name, trace_id, span_id, value, label, passed, reasoning, source"
    assert traced.rows(columns, "scores", "name") == [
        ("helpful", span.trace_id, None, 0, None, False, "Wrong size.", "human"),
        ("length", span.trace_id, None, 0.5, None, None, None, "external"),
        ("mood", span.trace_id, span.span_id, None, "calm", None, None, "external"),
    ]


def test_session_can_be_scored(traced):
    oe.score("resolved", True, session_id="s1")
    assert traced.one("session_id, trace_id, passed", "scores") == ("s1", None, True)


@pytest.mark.parametrize(
    "arguments",
    [{"value": float("nan")}, {"value": [1]}, {}, {"value": 1, "trace_id": "abc"}],
)
def test_bad_score_is_refused(traced, arguments):
    with oe.span("chat"), pytest.raises(InvalidInput):
        oe.score("helpful", **arguments)


def test_misuse_fails_where_it_is_written():
    with pytest.raises(TypeError, match="sesion_id"):
        oe.span("chat", sesion_id=1)
    with pytest.raises(InvalidInput, match="guard"):
        oe.observe(guard=3)
    with pytest.raises(InvalidInput, match="function"):
        oe.observe(dict)


def test_without_init_nothing_is_recorded_or_wrapped(project):
    with oe.span("block") as span:
        span.annotate(output="x")
        oe.annotate(user_id="ann")
        oe.score("helpful", 1)
        assert helper(1) == 1
        assert letters().gi_code is letters.__wrapped__.__code__
        assert oe.current_trace_id() is None
    project.init()
    assert project.rows("name") == []


def test_observed_functions_can_be_pickled(traced):
    @oe.observe
    def local(n):
        return n + 1

    @oe.observe
    def local_stream():
        yield "a"

    assert pickle.loads(pickle.dumps(helper))(1) == 1
    assert list(pickle.loads(pickle.dumps(letters))()) == ["a", "b", "c"]
    assert cloudpickle.loads(cloudpickle.dumps(local))(1) == 2
    assert list(cloudpickle.loads(cloudpickle.dumps(local_stream))()) == ["a"]
    assert len(traced.rows("name")) == 4


def test_experiment_item_is_a_trace_of_its_own(traced):
    with oe.span("caller"), scopes.item_trace("item", "e1"):
        helper()
        trace.get_tracer("other").start_span("foreign").end()
    assert traced.parents() == {"caller": None, "item": None, "helper": "item", "foreign": "item"}
    assert traced.rows("experiment_id") == [(None,), ("e1",), ("e1",), ("e1",)]


def test_judges_calls_are_marked(traced):
    with scopes.judging():
        helper()
        trace.get_tracer("other").start_span("foreign").end()
    helper()
    assert traced.rows("coalesce(is_judge, false)") == [(True,), (True,), (False,)]


def test_model_calls_arguments_give_its_model_and_messages(traced):
    @oe.observe(kind="llm")
    def ask(messages, model="gpt-4o"):
        return "Hello."

    ask([{"role": "user", "content": "Hi there"}])
    assert traced.one("model, messages like '%Hi there%'") == ("gpt-4o", True)


def test_span_that_is_open_across_a_second_init_is_kept(traced, tmp_path):
    with oe.span("open"):
        oe.init(traced.collector.url, "another-token", traced.project)
    assert traced.one("name") == "open"
