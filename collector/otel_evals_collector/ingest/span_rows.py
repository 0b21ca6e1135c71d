"""From received spans to rows of `spans`, `chunks` and `scores`."""

import logging
from typing import Any

import orjson

from otel_evals import attributes as names
from otel_evals.pricing import PriceList
from otel_evals_collector.dialects import events, reading, scores, values
from otel_evals_collector.dialects.values import dumps
from otel_evals_collector.ingest.batch import Batch, Row
from otel_evals_collector.ingest.masking import Masker
from otel_evals_collector.ingest.records import Origin, Records, Span, is_id

log = logging.getLogger(__name__)

_STATUS_ERROR = 2
_JSON_COLUMNS = ("tool_calls", "documents", "tags", "events")
# JSON has no bare control character, so these two can mean nothing else: see `stored.unpacked`.
_INPUT, _OUTPUT = orjson.Fragment("\x01"), orjson.Fragment("\x02")
_NOTHING = object()


def shared_columns(origin: Origin, masker: Masker) -> Row:
    resource = masker.value(origin.resource)
    project = values.name(resource.get(names.PROJECT) or resource.get("openinference.project.name"))
    return {
        "project": project or "default",
        "service": values.name(resource.get("service.name")),
        "resource": dumps(resource),
    }


def add_spans(
    batch: Batch, origin: Origin, spans: Records[Span], prices: PriceList, masker: Masker
) -> None:
    shared = shared_columns(origin, masker)
    batch.repeat(len(spans) * (len(shared["resource"]) + len(dumps(origin.scope))))
    shared |= {"status": "ok", "is_judge": False}
    usual: dict[tuple[Any, ...], Row] = {}
    for span in spans:
        if not (is_id(span.trace_id, 32) and is_id(span.span_id, 16)):
            batch.reject("a trace id must be 16 bytes and a span id 8, not all zero")
        elif names.CHUNK_INDEX in span.attributes:
            _add_chunk(batch, span, shared["project"])
        else:
            same = span.kind, span.flags, span.status_code, span.trace_state, span.dropped
            if span.links or (common := usual.get(same)) is None:
                common = shared | {"otlp": _envelope(span, origin, masker)}
                if not span.links:
                    usual[same] = common
            batch.spans.append(row := common | _normalised(span, prices, masker))
            if "evaluations" in row:
                batch.scores += scores.on_span(row)


def _normalised(span: Span, prices: PriceList, masker: Masker) -> Row:
    if masker.active:
        span.attributes = masker.without_keys(span.attributes)
    try:
        row = _understood(span, prices)
    except Exception:  # the span is still stored whole, and its batch with it
        log.exception("The attributes of span %s could not be understood", span.span_id)
        row = {"kind": "task"}
    row["name"] = span.name
    row["attributes"] = span.attributes
    if span.events:
        row["events"] = span.events
    if span.status_code == _STATUS_ERROR:
        row["error"] = _error(span)
    if "error" in row:
        row["status"] = "error"
    if masker.active:
        masker.span(row)
    _serialise(row)
    row["trace_id"], row["span_id"] = span.trace_id, span.span_id
    if is_id(span.parent_span_id, 16):
        row["parent_span_id"] = span.parent_span_id
    start = span.start_ns or span.end_ns
    end = span.end_ns if span.end_ns > start else start
    row["start_time"], row["end_time"] = start // 1000, end // 1000
    if "duration_ms" not in row:
        row["duration_ms"] = (end - start) / 1e6
    return row


def _understood(span: Span, prices: PriceList) -> Row:
    row = reading.read(span)
    if "model" in row:
        row["cost_usd"] = _cost(row, prices, span.start_ns / 1e9)
    if row["kind"] == "llm" and "input" not in row and "messages" not in row:
        if told := [event for event in span.events if event["name"] in events.NAMES]:
            row |= events.content_of((event["name"], event["attributes"], {}) for event in told)
        else:
            row["from_logs"] = True
    return row


