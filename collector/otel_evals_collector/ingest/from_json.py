"""Reading OTLP's JSON encoding: hex ids, integers as text or numbers, unknown keys ignored."""

import base64
import json
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import orjson
from opentelemetry.proto.logs.v1.logs_pb2 import SeverityNumber
from opentelemetry.proto.trace.v1 import trace_pb2

from otel_evals.errors import InvalidInput
from otel_evals_collector.dialects.values import CUT
from otel_evals_collector.ingest import limits
from otel_evals_collector.ingest.records import (
    MAX_DEPTH,
    Attributes,
    Log,
    Origin,
    Record,
    Records,
    Span,
    bytes_as_text,
    origin_of,
)

_WRONG_SHAPE = (AttributeError, TypeError, ValueError, OverflowError)
_ENUM_NAMES = dict(
    trace_pb2.Span.SpanKind.items() + trace_pb2.Status.StatusCode.items() + SeverityNumber.items()
)
_MAX_BRACKETS = 4 * MAX_DEPTH + 32
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
_SURROGATE = re.compile(
    r"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)


def spans(body: bytes) -> Iterator[tuple[Origin, Records[Span]]]:
    return _groups(body, "resourceSpans", "scopeSpans", "spans", _span)


def logs(body: bytes) -> Iterator[tuple[Origin, Records[Log]]]:
    return _groups(body, "resourceLogs", "scopeLogs", "logRecords", _log)


def _groups(
    body: bytes, resources: str, scopes: str, records: str, read: Callable[[Any], Record]
) -> Iterator[tuple[Origin, Records[Record]]]:
    request, count, place = _loads(body), 0, "the top level"
    try:
        for r, resource in enumerate(_list(request, resources)):
            place = f"{resources}[{r}]"
            shared = _attributes((resource.get("resource") or {}).get("attributes"))
            for s, group in enumerate(_list(resource, scopes)):
                place = f"{resources}[{r}].{scopes}[{s}]"
                scope = group.get("scope") or {}
                origin = origin_of(
                    shared,
                    name=_text(scope, "name"),
                    version=_text(scope, "version"),
                    attributes=_attributes(scope.get("attributes")),
                    schema_url=_text(group, "schemaUrl"),
                    resource_schema_url=_text(resource, "schemaUrl"),
                )
                limits.require_few_records(count := count + len(_list(group, records)))
                yield origin, Records(_list(group, records), partial(_read, read, place))
    except _WRONG_SHAPE as error:
        raise _not_otlp(place, error) from error


def _read(read: Callable[[Any], Record], place: str, record: Any) -> Record:
    try:
        return read(record)
    except _WRONG_SHAPE as error:
        raise _not_otlp(place, error) from error


def _not_otlp(place: str, error: Exception) -> InvalidInput:
    return InvalidInput(f"The JSON is not an OTLP request, at {place}: {error}.")


def _span(span: dict[str, Any]) -> Span:
    get = span.get
    status, events, links = get("status") or {}, get("events") or (), get("links") or ()
    if events or links:
        limits.require_few_events(len(events) + len(links))
    return Span(
        _id(span, "traceId"),
        _id(span, "spanId"),
        _id(span, "parentSpanId"),
        _text(span, "name"),
        _unsigned(get("startTimeUnixNano")),
        _unsigned(get("endTimeUnixNano")),
        _unsigned(status.get("code")),
        _text(status, "message"),
        _attributes(get("attributes")),
        [_event(event) for event in events],
        [_link(link) for link in links],
        _unsigned(get("kind")),
        _unsigned(get("flags")),
        _text(span, "traceState"),
        (
            _unsigned(get("droppedAttributesCount")),
            _unsigned(get("droppedEventsCount")),
            _unsigned(get("droppedLinksCount")),
        ),
    )


def _event(event: dict[str, Any]) -> dict[str, Any]:
    return {
        "name": _text(event, "name"),
        "time_unix_nano": _unsigned(event.get("timeUnixNano")),
        "attributes": _attributes(event.get("attributes")),
    }


def _link(link: dict[str, Any]) -> dict[str, Any]:
    return {
        "trace_id": _id(link, "traceId"),
        "span_id": _id(link, "spanId"),
        "attributes": _attributes(link.get("attributes")),
    }


def _log(record: dict[str, Any]) -> Log:
    return Log(
        _id(record, "traceId"),
        _id(record, "spanId"),
        _unsigned(record.get("timeUnixNano")) or _unsigned(record.get("observedTimeUnixNano")),
        _text(record, "eventName"),
        _unsigned(record.get("severityNumber")),
        _text(record, "severityText"),
        _value(record.get("body"), 0),
        _attributes(record.get("attributes")),
    )


def _attributes(pairs: Any, depth: int = 0) -> Attributes:
    found = {}
    for pair in pairs or ():
        value = pair.get("value")
        text = value.get("stringValue") if type(value) is dict else None
        found[str(pair.get("key", ""))] = text if type(text) is str else _value(value, depth)
    return found


def _value(value: Any, depth: int) -> Any:
    if not isinstance(value, dict):  # not an AnyValue, but its meaning is plain
        return None if value is None else str(value)
    for kind, held in value.items():
        if held is None:
            continue
        if kind == "stringValue":
            return held if type(held) is str else str(held)
        if kind == "bytesValue":
            try:
                return bytes_as_text(base64.b64decode(held, validate=True))
            except _WRONG_SHAPE:
                return str(held)
        if kind == "boolValue":
            return held in (True, "true")
        if kind in ("intValue", "doubleValue"):
            return _number(held, int if kind == "intValue" else float)
        if kind in ("arrayValue", "kvlistValue"):
            if depth >= MAX_DEPTH:
                return CUT
            if kind == "arrayValue":
                return [_value(item, depth + 1) for item in _list(held, "values")]
            return _attributes(held.get("values"), depth + 1)
    return None


def _number(sent: Any, kind: type[int] | type[float]) -> Any:
    """One that its type cannot hold is kept as text."""
    try:
        number = kind(sent)
    except _WRONG_SHAPE:
        return str(sent)
    fits = -(2**63) <= number < 2**63 if kind is int else math.isfinite(number)
    return number if fits else str(number)


def _unsigned(sent: Any) -> int:
    if not sent:
        return 0
    try:
        return min(max(int(sent), 0), 2**64 - 1)
    except _WRONG_SHAPE:
        return _ENUM_NAMES.get(str(sent), 0)


def _text(parent: dict[str, Any], key: str) -> str:
    return str(parent.get(key) or "")


def _id(parent: dict[str, Any], key: str) -> str:
    """Protobuf's own JSON writers use base64, against OTLP. Its padding tells the two apart."""
    sent = _text(parent, key)
    try:
        return (base64.b64decode(sent) if sent.endswith("=") else bytes.fromhex(sent)).hex()
    except ValueError:
        return ""


def _list(parent: Any, key: str) -> list[Any]:
    if not isinstance(parent, dict):
        raise TypeError(f"expected an object with `{key}`")
    found = parent.get(key)
    if not isinstance(found, list | None):
        raise TypeError(f"`{key}` must be a list")
    return found or []


def _loads(body: bytes) -> Any:
    limits.require_few_json_parts(body)
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        pass
    # One value must not cost the batch: half a surrogate pair, a bare NaN, or deep nesting.
    text = _SURROGATE.sub(lambda m: m[1] or "\ufffd", body.decode(errors="replace"))
    try:
        return json.loads(_shallow(text))
    except ValueError as error:
        raise InvalidInput(f"The body is not JSON: {error}.") from error


def _shallow(text: str) -> str:
    """`text` with null in place of what is nested too deeply to be kept anyway."""
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(text):
        first = text[token.start()]
        if first in "[{":
            depth += 1
            if depth == _MAX_BRACKETS:
                kept += [text[start : token.start()], "null"]
            elif depth > 1_000_000:
                break
        elif first in "]}":
            if depth == _MAX_BRACKETS:
                start = token.end()
            depth -= 1
            if depth < 0:
                break
    return "".join(kept) + ("" if depth >= _MAX_BRACKETS else text[start:])
