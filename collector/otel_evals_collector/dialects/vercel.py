"""The Vercel AI SDK up to version 6. Later versions follow the GenAI conventions."""

from typing import Any

from otel_evals_collector.dialects import messages
from otel_evals_collector.dialects.dialect import Dialect, Read
from otel_evals_collector.dialects.values import parsed, unquoted

_OPERATIONS = {"doGenerate": "llm", "doStream": "llm", "doEmbed": "embedding", "toolCall": "tool"}
_METADATA = "ai.telemetry.metadata."


def _kind(operation: Any) -> str:
    return _OPERATIONS.get(str(operation).rpartition(".")[2], "task")


def _texts(values: Any) -> Any:
    return [unquoted(value) for value in values] if isinstance(values, list) else values


DIALECT = Dialect(
    {
        "kind": [Read("ai.operationId", _kind)],
        "model": ["ai.response.model"],
        "request_model": ["ai.model.id"],
        "provider": ["ai.model.provider"],
        "response_id": ["ai.response.id"],
        "prompt": [
            "ai.prompt.messages",
            Read("ai.prompt", lambda request: messages.in_request(parsed(request)) or None),
        ],
        "output": [Read("ai.response.text", lambda text: text or None), "ai.response.object"],
        "tool_calls": ["ai.response.toolCalls"],
        "request": ["ai.toolCall.args", Read("ai.value", unquoted), Read("ai.values", _texts)],
        "response": [Read("ai.toolCall.result", unquoted)],
        "input_tokens": ["ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"],
        "output_tokens": ["ai.usage.outputTokens", "ai.usage.completionTokens"],
        "cached_tokens": [
            "ai.usage.cachedInputTokens",
            "ai.usage.inputTokenDetails.cacheReadTokens",
        ],
        "cache_write_tokens": ["ai.usage.inputTokenDetails.cacheWriteTokens"],
        "reasoning_tokens": [
            "ai.usage.reasoningTokens",
            "ai.usage.outputTokenDetails.reasoningTokens",
        ],
        "session_id": [_METADATA + "sessionId", _METADATA + "session_id"],
        "user_id": [_METADATA + "userId", _METADATA + "user_id"],
        "tags": [_METADATA + "tags"],
        "ttft_ms": ["ai.response.msToFirstChunk", "ai.stream.msToFirstChunk"],
    }
)
