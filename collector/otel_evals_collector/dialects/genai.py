"""OpenTelemetry's GenAI conventions, with the variants that libraries send."""

from typing import Any

from otel_evals import attributes as names
from otel_evals_collector.dialects.dialect import Dialect, Read
from otel_evals_collector.dialects.messages import Message
from otel_evals_collector.dialects.values import dumps, number

_OPERATIONS = {
    "chat": "llm",
    "text_completion": "llm",
    "generate_content": "llm",
    "completion": "llm",
    "embeddings": "embedding",
    "execute_tool": "tool",
    "invoke_agent": "agent",
    "create_agent": "agent",
    "retrieval": "retriever",
    "rerank": "reranker",
    "invoke_workflow": "task",
    "agent_step": "task",
}


_PROMPT, _REPLY = "gen_ai.input.messages", "gen_ai.output.messages"


def attributes_of(prompt: list[Message], reply: Message) -> dict[str, str]:
    """Messages as this dialect writes them."""
    written = {_PROMPT: dumps([_written(message) for message in prompt])}
    if (answer := _written(reply))["parts"]:
        written[_REPLY] = dumps([answer])
    return written


def _written(message: Message) -> Message:
    said, answers = message.get("content"), message.get("tool_call_id")
    parts = [{"type": "text", "content": said}] if said else []
    if answers:
        parts = [{"type": "tool_call_response", "id": answers, "response": said}]
    parts += [{"type": "tool_call"} | call for call in message.get("tool_calls", ())]
    return {"role": message.get("role"), "parts": parts}


def _milliseconds(seconds: Any) -> float | None:
    return None if (found := number(seconds)) is None else found * 1000


DIALECT = Dialect(
    {
        "kind": [Read("gen_ai.operation.name", lambda name: _OPERATIONS.get(str(name)))],
        "model": [names.RESPONSE_MODEL],
        "request_model": [names.MODEL],
        "provider": [names.PROVIDER, "gen_ai.system"],
        "response_id": ["gen_ai.response.id"],
        "system": ["gen_ai.system_instructions"],
        "prompt": [_PROMPT],
        "reply": [_REPLY],
        "request": ["gen_ai.tool.call.arguments", "gen_ai.retrieval.query.text", "gen_ai.prompt"],
        "response": ["gen_ai.tool.call.result", "gen_ai.completion"],
        "documents": ["gen_ai.retrieval.documents"],
        "input_tokens": [names.INPUT_TOKENS, "gen_ai.usage.prompt_tokens"],
        "output_tokens": [names.OUTPUT_TOKENS, "gen_ai.usage.completion_tokens"],
        "cached_tokens": [names.CACHED_TOKENS, "gen_ai.usage.cache_read_input_tokens"],
        "cache_write_tokens": [
            names.CACHE_WRITE_TOKENS,
            "gen_ai.usage.cache_creation.input_tokens",
            "gen_ai.usage.cache_creation_input_tokens",
        ],
        "reasoning_tokens": [names.REASONING_TOKENS, "gen_ai.usage.reasoning_tokens"],
        "session_id": ["gen_ai.conversation.id"],
        "user_id": ["enduser.id"],
        "ttft_ms": [
            Read("gen_ai.response.time_to_first_chunk", _milliseconds),
            Read("gen_ai.client.operation.time_to_first_chunk", _milliseconds),
            Read("gen_ai.server.time_to_first_token", _milliseconds),
        ],
    }
)
