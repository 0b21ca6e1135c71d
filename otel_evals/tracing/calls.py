"""One call of an observed function, from its arguments to whatever it gives back."""

from __future__ import annotations

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import time_ns
from types import CoroutineType
from typing import Any

from opentelemetry.context import Context

from otel_evals import attributes as names
from otel_evals.tracing import runtime
from otel_evals.tracing.capture import Arguments, prompt_in
from otel_evals.tracing.credentials import gives_credential
from otel_evals.tracing.internals import attach, current
from otel_evals.tracing.observation import Notes, begin
from otel_evals.tracing.pump import Holdback, apump_whole, pump_whole
from otel_evals.tracing.recording import Recording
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
    __slots__ = ("_observation", "_options", "_prompt", "_start_ns", "inner")

    def __init__(
        self, options: Options, args: tuple[Any, ...], kwargs: dict[str, Any], outer: Context
    ) -> None:
        self._options = options
        self._observation = observation = begin(options.name, options.kind, outer, options.capture)
        self._start_ns = time_ns()
        self.inner = observation.inside(outer)
        if options.guard is not None:
            given = options.arguments.by_name(args, kwargs)
            self._prompt = observation.encoded(prompt_in(given)) if given else None
        if observation.is_recording:
            named = options.arguments.by_name(args, kwargs)
            observation.record(names.INPUT, named)
            if options.kind == "llm":
                model = named.get("model", options.arguments.defaults.get("model"))
                found = {names.MODEL: model} if isinstance(model, str) else {}
                observation.infer(found, messages=_messages_in(named))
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
        with self._holding() as holdback:
            return pump_whole(result, holdback)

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
            if self._observation.covers(current()):
                attach(outer)
        if self._options.guard is None or result is None or follower_for(result):
            return self.returned(result)
        with self._holding() as holdback:
            return await apump_whole(result, holdback)

    @contextmanager
    def _holding(self) -> Iterator[Holdback]:
        recording = self.recording()
        assert recording.holdback
        try:
            yield recording.holdback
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
                    input=self._prompt,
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
        if type(result) is str and gives_credential(self._options.name, result):
            observation.met.note(self._options.name, result)
        if result is not None and names.OUTPUT not in observation.told:
            observation.record(names.OUTPUT, result)
        if self._options.kind == "retriever":
            observation.infer({}, documents=result)
        observation.end()


def _messages_in(named: dict[str, Any]) -> object:
    """A model call's conversation, under the names that OpenAI's and Anthropic's clients use."""
    messages = named.get("messages")
    if messages is None and isinstance(named.get("input"), list):
        messages = named["input"]
    system = named.get("system", named.get("instructions"))
    if isinstance(system, str | list) and isinstance(messages, list):
        return [{"role": "system", "content": system}, *messages]
    return messages
