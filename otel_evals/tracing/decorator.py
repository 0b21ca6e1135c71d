"""`@observe`: one span for each call of a function, whatever kind of function it is."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import aclosing
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, overload

from opentelemetry import context

from otel_evals.errors import InvalidInput
from otel_evals.tracing import runtime
from otel_evals.tracing.calls import Call, Options, ainvoke, invoke
from otel_evals.tracing.capture import Arguments
from otel_evals.tracing.observation import Notes, check_notes
from otel_evals.tracing.relay import arelay, relay
from otel_evals.tracing.shapes import TextHook

if TYPE_CHECKING:
    from otel_evals.streaming import StreamingEvaluator

F = TypeVar("F", bound=Callable[..., Any])


@overload
def observe(function: F, /) -> F: ...
@overload
def observe(
    function: str | None = None,
    /,
    *,
    name: str | None = None,
    kind: str = "task",
    capture: bool | None = None,
    text: TextHook | None = None,
    guard: str | StreamingEvaluator | None = None,
    stop_message: str | None = None,
    fail_open: bool = False,
    **notes: Unpack[Notes],
) -> Callable[[F], F]: ...
def observe(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    kind: str = "task",
    capture: bool | None = None,
    text: TextHook | None = None,
    guard: str | StreamingEvaluator | None = None,
    stop_message: str | None = None,
    fail_open: bool = False,
    **notes: Unpack[Notes],
) -> Any:
    """Trace a function, method, coroutine, generator or async generator.

        @oe.observe(kind="llm", guard="no-pii")
        def chat(question): ...

    `text` gives the text of a stream's item whose shape is not known. `guard` is a collector's
    policy or a `StreamingEvaluator`: the caller gets only text that has passed it, and a stop
    raises `StreamStopped`, or gives `stop_message` as the last item. With `fail_open`, a guard
    that cannot decide lets the text through. The other keywords are those of `annotate`.
    """
    check_notes(notes)
    _check(kind, text, guard, stop_message)
    if isinstance(function, str):
        function, name = None, function

    def decorate(target: Any) -> Any:
        if isinstance(target, classmethod | staticmethod):
            return type(target)(decorate(target.__func__))
        if inspect.isclass(target) or not callable(target):
            raise InvalidInput(f"@observe goes on a function or a method, not on {target!r}.")
        label = name or _name_of(target)
        arguments = Arguments(target)
        return _wrap(
            target,
            Options(label, kind, capture, text, guard, stop_message, fail_open, notes, arguments),
        )

    return decorate if function is None else decorate(function)


def _check(kind: object, text: object, guard: object, stop_message: object) -> None:
    if not (isinstance(kind, str) and kind):
        raise InvalidInput(f"`kind` is a word such as 'llm', 'tool' or 'agent', not {kind!r}.")
    if text is not None and not callable(text):
        raise InvalidInput("`text` must be a function from a stream's item to its text.")
    is_named = isinstance(guard, str) and guard.strip()
    if guard is not None and not is_named and not hasattr(guard, "process_token"):
        raise InvalidInput(f"`guard` is a policy's name or a StreamingEvaluator, not {guard!r}.")
    if stop_message is not None and (guard is None or not isinstance(stop_message, str)):
        raise InvalidInput("`stop_message` is the text to give at a stop, and needs a `guard`.")


def _name_of(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def _wrap(function: Any, options: Options) -> Any:
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return _GeneratorFunction(function, options)

    # These name little, since cloudpickle takes along every global that they name.
    def call(*args: Any, **kwargs: Any) -> Any:
        return invoke(function, options, args, kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await ainvoke(function, options, args, kwargs)

    return functools.wraps(function)(acall if inspect.iscoroutinefunction(function) else call)


class _GeneratorFunction:
    """Passes for the generator function that it wraps, to `inspect` and so to frameworks.

    A real one would run nothing until the first item. By then the span that made the call may be
    over, as an endpoint's is when its response is read, and the stream would lose its parent.
    """

    __slots__ = ("__dict__", "__weakref__", "_function", "_options", "_relay", "_stand_in")

    def __init__(self, function: Any, options: Options) -> None:
        # What looks into a function, or copies it as cloudpickle does, finds one of these.
        def stream(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from _GeneratorFunction(function, options)(*args, **kwargs))

        async def astream(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, None]:
            async with aclosing(_GeneratorFunction(function, options)(*args, **kwargs)) as items:
                async for item in items:
                    yield item

        is_async = inspect.isasyncgenfunction(function)
        self._relay: Any = arelay if is_async else relay
        self._stand_in = astream if is_async else stream
        self._function, self._options = function, options
        functools.update_wrapper(self, function)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        source = self._function(*args, **kwargs)
        if runtime.active is None and self._options.guard is None:
            return source
        outer = context.get_current()

        def opener() -> Any:
            observed = Call(self._options, args, kwargs, outer)
            return observed.recording(), observed.inner

        items: Any = self._relay(source, opener)
        items.__name__, items.__qualname__ = source.__name__, source.__qualname__
        return items

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return FunctionType

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stand_in, name)

    def __reduce__(self) -> str:
        return str(self.__qualname__)

    def __repr__(self) -> str:
        return repr(self._function)
