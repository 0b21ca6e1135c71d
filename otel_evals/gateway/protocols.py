"""The requests and replies of OpenAI's chat completions and Anthropic's messages."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from otel_evals.gateway.failures import CutOff, ProviderDown, Refused, UnreadableReply
from otel_evals.gateway.usage import Usage

Messages: TypeAlias = Sequence[Mapping[str, str]]
Json: TypeAlias = Mapping[str, Any]

_RAISE_THE_CAP = "The reply was cut off. Raise max_tokens, or shorten the prompt."


class OpenAI:
    default_max_tokens: int | None = None

    @staticmethod
    def request(messages: Messages, schema: Json | None, response_format: str) -> dict[str, Any]:
        body: dict[str, Any] = {"messages": list(messages)}
        if schema and response_format == "json_schema":
            named = {"name": "verdict", "strict": True, "schema": schema}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        elif schema and response_format == "json_object":
            body["response_format"] = {"type": "json_object"}
        return body

    @staticmethod
    def usage(reply: Json) -> Usage:
        used = reply.get("usage")
        details = used.get("prompt_tokens_details") if isinstance(used, dict) else None
        read, written = _count(used, "prompt_tokens"), _count(used, "completion_tokens")
        return Usage(read, written, _count(details, "cached_tokens"))

    @staticmethod
    def text(reply: Json) -> str:
        choice = reply["choices"][0]
        message, finish = choice.get("message") or {}, choice.get("finish_reason")
        if message.get("refusal") or finish == "content_filter":
            raise Refused(f"The model refused: {str(message.get('refusal') or finish)[:300]}")
        if finish == "length":
            raise CutOff(_RAISE_THE_CAP)
        if finish == "error":
            raise ProviderDown("The provider failed in the middle of its reply.")
        content = message["content"]
        return _joined(content) if isinstance(content, list) else content or ""


class Anthropic:
    default_max_tokens: int | None = 8192  # required, and thinking spends it too

    @staticmethod
    def request(messages: Messages, schema: Json | None, response_format: str) -> dict[str, Any]:
        body: dict[str, Any] = {"messages": [m for m in messages if m["role"] != "system"]}
        if system := [m["content"] for m in messages if m["role"] == "system"]:
            body["system"] = "\n\n".join(system)
        if schema and response_format == "json_schema":
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        return body

    @staticmethod
    def usage(reply: Json) -> Usage:
        used = reply.get("usage")
        fresh = _count(used, "input_tokens")
        cached = _count(used, "cache_read_input_tokens")
        written = _count(used, "cache_creation_input_tokens")
        read = None if fresh is None else fresh + (cached or 0) + (written or 0)
        return Usage(read, _count(used, "output_tokens"), cached, written)

    @staticmethod
    def text(reply: Json) -> str:
        stop = reply["stop_reason"]
        if stop == "refusal":
            raise Refused(f"The model refused: {str(reply.get('stop_details') or stop)[:300]}")
        if stop in ("max_tokens", "model_context_window_exceeded"):
            raise CutOff(_RAISE_THE_CAP)
        if stop != "end_turn":
            raise UnreadableReply(f"The reply ended with {str(stop)[:100]!r}.")
        return _joined(reply["content"])


def _joined(blocks: Sequence[Json]) -> str:
    return "".join(block["text"] for block in blocks if block.get("type") == "text")


def _count(usage: Any, name: str) -> int | None:
    count = usage.get(name) if isinstance(usage, dict) else None
    return count if type(count) is int and 0 <= count < 2**31 else None
