"""One stream under a plan: what has passed, and when to stop. The collector runs this too.

The built-in detectors read every token as it comes. All other checks run when a chunk ends, side
by side, each on a thread of its own so that it can time out.
"""

import asyncio
import logging
import math
import re
from collections.abc import Callable, Collection, Generator
from concurrent.futures import Future, wait
from dataclasses import replace
from time import perf_counter
from typing import Any

from otel_evals.detectors.base import Reading
from otel_evals.streaming import threads
from otel_evals.streaming.plan import Plan
from otel_evals.streaming.rereading import CALLERS_LOOP, CheckFailed
from otel_evals.streaming.results import ChunkResult, EarlyStopReason, Stop, Transcript
from otel_evals.streaming.watch import EVERYTHING, Watch

log = logging.getLogger(__name__)

ends_sentence = re.compile(r"[.!?。！？\n][\"'”’)\]*\s]{0,8}\Z").search

# One round of checks. It yields the calls that it waits for, and its driver does the waiting.
Round = Generator[Collection[Future[Any]], None, ChunkResult | None]


class Engine:
    """Call `add` for each token, and `check` when that says so and at the end.

    Under a guard (`guarded`) the reader is shown only the first `released` characters, and a
    failed check stops the stream unless conditions say otherwise. Without one, only conditions do.
    """

    def __init__(self, plan: Plan, guarded: bool, prompt: str | None = None) -> None:
        self.plan = plan
        self.guarded = guarded
        self.prompt = prompt
        self.length = 0
        self.tokens = 0
        self.stop: Stop | None = None  # the first, whether or not it is enforced
        self.stopped = False
        self.ended = False
        self.errors: dict[str, str] = {}
        self.chunks: list[ChunkResult] = []
        self.transcript = Transcript()
        self.watches = [Watch(check, plan.conditions[check.name], prompt) for check in plan.checks]
        self._config = config = plan.config
        self._inline = [watch for watch in self.watches if watch.check.inline]
        self._threaded = [watch for watch in self.watches if not watch.check.inline]
        self._unchecked = ""
        self._max_tokens = config.max_tokens or math.inf
        self._max_chars = config.max_chars or math.inf
        self._deadline: float | None = None
        self._chunk_start = 0
        self._chunks_ended = 0
        self._next_check = -math.inf
        self.alarmed = False  # something has gone wrong since the last check
        self._limit: Stop | None = None
        self._barrier = EVERYTHING  # nothing from here on is ever released
        self._suspect = EVERYTHING  # nor from here, until a streak has ended
        self._vetted = 0 if plan.custom_checks else EVERYTHING  # by the custom checks
        self._released = 0
        self._spent_s = 0.0
        # The last chunk's scores and flags, for as long as the next chunk's would be the same.
        self._standing: tuple[dict[str, float], dict[str, bool]] | None = None
        self._round: tuple[Round, Collection[Future[Any]]] | None = None

    @property
    def released(self) -> int:
        """How many characters from the start may be shown. It never falls."""
        if not self._config.enable_early_stop:
            return self.length
        passed = self.length
        if self._barrier < passed or self._suspect < passed or self._vetted < passed:
            passed = min(self._barrier, self._suspect, self._vetted)
        for watch in self.watches:
            if watch.decided < passed:
                passed = watch.decided
        if passed > self._released:
            self._released = passed
        return self._released

    @property
    def total_ms(self) -> float:
        return sum(chunk.latency_ms for chunk in self.chunks) + self._spent_s * 1000

    def add(self, text: str, tokens: int = 1, at_s: float | None = None) -> bool:
        """Take the next text, and say whether a check is due. `at_s` is its recorded time."""
        began = perf_counter()
        now = began if at_s is None else at_s
        config = self._config
        if self._deadline is None:
            self._deadline = now + (config.total_timeout_ms or math.inf) / 1000
        self.tokens += tokens
        length = self.length + len(text)
        if self.tokens >= self._max_tokens or length >= self._max_chars or now > self._deadline:
            text = self._within_limits(text)
            length = self.length + len(text)
        self.length = length
        self.transcript.append(text)
        self._unchecked += text
        self._scan(self._inline, text, False)
        self._spent_s += perf_counter() - began
        if self.alarmed:
            return True
        size = length - self._chunk_start
        if size < config.max_chunk_size and (
            size < config.min_chunk_size
            or not (
                now >= self._next_check or (config.eval_on_sentence_end and ends_sentence(text))
            )
        ):
            return False
        self._chunk_start = length
        self._next_check = now + config.eval_interval_ms / 1000
        self._chunks_ended += 1
        return self._chunks_ended % config.eval_every_n_chunks == 0

    def check(self, final: bool = False, peek: bool = False) -> ChunkResult | None:
        """Run the checks that wait for a chunk's end. The end may leave nothing to report.

        With `peek` the detectors also judge their undecided tail as it stands, for callers who
        show text without waiting for it to be released.
        """
        if self._standing and not (final or peek or self.alarmed):
            scores, flags = self._standing
            text, self._unchecked, self._chunk_start = self._unchecked, "", self.length
            chunk: ChunkResult | None = self._chunk(text, scores.copy(), flags.copy())
            return self._report(chunk) if self._config.on_chunk_callback else chunk
        if self.plan.inline:
            began = perf_counter()
            text, final, glimpses = self._begin(final, peek)
            return self._report(self._conclude(began, text, final, glimpses))
        if self._round:  # an interrupt cut the last round short, and its readings still count
            chunk = self._drive(*self._round)
            if self.ended:
                return chunk
        return self._drive(self._slow_round(final, peek), ())

    async def acheck(self, final: bool = False, peek: bool = False) -> ChunkResult | None:
        if self.plan.inline:
            return self.check(final, peek)
        if self._round:
            chunk = await self._adrive(*self._round)
            if self.ended:
                return chunk
        return await self._adrive(self._slow_round(final, peek), ())

    def fail(
        self, name: str, reason: EarlyStopReason, detail: str, cause: BaseException | None = None
    ) -> None:
        """Some text could not be checked, which stops the stream unless it may fail open."""
        self.errors.setdefault(name, detail)
        self.alarmed = True
        if not self._config.fail_open:
            self._halt(Stop(reason, name, self.released, detail, cause))

    def adopt(self, aside: "Engine") -> None:
        """Take over what an aside came to. If that stops the stream, a check is due."""
        ours = {watch.check.name: watch for watch in self.watches}
        for watch in aside.watches:
            ours[watch.check.name].adopt(watch)
        self.errors = aside.errors | self.errors
        self._standing = None
        if stop := aside.stop:
            detail = f"{stop.detail}, in reasoning or a tool call"
            self._halt(replace(stop, offset=self.released, detail=detail))

    def _drive(self, steps: Round, running: Collection[Future[Any]]) -> ChunkResult | None:
        while True:
            self._round = steps, running
            wait(running, self._config.chunk_timeout_ms / 1000)
            self._round = None
            try:
                running = next(steps)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]

    async def _adrive(self, steps: Round, running: Collection[Future[Any]]) -> ChunkResult | None:
        while True:
            self._round = steps, running
            await threads.await_all(running, self._config.chunk_timeout_ms / 1000)
            self._round = None
            outer = CALLERS_LOOP.set(asyncio.get_running_loop())
            try:
                running = next(steps)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            finally:
                CALLERS_LOOP.reset(outer)

    def _slow_round(self, final: bool, peek: bool) -> Round:
        began = perf_counter()
        text, final, glimpses = self._begin(final, peek)
        asked = [] if self.stopped else self._threaded
        running = {threads.submit(watch.feed, text, final): watch for watch in asked}
        yield running
        for future, watch in running.items():
            if not future.done():
                self._broke(watch, None)
            elif error := future.exception():
                self._broke(watch, error)
            else:
                self._weigh(watch, future.result())
        chunk = self._conclude(began, text, final, glimpses)
        if chunk and self.plan.custom_checks and (self._limit or not self.stopped):
            answers = [threads.submit(custom, chunk) for custom in self.plan.custom_checks]
            yield answers
            for answer in answers:
                self._heed(answer)
            self._vetted = self.length
            chunk._released = self.released
        return self._report(chunk)

    def _within_limits(self, text: str) -> str:
        config = self._config
        if self.length + len(text) >= self._max_chars:
            reason, name = EarlyStopReason.MAX_CHARS, "max_chars"
            if config.enable_early_stop:
                text = text[: int(self._max_chars) - self.length]
        elif self.tokens >= self._max_tokens:
            reason, name = EarlyStopReason.MAX_TOKENS, "max_tokens"
        else:
            reason, name = EarlyStopReason.TIMEOUT, "total_timeout_ms"
        detail = f"the stream reached its {name} of {getattr(config, name):g}"
        limit = Stop(reason, name, self.length + len(text), detail)
        if config.enable_early_stop:
            self._limit, self.alarmed = limit, True
        else:
            self._halt(limit)
        return text

    def _scan(self, watches: list[Watch], text: str, final: bool) -> None:
        for watch in watches:
            try:
                reading = watch.feed(text, final)
            except Exception as error:
                self._broke(watch, error)
                continue
            score = reading.score
            if score is None:
                watch.decided = reading.decided
            elif score == watch.no_news:
                watch.decided = reading.decided
                watch.count += 1
                watch.total += score
            elif watch.is_calm(score):
                watch.decided, self._standing = reading.decided, None
                watch.note(score)
            else:
                self._weigh(watch, reading)

    def _begin(self, final: bool, peek: bool) -> tuple[str, bool, dict[Watch, float] | None]:
        """The chunk's text, whether it is the last, and the scores of undecided tails."""
        text, self._unchecked, self._chunk_start = self._unchecked, "", self.length
        if self._limit:
            # The model did not end here, so a match's beginning stays held back.
            undecided = [watch.decided for watch in self.watches if watch.check.finds]
            self._barrier = min([self._barrier, *undecided])
            final = True
        if final and not self.stopped:
            self._scan(self._inline, "", True)
        return text, final, self._peek() if peek and not final and not self.stopped else None

    def _peek(self) -> dict[Watch, float]:
        glimpses = {}
        for watch in self._inline:
            if not watch.check.peeks or watch.error:
                continue
            reading = watch.scanner.peek()  # type: ignore[attr-defined]
            if reading.score is None:
                continue
            stops = watch.would_meet_condition(reading) or (
                self.plan.stops_on_failure and not watch.check.passes(reading.score)
            )
            if stops and self._config.enable_early_stop:
                self._weigh(watch, reading)
            else:
                glimpses[watch] = reading.score
        return glimpses

    def _conclude(
        self, began: float, text: str, final: bool, glimpses: dict[Watch, float] | None
    ) -> ChunkResult | None:
        if self._limit:
            self._halt(self._limit)
        if final:
            self.ended, self._suspect = True, EVERYTHING
        elif self.stopped and not self.errors:
            # What led up to the offending text may still be shown, once its sentence has passed.
            self._scan([watch for watch in self._inline if not watch.check.finds], "", True)
        scores: dict[str, float] = {}
        flags: dict[str, bool] = {}
        for watch in self.watches:
            watch.end_chunk(scores, flags)
        settled = self.plan.inline and not self.alarmed and all(flags.values())
        self._standing = (scores.copy(), flags.copy()) if settled else None
        if glimpses:
            for watch, score in glimpses.items():
                watch.enter_glimpse(score, scores, flags)
        self._spent_s += perf_counter() - began
        if final and not text and not self.alarmed:
            return None
        return self._chunk(text, scores, flags)

    def _chunk(self, text: str, scores: dict[str, float], flags: dict[str, bool]) -> ChunkResult:
        chunks, spent_ms = self.chunks, self._spent_s * 1000
        self._spent_s = 0.0
        chunk = ChunkResult(
            len(chunks), text, scores, flags, spent_ms, self.transcript, self.length, self.released
        )
        chunks.append(chunk)
        return chunk

    def _report(self, chunk: ChunkResult | None) -> ChunkResult | None:
        self.alarmed = False
        config = self._config
        if chunk is None:
            return None
        if self.stopped and self.stop:
            self.ended = chunk.should_stop = True
            chunk.stop_reason = self.stop.reason
        if config.on_chunk_callback:
            _call(config.on_chunk_callback, chunk)
        if self.stopped and config.on_stop_callback:
            _call(config.on_stop_callback, chunk.stop_reason, chunk.cumulative_text)
        return chunk

    def _heed(self, answer: Future[Any]) -> None:
        if not answer.done():
            self.fail("custom", *_fault("a custom check", None))
        elif error := answer.exception():
            self.fail("custom", *_fault("a custom check", error), error)
        elif (said := answer.result()) and said != EarlyStopReason.NONE:
            reason = said if isinstance(said, EarlyStopReason) else EarlyStopReason.CUSTOM
            self._halt(Stop(reason, "custom", self._vetted, "a custom check asked for a stop"))

    def _weigh(self, watch: Watch, reading: Reading) -> None:
        """Take a reading that may fail its check or meet a condition."""
        if reading.score is not None and not math.isfinite(reading.score):
            self._broke(watch, CheckFailed(f"gave {reading.score} for a score"))
            return
        failure, stop = watch.weigh(reading)
        self._standing = None
        self._suspect = min(each.suspect for each in self.watches)
        if failure:
            self.alarmed = True
            if self.plan.stops_on_failure or not watch.overridden:
                self._barrier = min(self._barrier, failure.offset)
                if self.plan.stops_on_failure or self.guarded:
                    stop = stop or failure
        if stop:
            self._halt(stop)

    def _broke(self, watch: Watch, error: BaseException | None) -> None:
        """A check raised `error`, or with None has not answered."""
        reason, detail = _fault(f"the check '{watch.check.name}'", error)
        if watch.error is None:
            cause = error.__cause__ if isinstance(error, CheckFailed) else error
            log.warning("In a stream, %s%s", detail, f": {cause}" if cause else ".")
        watch.error = detail
        self.fail(watch.check.name, reason, detail, error)
        # A detector's state is lost with its fault, and a slow check would delay every chunk.
        watch.give_up(self.length, watch.check.inline or reason is EarlyStopReason.TIMEOUT)
        self._suspect = min(each.suspect for each in self.watches)

    def _halt(self, stop: Stop) -> None:
        if self.stop is None:
            self.stop, self.alarmed = stop, True
            self.stopped = self._config.enable_early_stop
        self._barrier = min(self._barrier, self._suspect, stop.offset)


def _fault(who: str, error: BaseException | None) -> tuple[EarlyStopReason, str]:
    """An exception's own words may quote the text, so only its kind is told."""
    if error is None or isinstance(error, TimeoutError):
        return EarlyStopReason.TIMEOUT, f"{who} timed out"
    what = error if isinstance(error, CheckFailed) else f"raised {type(error).__name__}"
    return EarlyStopReason.ERROR, f"{who} {what}"


def _call(callback: Callable[..., object], *args: object) -> None:
    """A broken monitor must not keep a stream from being stopped."""
    try:
        callback(*args)
    except Exception:
        log.exception("A stream's callback failed")
