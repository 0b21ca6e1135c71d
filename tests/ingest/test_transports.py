"""OTLP over HTTP and gRPC: encodings, replies, limits and overload."""

import gzip
import json
import socket
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import duckdb
import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from otel_evals_collector.store.rows import REMEMBERED_ROWS
from tests.harness import eventually
from tests.ingest.otlp import JSON, PROTOBUF, field, post, rows, send, span, stored, traces_body

EXPORTERS = {
    "grpc": lambda c: GrpcExporter(c.grpc, insecure=True),
    "grpc gzip": lambda c: GrpcExporter(c.grpc, insecure=True, compression=grpc.Compression.Gzip),
    "http": lambda c: HttpExporter(f"{c.url}/v1/traces"),
    "http gzip": lambda c: HttpExporter(f"{c.url}/v1/traces", compression=Compression.Gzip),
    "http deflate": lambda c: HttpExporter(f"{c.url}/v1/traces", compression=Compression.Deflate),
}
MIB = 1 << 20


def call(collector, body, service="trace.v1.TraceService", **options):
    with grpc.insecure_channel(collector.grpc) as channel:
        export = channel.unary_unary(f"/opentelemetry.proto.collector.{service}/Export")
        return export(body, timeout=120, **options)


def refusal_of(collector, body, **options):
    with pytest.raises(grpc.RpcError) as refused:
        call(collector, body, **options)
    return refused.value


def in_json(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_stock_exporter_is_understood(collector, exporter):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(EXPORTERS[exporter](collector)))
    with provider.get_tracer("app").start_as_current_span("work") as work:
        work.set_attribute("input.value", "東京")
    provider.shutdown()
    [row] = rows(collector, "spans", f"{work.context.trace_id:032x}")
    assert (row["name"], row["input"], row["project"]) == ("work", "東京", "default")
    assert row["otlp"] and row["attributes"] == {"input.value": "東京"}


def test_json_may_be_chunked_with_any_case_of_hex_and_unknown_keys(collector):
    trace_id = span().trace_id.hex()
    sent = {
        "traceId": trace_id.upper(),
        "spanId": "00F067AA0BA902B7",
        "name": "chat",
        "startTimeUnixNano": "1700000000000000000",
        "endTimeUnixNano": 1700000000250000000,
        "future": {"field": [1]},
        "attributes": [
            {"key": "gen_ai.usage.input_tokens", "value": {"intValue": "9007199"}},
            {"key": "gen_ai.usage.output_tokens", "value": {"intValue": 7}},
            {"key": "exact", "value": {"intValue": "9223372036854775807"}},
        ],
    }
    body = json.dumps(in_json(sent)).encode()
    headers = {"content-type": "application/json; charset=utf-8"}
    reply = post(collector, iter([body[:50], body[50:]]), headers=headers)
    assert (reply.status_code, reply.json()) == (200, {})
    [row] = rows(collector, "spans", trace_id)
    assert (row["span_id"], row["duration_ms"]) == ("00f067aa0ba902b7", 250)
    assert (row["input_tokens"], row["output_tokens"]) == (9007199, 7)
    exact = "SELECT attributes->>'exact' FROM spans WHERE trace_id = ?"
    assert collector.value(exact, [trace_id]) == str(2**63 - 1)


def test_spans_with_invalid_ids_are_a_partial_success_that_is_counted(collector):
    good, before = span(), collector.metric("otel_evals_records_rejected_total")
    body = traces_body(span(trace_id=bytes(16)), good, span(span_id=b"short"))
    for reply in (post(collector, body).content, call(collector, body)):
        partial = ExportTraceServiceResponse.FromString(reply).partial_success
        assert partial.rejected_spans == 2 and "16 bytes" in partial.error_message
    reply = post(collector, json.dumps(in_json({"traceId": "xyz"})), headers=JSON)
    assert int(reply.json()["partialSuccess"]["rejectedSpans"]) == 1
    assert stored(collector, good)
    assert collector.metric("otel_evals_records_rejected_total") == before + 5
    assert "Rejected" in collector.log


