"""All that tracing takes from OpenTelemetry's private names. Each part can do without them."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import Token
from typing import Any

from opentelemetry import context, trace
from opentelemetry.context import Context

[SPAN_KEY] = trace.set_span_in_context(trace.INVALID_SPAN, Context())
SUPPRESS_KEY: str = getattr(context, "_SUPPRESS_INSTRUMENTATION_KEY", "suppress_instrumentation")

# The public functions only call these, and a stream calls them three times for every token.
_storage: Any = getattr(context, "_RUNTIME_CONTEXT", None)
attach: Callable[[Context], object] = getattr(_storage, "attach", context.attach)
current: Callable[[], Context] = getattr(_storage, "get_current", context.get_current)


def detach_anywhere(is_ours: Callable[[Context], bool]) -> None:
    """Let a stream leave a block that it entered in another task or thread.

    The block's token is void there, which OpenTelemetry's `detach` only logs. The relay has carried
    the stream's context over, so the block can be left all the same.
    """
    if (stock := getattr(_storage, "detach", None)) is None:
        return

    def detach(token: Token[Context]) -> None:
        try:
            stock(token)
        except ValueError:
            before = token.old_value
            if not (isinstance(before, Context) and is_ours(before) and is_ours(current())):
                raise
            if _trace_id(before) == _trace_id(current()):
                attach(before)

    _storage.detach = detach


def _trace_id(around: Context) -> int:
    return trace.get_current_span(around).get_span_context().trace_id


def lend_global(provider: trace.TracerProvider, on_replaced: Callable[[], None]) -> None:
    """Make a provider the global one until the app sets its own, which works only once."""
    stock = getattr(trace, "_set_tracer_provider", None)
    if stock is None or not hasattr(trace, "_TRACER_PROVIDER"):
        trace.set_tracer_provider(provider)
        return

    def set_provider(*args: Any, **kwargs: Any) -> None:
        stock(*args, **kwargs)
        on_replaced()

    vars(trace).update(_TRACER_PROVIDER=provider, _set_tracer_provider=set_provider)
