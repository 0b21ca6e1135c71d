"""Spans, chunks and scores as OTLP protobuf.

Each is encoded as it ends, so what waits for export is compact, of known size, and out of the
app's reach. Protobuf messages merge by concatenation, which makes a request cheap to assemble.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from time import time_ns
from typing import Any, NamedTuple

from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.logs.v1.logs_pb2 import ScopeLogs
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans

from otel_evals import attributes as names
from otel_evals.tracing.capture import MAX_CHARS, MAX_DEPTH, to_text, well_formed
from otel_evals.tracing.chunks import Chunk

# Half of what a collector takes in one request.
MAX_SPAN_BYTES = 32 * 2**20


class Signal(NamedTuple):
    """Traces and logs have the same three levels, under different names."""

    request: Any
    response: Any
    resources: str
    scopes: str
    records: str


SIGNALS = {
    "traces": Signal(
        trace_service_pb2.ExportTraceServiceRequest,
        trace_service_pb2.ExportTraceServiceResponse,
        "resource_spans",
        "scope_spans",
        "spans",
    ),
    "logs": Signal(
        logs_service_pb2.ExportLogsServiceRequest,
        logs_service_pb2.ExportLogsServiceResponse,
        "resource_logs",
        "scope_logs",
        "log_records",
    ),
}


class Origin(NamedTuple):
    """Where records come from. `envelope` is a request with a resource, a scope and no record."""

    signal: str
    envelope: bytes


class Batch(NamedTuple):
    """One request's body, and how many records it holds."""

    signal: str
    body: bytes
    size: int


def origin(signal: str, resource: Mapping[str, Any], scope: Any) -> Origin:
    shape = SIGNALS[signal]
    request = shape.request()
    group = getattr(request, shape.resources).add()
    _fill(group.resource.attributes, resource)
    scoped = getattr(group, shape.scopes).add(schema_url=scope.schema_url or "")
    scoped.scope.name = scope.name
    scoped.scope.version = scope.version or ""
    _fill(scoped.scope.attributes, scope.attributes or {})
    return Origin(signal, request.SerializeToString())


def batches(records: Iterable[tuple[Origin, bytes]]) -> list[Batch]:
    """One request for each signal among the records."""
    grouped: dict[Origin, list[bytes]] = {}
    for source, record in records:
        grouped.setdefault(source, []).append(record)
    found: dict[str, Batch] = {}
    for (signal, envelope), encoded in grouped.items():
        shape = SIGNALS[signal]
        request = shape.request.FromString(envelope)
        [scoped] = getattr(getattr(request, shape.resources)[0], shape.scopes)
        scoped.MergeFromString(b"".join(encoded))
        _, body, size = found.get(signal, (signal, b"", 0))
        found[signal] = Batch(signal, body + request.SerializeToString(), size + len(encoded))
    return list(found.values())


def records_of(batch: Batch) -> list[tuple[Origin, bytes]]:
    """The reverse of `batches`."""
    shape = SIGNALS[batch.signal]
    records = []
    for group in getattr(shape.request.FromString(batch.body), shape.resources):
        [scoped] = getattr(group, shape.scopes)
        holders = [type(scoped)(**{shape.records: [one]}) for one in getattr(scoped, shape.records)]
        scoped.ClearField(shape.records)
        envelope = shape.request(**{shape.resources: [group]}).SerializeToString()
        source = Origin(batch.signal, envelope)
        records += [(source, holder.SerializeToString()) for holder in holders]
    return records


def rejections(signal: str, answer: bytes) -> tuple[int, str]:
    """How many records a successful answer says were refused, and why."""
    shape = SIGNALS[signal]
    partial = shape.response.FromString(answer).partial_success
    return getattr(partial, f"rejected_{shape.records}"), partial.error_message


def span_record(span: Any) -> bytes:
    """A finished span, the SDK's or a light one."""
    holder = ScopeSpans()
    out = holder.spans.add()
    context = span.context
    out.trace_id = context.trace_id.to_bytes(16)
    out.span_id = context.span_id.to_bytes(8)
    if (parent := span.parent) is not None:
        out.parent_span_id = parent.span_id.to_bytes(8)
    if context.trace_state:
        out.trace_state = context.trace_state.to_header()
    out.name = well_formed(str(span.name))
    out.kind = span.kind._value_ + 1
    out.start_time_unix_nano = span.start_time
    out.end_time_unix_nano = span.end_time
    _fill(out.attributes, span.attributes.copy())  # the SDK's mapping is slow to go through
    if code := span.status.status_code._value_:
        out.status.code = code
        out.status.message = to_text(span.status.description or "")
    for event in span.events:
        name = well_formed(str(event.name))
        added = out.events.add(name=name, time_unix_nano=event.timestamp)
        _fill(added.attributes, event.attributes or {})
    for link in span.links:
        trace_id, span_id = link.context.trace_id.to_bytes(16), link.context.span_id.to_bytes(8)
        _fill(out.links.add(trace_id=trace_id, span_id=span_id).attributes, link.attributes or {})
    if span.dropped_attributes or span.dropped_events or span.dropped_links:
        out.dropped_attributes_count = span.dropped_attributes
        out.dropped_events_count = span.dropped_events
        out.dropped_links_count = span.dropped_links
    record = holder.SerializeToString()
    if len(record) <= MAX_SPAN_BYTES:
        return record
    for pair in [*out.attributes, *(pair for event in out.events for pair in event.attributes)]:
        if len(pair.value.string_value) > MAX_CHARS:
            pair.value.string_value = to_text(pair.value.string_value)
    return holder.SerializeToString()


def chunk_record(chunk: Chunk) -> bytes:
    holder = ScopeSpans()
    chunk.fill(holder.spans.add())
    return holder.SerializeToString()


def score_record(trace_id: str | None, span_id: str | None, attributes: Mapping[str, Any]) -> bytes:
    holder = ScopeLogs()
    out = holder.log_records.add(event_name=names.SCORE_EVENT, time_unix_nano=time_ns())
    out.trace_id = bytes.fromhex(trace_id or "")
    out.span_id = bytes.fromhex(span_id or "")
    _fill(out.attributes, attributes)
    return holder.SerializeToString()


def _fill(pairs: Any, attributes: Mapping[str, Any], depth: int = 0) -> None:
    add = pairs.add
    for key, value in tuple(attributes.items()):
        pair = add()
        try:
            pair.key = key
            if type(value) is str:
                pair.value.string_value = value
                continue
        except (TypeError, ValueError):  # a lone surrogate, or a key that is not text
            pair.key = well_formed(str(key))
        _put(pair.value, value, depth)


def _put(out: AnyValue, value: Any, depth: int) -> None:
    if isinstance(value, str):
        out.string_value = well_formed(value)
    elif isinstance(value, bool):
        out.bool_value = value
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        out.int_value = value
    elif isinstance(value, float):
        out.double_value = value
    elif isinstance(value, bytes):
        out.bytes_value = value
    elif isinstance(value, Mapping) and depth < MAX_DEPTH // 2:
        out.kvlist_value.SetInParent()
        _fill(out.kvlist_value.values, value, depth + 1)
    elif isinstance(value, Sequence) and depth < MAX_DEPTH // 2:
        out.array_value.SetInParent()
        for element in value:
            _put(out.array_value.values.add(), element, depth + 1)
    elif value is not None:
        out.string_value = to_text(value)
