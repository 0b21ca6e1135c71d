"""From whatever a task returned to its output: coroutines are awaited, and streams are read."""

import asyncio
import inspect
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from otel_evals.datasets.values import copied
from otel_evals.tracing.shapes import Reader

_FINISHED = (str, dict, list, int, float, bool, type(None))

Wait = Callable[[Awaitable[Any]], Any]


def output_of(returned: Any, wait: Wait, given_up: threading.Event | None = None) -> Any:
    """`wait` runs an awaitable on the run's event loop. `given_up` ends a stream early."""
    if type(returned) in _FINISHED:
        return returned
    if isinstance(returned, Iterator):
        return _read(returned, given_up)
    if isinstance(returned, AsyncIterator) or inspect.isawaitable(returned):
        return wait(aoutput_of(returned))
    return returned


def snapshot(output: Any) -> Any:
    """The output as it is now, where it is a dict or a list that someone may go on changing."""
    if type(output) not in (dict, list):
        return output
    try:
        return copied(output)
    except Exception:  # it holds itself, or a model that cannot be copied
        return output


async def aoutput_of(returned: Any) -> Any:
    while inspect.isawaitable(returned):
        returned = await returned
    if type(returned) in _FINISHED:
        return returned
    if isinstance(returned, AsyncIterator):
        try:
            return _joined([item async for item in returned])
        finally:
            close = getattr(returned, "aclose", None) or getattr(returned, "close", None)
            if close and inspect.isawaitable(closing := close()):
                await closing
    if isinstance(returned, Iterator):
        given_up = threading.Event()
        try:
            return await asyncio.to_thread(_read, returned, given_up)
        finally:
            given_up.set()
    return returned


def _read(stream: Iterator[Any], given_up: threading.Event | None) -> Any:
    items = []
    try:
        for item in stream:
            items.append(item)
            if given_up and given_up.is_set():
                break
    finally:
        if close := getattr(stream, "close", None):
            close()
    return _joined(items)


def _joined(items: list[Any]) -> Any:
    """A stream of text, or of a provider's chunks, is its text. Any other is a list."""
    texts = [*map(Reader().read, items)]
    return items if None in texts else "".join(filter(None, texts))
