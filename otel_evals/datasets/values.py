"""A dataset's values as JSON. Integers of any size stay exact; NaN becomes null."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import from_json, to_json

from otel_evals.errors import InvalidInput


def encoded(value: Any) -> bytes:
    """A value with no JSON form is refused, since its repr would not replay the same."""
    try:
        return to_json(value, inf_nan_mode="null", fallback=_plain)
    except ValueError as error:
        raise InvalidInput(f"A value cannot be stored as JSON ({error}).") from error


def decoded(text: str | bytes) -> Any:
    return from_json(text, cache_strings="keys")


@contextmanager
def without_collection() -> Iterator[None]:
    """For building many values: they hold no cycles, and the search for some would dominate."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    raise TypeError(f"it is of type {type(value).__name__}")