def _serialise(row: Row) -> None:
    """A value that equals the input or the output is stored as a mark, which the view undoes."""
    attributes, messages = row.pop("attributes"), row.pop("messages", None)
    # Log events may yet replace the output of a span that waits for them.
    said = row.get("input") or _NOTHING
    answer = _NOTHING if "from_logs" in row else row.get("output") or _NOTHING
    packed = attributes.copy()
    for key, value in attributes.items():
        if value == said:
            packed[key] = _INPUT
        elif value == answer:
            packed[key] = _OUTPUT
    row["packed_attributes"] = dumps(packed)
    if messages is not None:
        row["packed_messages"] = dumps(
            [m | {"content": _INPUT} if m.get("content") == said else m for m in messages]
        )
    for column in _JSON_COLUMNS:
        if column in row:
            row[column] = dumps(row[column])


def _cost(row: Row, prices: PriceList, at_s: float) -> float | None:
    """A response may name a snapshot or deployment that has no price where the request's has."""
    get = row.get
    for model in (row["model"], get("request_model")):
        cost = prices.cost_usd(
            model,
            get("provider"),
            get("input_tokens"),
            get("output_tokens"),
            get("cached_tokens"),
            get("cache_write_tokens"),
            at_s,
        )
        if cost is not None:
            return cost
    return None


def _error(span: Span) -> str:
    if span.status_message:
        return span.status_message
    for event in reversed(span.events):
        said = (event["attributes"].get(f"exception.{part}") for part in ("type", "message"))
        if found := ": ".join(str(part) for part in said if part):
            return found
    return values.name(span.attributes.get("error.type")) or "error"


def _envelope(span: Span, origin: Origin, masker: Masker) -> str:
    """What OTLP says of a span beyond the other columns."""
    said = {
        "kind": span.kind,
        "status_code": span.status_code,
        "flags": span.flags,
        "trace_state": masker.text(span.trace_state),
        "links": [masker.parts(link, "attributes") for link in span.links],
        "dropped_attributes_count": span.dropped[0],
        "dropped_events_count": span.dropped[1],
        "dropped_links_count": span.dropped[2],
        "scope": masker.parts(origin.scope, *origin.scope),
    }
    return dumps({key: value for key, value in said.items() if value})


def _add_chunk(batch: Batch, span: Span, project: str) -> None:
    get = span.attributes.get
    index, offset = values.count(get(names.CHUNK_INDEX)), values.count(get(names.CHUNK_OFFSET))
    if index is None or not is_id(span.parent_span_id, 16):
        batch.reject("a chunk needs a whole number as its index, and its stream as its parent")
        return
    scores = values.parsed(get(names.CHUNK_SCORES))
    batch.chunks.append(
        {
            "project": values.name(get(names.PROJECT)) or project,
            "trace_id": span.trace_id,
            "span_id": span.parent_span_id,
            "chunk_index": index,
            "char_offset": offset,
            "text": values.text(get(names.CHUNK_TEXT)) or "",
            "start_time": span.start_ns // 1000,
            "end_time": span.end_ns // 1000,
            "token_offsets": _counts(get(names.CHUNK_TOKEN_OFFSETS)),
            "token_times_us": _counts(get(names.CHUNK_TOKEN_TIMES_US)),
            "is_final": bool(values.flag(get(names.CHUNK_FINAL))),
            "policy": values.name(get(names.CHUNK_POLICY)),
            "input": values.text(get(names.CHUNK_INPUT)),
            "aside": values.text(get(names.CHUNK_ASIDE)),
            "aside_ends": values.flag(get(names.CHUNK_ASIDE_ENDS)),
            "private": bool(values.flag(get(names.CHUNK_PRIVATE))),
            "scores": dumps(scores) if isinstance(scores, dict) else None,
            "released_chars": values.count(get(names.CHUNK_RELEASED)),
            "stop_reason": values.name(get(names.CHUNK_STOP_REASON)),
        }
    )


def _counts(sent: Any) -> str:
    """A JSON list of whole numbers. Views cast it, so anything else becomes an empty one."""
    listed = values.parsed(sent)
    if not (isinstance(listed, list) and set(map(type, listed)) == {int}):
        return "[]"
    return dumps(listed) if max(max(listed), -min(listed)) < values.MAX_COUNT else "[]"
