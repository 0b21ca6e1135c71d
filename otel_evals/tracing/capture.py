"""An app's values as bounded, valid JSON, without credentials and without objects' insides."""

from __future__ import annotations

import dataclasses
import datetime
import inspect
import math
import sys
from collections import ChainMap, UserDict, deque
from collections.abc import Callable, Iterable
from enum import Enum
from functools import lru_cache
from numbers import Number
from pathlib import PurePath
from types import MappingProxyType
from typing import Any, NamedTuple
from uuid import UUID

import orjson

from otel_evals.tracing.credentials import (
    REDACTED,
    Met,
    is_credential,
    is_key_like,
    is_structured,
    labels_credential,
    redact,
)

MAX_CHARS = 1_000_000
MAX_DEPTH = 32
MASK_FAILED = "[mask failed]"

Mask = Callable[[str], str]

# What one element counts for, so that the limit bounds the walk's time as well as its result.
_ELEMENT_CHARS = 16
# A mask sees this far past a cut, so that it still recognises what the cut would split.
_MASK_OVERLAP = 1000
_KEY_CHARS = 500
# Not every Mapping: a web request and `os.environ` are mappings too.
_MAPPINGS = (dict, MappingProxyType, UserDict, ChainMap)
_PAIRS = (list, tuple)
_SEQUENCES = (list, tuple, set, frozenset, deque)


def to_json(
    value: object, max_chars: int = MAX_CHARS, mask: Mask | None = None, met: Met | None = None
) -> str:
    """JSON of at most `max_chars` characters, with any cut marked. It never raises.

    The credentials that it leaves out are added to `met`, and all of those are hidden.
    """
    met = Met() if met is None else met
    room = max_chars
    while room:
        walk = _Walk(room, mask, met)
        text = orjson.dumps(walk.copy(value, 0)).decode()
        if walk.has_redacted and met.hide(text) != text:  # a copy came before the named one
            text = orjson.dumps(_Walk(room, mask, met).copy(value, 0)).decode()
        if len(text) <= max_chars:
            return text
        room //= 2  # escapes made it longer than its content
    return '"…"'


class Beginning(NamedTuple):
    """As much of a text of `length` characters as has been kept."""

    text: str
    length: int


def to_text(
    value: object, max_chars: int = MAX_CHARS, mask: Mask | None = None, met: Met | None = None
) -> str:
    """A string as itself, and anything else as JSON."""
    if issubclass(type(value), str):
        return _string(str.__str__(value), max_chars, mask, met)
    if type(value) is Beginning:
        return _string(value.text, max_chars, mask, met, value.length)
    return to_json(value, max_chars, mask, met)