@pytest.mark.parametrize(
    ("body", "headers", "status", "reason"),
    [
        (b"\xff\xff\xff", PROTOBUF, 400, "not a protobuf"),
        (traces_body(span())[:-3], PROTOBUF, 400, "not a protobuf"),
        (b"{", JSON, 400, "not JSON"),
        (b"[]", JSON, 400, "resourceSpans"),
        (b'{"resourceSpans": [{"scopeSpans": [{"spans": [7]}]}]}', JSON, 400, "scopeSpans[0]"),
        (b"[" * 100_000, JSON, 400, "not JSON"),
        (b"plain", PROTOBUF | {"content-encoding": "gzip"}, 400, "not valid gzip"),
        (gzip.compress(b"x" * 99)[:-9], PROTOBUF | {"content-encoding": "gzip"}, 400, "early"),
        (b"", PROTOBUF | {"content-encoding": "br"}, 415, "gzip or deflate"),
        (b"", {"content-type": "text/plain"}, 415, "Content-Type"),
    ],
    ids=range(10),
)
def test_a_malformed_request_is_told_why_in_its_own_encoding(
    collector, body, headers, status, reason
):
    before = collector.metric("otel_evals_requests_refused_total")
    reply = post(collector, body, headers=headers)
    is_protobuf = "protobuf" in headers["content-type"]
    message = Status.FromString(reply.content).message if is_protobuf else reply.json()["message"]
    assert reply.status_code == status and reason in message
    assert collector.metric("otel_evals_requests_refused_total") == before + 1


def test_malformed_requests_cost_their_neighbours_nothing(collector):
    root = span()
    bodies = [b"\xff" if n % 2 else traces_body(span(parent=root)) for n in range(40)]
    with ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda body: post(collector, body).status_code, bodies))
    assert statuses == [200, 400] * 20
    assert len(rows(collector, "spans", root.trace_id)) == 20
    assert refusal_of(collector, b"\xff").code() == grpc.StatusCode.INVALID_ARGUMENT


def test_empty_requests_and_metrics_succeed_and_nothing_redirects(collector):
    for signal, service in (("traces", "trace"), ("logs", "logs"), ("metrics", "metrics")):
        assert post(collector, b"", signal).status_code == 200
        assert post(collector, b"{}", signal, JSON).json() == {}
        assert call(collector, b"", f"{service}.v1.{service.title()}Service") == b""
    assert post(collector, b"", "traces/").status_code == 404


def test_gzip_may_have_several_members(collector):
    body = traces_body(sent := span())
    zipped = gzip.compress(body[:20]) + gzip.compress(body[20:])
    post(collector, zipped, headers=PROTOBUF | {"content-encoding": "gzip"}).raise_for_status()
    assert stored(collector, sent)


def test_a_request_just_under_64_mib_is_stored_over_both_transports(start_collector):
    collector = start_collector()
    for export in (
        lambda body: post(collector, body).raise_for_status(),
        lambda b: call(collector, b),
    ):
        export(traces_body(*(span({"input.value": f"{n:>1023} " * 1024}) for n in range(63))))
    assert collector.sql("SELECT count(*), min(length(input)) FROM traces") == [[126, MIB]]


def test_a_larger_request_is_refused_for_good_and_so_is_a_bomb(collector):
    large = traces_body(span({"text": "a" * 65 * MIB}))
    assert post(collector, large).status_code == 413
    bomb = post(
        collector, zlib.compress(large, 1), headers=PROTOBUF | {"content-encoding": "deflate"}
    )
    assert bomb.status_code == 413 and "64 MiB" in Status.FromString(bomb.content).message
    for compression in (None, grpc.Compression.Gzip):
        code = refusal_of(collector, large, compression=compression).code()
        assert code == grpc.StatusCode.RESOURCE_EXHAUSTED


