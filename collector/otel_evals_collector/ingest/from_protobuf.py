"""Reading OTLP's protobuf encoding."""

import math
from collections.abc import Iterator
from typing import Any, TypeVar

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_evals.errors import InvalidInput
from otel_evals_collector.dialects.values import CUT
from otel_evals_collector.ingest import limits
from otel_evals_collector.ingest.records import (
    MAX_DEPTH,
    Attributes,
    Log,
    Origin,
    Records,
    Span,
    bytes_as_text,
    origin_of,
)

M = TypeVar("M", bound=Message)

_LENGTH_DELIMITED = 2
_FIXED_WIDTHS = {1: 8, 5: 4}  # by wire type


def spans(body: bytes) -> Iterator[tuple[Origin, Records[Span]]]:
    resources = _parse(ExportTraceServiceRequest, body).resource_spans
    limits.require_few_records(sum(len(scope.spans) for r in resources for scope in r.scope_spans))
    for resource in resources:
        shared = _attributes(resource.resource.attributes)
        for scope in resource.scope_spans:
            yield _origin(shared, resource, scope), Records(scope.spans, _span)


def logs(body: bytes) -> Iterator[tuple[Origin, Records[Log]]]:
    resources = _parse(ExportLogsServiceRequest, body).resource_logs
    limits.require_few_records(
        sum(len(scope.log_records) for r in resources for scope in r.scope_logs)
    )
    for resource in resources:
        shared = _attributes(resource.resource.attributes)
        for scope in resource.scope_logs:
            yield _origin(shared, resource, scope), Records(scope.log_records, _log)


def _origin(shared: Attributes, resource: Any, scope: Any) -> Origin:
    return origin_of(
        shared,
        name=scope.scope.name,
        version=scope.scope.version,
        attributes=_attributes(scope.scope.attributes),
        schema_url=scope.schema_url,
        resource_schema_url=resource.schema_url,
    )


def _span(span: trace_pb2.Span) -> Span:
    status, events, links = span.status, span.events, span.links
    return Span(
        span.trace_id.hex(),
        span.span_id.hex(),
        span.parent_span_id.hex(),
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        status.code,
        status.message,
        _attributes(span.attributes),
        [_event(event) for event in events] if events else [],
        [_link(link) for link in links] if links else [],
        span.kind,
        span.flags,
        span.trace_state,
        (span.dropped_attributes_count, span.dropped_events_count, span.dropped_links_count),
    )


def _event(event: trace_pb2.Span.Event) -> dict[str, Any]:
    return {
        "name": event.name,
        "time_unix_nano": event.time_unix_nano,
        "attributes": _attributes(event.attributes),
    }


def _link(link: trace_pb2.Span.Link) -> dict[str, Any]:
    return {
        "trace_id": link.trace_id.hex(),
        "span_id": link.span_id.hex(),
        "attributes": _attributes(link.attributes),
    }


def _log(record: Any) -> Log:
    return Log(
        record.trace_id.hex(),
        record.span_id.hex(),
        record.time_unix_nano or record.observed_time_unix_nano,
        record.event_name,
        record.severity_number,
        record.severity_text,
        _value(record.body, 0),
        _attributes(record.attributes),
    )


def _attributes(pairs: Any, depth: int = 0) -> Attributes:
    # A slice builds the list in C, which is quicker than iterating over the container.
    listed: list[KeyValue] = pairs[:]
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _value(value, depth)
        for pair in listed
    }


def _value(value: AnyValue, depth: int) -> Any:
    kind = value.WhichOneof("value")
    if kind == "double_value":
        return number if math.isfinite(number := value.double_value) else str(number)
    if kind in ("string_value", "int_value", "bool_value"):
        return getattr(value, kind)
    if kind == "bytes_value":
        return bytes_as_text(value.bytes_value)
    if kind not in ("array_value", "kvlist_value"):
        return None
    if depth >= MAX_DEPTH:
        return CUT
    if kind == "array_value":
        return [_value(item, depth + 1) for item in value.array_value.values]
    return _attributes(value.kvlist_value.values, depth + 1)


def _parse(kind: type[M], body: bytes) -> M:
    limits.require_few_protobuf_parts(body, kind.DESCRIPTOR)
    try:
        try:
            return kind.FromString(body)
        except DecodeError:
            request = kind()
            _salvage(request, body, 0)
            return request
    except DecodeError as error:
        raise InvalidInput(
            f"The body is not a protobuf {kind.__name__}: {error}. If it is JSON or compressed, "
            "say so in Content-Type or Content-Encoding."
        ) from error


def _salvage(message: Message, data: bytes, depth: int) -> None:
    """Fill `message` field by field, mending the two things that make protobuf refuse a whole
    request for one value's sake: text that is not UTF-8, and nesting past its limit."""
    if isinstance(message, AnyValue) and (depth := depth + 1) > MAX_DEPTH + 1:
        message.string_value = CUT
        return
    fields: Any = UnknownFieldSet(Empty.FromString(data))
    for sent in fields:
        field = message.DESCRIPTOR.fields_by_number.get(sent.field_number)
        if field is None:
            continue
        if sent.wire_type != _LENGTH_DELIMITED:
            if isinstance(sent.data, int):
                message.MergeFromString(_scalar(sent.field_number, sent.wire_type, sent.data))
        elif field.type == field.TYPE_MESSAGE:
            slot = getattr(message, field.name)
            child = slot.add() if field.is_repeated else slot
            try:
                child.MergeFromString(sent.data)
            except DecodeError:
                child.Clear()
                _salvage(child, sent.data, depth)
        elif field.type == field.TYPE_BYTES:
            setattr(message, field.name, sent.data)
        elif field.type == field.TYPE_STRING and not field.is_repeated:
            setattr(message, field.name, sent.data.decode(errors="replace"))


def _scalar(number: int, wire_type: int, value: int) -> bytes:
    width = _FIXED_WIDTHS.get(wire_type)
    return _varint(number << 3 | wire_type) + (
        value.to_bytes(width, "little") if width else _varint(value)
    )


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
