"""From what a span says of its request and response to its input, output and the rest."""

from typing import Any

from otel_evals_collector.dialects import messages, usage
from otel_evals_collector.dialects.dialect import Row
from otel_evals_collector.dialects.messages import Message
from otel_evals_collector.dialects.values import dig, first, name, number, parsed, text

_QUERY_KEYS = ("query", "question", "input", "q", "text", "query_str")
_TEXT_KEYS = ("content", "page_content", "pageContent", "text", "document", "body", "chunk")


def fill(row: Row) -> None:
    """Turn the fields `prompt`, `system`, `reply`, `request` and `response` into columns."""
    request, response = row.pop("request", None), row.pop("response", None)
    kind = row["kind"]
    if kind == "embedding" and "prompt" not in row:
        usage.fill_from_response(row, parsed(response) if "input_tokens" not in row else None)
        request, response = _embedded(request), None  # vectors stay in the attributes
    elif kind == "llm" or "prompt" in row or "reply" in row:
        request = _prompt(row, request, kind == "llm")
        response = _reply(row, response, kind == "llm")
    elif kind == "retriever":
        request = _query(request)
        if "documents" not in row and (found := documents(parsed(row.get("output", response)))):
            row["documents"] = found
    if request is not None and "input" not in row:
        row["input"] = request if type(request) is str else text(request)
    if response is not None and "output" not in row:
        row["output"] = response if type(response) is str else text(response)


def documents(value: Any) -> list[dict[str, Any]]:
    """`[{content, id, score, metadata}]`, from whatever a retriever returned."""
    if isinstance(value, dict):
        inner = first(value, "documents", "docs", "results", "output", "outputs", "result")
        value = [value] if inner is None else inner
    listed = value if isinstance(value, list) else [value]
    return [_document(item) for item in listed if item is not None]


def _prompt(row: Row, request: Any, is_call: bool) -> Any:
    """Returns what stands for the input."""
    sent = row.pop("prompt", None)
    found = messages.conversation(parsed(sent), "user") if sent else []
    if is_call and request is not None and not (found and _has_model(row)):
        whole = _opened(request)
        found = found or messages.in_request(whole)
        if model := name(dig(whole, "model")):
            row.setdefault("request_model", model)
    if "system" in row:
        found = messages.with_system(parsed(row.pop("system")), found)
    if not found:
        return request
    row["messages"] = found
    return messages.question(found)


def _reply(row: Row, response: Any, is_call: bool) -> Any:
    """Returns what stands for the output."""
    sent = row.pop("reply", None)
    found = _first_choice(messages.conversation(parsed(sent), "assistant")) if sent else []
    if is_call and response is not None and not (found and "input_tokens" in row):
        whole = _opened(response)
        usage.fill_from_response(row, whole)
        # A model that answers in JSON has said just that, and its answer is no envelope.
        if not found and (not isinstance(whole, list) or any(map(messages.is_message, whole))):
            found = messages.in_response(whole)
    if not found:
        return response
    if calls := [call for message in found for call in message.get("tool_calls", ())]:
        row.setdefault("tool_calls", calls)
    said = [m["content"] for m in found if m["content"] and m["role"] not in ("tool", "thinking")]
    return said[0 if is_call else -1] if said else None


def _first_choice(found: list[Message]) -> list[Message]:
    """Some libraries repeat the conversation before the answer."""
    asked = [at for at, message in enumerate(found[:-1]) if message["role"] == "user"]
    return found[asked[-1] + 1 :] if asked else found


def _opened(sent: Any) -> Any:
    """A request or response that is a JSON object or list, parsed. Quotes are part of a text."""
    return sent if isinstance(whole := parsed(sent), str) else whole


def _has_model(row: Row) -> bool:
    return "model" in row or "request_model" in row


def _embedded(request: Any) -> Any:
    """The text that was embedded, or the list of them."""
    value = _opened(request)
    if isinstance(value, dict):
        value = first(value, "input", "texts", "contents") if "model" in value else request
    return value[0] if isinstance(value, list) and len(value) == 1 else value


def _query(request: Any) -> Any:
    """The query among a retriever's arguments, or else the arguments as they came."""
    value = parsed(request)
    if isinstance(value, dict):
        named = value["kwargs"] if isinstance(value.get("kwargs"), dict) else value
        listed = value["args"] if isinstance(value.get("args"), list) else []
        candidates = [*map(named.get, _QUERY_KEYS), *listed, *named.values()]
        return next((found for found in candidates if isinstance(found, str)), request)
    return value if isinstance(value, str) else request


def _document(item: Any) -> dict[str, Any]:
    if isinstance(item, list) and len(item) == 2 and isinstance(item[0], dict):
        item = item[0] | {"score": item[1]}
    if not isinstance(item, dict):
        return {"content": text(item)}
    if type(said := item.get("content")) is not str:
        if isinstance(inner := item.get("kwargs") or item.get("node"), dict):
            item = {"score": item.get("score")} | inner
        said = text(first(item, *_TEXT_KEYS))
        if said is None and item.keys() - {"id", "score", "metadata", *_TEXT_KEYS}:
            said = text(item)
    document: dict[str, Any] = {"content": said}
    if (identity := item.get("id")) is not None:
        document["id"] = name(identity)
    if (score := item.get("score")) is not None:
        document["score"] = number(score)
    if metadata := item.get("metadata"):
        document["metadata"] = parsed(metadata)
    return document
