"""Logfire and pydantic-ai, where they go beyond the GenAI conventions."""

from otel_evals_collector.dialects import messages
from otel_evals_collector.dialects.dialect import Dialect, Row, inside
from otel_evals_collector.dialects.values import number, parsed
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


DIALECT = Dialect(
    {
        "request_model": [inside("request_data", "model")],
        "request": ["request_data", "tool_arguments"],
        "response": [
            inside("response_data", "combined_chunk_content"),
            "response_data",
            "final_result",
            "tool_response",
        ],
        "tags": ["logfire.tags"],
    },
    marks=("logfire.span_type", "pydantic_ai.all_messages"),
    adjust=_adjust,
)
