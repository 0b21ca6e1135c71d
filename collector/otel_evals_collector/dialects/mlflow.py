"""MLflow Tracing. Each of its values is JSON, so text comes in quotes."""

from otel_evals_collector.dialects import usage
from otel_evals_collector.dialects.dialect import Dialect, Read, Row, kinds
from otel_evals_collector.dialects.values import name, parsed, unquoted
from otel_evals_collector.ingest.records import Span


def _adjust(span: Span, row: Row) -> None:
    get = span.attributes.get
    usage.fill(row, parsed(get("mlflow.chat.tokenUsage")))
    for field in ("session_id", "user_id"):
        if field in row:
            row[field] = unquoted(row[field])
    if row.get("kind") in ("llm", "embedding") and (model := name(unquoted(get("model")))):
        row.setdefault("request_model", model)


def _value(sent: object) -> object:
    return None if sent == "null" else unquoted(sent)


DIALECT = Dialect(
    {
        "kind": [kinds("mlflow.spanType", {"chat_model": "llm"})],
        "model": [Read("mlflow.llm.model", _value)],
        "provider": [Read("mlflow.llm.provider", _value)],
        "request": [Read("mlflow.spanInputs", _value)],
        "response": [Read("mlflow.spanOutputs", _value)],
    },
    marks=("mlflow.",),
    adjust=_adjust,
    first_token_events=("mlflow.chunk.item.0",),
)
