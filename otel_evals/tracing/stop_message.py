"""A guard's stop message, in the shape of the items that it follows."""

import copy
from contextlib import suppress
from typing import Any

from otel_evals.tracing.asides import all_fields_of
from otel_evals.tracing.shapes import fields_of

_BESIDE_CONTENT = dict.fromkeys(
    ("refusal", "parsed", "tool_calls", "function_call", "audio", "annotations")
) | dict.fromkeys(("reasoning_content", "reasoning", "reasoning_details"))


def saying(text: str, like: Any) -> Any:
    """`text` in the shape of the item `like`, so that the caller's loop can go on reading it.

    For a shape that is not known, it is the text itself.
    """
    if isinstance(like, bytes | bytearray | memoryview):
        return text.encode()
    with suppress(Exception):
        item = copy.deepcopy(like)
        if _rewrite(item, text):
            return item
    return text


def _rewrite(item: Any, text: str) -> bool:
    """Put `text` in the place of the item's own, and clear whatever else the model wrote."""
    get = fields_of(item)
    kind = get("type")
    if choices := get("choices"):
        choice = fields_of(choices[0])
        _replace(choices[0], logprobs=None, text=text)
        if said := choice("delta") or choice("message"):
            _replace(said, **_BESIDE_CONTENT)
            _put(said, "content", text)
    elif kind == "chunk":
        _put(item, "snapshot", None)
        return _rewrite(get("chunk"), text)
    elif kind == "content_block_delta":
        _make_text(get("delta"), "text_delta", text)
    elif kind == "message":
        blocks = get("content")
        block = next((block for block in blocks if fields_of(block)("text")), blocks[0])
        _make_text(block, "text", text)
        _put(item, "content", [block])
    elif str(kind).startswith("response.") and kind.endswith(".delta"):
        _replace(item, type="response.output_text.delta", delta=text, snapshot=text, logprobs=[])
    elif kind in ("content.delta", "text"):
        _replace(item, delta=text, text=text, snapshot=text, parsed=None, logprobs=[])
    elif get("object") == "response":
        message = next(part for part in get("output") if fields_of(part)("type") == "message")
        part = fields_of(message)("content")[0]
        _replace(part, text=text, refusal=text, annotations=[], logprobs=[], parsed=None)
        _put(message, "content", [part])
        _put(item, "output", [message])
    else:
        return False
    return True


def _make_text(block: Any, kind: str, text: str) -> None:
    others = ("thinking", "partial_json", "input", "citation", "citations", "parsed_output")
    _replace(block, type=kind, **dict.fromkeys(others))
    _put(block, "text", text)


def _replace(target: Any, **values: Any) -> None:
    for name, value in values.items():
        if all_fields_of(target)(name) is not None:
            _put(target, name, value)


def _put(target: Any, name: str, value: Any) -> None:
    if isinstance(target, dict):
        target[name] = value
    else:
        setattr(target, name, value)
