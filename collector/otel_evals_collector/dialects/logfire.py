"""Logfire and pydantic-ai, where they go beyond the GenAI conventions."""

from typing import Any

from otel_evals_collector.dialects import messages
from otel_evals_collector.dialects.dialect import Dialect, Read, Row, inside
from otel_evals_collector.dialects.values import dig, first, number, parsed
from otel_evals_collector.ingest.records import Span


def _adjust(span: Span, row: Row) -> None:
    get = span.attributes.get
    # A stream is reported once it has ended, by a span of no length.
    is_report = get("logfire.span_type") == "log" and "request_data" in span.attributes
    if is_report and (seconds := number(get("duration"))) and 0 < seconds < 1e9:
        row["duration_ms"] = seconds * 1000
    if run := get("pydantic_ai.all_messages"):
        row.setdefault("kind", "agent")
        row.pop("system", None)
        if question := messages.question(messages.conversation(parsed(run), "user")):
            row.setdefault("input", question)
    if told := get("events"):
        _split_events(parsed(told), row)


def _split_events(told: Any, row: Row) -> None:
    """With `version=1`, a call to the Responses API lists its prompt and its reply as events."""
    turns = [
        event | {"tool_call_id": event.get("id")} if event.get("role") == "tool" else event
        for event in (told if isinstance(told, list) else ())
        if str(dig(event, "event.name")).endswith((".message", ".choice"))
    ]
    if asked := [at for at, turn in enumerate(turns) if turn.get("role") in ("user", "tool")]:
        row.setdefault("prompt", turns[: asked[-1] + 1])
        row.setdefault("reply", turns[asked[-1] + 1 :])


def _answer(sent: Any) -> Any:
    """A stream's or a completion's text, or else the response as it came."""
    data = parsed(sent)
    said = first(data, "combined_chunk_content", "text") if isinstance(data, dict) else None
    return data if said is None else said


DIALECT = Dialect(
    {
        "request_model": [inside("request_data", "model")],
        "request": ["request_data", "tool_arguments"],
        "response": [Read("response_data", _answer), "final_result", "tool_response"],
        "tags": ["logfire.tags"],
    },
    marks=("logfire.span_type", "pydantic_ai.all_messages"),
    adjust=_adjust,
)
