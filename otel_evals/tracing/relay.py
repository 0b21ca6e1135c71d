"""Running a stream's code inside its span, and the caller's code outside it.

Only OpenTelemetry's context is swapped at each item. The app's own context variables behave as
they do in any generator.
"""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Generator
from contextvars import Token
from functools import partial
from typing import Any

from opentelemetry.context import _RUNTIME_CONTEXT, Context
from opentelemetry.trace import get_current_span

from otel_evals.tracing.closing import first_step
from otel_evals.tracing.observation import CURRENT
from otel_evals.tracing.pump import apump, pump
from otel_evals.tracing.recording import Recording

# Called at the first item, so that a generator which is never run leaves no span open.
Opener = Callable[[], tuple[Recording, Context]]

attach = _RUNTIME_CONTEXT.attach
current = _RUNTIME_CONTEXT.get_current


def _detach_anywhere(token: Token[Context]) -> None:
    """OpenTelemetry's `detach`, for a block that a stream entered in another task or thread.

    The token is void there, which the stock function only logs. The relay has carried the
    stream's context over, so the block can be left all the same.
    """
    try:
        type(_RUNTIME_CONTEXT).detach(_RUNTIME_CONTEXT, token)
    except ValueError:
        before = token.old_value
        if not (isinstance(before, Context) and CURRENT in before and CURRENT in current()):
            raise
        if _trace_id(before) == _trace_id(current()):
            attach(before)


def _trace_id(around: Context) -> int:
    return get_current_span(around).get_span_context().trace_id


_RUNTIME_CONTEXT.detach = _detach_anywhere  # type: ignore[method-assign]


def relay(source: Any, opener: Opener) -> Generator[Any, Any, Any]:
    recording, inner = opener()
    recording.is_read = True
    read = None if recording.holdback else recording.read
    items = pump(source, recording.holdback) if recording.holdback else source
    step = send = getattr(items, "send", None) or (lambda _: next(items))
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
            if read:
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