def well_formed(text: str) -> str:
    """The text with U+FFFD in place of each lone surrogate, which UTF-8 cannot carry."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def cut(text: str, max_chars: int, length: int) -> str:
    """The start of a text of `length` characters, with a mark, in `max_chars` at most."""
    mark = f"…[cut from {length} characters]"
    return text[: max(max_chars - len(mark), 0)] + mark


def _string(text: str, max_chars: int, mask: Mask | None, met: Met | None, length: int = 0) -> str:
    length = length or len(text)
    if met:
        text = met.hide(text[: max_chars + _MASK_OVERLAP])
    if mask:
        try:
            text = str.__str__(mask(text[: max_chars + _MASK_OVERLAP]))
        except Exception:
            return MASK_FAILED
    if length > max_chars or len(text) > max_chars:
        text = cut(text, max_chars, max(length, len(text)))
    return text if text.isascii() else well_formed(text)


@lru_cache(maxsize=4096)
def _key(name: str) -> tuple[str, bool]:
    """A key as JSON can hold it, and whether its value is a credential."""
    return well_formed(name), is_credential(name)


class _Walk:
    """Copies a value into JSON's own types, until its room is used up."""

    __slots__ = ("_mask", "_met", "_open", "_room", "has_redacted")

    def __init__(self, room: int, mask: Mask | None, met: Met) -> None:
        self._room = room
        self._mask = mask
        self._met = met
        self._open: set[int] = set()
        self.has_redacted = False

    def copy(self, value: Any, depth: int) -> Any:
        kind = type(value)
        self._room -= _ELEMENT_CHARS
        if kind is str:
            length = len(value)
            if is_structured(value, 0, 10_000):
                value = redact(value[: max(self._room, 0) + _MASK_OVERLAP])
            fits = length <= self._room
            if fits and self._mask is None and not self._met and value.isascii():
                self._room -= length
                return value
            # An oversized string leaves half of the room to its neighbours.
            room = self._room if fits else max(self._room // 2, 40)
            text = _string(value, room, self._mask, self._met, length)
            self._room -= len(text)
            return text
        if value is None or kind is bool or (kind is int and -(2**63) <= value < 2**64):
            return value
        if kind is float:
            return value if math.isfinite(value) else _NOT_FINITE[str(value)]
        identity = id(value)
        if identity in self._open:
            return "[circular]"
        if depth >= MAX_DEPTH:
            return "…[cut: nested too deeply]"
        self._open.add(identity)
        try:
            if kind is dict:
                return self._object(value.items(), depth + 1)
            if kind is list:
                return self._array(value, len(value), depth + 1)
            return self._other(value, depth + 1)
        except Exception:  # its own code failed, or another thread changed it
            return f"<{kind.__name__}>"
        finally:
            self._open.discard(identity)

    def _other(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if issubclass(kind, _MAPPINGS):
            return self._object(value.items(), depth)
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return self._object(zip(value._fields, value, strict=True), depth)
        if issubclass(kind, _SEQUENCES):
            return self._array(value, len(value), depth)
        if (fields := _fields_of(value)) is not None:
            return self._object(fields, depth)
        if issubclass(kind, int) and not issubclass(kind, Enum):
            digits = int.__repr__(value)
            self._room -= len(digits)
            return orjson.Fragment(digits)
        if numpy := sys.modules.get("numpy"):
            if issubclass(kind, numpy.ndarray) and value.ndim:
                return self._array(value, len(value), depth)
            if issubclass(kind, numpy.generic | numpy.ndarray):
                return self.copy(value.item(), depth)
        return self.copy(_scalar(value), depth)

    def _object(self, items: Iterable[tuple[Any, Any]], depth: int) -> dict[str, Any]:
        result: dict[str, Any] = {}
        for key, value in items:
            if self._room <= 0:
                result["…"] = "…[cut: more keys]"
                break
            if type(key) is not str:
                key = key.decode(errors="replace") if type(key) is bytes else str(_scalar(key))
            name, is_secret = _key(key if len(key) <= _KEY_CHARS else to_text(key, _KEY_CHARS))
            if (
                name == "value" and type(value) is str
            ):  # as in {"name": "Authorization", "value": ...}
                is_secret = labels_credential(result.get("name") or result.get("key"))
            if self._mask or self._met:
                name = _string(name, _KEY_CHARS, self._mask, self._met)
            while name in result:  # a mask, or the turn to text, has made two keys one
                name += f"#{len(result)}"
            self._room -= len(name)
            result[name] = self._redacted(key, value) if is_secret else self.copy(value, depth)
        return result

    def _array(self, items: Any, length: int, depth: int) -> list[Any]:
        if length == 2 and _is_header(items) and is_key_like(items[1]):  # not ("auth", "billing")
            items = (items[0], self._redacted(*items))
        result: list[Any] = []
        previous: Any = None
        for item in items:
            if self._room <= 0:
                result.append(f"…[cut from {length} items]")
                break
            is_option = type(previous) is str and previous[:2] == "--" and "=" not in previous
            if is_option and labels_credential(previous):  # of a command line
                item = self._redacted(previous, item)
            elif type(item) in _PAIRS and _is_header(item):
                item = (item[0], self._redacted(*item))
            result.append(self.copy(previous := item, depth))
        return result

    def _redacted(self, name: object, value: object) -> str:
        self._met.note(name, value)
        self.has_redacted = True
        return REDACTED


def _is_header(pair: Any) -> bool:
    """Whether this is a credential's name and its text."""
    is_pair = type(pair) in _PAIRS and len(pair) == 2
    return is_pair and isinstance(pair[1], str | bytes) and labels_credential(pair[0])


_NOT_FINITE = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def _fields_of(value: Any) -> Iterable[tuple[str, Any]] | None:
    """The fields that a dataclass or a pydantic model shows of itself."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return ((f.name, getattr(value, f.name)) for f in dataclasses.fields(kind) if f.repr)
    if (declared := getattr(kind, "__pydantic_fields__", None)) is None:
        return None
    hidden = {name for name, field in declared.items() if field.exclude or not field.repr}
    return ((name, field) for name, field in value if name not in hidden)


def _scalar(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if value is None or isinstance(value, UUID | Number | PurePath | datetime.timedelta | range):
        return str(value)
    if isinstance(value, bytes | bytearray | memoryview):
        return f"<{len(value)} bytes>"
    if isinstance(value, tuple):  # as a key
        return ",".join(str(_scalar(part)) for part in value)
    return f"<{type(value).__name__}>"


class Arguments:
    """Names a call's arguments, far faster than `Signature.bind` does."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())
        except (TypeError, ValueError):  # some built-in functions have no signature
            parameters = []
        self._names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), "args")
        self._receiver = self._names[0] if self._names[:1] in (["self"], ["cls"]) else None
        self.defaults = {p.name: p.default for p in parameters if p.default is not p.empty}

    def by_name(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(zip(self._names, args, strict=False))
        if len(args) > len(self._names):
            named[self._rest] = list(args[len(self._names) :])
        if kwargs:
            named.update(kwargs)
        if self._receiver:
            named.pop(self._receiver, None)
        return named


def prompt_in(named: dict[str, Any]) -> object:
    """What a call was asked: its only argument, if that is no credential, or all of them."""
    name, *others = named
    return named if others or labels_credential(name) else named[name]
