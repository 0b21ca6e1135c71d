"""One evaluator of one rule at work: which range it takes next, how much of it, and when."""

import logging
import math
import time
from collections.abc import Callable, Sequence

from otel_evals_collector.scoring.plans import Plan
from otel_evals_collector.scoring.ranges import Range
from otel_evals_collector.scoring.targets import BATCH_BYTES

log = logging.getLogger(__name__)

JOB_S = 0.5
FIRST_ROWS = 256
MOST_ROWS = 16_384
QUICK_SAMPLE_S = 0.0002
LONGEST_PAUSE_S = 15
MAX_STRIKES = 6


class Lane:
    """It has one batch in hand at a time, so an older score never commits after a newer one."""

    def __init__(self, plan: Plan, pause_s: float) -> None:
        self.plan = plan
        self.pause_s = pause_s
        self.busy = False
        self.problem: str | None = None  # why its work waits
        self.sample_s: float | None = None
        self.row_bytes = 0.0
        self._failures = 0
        self._resume_at = 0.0
        self._succeeded_at = -math.inf
        self._tried_at: dict[str, float] = {}  # by range

    @property
    def is_quick(self) -> bool:
        """Whether it can share a batch with others without holding them up."""
        traits = self.plan.job.traits
        is_plain = not (traits.is_judge or traits.is_async or self._failures)
        return is_plain and (self.sample_s or 0) < QUICK_SAMPLE_S

    def next_range(
        self, ranges: Sequence[Range], is_due: Callable[[Range, float], bool]
    ) -> Range | None:
        """The due range that has waited longest, so that live rows and a backfill take turns."""
        now = time.monotonic()
        if self.busy or now < self._resume_at:
            return None

        def tried_at(each: Range) -> float:
            return self._tried_at.get(each.id, -math.inf)

        due = (
            each
            for each in ranges
            if is_due(each, now - tried_at(each))
            and (not each.strikes or now - tried_at(each) >= self.pause_s * 2 ** (each.strikes - 1))
        )
        return min(due, key=tried_at, default=None)

    def begin(self, chosen: Range, ranges: Sequence[Range], now: float) -> bool:
        """Take a range in hand. Returns whether other rows have been served since its last try."""
        served = self._succeeded_at > self._tried_at.get(chosen.id, math.inf)
        self._tried_at = {r.id: self._tried_at[r.id] for r in ranges if r.id in self._tried_at}
        self._tried_at[chosen.id] = now
        self.busy = True
        return served and chosen.seqs is not None

    def is_last_try(self, chosen: Range) -> bool:
        return chosen.strikes >= MAX_STRIKES and not self._failures

    def size(self, slots: int) -> int:
        """How many rows to take, so that each of its jobs lasts about JOB_S."""
        traits = self.plan.job.traits
        if self._failures or self.sample_s is None:
            rows = FIRST_ROWS if self.is_quick else max(traits.group, 16)
        else:
            rows = slots * max(traits.group, int(JOB_S / max(self.sample_s, 1e-6)))
        return max(min(rows, MOST_ROWS, int(BATCH_BYTES * 0.8 / max(self.row_bytes, 1))), 1)

    def jobs_for(self, rows: int, slots: int) -> int:
        return max(min(slots, rows, round(rows * (self.sample_s or 0) / JOB_S)), 1)

    def deferred(self, leftover: Range) -> None:
        self._tried_at[leftover.id] = time.monotonic()

    def succeeded(self) -> None:
        if self._failures:
            log.info("Rule %r: %s is scoring again.", *self._title)
        self.problem, self._failures, self._succeeded_at = None, 0, time.monotonic()

    def failed(self, problem: str) -> None:
        """Nothing was scored, through no fault of the samples. Pause, and try again."""
        if not self._failures:
            log.warning("Rule %r: the work of %s waits. %s", *self._title, problem)
        pause_s = min(self.pause_s * 2 ** min(self._failures, 20), LONGEST_PAUSE_S)
        self.problem, self._resume_at = problem, time.monotonic() + max(pause_s, self.pause_s)
        self._failures += 1

    @property
    def _title(self) -> tuple[str, str]:
        return self.plan.rule.name, self.plan.job.traits.names[0]
