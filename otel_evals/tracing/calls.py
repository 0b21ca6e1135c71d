"""One call of an observed function, from its arguments to whatever it gives back."""

from __future__ import annotations

from collections.abc import Awaitable
from dataclasses import dataclass
from time import time_ns
from types import CoroutineType
from typing import Any

from opentelemetry.context import Context

from otel_evals import attributes as names
from otel_evals.tracing import runtime
from otel_evals.tracing.capture import Arguments
from otel_evals.tracing.observation import CURRENT, Notes, begin
from otel_evals.tracing.pump import Holdback
from otel_evals.tracing.recording import Recording
from otel_evals.tracing.relay import attach, current
from otel_evals.tracing.returned import follower_for
from otel_evals.tracing.shapes import Reader, TextHook, is_from_provider

_PLAIN_RESULTS = frozenset({str, int, float, bool, list, tuple, type(None)})


@dataclass(frozen=True, slots=True)
class Options:
    name: str
    kind: str
    capture: bool | None
    text: TextHook | None
    guard: Any
    stop_message: str | None
    fail_open: bool
    notes: Notes
    arguments: Arguments


def invoke(function: Any, options: Options, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if runtime.active is None and options.guard is None:
        return function(*args, **kwargs)
    outer = current()
    call = Call(options, args, kwargs, outer)
    attach(call.inner)
    try:
        result = function(*args, **kwargs)
    except BaseException as error:
        call.raised(error)
        raise
    finally:
        attach(outer)
    return call.returned(result)


def ainvoke(
    function: Any, options: Options, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Awaitable[Any]:
    coroutine: Awaitable[Any] = function(*args, **kwargs)
    if runtime.active is None and options.guard is None:
        return coroutine
    return Call(options, args, kwargs, current()).awaited(coroutine)


class Call:
    __slots__ = ("_observation", "_options", "_start_ns", "inner")

    def __init__(
        self, options: Options, args: tuple[Any, ...], kwargs: dict[str, Any], outer: Context
    ) -> None:
        self._options = options
        self._observation = observation = begin(options.name, options.kind, outer, options.capture)
        self._start_ns = time_ns()
        self.inner = observation.inside(outer)
        if observation.is_recording:
            named = options.arguments.by_name(args, kwargs)
            observation.record(names.INPUT, named)
            if options.kind == "llm":
                model = named.get("model", options.arguments.defaults.get("model"))
                observation.infer({names.MODEL: model} if isinstance(model, str) else {})
            if options.notes:
                observation.annotate(**options.notes)

    def raised(self, error: BaseException) -> None:
        self._observation.fail(error)
        self._observation.end()

    def returned(self, result: Any) -> Any:
        """What the caller gets. The span ends now, unless the result is still to come."""
        if type(result) not in _PLAIN_RESULTS:
            if type(result) is CoroutineType:
                return self.awaited(result)
            if follower := follower_for(result):
                return follower(result, self.recording(), self.inner)
        if self._options.guard is None or result is None:
            self._record(result)
            return result
        recording = self.recording()
        holdback = recording.holdback
        assert holdback
        try:
            if text := holdback.hold(result):
                holdback.gate.push(text)
            if not holdback.gate.stopped and holdback.closes():
                holdback.released = holdback.gate.finish()
            return holdback.whole(result)
        finally:
            recording.end()

    async def awaited(self, coroutine: Awaitable[Any]) -> Any:
        outer = current()
        attach(self.inner)
        try:
            result = await coroutine
        except BaseException as error:
            self.raised(error)
            raise
        finally:
            # The garbage collector closes a dropped coroutine in the midst of other work.
            if current().get(CURRENT) is self._observation:
                attach(outer)
        if self._options.guard is None or result is None or follower_for(result):
            return self.returned(result)
        recording = self.recording()
        holdback = recording.holdback
        assert holdback
        try:
            if text := holdback.hold(result):
                await holdback.gate.apush(text)
            if holdback.gate.stopped:
                if holdback.closes():
                    await holdback.gate.aabandon()
            elif holdback.closes():
                holdback.released = await holdback.gate.afinish()
            return holdback.whole(result)
        finally:
            recording.end()

    def recording(self) -> Recording:
        """Treat the call as a stream from here on."""
        options, observation = self._options, self._observation
        recording = Recording(observation, options.text, self._start_ns)
        if options.guard is not None:
            from otel_evals.streaming.gate import open_gate

            ids = observation.span.get_span_context()
            try:
                gate = open_gate(
                    options.guard,
                    trace_id=ids.trace_id,
                    span_id=ids.span_id,
                    start_ns=self._start_ns,
                    private=observation.is_private,
                    fail_open=options.fail_open,
                )
            except BaseException as error:
                recording.end(error)
                raise
            recording.holdback = Holdback(gate, recording, options.stop_message)
        return recording

    def _record(self, result: Any) -> None:
        observation = self._observation
        if type(result) not in _PLAIN_RESULTS and observation.is_recording:
            reader = Reader()
            is_reply = is_from_provider(result) or self._options.kind == "llm"
            if is_reply and (text := reader.read(result)) is not None:
                observation.infer(reader.attributes(), tool_calls=reader.tool_calls() or None)
                result = text or result
        if result is not None and names.OUTPUT not in observation.told:
            observation.record(names.OUTPUT, result)
        observation.end()
