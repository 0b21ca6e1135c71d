"""Stored values as people read them. Each function returns plain text or data, never markup."""

import json
import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import pydantic_core

from otel_evals.formats import to_json
from otel_evals_collector.dialects import messages, values

MISSING = "–"
CELL_CHARS = 1000


def count(value: float | None) -> str:
    if value is None:
        return MISSING
    for size, suffix in ((1e9, "B"), (1e6, "M")):
        if abs(value) >= size:
            return f"{number(value / size)}{suffix}"
    return f"{value / 1e3:.0f}k" if abs(value) >= 1e5 else number(value)


def number(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value:.3g}"


def counted(value: int | None, noun: str) -> str:
    return f"{count(value)} {noun}{'' if value == 1 else 's'}"


def outcome(score: Mapping[str, Any]) -> str:
    """What a score came to, in a word or a number."""
    if score["status"] != "success":
        return "error" if score["status"] == "failed" else "skipped"
    if score["label"] and (score["value"] is None or score["source"] == "human"):
        return str(score["label"])
    if score["value"] is None and score["passed"] is not None:
        return "pass" if score["passed"] else "fail"
    value = score["value"]
    return number(round(value, 3) if value and abs(value) >= 0.001 else value)


def duration(ms: float | None) -> str:
    if ms is None:
        return MISSING
    for size, unit in ((3_600_000, "h"), (60_000, "min"), (1000, "s")):
        if abs(ms) >= size:
            return f"{number(ms / size)} {unit}"
    return f"{number(round(ms, 2))} ms"


def money(usd: float | None) -> str:
    if usd is None or not math.isfinite(usd):
        return MISSING
    places = min(8, max(2, 1 - math.floor(math.log10(abs(usd))))) if usd else 0
    return f"{'-' if usd < 0 else ''}${abs(usd):,.{places}f}"


def percent(share: float | None) -> str:
    return MISSING if share is None else f"{number(round(share * 100, 1))}%"


def iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")


def parsed(text: Any) -> Any:
    """The object or array that `text` spells in JSON, or else `text` itself."""
    if isinstance(text, str) and text.lstrip()[:1] in ("{", "["):
        # This parser keeps integers of any size exact, and refuses what is too deep to print.
        with suppress(ValueError, TypeError):
            return pydantic_core.from_json(text)
    return text


def pretty(value: Any) -> str:
    """Text as it is, and anything else as indented JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)


def gist(text: Any) -> str:
    """What an input or output says: the lone value of an object, or a line for each key."""
    value = parsed(text)
    if isinstance(value, str) and value.startswith('{"'):
        # The start of an object, as a list of rows reads it.
        with suppress(ValueError):
            value = pydantic_core.from_json(value, allow_partial="trailing-strings") or value
    if not isinstance(value, dict) or not value:
        return "" if value is None else _line(value)
    if len(value) == 1 and isinstance(lone := next(iter(value.values())), str):
        return lone
    return "\n".join(f"{key}: {_line(item)}" for key, item in value.items())


def said(text: str | None, role: str) -> str:
    """What `role` says in a trace's input or output, which an agent records as its whole state."""
    value = values.parsed(text)
    if isinstance(value, dict) and value.keys() == {"args", "kwargs"}:  # a function's arguments
        args, kwargs = value["args"], value["kwargs"]
        if kwargs and not args:
            value = kwargs
        elif isinstance(args, list) and len(args) == 1 and not kwargs:
            value = args[0]
        text = values.text(value)
    history = value.get("messages") if isinstance(value, dict) else value
    if isinstance(history, list) and (history is not value or any(map(messages.is_message, value))):
        for message in reversed(messages.conversation(history, "user")):
            if message["role"] == role and message["content"]:
                return str(message["content"])
            if message["role"] == "user":  # what came before belongs to an earlier turn
                break
    return gist(text)


def cell(value: Any) -> str:
    """The start of any value that a query can give."""
    text = to_json(value).decode() if isinstance(value, list | dict | bool) else str(value)
    return text if len(text) <= CELL_CHARS else f"{text[:CELL_CHARS]}…"


def objects(text: str | None) -> list[dict[str, Any]]:
    """The items of a JSON column that holds a list. One nested too deeply is stored as text."""
    value = from_json(text)
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def from_json(text: str | None) -> Any:
    """The value of a JSON column."""
    return None if text is None else json.loads(text)


def _line(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


FILTERS: dict[str, Callable[..., Any]] = {
    function.__name__: function
    for function in (
        *(count, counted, number, outcome, duration, money, percent, iso),
        *(parsed, pretty, gist, said, cell),
    )
}
