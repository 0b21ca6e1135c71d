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
from otel_evals.tracing.pump import pump_whole
from otel_evals.tracing.recording import Recording
from otel_evals.tracing.relay import arelay, relay
from otel_evals.tracing.shapes import is_from_provider

Follower = Callable[[Any, Recording, Context], Any]

# Files and cursors iterate too, but are handles that the app goes on using in other ways.
_OF_HANDLES = ("read", "fetchone", "__len__", "__getitem__")


def follower_for(result: Any) -> Follower | None:
    """How to follow a result to its end, or None if it is not a stream."""
    kind = type(result)
    if kind is GeneratorType or kind is AsyncGeneratorType:
        return _generator
    bare = _unwrapped(result)
    kind = type(bare)
    if hasattr(kind, "__next__") or hasattr(kind, "__anext__"):
        if is_from_provider(bare) and hasattr(bare, "_raw_stream"):
            return _helper
        return None if any(hasattr(kind, name) for name in _OF_HANDLES) else _iterator
    if kind.__name__.endswith("StreamManager") and is_from_provider(bare):
        return _Manager
    if hasattr(kind, "init_headers") and hasattr(result, "body_iterator"):
        return _starlette
    if hasattr(kind, "is_streamed") and hasattr(kind, "iter_encoded"):
        is_file = result.direct_passthrough
        return _werkzeug if not is_file and follower_for(result.response) else None
    if hasattr(kind, "streaming_content") and not hasattr(result, "file_to_stream"):
        return _django
    return None


def _unwrapped(result: Any) -> Any:
    """Instrumentations put a stream in one of wrapt's proxies, which has every special method."""
    while any(base.__name__ in ("ObjectProxy", "BaseObjectProxy") for base in type(result).__mro__):
        result = result.__wrapped__
    return result


def _generator(source: Any, recording: Recording, inner: Context) -> Any:
    if hasattr(source, "__anext__"):
        return _ending(arelay(source, lambda: (recording, inner)), recording)
    is_started = getattr(source, "gi_suspended", False) and not recording.holdback
    items = _ending(relay(source, lambda: (recording, inner), primed=is_started), recording)
    if is_started:
        next(items)
    return items


def _ending(items: Any, recording: Recording) -> Any:
    weakref.finalize(items, recording.drop).atexit = False
    return items


def _iterator(source: Any, recording: Recording, inner: Context) -> Any:
    bare = _unwrapped(source)
    if not hasattr(bare, "__anext__"):
        return _Iterator(source, recording, inner)
    proxy = _EitherIterator if hasattr(bare, "__next__") else _AsyncIterator
    return proxy(source, recording, inner)


def _helper(helper: Any, recording: Recording, inner: Context) -> Any:
    """An SDK's `.stream()` helper makes all that it offers out of the raw stream inside it."""
    helper._raw_stream = _iterator(helper._raw_stream, recording, inner)
    return helper


def _starlette(response: Any, recording: Recording, inner: Context) -> Any:
    """Also FastAPI's."""
    response.body_iterator = _generator(aiter(response.body_iterator), recording, inner)
    return response


def _werkzeug(response: Any, recording: Recording, inner: Context) -> Any:
    """Flask's. The server closes the body even if it never read it, and that must reach it."""
    response.response = _iterator(response.response, recording, inner)
    return response


def _django(response: Any, recording: Recording, inner: Context) -> Any:
    response.streaming_content = _generator(response.streaming_content, recording, inner)
    return response


class _Proxy:
    """Passes for the object that it wraps, to `isinstance` as well."""

    __slots__ = (
        *("__weakref__", "_oe_inner", "_oe_recording", "_oe_source"),
        *("_oe_items", "_oe_aitems", "_oe_is_over"),
    )

    def __init__(self, source: Any, recording: Recording, inner: Context) -> None:
        self._oe_source, self._oe_recording, self._oe_inner = source, recording, inner
        self._oe_items: Any = None
        self._oe_aitems: Any = None
        # An iterator may go on after an error or a timeout. It then does so unrecorded.
        self._oe_is_over = False

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._oe_source)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._oe_source, name)
        if name in ("send", "throw"):
            return getattr(self._oe_items, name, found)
        return getattr(self._oe_aitems, name, found) if name in ("asend", "athrow") else found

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
        self._oe_items = _ending(relay(source, lambda: (recording, inner)), recording)

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        try:
            return next(self._oe_source if self._oe_is_over else self._oe_items)
        except BaseException:
            self._oe_is_over = not self._oe_recording.holdback
            raise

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
        self._oe_aitems = _generator(source, recording, inner)

    def __aiter__(self) -> Any:
        return self

    async def __anext__(self) -> Any:
        try:
            return await anext(self._oe_source if self._oe_is_over else self._oe_aitems)
        except BaseException:
            self._oe_is_over = not self._oe_recording.holdback
            raise

    async def aclose(self) -> None:
        await self._oe_aitems.aclose()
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


class _EitherIterator(_Iterator, _AsyncIterator):  # type: ignore[misc]
    """One that serves both `for` and `async for`, as LiteLLM's does. Its `close` is sync."""

    __slots__ = ()


class _Manager(_Proxy):
    """What an SDK's `.stream()` returns: the request is made when the `with` block is entered."""

    __slots__ = ()

    def __init__(self, source: Any, recording: Recording, inner: Context) -> None:
        super().__init__(source, recording, inner)
        weakref.finalize(self, recording.drop).atexit = False

    def _oe_follow(self, helper: Any) -> Any:
        recording = self._oe_recording
        if hasattr(helper, "_raw_stream"):
            self._oe_items = _helper(helper, recording, self._oe_inner)._raw_stream
            recording.is_read = True  # from here on, its iterator ends the span
        elif recording.holdback:
            return pump_whole(helper, recording.holdback)  # which cannot read it
        return helper

    def __enter__(self) -> Any:
        with _opening(self._oe_recording, self._oe_inner):
            return self._oe_follow(self._oe_source.__enter__())

    def __exit__(self, *failure: Any) -> Any:
        try:
            return self._oe_source.__exit__(*failure)
        finally:
            if self._oe_items is not None:
                self._oe_items.close()
            self._oe_recording.end()

    async def __aenter__(self) -> Any:
        with _opening(self._oe_recording, self._oe_inner):
            return self._oe_follow(await self._oe_source.__aenter__())

    async def __aexit__(self, *failure: Any) -> Any:
        try:
            return await self._oe_source.__aexit__(*failure)
        finally:
            if self._oe_items is not None:
                await self._oe_items.aclose()
            self._oe_recording.end()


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
