"""How long each page takes to answer at a million spans, and how a long trace feels in Chromium.

Every trace has a score, a fifth of the model calls are streams, and there are labels, a dataset
and twenty experiments. A figure is the median of five requests, each for another row where the page
is of one row. Each answer is checked for what it must show.
"""

import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from urllib.parse import urlencode

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks import report, workload
from benchmarks.report import Figure
from otel_evals import attributes as names
from otel_evals.tracing.chunks import Chunk
from otel_evals_collector.ingest.to_otlp import fill_attributes
from tests.harness import Collector
from tests.ingest import otlp
from tests.web import world
from tests.web.browser import chromium

GOAL_S = 0.3
ROUNDS = 5
LONG_TRACE = 5000
CHUNKS_A_STREAM = 5

EXPERIMENTS = """
import otel_evals as oe

dataset = oe.Dataset.create(name="sums")
sums = [({{"n": n}}, {{"twice": 2 * n}}) for n in range({items})]
dataset.insert([oe.NewDatasetItem(inputs=given, expected_outputs=due) for given, due in sums])

def correct(output, twice):
    return output.endswith(f" {{twice}}")

for wrong, name in zip(range(24, 4, -1), [*map(str, range(18)), "before", "after"]):
    def task(n):
        return "Twice that number, as far as I can tell, is " + str(2 * n + (n % wrong == 0))
    oe.evaluate(dataset=dataset, task=task, evaluators=[correct], name=name, quiet=True)
"""

# From a key press or a keystroke to the frame that shows its result.
IN_BROWSER = """async (action) => {
  const began = performance.now();
  const panel = document.querySelector("#span");
  if (action === "choose") {
    document.activeElement.dispatchEvent(new KeyboardEvent("keydown", {key: "j", bubbles: true}));
    while (panel.isConnected) await new Promise((done) => setTimeout(done));
  } else {
    const search = document.querySelector("#find-span");
    search.value = search.value ? "" : "step 49";
    search.dispatchEvent(new Event("input"));
  }
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return (performance.now() - began) / 1000;
}"""


def run(quick: bool) -> list[Figure]:
    spans = 20_000 if quick else 1_000_000
    with tempfile.TemporaryDirectory() as folder, Collector(folder) as collector:
        fill(collector, spans)
        assert collector.value("SELECT count(*) FROM spans") >= spans
        figures = [
            _seconds(f"Page: {name}", [_fetch(collector, *visit) for visit in visits], GOAL_S)
            for name, visits in pages(collector).items()
        ]
        return figures + _long_trace(collector)


