"""Reading a span with every dialect at once, vendors' names before OpenTelemetry's.

Spans from one place in a program have the same attribute names, so which of them matter is worked
out once for each set of names, and kept as a plan.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from otel_evals_collector.dialects import (
    content,
    genai,
    langfuse,
    langsmith,
    logfire,
    messages,
    mlflow,
    openinference,
    openllmetry,
    own,
    values,
    vercel,
)
from otel_evals_collector.dialects.dialect import Flat, Read, Row
from otel_evals_collector.dialects.flattened import rebuilder
from otel_evals_collector.ingest.records import Attributes, Span

DIALECTS = (
    own.DIALECT,
    openinference.DIALECT,
    langsmith.DIALECT,
    langfuse.DIALECT,
    mlflow.DIALECT,
    vercel.DIALECT,
    openllmetry.DIALECT,
    genai.DIALECT,
    logfire.DIALECT,
)
_FIRST_TOKEN_EVENTS = {name for dialect in DIALECTS for name in dialect.first_token_events}

MAX_PLANNED_KEYS = 512


def identity(value: Any) -> str | None:
    """A session's or user's id. What a scrubber left in its place would merge everyone's."""
    found = values.name(value)
    return None if found and found.lower().startswith(_SCRUBBED) else found


def _tags(value: Any) -> list[str] | None:
    found = values.parsed(value)
    listed = found if isinstance(found, list) else [found]
    return [tag for tag in map(values.name, listed) if tag] or None


def _as_sent(value: Any) -> Any:
    return value


_SCRUBBED = ("[scrubbed", "[redacted", "<redacted", "__redacted__", "[filtered]", "[masked]")
_COUNTS = (
    "input_tokens output_tokens cached_tokens cache_write_tokens reasoning_tokens"
    " token_count released_chars"
)
_NAMES = "project kind model request_model provider response_id experiment_id policy stop_reason"

FIELDS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(_COUNTS.split(), values.count),
    **dict.fromkeys(_NAMES.split(), values.name),
    "input": values.text,
    "output": values.text,
    "session_id": identity,
    "user_id": identity,
    "tags": _tags,
    "is_judge": values.flag,
    "ttft_ms": values.number,
    "documents": lambda value: content.documents(values.parsed(value)),
    "tool_calls": lambda value: messages.tool_calls(values.parsed(value)) or None,
    "evaluations": _as_sent,
    # Lists of messages, and the system text beside them.
    "prompt": _as_sent,
    "reply": _as_sent,
    "system": _as_sent,
    # Whatever went in and came out: a function's values, or an API's whole request and response.
    "request": _as_sent,
    "response": _as_sent,
}

# A field, the attribute that it comes from (None: all of them), and the conversion.
Step = tuple[str, str | None, Callable[[Any], Any]]
Plan = tuple[list[Step], list[Callable[[Span, Row], None]]]


def read(span: Span) -> Row:
    """The span's normalised fields. Those that it says nothing about are left out."""
    row, adjustments = fields_in(span.attributes)
    for adjust in adjustments:
        adjust(span, row)
    if "kind" not in row:
        is_call = "prompt" in row or "reply" in row or "request_model" in row or "model" in row
        row["kind"] = "llm" if is_call else "task"
    content.fill(row)
    for event in span.events:
        if event["name"] in _FIRST_TOKEN_EVENTS and event["time_unix_nano"] >= span.start_ns:
            row.setdefault("ttft_ms", (event["time_unix_nano"] - span.start_ns) / 1e6)
            break
    if "request_model" in row:
        row.setdefault("model", row["request_model"])
    return row


def fields_in(attributes: Attributes) -> tuple[Row, list[Callable[[Span, Row], None]]]:
    """What the dialects' tables find, and the adjustments that are still to be made."""
    keys = tuple(attributes)
    steps, adjustments = _kept_plan(keys) if len(keys) <= MAX_PLANNED_KEYS else _plan(keys)
    row: Row = {}
    for field, key, convert in steps:
        if field not in row:
            value = attributes if key is None else attributes[key]
            if convert is not _as_sent:
                value = convert(value)
            if value is not None:
                row[field] = value
    return row, adjustments


def _plan(keys: tuple[str, ...]) -> Plan:
    present, steps = set(keys), list[Step]()
    for dialect in DIALECTS:
        for field, sources in dialect.fields.items():
            for source in sources:
                if isinstance(source, Flat):
                    if rebuild := rebuilder(source, keys):
                        steps.append((field, None, _then(rebuild, FIELDS[field])))
                elif isinstance(source, Read):
                    if source.key in present:
                        steps.append((field, source.key, _then(source.convert, FIELDS[field])))
                elif source in present:
                    steps.append((field, source, FIELDS[field]))
    marked = (d for d in DIALECTS if any(key.startswith(d.marks) for key in keys))
    return steps, [dialect.adjust for dialect in marked if dialect.adjust]


_kept_plan = lru_cache(maxsize=512)(_plan)


def _then(read: Callable[[Any], Any], convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return read if convert is _as_sent else lambda value: convert(read(value))
