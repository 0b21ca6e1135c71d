import asyncio
import functools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import BaseModel

import otel_evals as oe
from otel_evals.errors import InvalidInput
from otel_evals.evaluators import BaseEvaluator, EvaluationResult
from otel_evals.streaming import StreamingEvaluator
from otel_evals.tasks import (
    CallChatbotServerTask,
    ColumnSchema,
    DatasetSchema,
    DataType,
    DelegateTask,
    Task,
    TaskRegistry,
    TaskResult,
)
from tests.mock_llm import MockLLM


def run(dataset, task, *evaluators, **options):
    result = oe.evaluate(dataset, task, evaluators, quiet=True, **options)
    return [one.experiment_item for one in result.results]


def filled(dataset, *inputs):
    dataset.insert({"inputs": one} for one in inputs)
    return dataset


async def coroutine(word):
    await asyncio.sleep(0)
    return f"{word}!"


def generator(word):
    yield from (word, "!")


async def async_generator(word):
    for token in (word, "!"):
        yield {"choices": [{"delta": {"content": token}}]}


class Callable:
    async def __call__(self, word):
        return f"{word}!"


def without_wraps(function):
    return lambda *args, **kwargs: function(*args, **kwargs)


TASKS = {
    "decorated without wraps": without_wraps(lambda inputs, extras: inputs["word"] + extras["end"]),
    "all three": lambda inputs, extras, metadata: (
        inputs["word"] + extras["end"] * metadata["times"]
    ),
    "a subset": lambda extras, inputs: inputs["word"] + extras["end"],
    "the rest as keywords": lambda inputs, **rest: inputs["word"] + rest["extras"]["end"],
    "input keys": lambda word, /, unused=None: f"{word}!",
    "an extra by name": lambda word, end: word + end,
    "coroutine": coroutine,
    "returns a coroutine": lambda word: coroutine(word),
    "generator": generator,
    "async generator": async_generator,
    "object": Callable(),
    "partial": functools.partial(lambda word, end: word + end, end="!"),
    **{f"observed {f.__name__}": oe.observe(f) for f in (coroutine, generator, async_generator)},
}


@pytest.mark.parametrize("form", TASKS)
def test_every_form_of_function_is_replayed_as_it_is(dataset, form):
    item = {"inputs": {"word": "hi"}, "extras": {"end": "!"}, "metadata": {"times": 1}}
    dataset.insert([item])
    [done] = run(dataset, TASKS[form])
    assert (done.status, done.output, done.outputs) == ("success", "hi!", {"output": "hi!"})
    spans = oe.sql("SELECT output FROM spans WHERE trace_id = ?", [done.trace_id]).rows
    assert spans == [("hi!",)] * (2 if form.startswith("observed") else 1)


def test_annotations_say_how_text_cells_are_read(dataset):
    class Order(BaseModel):
        size: int

    def task(code: str, n: int, ok: bool, turns: list[str], order: Order, limit: float = 0.5):
        turns.append("changed")
        return [code, n, ok, turns, order.size, limit]

    cells = {"code": "007", "n": "007", "ok": "TRUE", "turns": '["a"]', "order": '{"size": 2}'}
    done = run(filled(dataset, cells | {"limit": ""}), task, repetitions=2)
    assert [one.output for one in done] == [["007", 7, True, ["a", "changed"], 2, 0.5]] * 2


def test_every_row_is_checked_before_the_first_call(dataset):
    calls = []
    filled(dataset, {"question": "a"}, {"question": "b"}, {"qestion": "c"})
    with pytest.raises(InvalidInput, match=r"1 of the 3 items(?s:.*)Item 3 .*mean 'qestion'"):
        run(dataset, lambda question: calls.append(question))
    assert not calls
    assert not [*oe.Experiment.list(dataset_id=dataset.id)]


@pytest.mark.parametrize("stop_message", [None, " [stopped]"])
def test_a_stopped_stream_is_scored_on_its_safe_text(dataset, stop_message):
    @oe.observe(guard=StreamingEvaluator.for_safety(), stop_message=stop_message)
    def leak(word):
        yield from (f"{word} ", "is ", "4111 1111 ", "1111 1111", " today")

    seen = []
    filled(dataset, {"word": "It"})
    result = oe.evaluate(dataset, leak, [lambda output: seen.append(output)], quiet=True)
    done = result.results[0].experiment_item
    assert (done.status, result.summary.stopped) == ("stopped", 1)
    assert done.stop_reason
    assert seen == [done.output]
    assert "It is ".startswith(done.output)


