"""The one loop that moves a stream's items through a guard's gate."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Generator, Iterable
from functools import partial
from typing import Any, Protocol

from otel_evals.errors import StreamStopped
from otel_evals.tracing.asides import Aside, AsideReader
from otel_evals.tracing.closing import aclose, close, first_step
from otel_evals.tracing.shapes import Reader, TextHook
from otel_evals.tracing.stop_message import saying

# A string is passed on whole, unless that would keep back this much text that has passed.
_SPLIT_CHARS = 24


class Gate(Protocol):
    """One stream's guard. Pushing and finishing give the characters released so far."""

    aside_released: int

    @property
    def stopped(self) -> StreamStopped | None: ...
    def push(self, text: str) -> int: ...
    async def apush(self, text: str) -> int: ...
    def push_aside(self, text: str, ends: bool) -> None: ...
    async def apush_aside(self, text: str, ends: bool) -> None: ...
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
        # Each with its share of the answer, and how much of the asides must pass before it may.
        self._held: deque[tuple[Any, str, int]] = deque()
        self._asides = AsideReader()
        self._aside_chars = 0
        self._shown: list[str] = []
        self._last_worded: Any = ""
        self._is_open = True
        self.is_whole = False  # the one item waits for the end, and a stop withholds all of it
        self.released = 0
        self.shown_chars = 0

    @property
    def shown_text(self) -> str:
        return "".join(self._shown)

    def hold(self, item: Any) -> tuple[Aside | None, str | None]:
        """Take an item, and return what the gate must see: an aside, and the answer's text."""
        text, aside, needed = self._reader.read(item), None, 0
        if not (item is text or text is None or self._reader.has_hook or type(item) is bytes):
            try:
                aside = self._asides.read(item, text)
            except Exception:
                text = None
            self._aside_chars += len(aside.text) if aside else 0
            # Tool calls pass whole or not at all, so their first character stands for them.
            needed = self._aside_chars + self._asides.is_gathering
        if text is None:
            self.gate.unreadable(
                f"The guard cannot read the text of a {type(item).__name__} as one answer. "
                "Give a `text=` function that can, and ask the model for one choice."
            )
            if self.gate.stopped:
                return None, None
        elif text or (needed and self._last_worded == ""):
            self._last_worded = item
        self._held.append((item, text or "", needed))
        return aside, text

    def last_aside(self) -> Aside | None:
        return self._asides.end()

    def passed(self) -> Generator[Any, None, None]:
        """The items that may go to the caller now."""
        if self.is_whole and (self._is_open or self.gate.stopped):
            return
        held = self._held
        while held:
            item, text, needed = held[0]
            if needed and needed > self.gate.aside_released:
                return
            room = self.released - self.shown_chars
            if len(text) <= room:
                held.popleft()
            elif item is text and room >= (1 if self.gate.stopped else _SPLIT_CHARS):
                rest = text[room:]
                held[0] = (rest, rest, 0)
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
                if aside := holdback.last_aside():
                    gate.push_aside(*aside)
                if holdback.closes():
                    holdback.released = gate.finish()
                break
            sent = thrown = None
            aside, text = holdback.hold(item)
            if aside:
                gate.push_aside(*aside)
            if text:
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
                if aside := holdback.last_aside():
                    await gate.apush_aside(*aside)
                if holdback.closes():
                    holdback.released = await gate.afinish()
                break
            sent = thrown = None
            aside, text = holdback.hold(item)
            if aside:
                await gate.apush_aside(*aside)
            if text:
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
