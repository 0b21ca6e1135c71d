"""Values, documents and messages as the text that evaluators read."""

import dataclasses
import json
import re
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any

import orjson

_CONTENT_KEYS = ("content", "text", "page_content")
_FENCED = re.compile(r"(?s)(`{3,})(?!`)(?:[\w-]*[ \t]*\r?\n|json)?(.*)\1")


def storable(text: str) -> str:
    """`text` without lone surrogates, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def json_text(value: Any) -> str:
    """All of `value` as JSON: unlike a span's, nothing in it is cut or hidden from a check."""
    return json.dumps(value, ensure_ascii=False, default=_plain)


def record_of(value: Any) -> Mapping[str, Any] | None:
    """The fields of a dict, a dataclass, a named tuple or a pydantic model."""
    if isinstance(value, Mapping):
        return value
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "model_dump"):
        return dict(value)
    return value._asdict() if hasattr(value, "_asdict") else None


def _plain(value: Any) -> Any:
    if (record := record_of(value)) is not None:
        return dict(record)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json_text(value)


def parsed(value: Any) -> Any:
    """The object or array that a text holds as JSON; any other value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return orjson.loads(value)
        except ValueError:
            pass
    return value


def json_value(value: Any) -> Any:
    """What a text says as JSON, if it is JSON; any other value as plain dicts and lists."""
    try:
        return json.loads(as_text(value))
    except (ValueError, RecursionError):
        return value


def same_value(first: Any, second: Any, plain: Callable[[str], str] = str) -> bool:
    """Equality as in JSON, where true is not 1. Texts are compared after `plain`."""
    if isinstance(first, str) and isinstance(second, str):
        return plain(first) == plain(second)
    if isinstance(first, dict) and isinstance(second, dict):
        same_keys = first.keys() == second.keys()
        return same_keys and all(same_value(first[key], second[key], plain) for key in first)
    if isinstance(first, list) and isinstance(second, list):
        pairs = zip(first, second, strict=False)
        return len(first) == len(second) and all(same_value(a, b, plain) for a, b in pairs)
    return isinstance(first, bool) == isinstance(second, bool) and bool(first == second)


def unfenced(text: str) -> str:
    """What is inside, if all of `text` is one Markdown fence."""
    fenced = _FENCED.fullmatch(text.strip())
    return fenced[2] if fenced else text


def field_of(record: Any, *names: str) -> Any:
    """The first of these keys, or attributes, that `record` has a value for."""
    for name in names:
        value = record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)
        if value is not None:
            return value
    return None


def as_list(value: Any) -> list[Any]:
    """A collection, also one written as JSON, as a list; a lone value as a list of one."""
    items = parsed(value)
    if hasattr(items, "tolist"):
        items = items.tolist()
    if isinstance(items, list | tuple | set | frozenset):
        return list(items)
    return [] if value is None or value == "" else [items]


def content_of(record: Any) -> str:
    """The text of a document or a message, whose content may be a list of parts."""
    content = field_of(record, *_CONTENT_KEYS)
    if isinstance(content, list):
        return "\n".join(map(content_of, content))
    return as_text(record if content is None else content)


def document_texts(documents: Any) -> list[str]:
    return [content_of(document) for document in as_list(documents)]


def conversation_in(value: Any) -> list[Any] | None:
    """The messages in `value`, if it is a list of them or the JSON of one."""
    messages = parsed(value)
    if isinstance(messages, list) and messages and all(field_of(m, "role") for m in messages):
        return messages
    return None


def transcript(value: Any) -> str:
    """A conversation with each message after its role; any other value as text."""
    messages = conversation_in(value)
    if messages is None:
        return as_text(value)
    return "\n\n".join(f"{field_of(m, 'role')}: {content_of(m)}" for m in messages)
