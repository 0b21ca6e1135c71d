"""Token counts and the model's name, out of any API's usage object or whole response."""

from typing import Any

from otel_evals_collector.dialects.dialect import Row
from otel_evals_collector.dialects.values import count, dig, first, name

_PATHS = {
    "input_tokens": "input_tokens prompt_tokens input inputTokens promptTokens promptTokenCount"
    " prompt_token_count",
    "output_tokens": "output_tokens completion_tokens output outputTokens completionTokens"
    " candidatesTokenCount candidates_token_count",
    "cached_tokens": "prompt_tokens_details.cached_tokens input_tokens_details.cached_tokens"
    " input_token_details.cache_read cache_read_input_tokens cachedContentTokenCount"
    " cached_content_token_count",
    "cache_write_tokens": "cache_creation_input_tokens input_token_details.cache_creation",
    "reasoning_tokens": "completion_tokens_details.reasoning_tokens"
    " output_tokens_details.reasoning_tokens output_token_details.reasoning",
}
_SOURCES = {field: [path.split(".") for path in paths.split()] for field, paths in _PATHS.items()}


def fill(row: Row, usage: Any, *, cache_apart: bool = False) -> None:
    """Fill the counts that `row` lacks. With `cache_apart` the input leaves out cached tokens."""
    if not isinstance(usage, dict):
        return
    had_input = "input_tokens" in row
    for field, paths in _SOURCES.items():
        for path in () if field in row else paths:
            if path[0] in usage and (found := count(dig(usage, *path))) is not None:
                row[field] = found
                break
    if cache_apart and not had_input and "input_tokens" in row:
        row["input_tokens"] += row.get("cached_tokens", 0) + row.get("cache_write_tokens", 0)


def fill_from_response(row: Row, response: Any) -> None:
    if not isinstance(response, dict):
        return
    whole = response["llm_output"] if isinstance(response.get("llm_output"), dict) else response
    usage = first(whole, "usage", "token_usage", "usage_metadata", "usageMetadata")
    if usage is None and not ("choices" in whole or "candidates" in whole):
        return  # not an API's response, but perhaps a model's answer in JSON
    fill(row, usage, cache_apart=response.get("type") == "message")  # Anthropic's shape
    if model := name(first(whole, "model", "model_name", "modelVersion", "model_version")):
        # LangChain's summary may hold either the request's model or the response's.
        row.setdefault("model" if whole is response else "request_model", model)
    if identity := name(whole.get("id")):
        row.setdefault("response_id", identity)
