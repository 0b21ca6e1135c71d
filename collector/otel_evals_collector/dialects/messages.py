"""Chat messages in any API's or framework's shape, as `{role, content}`.

A message also has `tool_calls` (`[{id, name, arguments}]`) or `tool_call_id` where they apply.
`content` is its text, or None. Parts that are not text stay in the span's attributes.
"""

from typing import Any

from otel_evals_collector.dialects.values import dig, first, name, parsed, text

Message = dict[str, Any]

_ROLES = {
    "human": "user",
    "ai": "assistant",
    "model": "assistant",
    "function": "tool",
    "humanmessage": "user",
    "aimessage": "assistant",
    "aimessagechunk": "assistant",
    "systemmessage": "system",
    "toolmessage": "tool",
} | {role: role for role in ("user", "assistant", "system", "developer", "tool")}
_TEXTS = (None, "text", "input_text", "output_text", "refusal")
_CALLS = ("tool_call", "tool-call", "tool_use", "function_call")
_RESULTS = ("tool_call_response", "tool-result", "tool_result", "function_call_output")
_CALL_IDS = ("call_id", "toolCallId", "tool_use_id", "tool_call_id", "id")
_BODIES = ("content", "parts", "contents", "tool_calls", "function_call", "refusal")
_REASONING = {"reasoning": "summary", "thinking": "signature", "redacted_thinking": "data"}
_MAX_WRAPPERS = 6


def in_request(request: Any, depth: int = 0) -> list[Message]:
    """The messages of a list, a bare prompt, or a whole request with its system text."""
    if not isinstance(request, dict) or is_message(request):
        return conversation(request, "user")
    if "kwargs" in request and depth < _MAX_WRAPPERS:  # a function's arguments
        arguments = request.get("args")
        only = arguments[0] if isinstance(arguments, list) and arguments else None
        return in_request(request["kwargs"], depth + 1) or in_request(only, depth + 1)
    system = first(request, "system", "instructions", "system_instruction", "systemInstruction")
    turns = first(request, "messages", "input", "contents", "prompt", "prompts", "question")
    return with_system(system, conversation(turns, "user"))


def in_response(response: Any) -> list[Message]:
    """The messages of a bare answer or a whole response: of its first choice, if it has several."""
    if isinstance(response, dict) and not is_message(response):
        choices = first(response, "choices", "generations", "candidates")
        for _ in range(2):  # LangChain has a list for each prompt
            choices = choices[0] if isinstance(choices, list) and choices else choices
        if isinstance(choices, dict):
            return conversation(first(choices, "message", "delta", "content", "text"), "assistant")
        if isinstance(output := response.get("output"), list):  # OpenAI's Responses API
            return conversation([item for item in output if is_message(item)], "assistant")
        return conversation(response["message"], "assistant") if _wraps(response) else []
    return conversation(response, "assistant")


def with_system(instructions: Any, messages: list[Message]) -> list[Message]:
    """`messages` with the system text first, unless they already hold one."""
    if not instructions or any(message["role"] == "system" for message in messages):
        return messages
    body = instructions if isinstance(instructions, dict) else {"content": instructions}
    return _message(body | {"role": "system"}, "system") + messages


def conversation(value: Any, default_role: str, depth: int = 0) -> list[Message]:
    if isinstance(value, str):
        return [{"role": default_role, "content": value}]
    if isinstance(value, dict):
        return _message(value, default_role)
    found: list[Message] = []
    if isinstance(value, list) and depth < _MAX_WRAPPERS:
        if len(value) == 2 and isinstance(value[0], str) and value[0] in _ROLES:
            return _message({"role": value[0], "content": value[1]}, default_role)
        for item in value:
            if type(item) is dict:
                found += _message(item, default_role)
            else:
                found += conversation(item, default_role, depth + 1)
    return found


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kind = value.get("type")
    speaks = "role" in value or (isinstance(kind, str) and kind in _ROLES)
    return kind in _CALLS or (speaks and any(key in value for key in (*_BODIES, "data")))


