"""One collector's life: its start, ten million spans, queries on them, and their upkeep."""

import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from benchmarks import report, workload
from benchmarks.report import Figure
from tests.harness import Collector, eventually, run_script

PER_REQUEST = 512
DAY_NS = 86_400 * 10**9
RULE = "rules: [{name: all, where: kind = 'llm', evaluators: [{type: length, max_length: 600}]}]"
QUERIES = {
    "one trace": "FROM spans WHERE trace_id = $trace",
    "p95 and cost by model": "SELECT model, quantile_cont(duration_ms, 0.95), sum(cost_usd)"
    " FROM spans WHERE kind = 'llm' GROUP BY model",
    "a score by day": "SELECT created_at::DATE, avg(value), count(*) FROM scores"
    " WHERE name = 'length' GROUP BY 1",
    "the newest 50 traces": "FROM traces ORDER BY start_time DESC LIMIT 50",
}


def run(quick: bool) -> list[Figure]:
    a_tenth = PER_REQUEST * (20 if quick else 1954)
    with tempfile.TemporaryDirectory() as folder:
        figures = list(_starts(Path(folder)))
        with Collector(Path(folder) / "large") as collector:
            figures += _ingest(collector, a_tenth)
            figures += _backfill(collector)
            figures += _queries(collector)
        with Collector(Path(folder) / "upkeep") as collector:
            _send(collector, _rounds(a_tenth)(0))
            figures += _upkeep(collector, a_tenth)
    return figures


def _starts(folder: Path) -> Iterator[Figure]:
    seconds = []
    for attempt in range(3):
        collector = Collector(folder / f"start{attempt}")
        began = time.perf_counter()
        with collector:
            collector.http.get("/readyz").raise_for_status()
            seconds.append(time.perf_counter() - began)
            time.sleep(1)
            idle = psutil.Process(collector.process.pid).memory_info().rss
    yield Figure("Start to ready, new folder", statistics.median(seconds), "s", True, goal=1.5)
    yield Figure("Idle memory", idle / 2**20, "MiB", True, goal=150)
    script = "import otel_evals as oe; oe.init(); oe.observe(abs)(1); assert oe.flush()"
    cold = _timed(lambda: run_script(script, folder))
    yield Figure("A script that starts a local collector and stores a span", cold, "s", True)
    gone = _timed(lambda: eventually(lambda: not list(folder.glob(".otel-evals/*.wal"))))
    yield Figure("Its collector closes the file after", gone, "s", True, goal=5)


def _rounds(spans: int) -> Callable[[int], Iterator[bytes]]:
    """Each round is `spans` new spans. Making text is slow, so a pool's traces get new ids."""
    pool = workload.requests(min(spans, 100 * PER_REQUEST))

    def bodies(number: int) -> Iterator[bytes]:
        for place in range(spans // PER_REQUEST):
            lap, index = divmod(place, len(pool))
            request = ExportTraceServiceRequest.FromString(pool[index])
            shift = (number - 10) * DAY_NS + lap * 60 * 10**9
            salt = hash((number, lap)) % 2**128
            for span in request.resource_spans[0].scope_spans[0].spans:
                span.trace_id = (int.from_bytes(span.trace_id) ^ salt).to_bytes(16)
                span.start_time_unix_nano += shift
                span.end_time_unix_nano += shift
            yield request.SerializeToString()

    return bodies


def _send(collector: Collector, bodies: Iterator[bytes]) -> None:
    turn = threading.Lock()

    def client(_: int) -> None:
        while True:
            with turn:
                body = next(bodies, None)
            if body is None:
                return
            headers = {"content-type": "application/x-protobuf"}
            collector.http.post("/v1/traces", content=body, headers=headers).raise_for_status()

    with ThreadPoolExecutor(4) as clients:
        list(clients.map(client, range(4)))
    collector.value("SELECT count(*) FROM traces")


def _ingest(collector: Collector, a_tenth: int) -> Iterator[Figure]:
    bodies = _rounds(a_tenth)
    seconds = [_timed(lambda n=n: _send(collector, bodies(n))) for n in range(10)]
    assert collector.value("SELECT sum(span_count)::BIGINT FROM traces") == 10 * a_tenth
    status = Path(f"/proc/{collector.process.pid}/status").read_text()
    peak_kib = int(status.partition("VmHWM:")[2].split()[0])
    yield Figure(f"Ingest of {10 * a_tenth:,} spans", 10 * a_tenth / sum(seconds), "spans/s")
    yield Figure("Its last tenth's rate", 100 * seconds[0] / seconds[-1], "% of the first", goal=80)
    yield Figure("Its peak memory", peak_kib / 1024, "MiB", True, goal=1024)


def _backfill(collector: Collector) -> Iterator[Figure]:
    collector.write_config(RULE)
    eventually(lambda: "Reloaded" in collector.log)
    seconds = _timed(lambda: collector.cli("backfill", "all", timeout_s=3600))
    scored = collector.value("SELECT count(value) FROM scores")
    assert scored == collector.value("SELECT count(*) FROM traces"), scored
    yield Figure(f"Backfill of {scored:,} scores", scored / seconds, "scores/s")


def _queries(collector: Collector) -> Iterator[Figure]:
    sample = collector.sql("SELECT trace_id FROM traces USING SAMPLE 5")
    for name, sql in QUERIES.items():
        seconds = []
        for [trace] in sample:
            began = time.perf_counter()
            assert collector.sql(sql, {"trace": trace} if "$trace" in sql else None)
            seconds.append(time.perf_counter() - began)
        yield Figure(f"Query: {name}", statistics.median(seconds), "s", True, goal=0.5)


def _upkeep(collector: Collector, spans: int) -> Iterator[Figure]:
    def configured(config: str, done: Callable[[], bool]) -> None:
        collector.write_config(config)
        eventually(done, 3600, 0.1)

    user = collector.value("SELECT user_id FROM traces LIMIT 1")
    chores: dict[str, Callable[[], object]] = {
        "Backup": lambda: collector.cli("backup", "copy.duckdb"),
        "Archive": lambda: configured(
            "archive: {path: archive}",
            lambda: collector.metric("otel_evals_archived_rows_total") >= spans * 1.25,
        ),
        "A count by model on the archive": lambda: collector.cli(
            "sql", "--archive", "SELECT model, count(*) FROM spans GROUP BY model"
        ),
        "Erasing a user, archive and compaction included": lambda: collector.cli(
            "erase", "--user", user
        ),
        "Retention of everything": lambda: configured(
            "retention: {max_age: 1h}", lambda: not collector.value("SELECT count(*) FROM spans")
        ),
    }
    for name, chore in chores.items():
        yield Figure(f"{name}, {spans:,} spans", _timed(chore), "s", True)


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


if __name__ == "__main__":
    report.main(run)
