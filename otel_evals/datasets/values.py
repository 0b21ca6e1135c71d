"""A dataset's values as JSON. Integers of any size stay exact; NaN becomes null."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic_core import from_json, to_json

from otel_evals.errors import InvalidInput

RARE_COLLECTION = 20_000  # new objects between two searches for cycles


def encoded(value: Any) -> bytes:
    """A value with no JSON form is refused, since its repr would not replay the same."""
    try:
        return to_json(value, inf_nan_mode="null", fallback=_plain)
    except ValueError as error:
        raise InvalidInput(f"A value cannot be stored as JSON ({error}).") from error


def decoded(text: str | bytes) -> Any:
    return from_json(text, cache_strings="keys")


def copied(value: Any) -> Any:
    """A copy that a change to the value's dicts, lists and models does not reach."""
    if type(value) is dict:
        return {key: inner if type(inner) is str else copied(inner) for key, inner in value.items()}
    if type(value) is list:
        return [copied(inner) for inner in value]
    return value.model_copy(deep=True) if hasattr(value, "model_copy") else value


@contextmanager
def with_rare_collection() -> Iterator[None]:
    """For keeping many values while users' code runs, whose cycles must still be freed."""
    usual = gc.get_threshold()[0]
    if not 0 < usual < RARE_COLLECTION:
        yield
        return
    gc.set_threshold(RARE_COLLECTION)
    try:
        yield
    finally:
        gc.set_threshold(usual)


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
