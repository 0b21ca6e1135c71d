"""Ingest with online rules until every score is queryable, beside MLflow's bare ingest."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import ingest, report, workload
from benchmarks.report import Figure
from tests.harness import Collector, eventually

RULE = r"""
rules:
  - name: checks
    target: %s
    where: %s
    evaluators:
      - {type: regex_search, pattern: '\d+'}
      - {type: length, max_length: 2000}
      - {type: "mine:%s"}
"""
SPANS = RULE % ("span", "kind = 'llm'", "ends_a_sentence")
TRACES = RULE % ("trace", "status = 'ok'", "cites")
SESSIONS = RULE % ("session", "trace_count > 0", "turns")
MINE = """
def ends_a_sentence(output):
    return output.rstrip().endswith(".")

def cites(output, retrieved_documents, tool_calls):
    return bool(tool_calls) and any(text[:20] in output for text in retrieved_documents)

def turns(messages):
    return len(messages)
"""
STEADY_SPANS_A_S = 1000
STEADY_REQUEST = 100


def run(quick: bool) -> list[Figure]:
    spans = 2048 if quick else 102_400
    bodies = workload.requests(spans)
    mlflow = ingest.mlflow_rate(bodies[: 1 if quick else 20])
    rate, name = _stored_and_scored(SPANS, bodies, spans), "three code evaluators on each LLM span"
    delays = _delays(1 if quick else 10)
    ready_s, idle_mib = _start()
    return [
        Figure(f"Ingest with {name}", rate, "spans/s", False, "MLflow, bare", mlflow, 20),
        Figure("The same, by itself", rate, "spans/s", goal=10_000),
        Figure("With three on each trace", _stored_and_scored(TRACES, bodies, spans), "spans/s"),
        Figure(
            "With three on each session", _stored_and_scored(SESSIONS, bodies, spans), "spans/s"
        ),
        Figure("Backfill of three on each LLM span", _backfill(bodies, spans), "spans/s"),
        Figure("Span to score at 1,000 spans/s, median", statistics.median(delays), "s", True),
        Figure("Span to score at 1,000 spans/s, worst", max(delays), "s", True, goal=1),
        Figure("Ready, with a rule", ready_s, "s", True, goal=1.5),
        Figure("Idle memory, with a rule", idle_mib, "MiB", True, goal=150),
    ]


@contextmanager
def _collector(config: str) -> Iterator[Collector]:
    with (
        tempfile.TemporaryDirectory() as folder,
        Collector(folder, config, {"mine.py": MINE}) as collector,
    ):
        yield collector


def _send(collector: Collector, bodies: list[bytes]) -> None:
    ingest.spread(ingest.send_http, collector.url.removeprefix("http://"), bodies, ingest.CLIENTS)


def _stored_and_scored(config: str, bodies: list[bytes], spans: int) -> float:
    with _collector(config) as collector:
        began = time.perf_counter()
        _send(collector, bodies)
        assert collector.http.post("/api/rules/wait", json={"timeout_s": 110}).json()["scored"]
        seconds = time.perf_counter() - began
        assert collector.value("SELECT count(*) FROM spans") == spans
        sessions = collector.value("SELECT count(*) FROM sessions")
        _check(collector, sessions if config is SESSIONS else spans // 4)
    return spans / seconds


def _backfill(bodies: list[bytes], spans: int) -> float:
    """Through the command, with its start included."""
    with _collector("") as collector:
        _send(collector, bodies)
        collector.write_config(SPANS)
        eventually(lambda: collector.http.get("/api/rules").json()["rules"])
        began = time.perf_counter()
        collector.cli("backfill", "checks", "--since", "1d")
        seconds = time.perf_counter() - began
        _check(collector, spans // 4)
    return spans / seconds


def _check(collector: Collector, targets: int) -> None:
    counts = collector.sql("SELECT status, count(value) FROM scores GROUP BY name, status")
    assert counts == [["success", targets]] * 3, counts


def _delays(seconds: int) -> list[float]:
    """From a request's acknowledgement until a query finds the scores of its last trace."""
    bodies = workload.requests(STEADY_SPANS_A_S * seconds, STEADY_REQUEST, seed=2)
    with _collector(SPANS) as collector, ThreadPoolExecutor(16) as watchers:

        def delay(body: bytes, acknowledged: float) -> float:
            last = ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0]
            query = "SELECT count(*) = 3 FROM scores WHERE trace_id = ?"
            eventually(lambda: collector.value(query, [last.spans[-1].trace_id.hex()]), 60, 0.025)
            return time.perf_counter() - acknowledged

        began, watched = time.perf_counter(), []
        for number, body in enumerate(bodies):
            due = began + number * STEADY_REQUEST / STEADY_SPANS_A_S
            time.sleep(max(due - time.perf_counter(), 0))
            ingest.send_http(collector.url.removeprefix("http://"), [body])
            if number % 4 == 0:
                watched.append(watchers.submit(delay, body, time.perf_counter()))
        return [each.result() for each in watched]


def _start() -> tuple[float, float]:
    """Memory is resident, with the pages that a worker shares with the collector counted once."""
    began = time.perf_counter()
    with _collector(SPANS) as collector:
        collector.http.get("/readyz").raise_for_status()
        ready_s = time.perf_counter() - began
        process = psutil.Process(collector.process.pid)
        workers = sum(worker.memory_full_info().uss for worker in process.children())
        return ready_s, (process.memory_info().rss + workers) / 2**20


if __name__ == "__main__":
    report.main(run)
