"""A gate whose checks run in this process."""

from typing import TYPE_CHECKING

from otel_evals.streaming.asides import Asides
from otel_evals.streaming.engine import Engine
from otel_evals.streaming.gate import GUARD, Gate
from otel_evals.streaming.outcome import score_rows
from otel_evals.streaming.results import ChunkResult, EarlyStopReason

if TYPE_CHECKING:
    from otel_evals.streaming.recording import Recorder


class LocalGate(Gate):
    def __init__(self, policy: str, engine: Engine, recorder: "Recorder | None" = None) -> None:
        super().__init__(policy)
        self.engine = engine
        self._recorder = recorder
        self._asides = Asides(engine)
        self._reading = True

    def push(self, text: str) -> int:
        return self._after(self.engine.check()) if self._take(text) else self.released

    async def apush(self, text: str) -> int:
        return self._after(await self.engine.acheck()) if self._take(text) else self.released

    def push_aside(self, text: str, ends: bool) -> None:
        if not self.ended:
            self._asides.read(text, ends)
            self._after_aside()

    async def apush_aside(self, text: str, ends: bool) -> None:
        if not self.ended:
            await self._asides.aread(text, ends)
            self._after_aside()

    def finish(self) -> int:
        return self.released if self.ended else self._after(self.engine.check(final=True))

    async def afinish(self) -> int:
        return self.released if self.ended else self._after(await self.engine.acheck(final=True))

    def abandon(self) -> None:
        self._reading = False
        self.push_aside("", True)
        self.finish()

    async def aabandon(self) -> None:
        self._reading = False
        await self.apush_aside("", True)
        await self.afinish()

    @property
    def safe_text(self) -> str:
        return self.engine.transcript.first(self.released)

    def unreadable(self, detail: str) -> None:
        if not self.ended:
            self.engine.fail(GUARD, EarlyStopReason.ERROR, detail)
            if self.engine.stopped:
                self._after(self.engine.check())

    def _take(self, text: str) -> bool:
        """Whether a check is due."""
        if self.ended:
            return False
        if self._recorder:
            self._recorder.add(text)
        if self.engine.add(text):
            return True
        self.released = self.engine.released
        return False

    def _after_aside(self) -> None:
        self.aside_released = self._asides.released
        if self.engine.stopped:
            self._after(self.engine.check())

    def _after(self, result: ChunkResult | None) -> int:
        engine = self.engine
        self.ended = engine.ended
        if self._reading:
            self.released = engine.released
        if engine.stopped and engine.stop:
            self._stop(engine.stop.reason, engine.stop.detail, engine.stop.cause)
        if self._recorder:
            chunk = self._recorder.cut(self.ended)
            chunk.scores = result.scores if result else None
            chunk.released = self.released
            chunk.stop_reason = self.stopped.reason.value if self.stopped else None
            self._recorder.export([chunk], score_rows(engine, self.policy) if self.ended else ())
        return self.released
