"""OpenLLMetry: Traceloop's decorators, and the indexed messages of its older versions."""

from typing import Any

from otel_evals_collector.dialects.dialect import Dialect, Flat, Read, Row, kinds
from otel_evals_collector.dialects.values import dig, parsed, unquoted
from otel_evals_collector.ingest.records import Span

_PROPERTY = "traceloop.association.properties."
_REQUESTS = {"chat": "llm", "completion": "llm", "rerank": "reranker"}


def _open_parts(_: Span, row: Row) -> None:
    """A list of parts comes as JSON text, and a completion's prompt under the name `user`."""
    prompt = row.get("prompt")
    for message in prompt if isinstance(prompt, list) else ():
        if _is_parts(parts := parsed(dig(message, "content"))):
            message["content"] = parts
        elif said := dig(message, "user"):
            message.setdefault("content", said)


def _is_parts(value: Any) -> bool:
    known = ("text", "input_text", "image", "image_url", "tool_use", "tool_result")
    return isinstance(value, list) and any(dig(part, "type") in known for part in value)


DIALECT = Dialect(
    {
        "kind": [kinds("llm.request.type", _REQUESTS), kinds("traceloop.span.kind")],
        "prompt": [Flat("gen_ai.prompt")],
        "reply": [Flat("gen_ai.completion")],
        "request": ["traceloop.entity.input"],
        "response": [Read("traceloop.entity.output", unquoted)],
        "reasoning_tokens": ["llm.usage.reasoning_tokens"],
        "session_id": [_PROPERTY + "session_id", _PROPERTY + "thread_id"],
        "user_id": [_PROPERTY + "user_id"],
    },
    marks=("gen_ai.prompt.",),
    adjust=_open_parts,
    first_token_events=("gen_ai.content.completion.chunk", "llm.content.completion.chunk"),
)
