"""Building and sending OTLP requests."""

import json
import random
import time

import pyarrow as pa
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import LogRecord
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from otel_evals_collector.ingest.to_otlp import fill_attributes, spans_request

PROTOBUF = {"content-type": "application/x-protobuf"}
JSON = {"content-type": "application/json"}
JSON_COLUMNS = ("messages", "tool_calls", "documents", "tags", "attributes", "events", "metadata")

_ids = random.Random()  # not the module's generator, which hypothesis seeds anew


def span(attributes=None, parent=None, name="span", **fields):
    now = time.time_ns()
    usual = {
        "trace_id": parent.trace_id if parent else _ids.randbytes(16),
        "span_id": _ids.randbytes(8),
        "parent_span_id": parent.span_id if parent else b"",
        "start_time_unix_nano": now,
        "end_time_unix_nano": now + 10**9,
    }
    made = Span(name=name, **usual | fields)
    fill_attributes(made.attributes, attributes or {})
    return made


def log(about=None, event="", attributes=None, body=None):
    record = LogRecord(event_name=event, time_unix_nano=time.time_ns())
    if about:
        record.trace_id, record.span_id = about.trace_id, about.span_id
    fill_attributes(record.attributes, {"body": body} | (attributes or {}))
    record.body.CopyFrom(record.attributes.pop(0).value)
    return record


def traces_body(*spans, resource=None, scope=""):
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    fill_attributes(group.resource.attributes, resource or {})
    group.scope_spans.add(scope={"name": scope}).spans.extend(spans)
    return request.SerializeToString()


def post(collector, body, signal="traces", headers=PROTOBUF):
    return collector.http.post(f"/v1/{signal}", content=body, headers=headers)


def send(collector, *spans, **origin):
    response = post(collector, traces_body(*spans, **origin))
    assert (response.status_code, response.content) == (200, b"")


def send_logs(collector, *records):
    request = ExportLogsServiceRequest()
    request.resource_logs.add().scope_logs.add().log_records.extend(records)
    response = post(collector, request.SerializeToString(), "logs")
    assert (response.status_code, response.content) == (200, b"")


def rows(collector, relation, trace_id):
    """A trace's rows as dicts, with JSON columns parsed."""
    trace_id = trace_id if isinstance(trace_id, str) else trace_id.hex()
    answer = collector.http.post(
        "/api/sql", json={"sql": f"FROM {relation} WHERE trace_id = ?", "params": [trace_id]}
    )
    assert answer.status_code == 200, answer.text
    return [
        {
            column: json.loads(value)
            if column in JSON_COLUMNS and isinstance(value, str)
            else value
            for column, value in zip(answer.json()["columns"], row, strict=True)
        }
        for row in answer.json()["rows"]
    ]


def stored(collector, sent):
    [row] = [
        r for r in rows(collector, "spans", sent.trace_id) if r["span_id"] == sent.span_id.hex()
    ]
    return row


def as_otlp(collector, sent):
    """The request that the trace of a stored span is forwarded as."""
    reply = collector.http.post(
        "/api/sql",
        json={"sql": "FROM spans WHERE trace_id = ?", "params": [sent.trace_id.hex()]},
        headers={"accept": "application/vnd.apache.arrow.stream"},
    )
    return spans_request(pa.ipc.open_stream(reply.content).read_all())


def field(number, payload):
    """A length-delimited protobuf field."""
    size, head = len(payload), [number << 3 | 2]
    while size > 127:
        head.append(size & 127 | 128)
        size >>= 7
    return bytes([*head, size]) + payload
