"""The Langfuse SDK."""

from contextlib import suppress
from datetime import UTC, datetime

from otel_evals_collector.dialects import usage
from otel_evals_collector.dialects.dialect import Dialect, Row, kinds
from otel_evals_collector.dialects.values import count, name, parsed, unquoted
from otel_evals_collector.ingest.records import Span

_OF = "langfuse.observation."
# Langfuse's own form of usage splits a total into buckets, such as `input` and `input_cache_read`.
_BUCKETS = {
    "cached_tokens": ("input_cached_tokens", "input_cache_read", "cache_read_input_tokens"),
    "cache_write_tokens": ("input_cache_creation", "cache_creation_input_tokens"),
    "reasoning_tokens": ("output_reasoning_tokens", "output_reasoning"),
}


def _adjust(span: Span, row: Row) -> None:
    get = span.attributes.get
    _fill_usage(row, parsed(get(_OF + "usage_details")))
    if get(_OF + "level") == "ERROR":
        row["error"] = name(get(_OF + "status_message")) or "error"
    if isinstance(first_token := unquoted(get(_OF + "completion_start_time")), str):
        with suppress(ValueError, OverflowError):
            at = datetime.fromisoformat(first_token)
            after_s = at.replace(tzinfo=at.tzinfo or UTC).timestamp() - span.start_ns / 1e9
            # A time without a zone may be local, and then it falls outside the span.
            if 0 <= after_s <= (span.end_ns - span.start_ns) / 1e9 + 1:
                row.setdefault("ttft_ms", after_s * 1000)


def _fill_usage(row: Row, details: object) -> None:
    if isinstance(details, dict) and ("input" in details or "output" in details):
        for field, buckets in _BUCKETS.items():
            for bucket in buckets:
                if (tokens := count(details.get(bucket))) is not None:
                    row.setdefault(field, tokens)
        sides = {"input": ("input", "cache_"), "output": ("output",)}
        for side, prefixes in sides.items():
            parts = [count(n) for key, n in details.items() if key.startswith(prefixes)]
            if count(details.get(side)) is not None:
                row.setdefault(f"{side}_tokens", sum(filter(None, parts)))
    else:
        usage.fill(row, details)


DIALECT = Dialect(
    {
        "kind": [kinds(_OF + "type", {"generation": "llm", "event": "task"})],
        "model": [_OF + "model.name"],
        "request": [_OF + "input", "langfuse.trace.input"],
        "response": [_OF + "output", "langfuse.trace.output"],
        "session_id": ["langfuse.session.id"],
        "user_id": ["langfuse.user.id"],
        "tags": ["langfuse.trace.tags"],
    },
    marks=(_OF,),
    adjust=_adjust,
)
