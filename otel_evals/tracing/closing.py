"""Closing a stream all the way down to the model's connection, so that billing ends."""

from __future__ import annotations

import gc
import inspect
import logging
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import AsyncGeneratorType, CellType, FrameType, GeneratorType
from typing import Any

from otel_evals.tracing.shapes import is_from_provider

_HOLDERS = (GeneratorType, AsyncGeneratorType, FrameType, CellType, enumerate, map, filter)

log = logging.getLogger("otel_evals")


def close(source: Any, items: Any, *, quietly: bool) -> None:
    """Close a source and its iterator. At a stop, a failure must not take the stop's place."""
    for stream in _streams(source, items):
        closer = getattr(stream, "close", None)
        if closer and not inspect.iscoroutinefunction(closer):
            with _logged() if quietly else nullcontext():
                closer()


async def aclose(source: Any, items: Any, *, quietly: bool) -> None:
    for stream in _streams(source, items):
        if closer := getattr(stream, "aclose", None) or getattr(stream, "close", None):
            with _logged() if quietly else nullcontext():
                if inspect.isawaitable(closing := closer()):
                    await closing


def first_step(step: Callable[[Any], Awaitable[Any]], value: Any) -> Awaitable[Any]:
    """Start an async generator that its wrapper will close, unknown to the event loop.

    A loop that knew of both would close them at once as it ends, and log that one is running.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return step(value)
    finally:
        sys.set_asyncgen_hooks(*hooks)


def _streams(source: Any, items: Any) -> list[Any]:
    """The two themselves, then the providers' streams that their suspended frames hold.

    After `for chunk in client.chat.completions.create(stream=True): yield chunk`, closing the
    generator only lets go of the SDK's stream. That refers to itself, so its connection would
    stay open, and the model write on, until the garbage collector came by.
    """
    found = {id(items): items, id(source): source}
    pending, seen = [items], set()
    while pending:
        held = pending.pop()
        if id(held) in seen:
            continue
        seen.add(id(held))
        kind = type(held)
        if kind in _HOLDERS or hasattr(kind, "_oe_source"):  # or a returned stream's proxy
            pending += gc.get_referents(held)
        elif "Stream" in kind.__name__ and is_from_provider(held) and _is_iterator(kind):
            found[id(held)] = held
    return list(found.values())


def _is_iterator(kind: type) -> bool:
    return hasattr(kind, "__next__") or hasattr(kind, "__anext__")


@contextmanager
def _logged() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        log.warning("A stopped stream's source failed as it was closed: %r", error)
