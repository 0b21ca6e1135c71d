"""Stored spans back as OTLP."""

from typing import Any

import orjson
import pyarrow as pa
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span

from otel_evals_collector.dialects import events, genai, reading
from otel_evals_collector.ingest.batch import Row, rows_of

_COLUMNS = (
    *("trace_id", "span_id", "parent_span_id", "name", "start_time", "end_time", "error"),
    *("attributes", "events", "resource", "otlp", "messages", "output", "tool_calls"),
)
_NUMBERS = ("kind", "flags", *(f"dropped_{of}_count" for of in ("attributes", "events", "links")))


def spans_request(spans: pa.Table) -> ExportTraceServiceRequest:
    """The request that rows of `spans` came in, but for masking and times cut to microseconds.

    Content that came as log records is added to its span, under the GenAI conventions' names.
    """
    request = ExportTraceServiceRequest()
    scopes: dict[tuple[str, bytes], ScopeSpans] = {}
    for row in rows_of(spans.select(_COLUMNS)):
        envelope = orjson.loads(row["otlp"] or "{}")
        scope = envelope.get("scope", {})
        origin = row["resource"] or "{}", orjson.dumps(scope)
        if origin not in scopes:
            resource = request.resource_spans.add(schema_url=scope.get("resource_schema_url"))
            fill_attributes(resource.resource.attributes, orjson.loads(origin[0]))
            group = scopes[origin] = resource.scope_spans.add(schema_url=scope.get("schema_url"))
            group.scope.name, group.scope.version = scope.get("name", ""), scope.get("version", "")
            fill_attributes(group.scope.attributes, scope.get("attributes", {}))
        _fill_span(scopes[origin].spans.add(), row, envelope)
    return request


def fill_attributes(pairs: Any, attributes: dict[str, Any]) -> None:
    """Add JSON-like values to a protobuf list of `KeyValue`."""
    for key, value in attributes.items():
        _fill_value(pairs.add(key=key).value, value)


def _fill_span(span: Span, row: Row, envelope: dict[str, Any]) -> None:
    span.trace_id, span.span_id = bytes.fromhex(row["trace_id"]), bytes.fromhex(row["span_id"])
    span.parent_span_id = bytes.fromhex(row["parent_span_id"] or "")
    span.name = row["name"]
    span.start_time_unix_nano = row["start_time"] * 1000
    span.end_time_unix_nano = row["end_time"] * 1000
    span.trace_state = envelope.get("trace_state", "")
    for field in _NUMBERS:
        setattr(span, field, envelope.get(field, 0) % 2**31)
    span.status.code = envelope.get("status_code", 0) % 2**31
    if span.status.code == span.status.STATUS_CODE_ERROR:
        span.status.message = row["error"] or ""
    attributes, told = orjson.loads(row["attributes"] or "{}"), orjson.loads(row["events"] or "[]")
    if row["messages"] and _lacks_prompt(attributes, told):
        reply = {"role": "assistant", "content": row["output"]}
        reply["tool_calls"] = orjson.loads(row["tool_calls"] or "[]")
        attributes = genai.attributes_of(orjson.loads(row["messages"]), reply) | attributes
    fill_attributes(span.attributes, attributes)
    for event in told:
        added = span.events.add(name=event["name"], time_unix_nano=event["time_unix_nano"])
        fill_attributes(added.attributes, event["attributes"])
    for link in envelope.get("links", ()):
        ids = {key: bytes.fromhex(link[key]) for key in ("trace_id", "span_id")}
        fill_attributes(span.links.add(**ids).attributes, link["attributes"])


def _lacks_prompt(attributes: dict[str, Any], told: list[dict[str, Any]]) -> bool:
    fields, _ = reading.fields_in(attributes)
    in_events = any(event["name"] in events.NAMES for event in told)
    return not in_events and fields.keys().isdisjoint(("prompt", "request", "input"))


def _fill_value(slot: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        slot.string_value = value
    elif isinstance(value, bool):
        slot.bool_value = value
    elif isinstance(value, int):
        slot.int_value = value
    elif isinstance(value, float):
        slot.double_value = value
    elif isinstance(value, list):
        slot.array_value.SetInParent()
        for item in value:
            _fill_value(slot.array_value.values.add(), item)
    elif isinstance(value, dict):
        slot.kvlist_value.SetInParent()
        fill_attributes(slot.kvlist_value.values, value)
