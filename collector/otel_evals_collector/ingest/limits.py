"""Refusing a request whose size hides how much it holds, before it is decoded.

An empty span is two bytes on the wire, and a hundred times that in memory.
"""

import re
from typing import Any

from otel_evals.errors import TooLarge

MAX_RECORDS = 250_000
# Parts are keys, values and events. JSON's are all in memory at once, protobuf's record by record.
MAX_JSON_PARTS = 3_000_000
MAX_PROTOBUF_PARTS = 8_000_000
MAX_RECORD_PARTS = 1_000_000
MAX_REPEATED_MB = 256

_NOT_CONTROL = bytes(range(32, 256))
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_FIXED_WIDTHS = {1: 8, 5: 4}  # by wire type
_EVENT_PARTS = 8  # an event or a link costs about as much memory as this many values
_SURELY_FEW = 1_000_000
_DEEPEST = 100  # where protobuf stops reading


def require_few_records(count: int) -> None:
    if count > MAX_RECORDS:
        raise TooLarge(f"The request holds over {MAX_RECORDS:,} records. Send smaller batches.")


def require_little_repeated(size: int) -> None:
    """`size` counts a resource's and a scope's bytes once for each of their records."""
    if size > MAX_REPEATED_MB << 20:
        raise TooLarge(
            f"Stored with each record, the request's resource and scope attributes come to over "
            f"{MAX_REPEATED_MB} MiB. Send smaller batches, or shorten those attributes."
        )


def require_few_events(count: int) -> None:
    """`count` is of one span's events and links."""
    _require_few_parts(count * _EVENT_PARTS, MAX_RECORD_PARTS, "A record")


def require_few_json_parts(body: bytes) -> None:
    """Objects and lists are counted, and the cheaper values among them by their commas."""

    def parts(text: bytes) -> int:
        return text.count(b"{") + text.count(b"[") + text.count(b",") // 4

    if len(body) > _SURELY_FEW and parts(body) > MAX_JSON_PARTS:
        _require_few_parts(body.count(b'"') // 16, MAX_JSON_PARTS)  # bounds the next line's work
        _require_few_parts(parts(_JSON_STRING.sub(b"", body)), MAX_JSON_PARTS)


def require_few_protobuf_parts(body: bytes, kind: Any) -> None:
    """`kind` is the descriptor of the request's message.

    A short message has a control character as its length, so most requests need no walk.
    """
    if len(body) < 2 * _SURELY_FEW or len(body.translate(None, _NOT_CONTROL)) < _SURELY_FEW:
        return
    at = parts = earlier_parts = records = 0
    end, children = len(body), _children(kind, {})
    outer: list[tuple[int, _Children]] = []
    try:
        while at < end or outer:
            if at >= end:
                at = end
                end, children = outer.pop()
                continue
            tag, size = body[at], body[at + 1]
            at += 2
            if tag > 127 or size > 127 or tag & 7 != 2:
                tag, size, at = _field(body, at - 2)
            child = children.get(tag)
            if child is None or len(outer) > _DEEPEST:
                at += size
                parts += child is not None or tag not in children
            else:
                outer.append((end, children))
                end, (children, name) = min(at + size, end), child
                parts += _EVENT_PARTS if name in ("Event", "Link") else 1
                if name in ("Span", "LogRecord"):
                    records, earlier_parts, parts = records + 1, earlier_parts + parts, 0
                    if records > MAX_RECORDS or earlier_parts > MAX_PROTOBUF_PARTS:
                        break
            if parts > MAX_RECORD_PARTS:
                break
    except IndexError:  # not protobuf from here on, as the decoder will say
        pass
    require_few_records(records)
    _require_few_parts(parts, MAX_RECORD_PARTS, "A record")
    _require_few_parts(earlier_parts + parts, MAX_PROTOBUF_PARTS)


# By tag: a message's own children and its name, or None for any other field.
_Children = dict[int, "tuple[_Children, str] | None"]


def _children(kind: Any, known: dict[str, _Children]) -> _Children:
    if kind.full_name not in known:
        found = known[kind.full_name] = {}
        for field in kind.fields:
            found |= {field.number << 3 | wire_type: None for wire_type in (0, 1, 2, 5)}
            if inner := field.message_type:
                found[field.number << 3 | 2] = _children(inner, known), inner.name
    return known[kind.full_name]


def _field(body: bytes, at: int) -> tuple[int, int, int]:
    """A field's tag, the size of what is left of it, and where that begins."""
    tag, at = _varint(body, at)
    if tag & 7 not in (0, 2):
        return tag, _FIXED_WIDTHS.get(tag & 7, 0), at
    value, at = _varint(body, at)
    return tag, value if tag & 7 else 0, at


def _varint(body: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (body[at] & 127) << shift
        at += 1
        if body[at - 1] < 128:
            return value, at
    raise IndexError(at)


def _require_few_parts(count: int, limit: int, holder: str = "The request") -> None:
    if count > limit:
        raise TooLarge(f"{holder} holds over {limit:,} keys, values and events. Send less at once.")