def question(messages: list[Message]) -> str | None:
    """The last user message that has text."""
    for message in reversed(messages):
        if message["role"] == "user" and message["content"]:
            return message["content"]  # type: ignore[no-any-return]
    return None


def tool_calls(value: Any) -> list[dict[str, Any]]:
    listed = value if isinstance(value, list) else [value]
    return [_call(call) for call in map(parsed, listed) if isinstance(call, dict)]


def _wraps(value: dict[str, Any]) -> bool:
    return isinstance(value.get("message"), dict)


def _message(sent: dict[str, Any], default_role: str) -> list[Message]:
    """One message as sent, or several when it carries tools' results."""
    content, role = sent.get("content"), sent.get("role")
    if type(content) is str and len(sent) == 2 and role in ("user", "system", "assistant"):
        return [{"role": role, "content": content}]
    if role is None:
        inner = first(sent, "kwargs", "data", "message")  # serialised by a framework
        if isinstance(inner, dict):
            path = sent.get("id")
            sent = {"type": path[-1] if isinstance(path, list) and path else None} | inner
        if sent.get("type") in _CALLS + _RESULTS or "text" in sent:
            sent = {"content": [sent], "role": "assistant" if is_message(sent) else None}
        role = sent.get("role") or _ROLES.get(str(sent.get("type")).lower())
        if role is None and not any(key in sent for key in _BODIES):
            return []
    role = _ROLES.get(said := str(role or default_role).lower(), said)
    texts, calls, results = _parts(first(sent, "content", "parts", "contents", "refusal"))
    if sent.get("content") is not None and isinstance(sent.get("contents"), list) and not texts:
        texts = _parts(sent["contents"])[0]
    calls = tool_calls(first(sent, "tool_calls", "toolCalls", "function_call")) or calls
    if results and not texts and not calls:
        return results
    message: Message = {"role": role, "content": "\n".join(texts) if texts else None}
    if calls:
        message["tool_calls"] = calls
    if answers := sent.get("tool_call_id"):
        message |= {"role": "tool", "tool_call_id": name(answers)}
    return [*results, message]


def _parts(content: Any) -> tuple[list[str], list[dict[str, Any]], list[Message]]:
    texts, calls, results = [], [], []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            texts.append(text(part))
        elif (kind := part.get("type")) in _CALLS:
            calls.append(_call(part))
        elif kind in _RESULTS:
            results.append(_result(part))
        elif isinstance(call := first(part, "function_call", "functionCall"), dict):
            calls.append(_call(call))
        elif isinstance(result := first(part, "function_response", "functionResponse"), dict):
            results.append(_result(result))
        elif kind in _TEXTS and not part.get("thought"):
            said = first(part, "text", "content", "refusal")
            texts.append(text(part if said is None and part is content else said))
    return [said for said in texts if said and not _is_reasoning(said)], calls, results


def _is_reasoning(said: str) -> bool:
    """MLflow makes a text part of the JSON of a reasoning block."""
    if said[0] != "{" or not isinstance(block := parsed(said), dict):
        return False
    return _REASONING.get(str(block.get("type"))) in block


def _call(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    return {
        "id": name(first(call, *_CALL_IDS)),
        "name": name(first(function, "name", "toolName")),
        "arguments": parsed(first(function, "arguments", "input", "args")),
    }


def _result(part: dict[str, Any]) -> Message:
    value = first(part, "response", "result", "content", "output")
    if dig(value, "type") and dig(value, "value") is not None:
        value = value["value"]
    if isinstance(value, list) and all(dig(item, "type") == "text" for item in value):
        value = "\n".join(text(first(item, "text", "content")) or "" for item in value)
    return {"role": "tool", "content": text(value), "tool_call_id": name(first(part, *_CALL_IDS))}
