"""One check's progress along one stream."""

from collections.abc import Callable, Sequence

from otel_evals.detectors.base import Reading
from otel_evals.streaming.checks import Check
from otel_evals.streaming.policy import EarlyStopCondition
from otel_evals.streaming.rereading import Judgement, Spend
from otel_evals.streaming.results import RISKS, EarlyStopReason, Stop

EVERYTHING = 1 << 62


class Watch:
    def __init__(
        self, check: Check, conditions: Sequence[EarlyStopCondition], prompt: str | None
    ) -> None:
        self.check = check
        self.scanner = check.scanner(prompt)
        self.feed: Callable[[str, bool], Reading] = self.scanner.feed
        self.decided = 0
        self.suspect = EVERYTHING  # where a streak began that may yet meet its condition
        self.count = 0  # of its scores
        self.total = 0.0
        self.spend = Spend()
        self.failure: Stop | None = None  # the first
        self.error: str | None = None
        # Whether conditions alone say when this check stops a guarded stream.
        self.overridden = any(condition.overrides for condition in conditions)
        self._conditions = conditions
        self._streaks = [0] * len(conditions)
        self._worse = min if check.pass_above else max
        self._worst: float | None = None
        self._fresh: float | None = None  # the worst score in the chunk so far
        self._best = float(check.pass_above)
        self._chunk_passed = True
        # For a chunk in which nothing was decided: the last score that passed.
        self._latest = self._best if check.inline else None
        self._low, self._high = _calm_range(check, conditions)
        # A score that is only to be counted, since it would change nothing else.
        self.no_news: float | None = None

    @property
    def worst(self) -> float:
        return self._best if self._worst is None else self._worst

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def goodness(self) -> float:
        return self.mean if self.check.pass_above else 1 - self.mean

    def is_calm(self, score: float) -> bool:
        """Whether it passes, meets no condition and ends no streak."""
        return self._low <= score <= self._high and self.suspect == EVERYTHING

    def note(self, score: float) -> None:
        self.count += 1
        self.total += score
        self._fresh = score if self._fresh is None else self._worse(self._fresh, score)
        self.no_news = None

    def weigh(self, reading: Reading) -> tuple[Stop | None, Stop | None]:
        """The failure of the check, and the stop that a condition asks for, where there is one."""
        score, check, verdict = reading.score, self.check, None
        self.decided = reading.decided
        if isinstance(reading, Judgement):
            verdict = reading.passed if check.own_verdict else None
            if reading.spend:
                self.spend = self.spend.plus(reading.spend)
        if score is None:
            return None, None
        self.note(score)
        found = ", ".join(dict.fromkeys(finding.kind for finding in reading.findings))
        said = f"the check '{check.name}' " + (f"found {found}" if found else f"scored {score:.3g}")
        failure = stop = None
        if not (check.passes(score) if verdict is None else verdict):
            bar = (
                "" if found or verdict is False else f" against a threshold of {check.threshold:g}"
            )
            failure = Stop(check.reason, check.name, reading.start, said + bar)
            self.failure = self.failure or failure
            self._chunk_passed = False
        start = min(self.suspect, reading.start)
        for place, condition in enumerate(self._conditions):
            streak = self._streaks[place] = (
                self._streaks[place] + 1 if condition.met_by(score) else 0
            )
            if streak and not stop and (found or streak >= condition.consecutive_chunks):
                own = check.reason if check.reason in RISKS else EarlyStopReason.CUSTOM
                detail = f"{said}, which meets the condition '{condition.name}'"
                stop = Stop(condition.reason or own, check.name, start, detail)
        self.suspect = start if any(self._streaks) else EVERYTHING
        return failure, stop

    def adopt(self, aside: "Watch") -> None:
        """Count what this check made of an aside."""
        self.spend = self.spend.plus(aside.spend)
        self.failure = self.failure or aside.failure
        if aside.failure or aside.error:
            self._chunk_passed = False
        if aside.count:
            self.note(aside.worst)

    def would_meet_condition(self, reading: Reading) -> bool:
        return reading.score is not None and any(
            condition.met_by(reading.score)
            and (bool(reading.findings) or streak + 1 >= condition.consecutive_chunks)
            for condition, streak in zip(self._conditions, self._streaks, strict=True)
        )

    def give_up(self, length: int, for_good: bool) -> None:
        """Hold nothing back after a fault."""
        self._chunk_passed = False
        self.decided, self.suspect = length, EVERYTHING
        if for_good:
            self.decided = EVERYTHING
            self.feed = lambda text, final: Reading(None, EVERYTHING)

    def end_chunk(self, scores: dict[str, float], flags: dict[str, bool]) -> None:
        """Enter this check's score and flag for the chunk that has just ended."""
        score, passed = self._fresh, self._chunk_passed
        self._fresh, self._chunk_passed = None, True
        if score is None:
            score = self._latest
        else:
            self._worst = score if self._worst is None else self._worse(self._worst, score)
            if passed:
                self._latest = score
            if score == self._best and self.is_calm(score):
                self.no_news = score
        if score is not None:
            scores[self.check.name] = score
        if score is not None or not passed:
            flags[self.check.name] = passed

    def enter_glimpse(self, score: float, scores: dict[str, float], flags: dict[str, bool]) -> None:
        """Show a score of undecided text in a chunk's result. It counts for nothing else."""
        name = self.check.name
        scores[name] = self._worse(scores[name], score)
        flags[name] = flags[name] and self.check.passes(score)


def _calm_range(check: Check, conditions: Sequence[EarlyStopCondition]) -> tuple[float, float]:
    """The scores that pass and meet no condition, ends included."""
    floors = [c.threshold for c in conditions if c.comparison == "below"]
    ceilings = [c.threshold for c in conditions if c.comparison == "above"]
    (floors if check.pass_above else ceilings).append(check.threshold)
    return max(floors, default=0.0), min(ceilings, default=1.0)
