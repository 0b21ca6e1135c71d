"""Streams that a plain function returns. The span lasts until they end."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from opentelemetry import context
from opentelemetry.context import Context

from otel_evals.tracing.closing import aclose, close
from otel_evals.tracing.recording import Recording
from otel_evals.tracing.relay import arelay, relay
from otel_evals.tracing.shapes import is_from_provider

Follower = Callable[[Any, Recording, Context], Any]


def follower_for(result: Any) -> Follower | None:
    """How to follow a result to its end, or None if it is not a stream."""
    kind = type(result)
    if kind is GeneratorType or kind is AsyncGeneratorType:
        return _generator
    if hasattr(kind, "__next__") or hasattr(kind, "__anext__"):
        if is_from_provider(result) and hasattr(result, "_raw_stream"):
            return _helper
        # Files and cursors iterate too, but are handles that the app goes on using in other ways.
        is_handle = any(hasattr(kind, name) for name in ("read", "fetchone", "__len__"))
        return None if is_handle else _iterator
    if kind.__name__.endswith("StreamManager") and is_from_provider(result):
        return _Manager
    if hasattr(kind, "init_headers") and hasattr(result, "body_iterator"):
        return _response
    return None


def _generator(source: Any, recording: Recording, inner: Context) -> Any:
    is_async = hasattr(source, "__anext__")
    items = (arelay if is_async else relay)(source, lambda: (recording, inner))
    weakref.finalize(items, recording.drop).atexit = False
    return items


def _iterator(source: Any, recording: Recording, inner: Context) -> Any:
    proxy = _AsyncIterator if hasattr(source, "__anext__") else _Iterator
    return proxy(source, recording, inner)


def _helper(helper: Any, recording: Recording, inner: Context) -> Any:
    """An SDK's `.stream()` helper makes all that it offers out of the raw stream inside it."""
    helper._raw_stream = _iterator(helper._raw_stream, recording, inner)
    return helper


def _response(response: Any, recording: Recording, inner: Context) -> Any:
    """Starlette's, and so FastAPI's, StreamingResponse."""
    response.body_iterator = _generator(aiter(response.body_iterator), recording, inner)
    return response


class _Proxy:
    """Passes for the object that it wraps, to `isinstance` as well."""

    __slots__ = ("__weakref__", "_oe_inner", "_oe_items", "_oe_recording", "_oe_source")

    def __init__(self, source: Any, recording: Recording, inner: Context) -> None:
        self._oe_source, self._oe_recording, self._oe_inner = source, recording, inner

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._oe_source)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._oe_source, name)
        gives_items = name in ("send", "throw", "asend", "athrow")
        return getattr(self._oe_items, name, found) if gives_items else found

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _Proxy.__slots__:
            object.__setattr__(self, name, value)
        else:
            setattr(self._oe_source, name, value)

    def __repr__(self) -> str:
        return repr(self._oe_source)


class _Iterator(_Proxy):
    __slots__ = ()

    def __init__(self, source: Any, recording: Recording, inner: Context) -> None:
        super().__init__(source, recording, inner)
        self._oe_items = _generator(source, recording, inner)

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return next(self._oe_items)

    def close(self) -> None:
        self._oe_items.close()
        self._oe_recording.end()
        close(self._oe_source, self._oe_source, quietly=False)

    def __enter__(self) -> Any:
        entered = self._oe_source.__enter__()
        return self if entered is self._oe_source else entered

    def __exit__(self, *failure: Any) -> Any:
        try:
            return self._oe_source.__exit__(*failure)
        finally:
            self.close()


class _AsyncIterator(_Proxy):
    __slots__ = ()

    def __init__(self, source: Any, recording: Recording, inner: Context) -> None:
        super().__init__(source, recording, inner)
        self._oe_items = _generator(source, recording, inner)

    def __aiter__(self) -> Any:
        return self

    def __anext__(self) -> Any:
        return self._oe_items.__anext__()

    async def aclose(self) -> None:
        await self._oe_items.aclose()
        self._oe_recording.end()
        await aclose(self._oe_source, self._oe_source, quietly=False)

    close = aclose

    async def __aenter__(self) -> Any:
        entered = await self._oe_source.__aenter__()
        return self if entered is self._oe_source else entered

    async def __aexit__(self, *failure: Any) -> Any:
        try:
            return await self._oe_source.__aexit__(*failure)
        finally:
            await self.aclose()


class _Manager(_Proxy):
    """What an SDK's `.stream()` returns: the request is made when the `with` block is entered."""

    __slots__ = ()

    def __init__(self, source: Any, recording: Recording, inner: Context) -> None:
        super().__init__(source, recording, inner)
        weakref.finalize(self, recording.drop).atexit = False

    def _oe_follow(self, helper: Any) -> Any:
        self._oe_items = _helper(helper, self._oe_recording, self._oe_inner)._raw_stream
        self._oe_recording.is_read = True  # from here on, its iterator ends the span
        return helper

    def __enter__(self) -> Any:
        with _opening(self._oe_recording, self._oe_inner):
            return self._oe_follow(self._oe_source.__enter__())

    def __exit__(self, *failure: Any) -> Any:
        try:
            return self._oe_source.__exit__(*failure)
        finally:
            self._oe_items.close()

    async def __aenter__(self) -> Any:
        with _opening(self._oe_recording, self._oe_inner):
            return self._oe_follow(await self._oe_source.__aenter__())

    async def __aexit__(self, *failure: Any) -> Any:
        try:
            return await self._oe_source.__aexit__(*failure)
        finally:
            await self._oe_items.aclose()


@contextmanager
def _opening(recording: Recording, inner: Context) -> Iterator[None]:
    token = context.attach(inner)
    try:
        yield
    except BaseException as error:
        recording.end(error)
        raise
    finally:
        context.detach(token)
