"""A span with none of the SDK's locks and checks, for when only the collector will read it."""

from __future__ import annotations

import os
import random
import traceback
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from time import time_ns
from types import TracebackType
from typing import Any, NamedTuple

from opentelemetry.trace import Link, Span, SpanContext, SpanKind, Status, StatusCode, TraceFlags
from opentelemetry.util.types import Attributes

from otel_evals.tracing.capture import MAX_CHARS
from otel_evals.tracing.credentials import redact

MAX_FRAMES = 50

_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_UNSAMPLED = TraceFlags(TraceFlags.DEFAULT)
_UNSET = Status(StatusCode.UNSET)

# Not the `random` module's own generator: apps seed that, and equal ids would be stored once.
_random = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_random.seed)


def new_trace_id() -> int:
    return _random.getrandbits(128) or 1


def new_span_id() -> int:
    return _random.getrandbits(64) or 1


def new_context(parent: SpanContext | None, *, sampled: bool = True) -> SpanContext:
    """Fresh ids, in the parent's trace if there is one."""
    span_id = new_span_id()
    flags = _SAMPLED if sampled else _UNSAMPLED
    if parent is None:
        return SpanContext(new_trace_id(), span_id, False, flags)
    return SpanContext(parent.trace_id, span_id, False, flags, parent.trace_state)


class Event(NamedTuple):
    name: str
    attributes: Mapping[str, Any]
    timestamp: int


class LightSpan(Span):
    """Once ended, it reads as the SDK's `ReadableSpan` does."""

    kind = SpanKind.INTERNAL
    status = _UNSET
    events: Sequence[Event] = ()
    links: Sequence[Link] = ()
    end_time: int | None = None
    dropped_attributes = dropped_events = dropped_links = 0
    resource = instrumentation_scope = None

    def __init__(
        self,
        name: str,
        parent: SpanContext | None,
        attributes: dict[str, Any],
        on_end: Callable[[LightSpan], None],
    ) -> None:
        self.name = name
        self.parent = parent
        self.context = new_context(parent)
        self.attributes = attributes
        self._on_end = on_end
        self.start_time = time_ns()

    def end(self, end_time: int | None = None) -> None:
        if self.end_time is None:
            self.end_time = end_time or time_ns()
            self._on_end(self)

    def get_span_context(self) -> SpanContext:
        return self.context

    def is_recording(self) -> bool:
        return self.end_time is None

    def set_attribute(self, key: str, value: Any) -> None:
        self.attributes[key] = value

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self.attributes.update(attributes)

    def add_event(
        self, name: str, attributes: Attributes = None, timestamp: int | None = None
    ) -> None:
        if not isinstance(self.events, list):
            self.events = []
        self.events.append(Event(name, dict(attributes or {}), timestamp or time_ns()))

    def add_link(self, context: SpanContext, attributes: Attributes = None) -> None:
        self.links = (*self.links, Link(context, attributes))

    def update_name(self, name: str) -> None:
        self.name = name

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        self.status = status if isinstance(status, Status) else Status(status, description)

    def record_exception(
        self,
        exception: BaseException,
        attributes: Attributes = None,
        timestamp: int | None = None,
        escaped: bool = False,
    ) -> None:
        self.add_event("exception", {**exception_event(exception), **(attributes or {})}, timestamp)


def exception_event(error: BaseException, *, with_text: bool = True) -> dict[str, str]:
    """The attributes of OpenTelemetry's `exception` event."""
    kind = type(error)
    module = "" if kind.__module__ == "builtins" else f"{kind.__module__}."
    event = {"exception.type": module + kind.__qualname__}
    if with_text:
        with suppress(Exception):  # its own `__str__` may fail, or the stack be too deep to go on
            event["exception.message"] = _redacted(str(error))
            event["exception.stacktrace"] = _redacted(_stacktrace(error))
    return event


def _redacted(text: str) -> str:
    """What lies far past the limit is never recorded, and is kept only for its length."""
    return redact(text[: 2 * MAX_CHARS]) + text[2 * MAX_CHARS :]


def _stacktrace(error: BaseException) -> str:
    """Only the innermost frames, since each span that an exception leaves formats it anew."""
    frames: deque[TracebackType] = deque(maxlen=MAX_FRAMES)
    frame = error.__traceback__
    while frame:
        frames.append(frame)
        frame = frame.tb_next
    return "".join(traceback.format_exception(type(error), error, frames[0] if frames else None))
