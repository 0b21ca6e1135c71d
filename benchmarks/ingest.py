"""Ingest until durable and queryable, beside MLflow's server, and the shapes that might be slow."""

import base64
import http.client
import json
import random
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import grpc
import psutil
from google.protobuf.json_format import MessageToDict, ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from benchmarks import peers, report, workload
from benchmarks.report import Figure
from tests.harness import ROOT, Collector, eventually, free_port

CLIENTS = 4
PHOENIX_BYTES = 2183
MASKING = "masking: [{type: pii}, {type: secrets}]"
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
PROTOBUF = {"content-type": "application/x-protobuf"}
DIALECTS = {
    "GenAI": "otel-genai-openai-span",
    "OpenInference": "openinference-openai-tool",
    "OpenLLMetry": "openllmetry-openai-legacy",
    "Vercel AI": "vercel-ai-v6-tool",
    "Langfuse": "langfuse-openai-tool",
    "MLflow": "mlflow-openai",
    "LangSmith": "langsmith-otel-langchain",
    "Logfire": "logfire-openai-v1",
}
_IDS = ("traceId", "spanId", "parentSpanId")

Send = Callable[[str, list[bytes]], None]


def run(quick: bool) -> list[Figure]:
    spans = 2048 if quick else 102_400
    bodies = workload.requests(spans)
    few = bodies[: 1 if quick else 20]
    speed_goal, disk_goal = (None, None) if quick else (40, PHOENIX_BYTES // 3)
    beside = partial(
        Figure, unit="spans/s", peer="MLflow", peer_value=mlflow_rate(few), goal=speed_goal
    )
    over_http, disk = _ours(bodies, spans)
    figures = [
        beside(f"Ingest over HTTP, {CLIENTS} clients", over_http),
        beside(f"Ingest over gRPC, {CLIENTS} clients", _ours(bodies, spans, _grpc)[0]),
        beside("Ingest over HTTP, 16 clients", _ours(bodies, spans, clients=16)[0]),
        beside("Ingest over HTTP, one client", _ours(bodies, spans, clients=1)[0]),
        Figure("Disk a span", disk / spans, "bytes", True, goal=disk_goal),
    ]
    for name, (sent, count, options) in _shapes(spans // 5):
        figures.append(Figure(f"Ingest: {name}", _ours(sent, count, **options)[0], "spans/s"))
    return figures


def _shapes(spans: int) -> Iterator[tuple[str, tuple[list[bytes], int, dict[str, Any]]]]:
    usual, few = workload.requests(spans), spans // 10
    as_json = partial(send_http, headers={"content-type": "application/json"})
    yield "OTLP JSON", ([_as_json(body) for body in usual], spans, {"send": as_json})
    yield (
        "one span a request, 50 clients",
        (workload.requests(few * 4, 1), few * 4, {"clients": 50}),
    )
    yield "100 KB prompts", (workload.requests(few, 64, prompt_chars=100_000), few, {})
    yield "one long trace", (list(_as_one_trace(usual)), spans, {})
    yield "masking PII and secrets", (usual, spans, {"config": MASKING})
    for name, capture in DIALECTS.items():
        yield f"{name} recordings", (*_recorded(capture, spans // 2), {})


def _ours(
    bodies: list[bytes],
    spans: int,
    send: Send | None = None,
    clients: int = CLIENTS,
    config: str | None = None,
) -> tuple[float, int]:
    """Spans a second until `traces` counts them all, and the bytes left on disk."""
    with tempfile.TemporaryDirectory() as folder, Collector(folder, config) as collector:
        address = collector.grpc if send is _grpc else collector.url.removeprefix("http://")
        began = time.perf_counter()
        spread(send or send_http, address, bodies, clients)
        counted = collector.value("SELECT sum(span_count)::BIGINT FROM traces")
        seconds = time.perf_counter() - began
        assert counted == collector.value("SELECT count(*) FROM spans") == spans, counted
        assert collector.value("SELECT count(output) FROM spans WHERE kind = 'llm'")
        collector.stop()
        return spans / seconds, sum(path.stat().st_size for path in collector.data_dir.iterdir())


def mlflow_rate(bodies: list[bytes]) -> float:
    port = free_port()
    command = [peers.python_of("mlflow"), "-m", "mlflow", "server", "--workers", "1"]
    command += ["--backend-store-uri", "sqlite:///mlflow.db", "--host", "127.0.0.1"]
    send = partial(send_http, headers=PROTOBUF | {"x-mlflow-experiment-id": "0"})
    with tempfile.TemporaryDirectory() as folder, _server([*command, "--port", str(port)], folder):
        address = f"127.0.0.1:{port}"
        eventually(lambda: _answers(address), 180, 0.5)
        send(address, workload.requests(4, seed=1))  # its first request imports much
        began = time.perf_counter()
        send(address, bodies)  # more clients only contend for its SQLite file
        seconds = time.perf_counter() - began
        with closing(sqlite3.connect(Path(folder) / "mlflow.db")) as database:
            [(stored,)] = database.execute("SELECT count(*) - 4 FROM spans")
    assert stored == 512 * len(bodies), stored
    return float(stored / seconds)


@contextmanager
def _server(command: list[Any], folder: str) -> Iterator[None]:
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(command, cwd=folder, env=peers.environment(), **quiet)
    try:
        yield
    finally:
        family = [*process.children(recursive=True), process]
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        psutil.wait_procs(family, 10)


def _answers(address: str) -> bool:
    with suppress(OSError), closing(http.client.HTTPConnection(address)) as connection:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def spread(send: Send, address: str, bodies: list[bytes], clients: int) -> None:
    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(partial(send, address), [bodies[n::clients] for n in range(clients)]))


def send_http(address: str, bodies: list[bytes], headers: dict[str, str] = PROTOBUF) -> None:
    with closing(http.client.HTTPConnection(address)) as connection:
        for body in bodies:
            connection.request("POST", "/v1/traces", body, headers)
            response = connection.getresponse()
            said = response.read()
            assert response.status == 200, said


def _grpc(address: str, bodies: list[bytes]) -> None:
    with grpc.insecure_channel(address) as channel:
        export: Any = channel.unary_unary(EXPORT)
        for body in bodies:
            export(body)


def _spans_in(request: ExportTraceServiceRequest) -> list[Span]:
    return [s for r in request.resource_spans for scope in r.scope_spans for s in scope.spans]


def _as_json(body: bytes) -> bytes:
    request = MessageToDict(ExportTraceServiceRequest.FromString(body), use_integers_for_enums=True)
    for span in request["resourceSpans"][0]["scopeSpans"][0]["spans"]:
        span |= {key: base64.b64decode(span[key]).hex() for key in _IDS if key in span}
    return json.dumps(request).encode()


def _as_one_trace(bodies: list[bytes]) -> Iterator[bytes]:
    """Each trace's root becomes a child of the root before it."""
    previous = b""
    for request in map(ExportTraceServiceRequest.FromString, bodies):
        for span in _spans_in(request):
            span.trace_id = b"one trace of all"
            if not span.parent_span_id:
                span.parent_span_id, previous = previous, span.span_id
        yield request.SerializeToString()


def _recorded(capture: str, spans: int) -> tuple[list[bytes], int]:
    """A recorded trace over and over under new ids, as protobuf, and the number of its spans."""
    [file] = (ROOT / "tests" / "captures" / capture).glob("*.traces.*")
    if file.suffix == ".json":  # its hex ids read as base64, and are cut to length below
        recorded = ParseDict(json.loads(file.read_text()), ExportTraceServiceRequest(), True)
    else:
        recorded = ExportTraceServiceRequest.FromString(file.read_bytes())
    trace, draw, bodies = _spans_in(recorded), random.Random(0), []
    copies = 512 // len(trace)
    for _ in range(max(spans // 512, 1)):
        request = workload.request_of(trace * copies)
        for place, span in enumerate(_spans_in(request)):
            if place % len(trace) == 0:
                trace_id = draw.randbytes(16)
            span.trace_id = trace_id
            span.span_id, span.parent_span_id = span.span_id[:8], span.parent_span_id[:8]
        bodies.append(request.SerializeToString())
    return bodies, len(bodies) * copies * len(trace)


if __name__ == "__main__":
    report.main(run)
