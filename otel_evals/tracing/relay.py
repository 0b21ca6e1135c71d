"""Running a stream's code inside its span, and the caller's code outside it.

Only OpenTelemetry's context is swapped at each item. The app's own context variables behave as
they do in any generator.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator
from functools import partial
from typing import Any

from opentelemetry.context import Context

from otel_evals.tracing.closing import first_step
from otel_evals.tracing.internals import attach, current, detach_anywhere
from otel_evals.tracing.observation import CURRENT
from otel_evals.tracing.pump import apump, pump
from otel_evals.tracing.recording import Recording

# Called at the first item, so that a generator which is never run leaves no span open.
Opener = Callable[[], tuple[Recording, Context]]

detach_anywhere(lambda around: CURRENT in around)


def relay(source: Any, opener: Opener, *, primed: bool = False) -> Generator[Any, Any, Any]:
    """`primed` adds a first step that reads nothing, after which `send` and `throw` pass."""
    recording, inner = opener()
    recording.is_read = True
    read = None if recording.holdback else recording.read
    items = pump(source, recording.holdback) if recording.holdback else source
    send = getattr(items, "send", None) or (lambda _: next(items))
    step = _wait if primed else send
    value = failure = None
    try:
        while True:
            outer = current()
            attach(inner)
            try:
                item = step(value)
            except StopIteration as end:
                return end.value
            finally:
                inner = current()
                attach(outer)
            if read and step is not _wait:
                read(item)
            try:
                step, value = send, (yield item)
            except GeneratorExit:
                if recording.is_dropped and not recording.holdback:
                    raise  # the function that returned it may hold it still, and read on
                step, value = _close, items
            except BaseException as error:
                step, value = items.throw, error
    except BaseException as error:
        failure = error
        raise
    finally:
        recording.end(failure)
        failure = value = None  # each would tie an exception to this frame in a cycle


def _wait(_: object) -> None:
    pass


def _close(items: Any) -> None:
    if closer := getattr(items, "close", None):
        closer()
    raise GeneratorExit


async def arelay(source: Any, opener: Opener) -> AsyncGenerator[Any, Any]:
    recording, inner = opener()
    recording.is_read = True
    read = None if recording.holdback else recording.read
    items = apump(source, recording.holdback) if recording.holdback else source
    send = getattr(items, "asend", None) or (lambda _: anext(items))
    step: Callable[[Any], Any] = partial(first_step, send)
    value = failure = None
    try:
        while True:
            outer = current()
            attach(inner)
            try:
                item = await step(value)
            except StopAsyncIteration:
                return
            finally:
                inner = current()
                attach(outer)
            if read:
                read(item)
            try:
                step, value = send, (yield item)
            except GeneratorExit:
                step, value = _aclose, items
            except BaseException as error:
                if not hasattr(items, "athrow"):
                    raise
                step, value = items.athrow, error
    except BaseException as error:
        failure = error
        raise
    finally:
        recording.end(failure)
        failure = value = None


async def _aclose(items: Any) -> None:
    if closer := getattr(items, "aclose", None):
        await closer()
    raise GeneratorExit
