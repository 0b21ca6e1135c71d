"""LangSmith's OpenTelemetry mode. Its `gen_ai.operation.name` misleads, so its own kind wins."""

from otel_evals_collector.dialects import usage
from otel_evals_collector.dialects.dialect import Dialect, Read, Row, kinds
from otel_evals_collector.dialects.values import name, parsed
from otel_evals_collector.ingest.records import Span

_METADATA = "langsmith.metadata."


def _adjust(span: Span, row: Row) -> None:
    usage.fill(row, parsed(span.attributes.get(_METADATA + "usage_metadata")))
    if row.get("provider") == "langchain":
        del row["provider"]
    for field, wrapper in (("request", "input"), ("response", "output")):
        sent = row.get(field)
        value = parsed(sent) if isinstance(sent, str) and wrapper in sent[:12] else None
        if (
            isinstance(value, dict)
            and len(value) == 1
            and isinstance(value.get(wrapper, 0), str | None)
        ):
            row[field] = value[wrapper]
    # A run that was sent before it ended keeps the status OK, whatever happened afterwards.
    for event in span.events:
        if event["name"] == "exception":
            row["error"] = name(event["attributes"].get("exception.message")) or "error"


def _tags(sent: object) -> object:
    return sent.split(", ") if isinstance(sent, str) else sent


DIALECT = Dialect(
    {
        "kind": [kinds("langsmith.span.kind")],
        "request_model": ["gen_ai.request.model", _METADATA + "ls_model_name"],
        "provider": [_METADATA + "ls_provider"],
        "session_id": [_METADATA + key for key in ("session_id", "thread_id", "conversation_id")],
        "user_id": [_METADATA + "user_id"],
        "tags": [Read("langsmith.span.tags", _tags)],
    },
    marks=("langsmith.",),
    adjust=_adjust,
)