@TaskRegistry.register("count_turns")
class CountTurns(Task):
    def __init__(self, config):
        super().__init__()
        self.config = config

    @property
    def name(self):
        return "count_turns"

    @property
    def required_schema(self):
        turn = {"role": ColumnSchema(name="role", types=[DataType.STRING], required=True)}
        return DatasetSchema(
            columns={"input": ColumnSchema("input", [DataType.LIST], nested_schema=turn)}
        )

    def execute(self, dataset_row):
        if not dataset_row["input"]:
            return TaskResult(dataset_row=dataset_row, output=None, error="No turns")
        return TaskResult(dataset_row, len(dataset_row["input"]), metadata={"config": self.config})


class SeesTheResult(BaseEvaluator):
    def evaluate(self, task_result):
        return EvaluationResult(
            score=task_result.output,
            explanation=repr((task_result.dataset_row, task_result.metadata)),
        )


def test_a_task_class_reads_json_cells_by_its_schema(dataset):
    filled(dataset, {"input": '[{"role": "user"}]'}, {"input": "[]"})
    good, bad = oe.evaluate(dataset, "count_turns", [SeesTheResult()], quiet=True).results
    assert (good.scores[0].value, good.experiment_item.metadata) == (1, {"config": {}})
    assert good.scores[0].reasoning == repr(({"input": [{"role": "user"}]}, {"config": {}}))
    assert (bad.experiment_item.error_message, bad.scores) == ("No turns", [])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({}, "'input' is missing"),
        ({"input": "[oops"}, "is not JSON"),
        ({"input": 3}, "must be list"),
        ({"input": '[{"role": "a"}, {"rol": "b"}]'}, r"'input\[1\].role' is missing. Did you mean"),
    ],
)
def test_a_row_that_breaks_the_schema_is_a_value_error(row, message):
    with pytest.raises(ValueError, match=message):
        CountTurns({}).validate_input(row)


@pytest.fixture
def service():
    """Refuses its first request, sets a cookie, and never answers one that says `hang`."""
    requests, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            requests.append((self.path, self.headers, body))
            if "hang" in body:
                return over.wait()
            self.send_response(503 if len(requests) == 1 else 200)
            self.send_header("set-cookie", "session=1")
            self.send_header("retry-after", "0")
            self.end_headers()
            return self.wfile.write(b'{"response": "Sunny", "other": 1}')

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        over.set()
        server.shutdown()


def test_the_chatbot_task_retries_and_passes_on_the_trace(dataset, service, monkeypatch):
    url, requests = service
    monkeypatch.setenv("CHATBOT_SERVER_URL", url)
    turns = [{"role": "user", "content": "Weather?"}]
    task = CallChatbotServerTask(headers={"x-key": "k"})
    [done] = run(filled(dataset, {"input": json.dumps(turns)}), task)
    [_, (path, headers, body)] = requests
    assert (done.output, path) == ("Sunny", "/execute")
    assert body == {"agent_id": "default", "conversation": turns}
    assert (headers["x-key"], headers["cookie"]) == ("k", None)
    assert headers["traceparent"] == f"00-{done.trace_id}-{done.span_id}-01"


def test_the_delegate_task_posts_the_object_and_gives_up_in_time(dataset, service):
    url, requests = service
    [done] = run(filled(dataset, {"input": '{"k": 1}'}), DelegateTask(url))
    assert (requests[-1][::2], done.output["other"]) == (("/delegate", {"k": 1}), 1)
    dataset.insert([{"inputs": {"input": {"hang": 1}}}], replace=True)
    [late] = run(dataset, DelegateTask(url, timeout_s=0.1, max_retries=0))
    assert late.status == "failed"


def test_a_service_task_without_an_address_says_what_to_set(dataset):
    with pytest.raises(InvalidInput, match="Set DELEGATE_SERVICE_URL"):
        run(dataset, "delegate")


def test_the_sentiment_task_asks_a_model_and_records_its_call(dataset, monkeypatch):
    with MockLLM() as llm:
        for name, value in llm.env.items():
            monkeypatch.setenv(name, value)
        llm.script("Positive.", "Hard to say")
        filled(dataset, {"input": "Lovely"}, {"input": "Hm"})
        result = oe.evaluate(dataset, "classify_sentiment", max_workers=1, quiet=True)
    clear, unclear = (one.experiment_item for one in result.results)
    assert (clear.output, unclear.status) == ("positive", "failed")
    assert result.summary.usage.input_tokens > 0
