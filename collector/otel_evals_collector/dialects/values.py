"""Attribute values as the type that a column needs. One that does not fit becomes None."""

import json
import math
from typing import Any

import orjson

CUT = "[cut: nested too deeply]"
MAX_COUNT = 2**40  # sums of any number of counts still fit 64 bits
MAX_PARSED_VALUES = 1_000_000  # two bytes of JSON may take two hundred once parsed


def text(value: Any) -> str | None:
    """Text as it is, anything else as JSON."""
    if value is None or type(value) is str:
        return value
    return dumps(value)


def name(value: Any) -> str | None:
    if type(value) is str:
        return value or None
    return text(value) if isinstance(value, int) else None


def number(value: Any) -> float | None:
    try:
        return found if math.isfinite(found := float(value)) else None
    except (TypeError, ValueError, OverflowError):
        return None


def count(value: Any) -> int | None:
    if type(value) is not int:
        found = None if isinstance(value, bool) else number(value)
        if found is None or not found.is_integer():
            return None
        value = int(found)
    return value if 0 <= value < MAX_COUNT else None


def flag(value: Any) -> bool | None:
    return None if value is None else value in (True, "true")


def parsed(value: Any) -> Any:
    """What JSON text stands for. Other text, and JSON that is cut off or huge, stays as it is."""
    if type(value) is not str or value.lstrip(" \n")[:1] not in {"{", "[", '"'}:
        return value
    if len(value) > MAX_PARSED_VALUES and sum(map(value.count, ",[{")) > MAX_PARSED_VALUES:
        return value
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        pass
    try:  # what Python and JavaScript write but JSON forbids: NaN, half a surrogate pair
        lenient = json.loads(value, parse_constant=str)
        return orjson.loads(json.dumps(lenient, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return value


def unquoted(value: Any) -> Any:
    """Text that was sent as a JSON string. Anything else stays as it is."""
    return parsed(value) if type(value) is str and value.startswith('"') else value


def dumps(value: Any) -> str:
    try:
        return orjson.dumps(value).decode()  # orjson's own bytes keep a buffer of 4 KiB each
    except orjson.JSONEncodeError:  # parsed from a text that was nested very deeply
        return f'"{CUT}"'


def dig(value: Any, *path: str) -> Any:
    """The value at a path of keys, or None."""
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first(mapping: dict[str, Any], *keys: str) -> Any:
    """The value of the first key that has one."""
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return None
