"""The one loop that moves a stream's items through a guard's gate."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from functools import partial
from typing import Any, Protocol

from otel_evals.errors import StreamStopped
from otel_evals.tracing.closing import aclose, close, first_step
from otel_evals.tracing.shapes import Reader, TextHook
from otel_evals.tracing.stop_message import saying

# A string is passed on whole, unless that would keep back this much text that has passed.
_SPLIT_CHARS = 24


class Gate(Protocol):
    """One stream's guard. Pushing and finishing give the characters released so far."""

    @property
    def stopped(self) -> StreamStopped | None: ...
    def push(self, text: str) -> int: ...
    async def apush(self, text: str) -> int: ...
    def finish(self) -> int: ...
    async def afinish(self) -> int: ...
    def abandon(self) -> None: ...
    async def aabandon(self) -> None: ...
    def unreadable(self, detail: str) -> None: ...
    def attributes(self) -> dict[str, Any]: ...


class Holdback:
    """The items that wait for their text to pass, in order. One pump uses it, for one stream."""

    def __init__(self, gate: Gate, reader: Reader, stop_message: str | None) -> None:
        self.gate = gate
        self._reader = reader
        self._stop_message = stop_message
        self._held: deque[tuple[Any, str]] = deque()
        self._shown: list[str] = []
        self._last_worded: Any = ""
        self._is_open = True
        self.is_whole = False  # the one item waits for the end, and a stop withholds all of it
        self.released = 0
        self.shown_chars = 0

    @property
    def shown_text(self) -> str:
        return "".join(self._shown)

    def hold(self, item: Any) -> str | None:
        """Take an item, and return the text that the gate must see."""
        text = self._reader.read(item)
        if text is None:
            self.gate.unreadable(
                f"The guard cannot read the text of a {type(item).__name__}. "
                "Give a `text=` function that can."
            )
            if self.gate.stopped:
                return None
        elif text:
            self._last_worded = item
        self._held.append((item, text or ""))
        return text

    def passed(self) -> Generator[Any, None, None]:
        """The items that may go to the caller now."""
        if self.is_whole and (self._is_open or self.gate.stopped):
            return
        held = self._held
        while held:
            item, text = held[0]
            room = self.released - self.shown_chars
            if len(text) <= room:
                held.popleft()
            elif item is text and room >= (1 if self.gate.stopped else _SPLIT_CHARS):
                rest = text[room:]
                held[0] = (rest, rest)
                item = text = text[:room]
            else:
                return
            self._shown.append(text)
            self.shown_chars += len(text)
            yield item

    def closes(self) -> bool:
        """True the first time only, since a gate is finished or abandoned once."""
        was_open, self._is_open = self._is_open, False
        return was_open

    def last_word(self) -> Any:
        """What the caller gets at a stop: the stop message as an item, or else the exception."""
        assert self.gate.stopped
        self.gate.stopped.safe_text = self.shown_text
        if self._stop_message is None:
            raise self.gate.stopped
        return saying(self._stop_message, self._last_worded)


def guarded(
    source: Iterable[Any],
    gate: Gate,
    text: TextHook | None = None,
    stop_message: str | None = None,
) -> Generator[Any, Any, Any]:
    """The source's items, each once its text has passed. A stop closes the source."""
    return pump(source, Holdback(gate, Reader(text), stop_message))


def aguarded(
    source: AsyncIterable[Any],
    gate: Gate,
    text: TextHook | None = None,
    stop_message: str | None = None,
) -> AsyncGenerator[Any, Any]:
    """`guarded`, for an async source."""
    return apump(source, Holdback(gate, Reader(text), stop_message))


def pump(source: Iterable[Any], holdback: Holdback) -> Generator[Any, Any, Any]:
    gate = holdback.gate
    items: Any = iter(source)
    result = sent = thrown = None
    try:
        while not gate.stopped:
            try:
                if thrown is not None:
                    item = items.throw(thrown)
                else:
                    item = next(items) if sent is None else items.send(sent)
            except StopIteration as end:
                result = end.value
                if holdback.closes():
                    holdback.released = gate.finish()
                break
            sent = thrown = None
            if text := holdback.hold(item):
                holdback.released = gate.push(text)
            for item in () if gate.stopped else holdback.passed():
                try:
                    value = yield item
                except BaseException as error:
                    if isinstance(error, GeneratorExit) or not hasattr(items, "throw"):
                        raise
                    thrown = error
                    break
                sent = sent if value is None else value
    finally:
        try:
            close(source, items, quietly=bool(gate.stopped))
        finally:
            if holdback.closes():
                gate.abandon()
    for item in holdback.passed():
        yield item
    if gate.stopped:
        yield holdback.last_word()
    return result


async def apump(source: AsyncIterable[Any], holdback: Holdback) -> AsyncGenerator[Any, Any]:
    gate = holdback.gate
    items: Any = aiter(source)
    advance: Any = partial(first_step, anext)
    sent = thrown = None
    try:
        while not gate.stopped:
            try:
                if thrown is not None:
                    item = await items.athrow(thrown)
                else:
                    item = await (advance(items) if sent is None else items.asend(sent))
                    advance = anext
            except StopAsyncIteration:
                if holdback.closes():
                    holdback.released = await gate.afinish()
                break
            sent = thrown = None
            if text := holdback.hold(item):
                holdback.released = await gate.apush(text)
            for item in () if gate.stopped else holdback.passed():
                try:
                    value = yield item
                except BaseException as error:
                    if isinstance(error, GeneratorExit) or not hasattr(items, "athrow"):
                        raise
                    thrown = error
                    break
                sent = sent if value is None else value
    finally:
        try:
            await aclose(source, items, quietly=bool(gate.stopped))
        finally:
            if holdback.closes():
                await gate.aabandon()
    for item in holdback.passed():
        yield item
    if gate.stopped:
        yield holdback.last_word()


def pump_whole(result: Any, holdback: Holdback) -> Any:
    """A result that is not a stream passes as one piece, or not at all."""
    holdback.is_whole = True
    [item] = pump([result], holdback)
    return item


async def apump_whole(result: Any, holdback: Holdback) -> Any:
    async def source() -> AsyncGenerator[Any, None]:
        yield result

    holdback.is_whole = True
    [item] = [item async for item in apump(source(), holdback)]
    return item
