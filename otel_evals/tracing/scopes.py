"""Blocks of code that run inside a span, and the span that code is running in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType
from typing import Any, Unpack

from opentelemetry import context, trace

from otel_evals import attributes as names
from otel_evals.tracing import runtime
from otel_evals.tracing.observation import (
    CURRENT,
    JUDGING,
    Item,
    Notes,
    Observation,
    begin,
    check_notes,
)


class Scope:
    """Keeps a span current for a `with` or `async with` block."""

    def __init__(self, name: str, kind: str, capture: bool | None, notes: Notes) -> None:
        self._name, self._kind, self._capture, self._notes = name, kind, capture, notes

    def _start(self) -> tuple[Observation, context.Context]:
        observation = begin(self._name, self._kind, self._outer, self._capture)
        if self._notes:
            observation.annotate(**self._notes)
        return observation, observation.inside(self._outer)

    def __enter__(self) -> Observation:
        self._outer = context.get_current()
        self._observation, inner = self._start()
        context.attach(inner)
        return self._observation

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        # Not `detach`: a generator's block may end in another task or thread than it began in,
        # where the token is void and the current span is somebody else's.
        if self._observation.covers(context.get_current()):
            context.attach(self._outer)
        if isinstance(error, GeneratorExit):
            self._observation.left_for = self._outer
        elif error is not None:
            self._observation.fail(error)
        self._observation.end()

    async def __aenter__(self) -> Observation:
        return self.__enter__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)


def span(
    name: str, *, kind: str = "task", capture: bool | None = None, **notes: Unpack[Notes]
) -> Scope:
    """Trace a block of code. The other keywords are those of `annotate`.

    with oe.span("search", kind="retriever", input=question) as span:
        span.annotate(documents=search(question))
    """
    check_notes(notes)
    return Scope(name, kind, capture, notes)


class _ItemScope(Scope):
    def __init__(self, name: str, experiment_id: str) -> None:
        self._name, self._experiment_id = name, experiment_id

    def _start(self) -> tuple[Observation, context.Context]:
        root = context.Context()
        inherited = {names.EXPERIMENT_ID: self._experiment_id}
        observation = begin(self._name, "task", root, None, inherited)
        observation.item = Item()
        return observation, observation.inside(root)


def item_trace(name: str, experiment_id: str) -> Scope:
    """A new trace for an experiment's item. It is never sampled out."""
    runtime.ensure_active()
    return _ItemScope(name, experiment_id)


@contextmanager
def judging() -> Iterator[None]:
    """Mark the spans started in this block as a judge's own, which no rule scores."""
    token = context.attach(context.set_value(JUDGING, True))
    try:
        yield
    finally:
        context.detach(token)


def annotate(**notes: Unpack[Notes]) -> None:
    """Set what the innermost `observe` or `span` records.

        oe.annotate(session_id=chat.id, user_id=user.id, tags=["beta"])

    Outside both it annotates OpenTelemetry's current span, such as a web framework's.
    """
    observation: Any = context.get_current().get(CURRENT)
    if observation is None and runtime.active:
        observation = Observation(trace.get_current_span())
    if observation is None:
        check_notes(notes)
    else:
        observation.annotate(**notes)


def current_trace_id() -> str | None:
    """The id of the trace that is being recorded here, to keep for `score`."""
    current = trace.get_current_span().get_span_context()
    return f"{current.trace_id:032x}" if current.trace_flags.sampled and current.is_valid else None
