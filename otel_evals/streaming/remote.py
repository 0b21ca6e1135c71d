"""A gate whose checks are a policy in the collector."""

import logging
import math
import os
import threading
from time import monotonic

import orjson

from otel_evals.errors import Conflict, OtelEvalsError
from otel_evals.options import number
from otel_evals.streaming import threads, verdicts
from otel_evals.streaming.gate import GUARD, Gate
from otel_evals.streaming.recording import Recorder
from otel_evals.streaming.results import EarlyStopReason
from otel_evals.tracing.chunks import Chunk

log = logging.getLogger(__name__)

# How long a collector may be away: in mid-stream, and when nothing is gained by waiting.
RESTART_WAIT_S = 15
BRIEF_WAIT_S = 1
WAIT_VARIABLE = "OTEL_EVALS_GUARD_WAIT_S"

# Each token gets its own verdict until verdicts have taken this long in all. After that, tokens
# that come faster than verdicts share one, up to an eighth of the tokens so far.
SHARE_AFTER_S = 0.1
MOST_SHARING_TOKENS = 512
# Reasoning gets a verdict for this many characters at a time.
ASIDE_CHARS = 80


class RemoteGate(Gate):
    def __init__(self, recorder: Recorder, fail_open: bool, prompt: str | None) -> None:
        super().__init__(recorder.policy)
        self._recorder = recorder
        self._fail_open = fail_open
        self._prompt = prompt
        self._chunks: list[Chunk] = []  # all of them, for a collector that has lost the stream
        self._answered = 0  # how many of them have had a verdict
        self._tokens = self._length = self._aside_length = 0
        self._aside, self._aside_ends = "", False  # what no chunk holds yet
        self._reading = True
        self._unchecked = False  # it has failed open
        self._waited_s = self._verdict_s = 0.0
        self._idle_since = self._last_verdict_at = 0.0
        self._exchanging = threading.Lock()  # a cancelled caller leaves its exchange running

    def push(self, text: str) -> int:
        return self._exchange(False) if self._take(text) else self.released

    async def apush(self, text: str) -> int:
        return await threads.run(self._exchange, False) if self._take(text) else self.released

    def push_aside(self, text: str, ends: bool) -> None:
        if self._take_aside(text, ends):
            self._exchange(False)

    async def apush_aside(self, text: str, ends: bool) -> None:
        if self._take_aside(text, ends):
            await threads.run(self._exchange, False)

    def finish(self) -> int:
        return self._exchange(True)

    async def afinish(self) -> int:
        return self.released if self.ended else await threads.run(self._exchange, True)

    def abandon(self) -> None:
        self._reading = False
        self.finish()

    async def aabandon(self) -> None:
        self._reading = False
        await self.afinish()

    @property
    def safe_text(self) -> str:
        return "".join(chunk.text for chunk in self._chunks)[: self.released]

    def unreadable(self, detail: str) -> None:
        if not (self._fail_open or self.ended):
            self._chunks.append(self._recorder.cut(True))
            self._give_up(detail, None)

    def _take(self, text: str) -> bool:
        """Whether to ask for a verdict now."""
        if self.ended:
            return False
        self._recorder.add(text)
        self._tokens += 1
        self._length += len(text)
        if self._unchecked:
            self.released = self._length
            return False
        now = monotonic()
        gap_s, self._idle_since = now - self._idle_since, now
        return (
            self._waited_s < SHARE_AFTER_S
            or gap_s > self._verdict_s
            or now - self._last_verdict_at > max(0.02, 10 * self._verdict_s)
            or len(self._recorder.tokens) >= min(self._tokens // 8, MOST_SHARING_TOKENS)
        )

    def _take_aside(self, text: str, ends: bool) -> bool:
        self._aside_length += len(text)
        if self._unchecked:
            self.aside_released = self._aside_length
            return False
        self._aside += text
        self._aside_ends = ends
        return ends or len(self._aside) >= ASIDE_CHARS

    def _exchange(self, final: bool) -> int:
        with self._exchanging:
            if self.ended:
                return self.released
            if not (self._chunks and self._chunks[-1].final):  # else an interrupt cut it short
                self._chunks.append(chunk := self._recorder.cut(final))
                chunk.aside, chunk.aside_ends = self._aside, self._aside_ends
                self._aside, self._aside_ends = "", False
            if not self._unchecked:
                try:
                    self._ask()
                except OtelEvalsError as error:
                    self._give_up(f"the collector gave no verdict. {error}", error)
            if self._unchecked and final:
                self.ended = True
                self._recorder.export(self._chunks)
            return self.released

    def _ask(self) -> None:
        began = monotonic()
        wait_s: float = BRIEF_WAIT_S
        if self._answered and self._reading and not self._fail_open:
            wait_s = number(WAIT_VARIABLE, os.environ.get(WAIT_VARIABLE, RESTART_WAIT_S))
        try:
            verdict = verdicts.ask(self._chunks[self._answered :], self._prompt, wait_s)
        except Conflict:
            verdict = verdicts.ask(self._chunks, self._prompt, wait_s)
        self._idle_since = self._last_verdict_at = monotonic()
        took_s = self._idle_since - began
        if self._answered:  # the first also connects, and may start the local collector
            self._waited_s += took_s
            self._verdict_s = min(took_s, 2 * self._verdict_s or math.inf)
        self._answered = len(self._chunks)
        self._fail_open = self._fail_open or verdict.fail_open
        self.ended = verdict.done
        if self._reading:
            self.released = max(self.released, verdict.released)
            self.aside_released = max(self.aside_released, verdict.aside_released)
        if verdict.stop_reason:
            self._stop(verdict.stop_reason, verdict.detail, None)

    def _give_up(self, detail: str, cause: BaseException | None) -> None:
        if self._fail_open or not self._reading:
            # The collector checks these chunks when they reach it through the exporter.
            log.warning("A stream under the policy %r goes unchecked: %s", self.policy, detail)
            self._unchecked = True
            if self._reading:
                self.released, self.aside_released = self._length, self._aside_length
            return
        self.ended = True
        self._stop(EarlyStopReason.ERROR, detail, cause)
        for chunk in self._chunks:
            chunk.released = min(self.released, chunk.offset + len(chunk.text))
        self._chunks[-1].final, self._chunks[-1].stop_reason = True, EarlyStopReason.ERROR.value
        place = {"stop_reason": EarlyStopReason.ERROR.value, "stop_offset": self.released}
        score = {"name": GUARD, "rule": self.policy, "source": "stream", "status": "failed"}
        score |= {"label": "stopped", "error": detail, "reasoning": detail}
        self._recorder.export(self._chunks, [score | {"metadata": orjson.dumps(place).decode()}])