def one_span(**fields):
    return {"resourceSpans": [{"scopeSpans": [{"spans": [fields]}]}]}


@pytest.mark.parametrize(
    ("make", "headers", "reason"),
    [
        (lambda: field(1, field(2, b"\x12\x00" * 20_000_000)), PROTOBUF, "records"),
        (lambda: field(1, field(2, field(2, b"\x5a\x00" * 20_000_000))), PROTOBUF, "events"),
        (lambda: field(1, field(2, field(2, b"\x4a\x00" * 2_000_000))), PROTOBUF, "A record"),
        (lambda: field(1, field(2, field(2, b"\x5a\x00" * 999) * 2000)), PROTOBUF, "The request"),
        (lambda: json.dumps(one_span(events=[{"name": ""}] * 200_000)), JSON, "A record"),
        (lambda: b'{"resourceSpans": [' + b"{}," * 10_000_000 + b"{}]}", JSON, "events"),
        (lambda: traces_body(*[span()] * 300, resource={"a": "b" * MIB}), PROTOBUF, "resource"),
    ],
    ids=[
        "empty spans",
        "empty events",
        "attributes of one span",
        "events of many spans",
        "events in JSON",
        "empty objects",
        "a resource on each span",
    ],
)
def test_a_request_that_would_swell_in_memory_is_refused(collector, make, headers, reason):
    reply = post(collector, make(), headers=headers)
    assert reply.status_code == 413 and reason in reply.text


def test_overload_is_a_retryable_refusal_that_passes(start_collector):
    collector = start_collector("limits: {request_mb: 1}")
    host, port = collector.url.removeprefix("http://").split(":")
    head = f"POST /v1/traces HTTP/1.1\r\nhost: {host}:{port}\r\ncontent-length: {MIB}\r\n"
    begun = f"{head}content-type: application/x-protobuf\r\n\r\n".encode() + bytes(MIB - 1)
    body = traces_body(sent := span({"text": "a" * (MIB - 1000)}))
    with ExitStack() as clients:
        for _ in range(16):
            clients.enter_context(socket.create_connection((host, int(port)))).sendall(begun)
            eventually(lambda: collector.metric("otel_evals_ingest_bytes_held") > 0)
        eventually(lambda: collector.metric("otel_evals_ingest_bytes_held") > 15.5 * MIB)
        busy, busy_call = post(collector, body), refusal_of(collector, body)
        assert (busy.status_code, busy.headers["retry-after"]) == (503, "1")
        assert busy_call.code() == grpc.StatusCode.UNAVAILABLE
        assert "google.rpc.retryinfo-bin" in dict(busy_call.trailing_metadata())
    eventually(lambda: collector.metric("otel_evals_ingest_bytes_held") == 0)
    assert post(collector, body).status_code == 200 and stored(collector, sent)


def test_acknowledged_spans_outlive_a_kill_and_are_never_doubled(start_collector):
    collector = start_collector()
    root = span({"input.value": "the question"})
    first = [root, *(span(parent=root) for _ in range(9))]
    send(collector, *first, *first[:3])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: send(collector, *first), range(4)))
    send(collector, *(span(parent=root) for _ in range(REMEMBERED_ROWS + 1)))
    send(collector, *(span(parent=root) for _ in range(REMEMBERED_ROWS + 1)))
    send(collector, *first)
    collector.kill()
    collector.start()
    send(collector, *first, span(parent=root))
    total = 13 + 2 * REMEMBERED_ROWS
    assert collector.sql("SELECT count(*), count(DISTINCT span_id) FROM spans") == [[total, total]]
    assert collector.value("SELECT span_count FROM traces") == total
    assert collector.metric("otel_evals_records_accepted_total") == 11
    collector.stop()
    with duckdb.connect(collector.database) as plain:
        found = plain.sql(
            """SELECT attributes->>'$."input.value"' FROM spans WHERE input NOTNULL"""
        )
        assert found.fetchall() == [("the question",)]