def fill(collector: Collector, spans: int) -> None:
    draw, traces = random.Random(0), workload.traces(spans // 4)
    with ThreadPoolExecutor(1) as sender:
        sending = sender.submit(otlp.send, collector, *world.long_trace("default", LONG_TRACE))
        while batch := list(islice(traces, 1000)):
            made, scores = [span for trace in batch for span in trace], []
            for *_, call, root in batch:
                value = draw.random()
                scores.append(_score(root, "helpful", value, passed=value > 0.1))
                if draw.random() < 0.002:
                    scores.append(_score(root, "quality", round(value), source="human"))
                if draw.random() < 0.2:
                    made += _as_stream(call, root, stopped=draw.random() < 0.05)
            body = workload.request_of(made).SerializeToString()
            sending.result()
            sending = sender.submit(_send, collector, body, scores)
        sending.result()
    collector.script(EXPERIMENTS.format(items=spans // 1000))


def pages(collector: Collector) -> dict[str, list[tuple[str, str]]]:
    """For each page, the addresses to ask for, each with words that its answer must hold."""

    def some(select: str) -> list[list[str]]:
        return collector.sql(f"FROM ({select}) USING SAMPLE {ROUNDS} (reservoir, 1)")

    def fixed(path: str, words: str, **params: str) -> list[tuple[str, str]]:
        return [(f"{path}?{urlencode(params)}", words)] * ROUNDS

    traces = some("SELECT trace_id, session_id, start_time FROM traces WHERE name = 'answer'")
    # Words from the middle of one trace's prompt, which hardly another has.
    phrases = [
        collector.value("SELECT input[500:560] FROM traces WHERE trace_id = ?", [trace_id])
        for trace_id, *_ in traces
    ]
    dataset = collector.value("SELECT dataset_id FROM datasets")
    after = collector.value("SELECT experiment_id FROM experiments WHERE name = 'after'")
    row = "data-row"
    return {
        "overview": fixed("/", "helpful"),
        "traces": fixed("/traces", row),
        "traces, a later page": [(f"/traces?before={at[:26]}_f", row) for *_, at in traces],
        "traces by score": fixed("/traces", row, score="helpful", verdict="failed"),
        "traces by model": fixed("/traces", row, model="gpt-4o"),
        "traces by condition": fixed("/traces", row, where="duration_ms > 3000"),
        "traces by a common word": fixed("/traces", row, q="function"),
        "traces by a rare phrase": [(f"/traces?{urlencode({'q': q})}", row) for q in phrases],
        "one trace": [(f"/traces/{trace_id}", "ChatCompletion") for trace_id, *_ in traces],
        f"a trace of {LONG_TRACE:,} spans": fixed(_long_path(collector), f"step {LONG_TRACE - 1}"),
        "sessions": fixed("/sessions", row),
        "one session": [(f"/sessions/{session}", trace_id) for trace_id, session, _ in traces],
        "streams": fixed("/streams", row),
        "stopped streams": fixed("/streams", row, outcome="stopped"),
        "one stream": [
            (f"/streams/{trace_id}/{span_id}", "Checks by chunk")
            for trace_id, span_id in some("SELECT trace_id, span_id FROM streams")
        ],
        "datasets": fixed("/datasets", "sums"),
        "one dataset": fixed(f"/datasets/{dataset}", "twice"),
        "experiments": fixed("/experiments", "correct"),
        "one experiment": fixed(f"/experiments/{after}", "Twice that"),
        "compare": fixed("/compare", "<del>", a="before", b="after"),
        "review": fixed("/review", "data-trace"),
        "agreement": fixed("/agreement", "confusion"),
        "SQL": fixed("/sql", "gpt-4o", q="SELECT model, avg(duration_ms) FROM spans GROUP BY 1"),
    }


def _score(root: Span, name: str, value: float, **more: object) -> object:
    return world.score(root, name, value, project="default", **more)


def _as_stream(call: Span, root: Span, stopped: bool) -> list[Span]:
    """Mark `call` as a guarded stream of the trace's answer. Returns its chunk spans."""
    text = next(pair.value.string_value for pair in root.attributes if pair.key == "output.value")
    size = len(text) // CHUNKS_A_STREAM
    marks = {
        names.STREAM_TOKEN_COUNT: len(text) // 4,
        names.STREAM_TTFT_MS: (call.end_time_unix_nano - call.start_time_unix_nano) / 5e6,
        names.STREAM_POLICY: "no-pii",
        names.STREAM_RELEASED_CHARS: len(text) - size * stopped,
    }
    fill_attributes(call.attributes, marks | ({names.STREAM_STOP_REASON: "pii"} if stopped else {}))
    spans = [Span() for _ in range(CHUNKS_A_STREAM)]
    for index, span in enumerate(spans):
        is_last = index == CHUNKS_A_STREAM - 1
        Chunk(
            int.from_bytes(call.trace_id),
            int.from_bytes(call.span_id),
            index,
            index * size,
            text[index * size : (index + 1) * size],
            call.start_time_unix_nano,
            call.end_time_unix_nano,
            list(range(0, size, 4)),
            list(range(0, size, 4)),
            final=is_last,
            policy="no-pii",
            scores={"pii": float(stopped and is_last)},
        ).fill(span)
    return spans


def _send(collector: Collector, body: bytes, scores: list[object]) -> None:
    otlp.post(collector, body).raise_for_status()
    otlp.send_logs(collector, *scores)


def _fetch(collector: Collector, path: str, words: str) -> float:
    began = time.perf_counter()
    response = collector.http.get(path)
    took = time.perf_counter() - began
    assert response.status_code == 200 and words in response.text, (path, response.status_code)
    return took


def _long_path(collector: Collector) -> str:
    return "/traces/" + collector.value("SELECT trace_id FROM traces WHERE name = 'long run'")


def _long_trace(collector: Collector) -> list[Figure]:
    url, loads = collector.url + _long_path(collector), []
    with chromium() as browser:
        page = browser.new_page()
        for _ in range(ROUNDS):
            began = time.perf_counter()
            page.goto(url)
            page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
            loads.append(time.perf_counter() - began)
        assert page.locator(".span").count() == LONG_TRACE
        moves, searches = (
            [page.evaluate(IN_BROWSER, action) for _ in range(ROUNDS)]
            for action in ("choose", "search")
        )
    trace = f"Chromium, {LONG_TRACE:,} spans"
    return [
        _seconds(f"{trace}: load and draw", loads, 1),
        _seconds(f"{trace}: show the next span", moves, GOAL_S),
        _seconds(f"{trace}: find a span", searches, GOAL_S),
    ]


def _seconds(name: str, times: list[float], goal: float) -> Figure:
    return Figure(name, statistics.median(times), "s", lower_is_better=True, goal=goal)


if __name__ == "__main__":
    report.main(run)
