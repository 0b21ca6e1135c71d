"""Checks of constructors' options, which may come from YAML or a command line."""

import math
from collections.abc import Collection
from typing import Any

from otel_evals.errors import InvalidInput


def number(name: str, value: Any, low: float = 0, high: float = math.inf) -> float:
    """A finite number from `low` to `high`. Text counts, since YAML reads `1e-3` as text."""
    try:
        read = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        read = math.nan
    if not (math.isfinite(read) and low <= read <= high):
        limits = f" from {low:g} to {high:g}" if high < math.inf else f" of at least {low:g}"
        raise InvalidInput(
            f"{name} must be a number{limits if low > -math.inf else ''}, not {value!r}."
        )
    return read


def count(name: str, value: Any, low: int = 0) -> int:
    read = number(name, value, low)
    if not read.is_integer():
        raise InvalidInput(f"{name} must be a whole number, not {value!r}.")
    return int(read)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise InvalidInput(f"{name} must be true or false, not {value!r}.")
    return value


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InvalidInput(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value
