"""Keeping every evaluator at work on what is due, none waiting for another."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pyarrow as pa
from prometheus_client import Counter

from otel_evals.errors import OtelEvalsError, Unavailable
from otel_evals_collector.scoring import backfills, batches, ranges, results
from otel_evals_collector.scoring.batches import Batch
from otel_evals_collector.scoring.budget import Budget
from otel_evals_collector.scoring.config import ScoringSettings
from otel_evals_collector.scoring.crew import Crew
from otel_evals_collector.scoring.lanes import Lane
from otel_evals_collector.scoring.ledger import Ledger, Step
from otel_evals_collector.scoring.plans import Plan
from otel_evals_collector.scoring.ranges import LaneKey, Range
from otel_evals_collector.store import Store

log = logging.getLogger(__name__)

T = TypeVar("T")

TICK_S = 0.05
# A pass has a fixed cost, so an evaluator that has caught up lets rows gather for this long.
GATHER_S = {"span": 0.25, "trace": 0.5, "session": 1.0}
PATIENCE_S = 0.5  # how long finished scores wait, to commit with the rest of their batch
READERS = 6

EVALUATIONS = Counter("otel_evals_evaluations", "Samples scored by rules", ["rule", "status"])


@dataclass(frozen=True)
class _Turn:
    lane: Lane
    plan: Plan  # as it was at the start: a reload replaces the lane's
    range: Range
    size: int
    others_served: bool


class Scheduler:
    """All of it runs on the event loop."""

    def __init__(self, store: Store, mask: Callable[[pa.Table], pa.Table]) -> None:
        self.lanes: dict[LaneKey, Lane] = {}
        self.ledger = Ledger(store)
        self.budget = Budget(store)
        self.crew = Crew()
        self.write_fault: str | None = None  # why finished scores cannot be committed
        self._store = store
        self._mask = mask
        self._readers = ThreadPoolExecutor(READERS, "scoring-reader")
        self._tasks: set[asyncio.Task[None]] = set()
        self._wake = asyncio.Event()
        self._reconciling: asyncio.Task[None] | None = None
        self._hurried = 0  # up to this `seq`, nothing waits to go quiet
        self._hurried_at = 0  # when that was asked for
        self._behind: set[str] = set()  # ranges whose latest pass left due rows
        self._clock = 0, 0.0  # the newest `seq`, and when it was first seen

    def configure(self, plans: Sequence[Plan], settings: ScoringSettings) -> None:
        lanes = {}
        for plan in plans:
            pause_s = settings.retry_pause.total_seconds()
            lane = lanes[plan.key] = self.lanes.get(plan.key) or Lane(plan, pause_s)
            lane.plan, lane.pause_s, lane.sample_s = plan, pause_s, None
        self.lanes = lanes
        self.crew.processes = settings.processes
        self.budget.configure(settings.daily_budget_usd)
        self._reconciling = self._spawn(self._reconcile(self._store.newest("spans")))

    async def configured(self) -> None:
        """Wait until the database has the ranges of the latest config."""
        while self._reconciling and not self._reconciling.done():
            await asyncio.wait([self._reconciling])

    def start(self) -> None:
        self._spawn(self._run())

    async def stop(self) -> None:
        """Drop the work in hand. The database still has it to do."""
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self.crew.close()
        for lane in self.lanes.values():
            lane.plan.targets.interrupt()
        self._readers.shutdown(cancel_futures=True)

    def pending(self) -> Iterator[tuple[Lane, Range]]:
        for key, lane in self.lanes.items():
            for each in self.ledger.ranges.get(key, ()):
                yield lane, each

    def hurry(self) -> Callable[[], list[Lane]]:
        """Make all that has arrived due now. The function returned gives the lanes still at it.

        A trace with no root is still being written, so it waits for its timeout as ever.
        """
        goal = self._hurried = self._store.newest("spans")
        self._wake.set()
        now_us = self._hurried_at = time.time_ns() // 1000

        def owes(lane: Lane, each: Range) -> bool:
            due = now_us - _wait_us(lane, each) if each.rootless else goal
            return not each.backfill_id and each.done < min(goal, due)

        return lambda: [lane for lane, each in self.pending() if owes(lane, each)]

    async def in_thread(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.wrap_future(self._readers.submit(function, *arguments))

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def _reconcile(self, newest: int) -> None:
        async def write() -> None:
            lanes = list(self.lanes)
            await self.ledger.change(lambda con: ranges.reconcile(con, lanes, newest))

        await self._until_written(write)

    async def _run(self) -> None:
        while True:
            await self.configured()
            self._launch()
            with suppress(TimeoutError):
                async with asyncio.timeout(TICK_S if self.lanes else 0.5):
                    await self._wake.wait()
            self._wake.clear()

    def _launch(self) -> None:
        newest, now = self._store.newest("spans"), time.monotonic()
        if newest != self._clock[0]:
            self._clock = newest, now
        groups: dict[object, list[_Turn]] = {}
        for key, lane in self.lanes.items():
            if turn := self._turn(lane, self.ledger.ranges.get(key, []), now):
                reads_all = turn.plan.job.traits.fields is None
                alike = turn.plan.targets, turn.range.position, reads_all
                groups.setdefault(alike if lane.is_quick else key, []).append(turn)
        for turns in groups.values():
            self._spawn(self._pass(turns, self._horizon(turns[0].lane, turns[0].range)))

    def _turn(self, lane: Lane, its: list[Range], now: float) -> _Turn | None:
        def is_due(each: Range, rested_s: float) -> bool:
            horizon = self._horizon(lane, each)
            if each.last is not None or each.id in self._behind:
                return each.done < horizon
            hurried = self._hurried_at - _wait_us(lane, each) if each.rootless else self._hurried
            is_hurried = each.done < min(hurried, self._hurried)
            gather_s = GATHER_S[lane.plan.rule.target] * (4 if each.rootless else 1)
            return each.done < horizon and (is_hurried or rested_s >= gather_s)

        chosen = lane.next_range(its, is_due)
        if chosen is None or self.budget.refusal(lane.plan):
            return None
        size = self.budget.reserve(lane.plan, lane.size(self.crew.slots(lane.plan)))
        return _Turn(lane, lane.plan, chosen, size, lane.begin(chosen, its, now)) if size else None

    def _horizon(self, lane: Lane, within: Range) -> int:
        """The newest `seq` that is due. A `seq` is a time, and a trace has its newest span's."""
        if within.seqs or within.backfill_id:
            return within.last or 0
        newest, seen_at = self._clock
        # If the system's clock has been set back, `seq` runs ahead of it.
        now_us = max(time.time_ns() // 1000, newest + int((time.monotonic() - seen_at) * 1e6))
        due = now_us - _wait_us(lane, within)
        return min(due if within.rootless else max(due, self._hurried), within.last or newest)

    async def _pass(self, turns: list[_Turn], horizon: int) -> None:
        in_hand = list(turns)
        scoring: dict[asyncio.Task[Step | None], _Turn] = {}
        try:
            batch = await self._read(turns, horizon)
            scoring = {asyncio.create_task(self._score(turn, batch)): turn for turn in turns}
            while scoring:
                done, _ = await asyncio.wait(scoring, timeout=PATIENCE_S)
                if steps := [step for task in done if (step := task.result())]:
                    await self._commit(steps, horizon)
                for turn in [scoring.pop(task) for task in done]:
                    in_hand.remove(turn)
                    self._release(turn)
        except Exception as error:
            for turn in in_hand:
                turn.lane.failed(_problem(error))
        finally:
            for task in scoring:
                task.cancel()
            for turn in in_hand:
                self._release(turn)

    def _release(self, turn: _Turn) -> None:
        turn.lane.busy = False
        self.budget.release(turn.plan)
        self._wake.set()

    async def _read(self, turns: list[_Turn], horizon: int) -> Batch:
        within, size = turns[0].range, min(turn.size for turn in turns)
        scored_up_to = max(
            each.done for turn in turns for each in self.ledger.ranges.get(turn.plan.key, [within])
        )

        def read() -> Batch:
            scope = backfills.scope_of(self._store, within.backfill_id)
            plans = [turn.plan for turn in turns]
            return batches.read(plans, within, horizon, size, scope, scored_up_to)

        return await self.in_thread(read)

    async def _score(self, turn: _Turn, batch: Batch) -> Step | None:
        lane, plan = turn.lane, turn.plan
        rows = batch.shares[plan].rows
        job = replace(plan.job, last_try=lane.is_last_try(turn.range))
        try:
            outcomes = await self.crew.run(
                job, rows, lane.jobs_for(len(rows), self.crew.slots(plan))
            )
            made = await self.in_thread(lambda: self._mask(results.table_of(plan, outcomes)))
        except Exception as error:
            lane.failed(_problem(error))
            return None
        spend = self.budget.record(plan, made)
        lane.row_bytes = batch.row_bytes or lane.row_bytes
        if times := [outcome.sample_s for outcome in outcomes if outcome.sample_s is not None]:
            lane.sample_s = max(times)
        deferred = [place for outcome in outcomes for place in outcome.deferred]
        is_served = bool(made.num_rows) or turn.others_served
        reason = next((outcome.reason for outcome in outcomes if outcome.reason), None)
        if made.num_rows:
            lane.succeeded()
        elif deferred and not is_served:
            lane.failed(reason or "The provider is down.")
        step = await self.in_thread(
            results.step_of, plan, turn.range, batch, made, deferred, turn.range.strikes + is_served
        )
        if deferred:
            lane.deferred(step.leftovers[-1])
            lane.problem = reason
        return replace(step, spend=spend)

    async def _commit(self, steps: list[Step], horizon: int) -> None:
        await self._until_written(lambda: self.ledger.commit(steps))
        for step in steps:
            is_behind = step.range.last is None and step.reached < horizon
            (self._behind.add if is_behind else self._behind.discard)(step.range.id)
            EVALUATIONS.labels(step.range.rule, "success").inc(step.scored)
            EVALUATIONS.labels(step.range.rule, "failed").inc(step.failed)

    async def _until_written(self, write: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """While the disk is full, keep what a judge was paid for rather than ask it again."""
        while True:
            try:
                await write()
            except Unavailable as error:
                self.write_fault = str(error)
                await asyncio.sleep(1)
            else:
                self.write_fault = None
                return


def _wait_us(lane: Lane, within: Range) -> int:
    rule = lane.plan.rule
    wait = max(rule.root_timeout, rule.quiet_time) if within.rootless else rule.quiet_time
    return int(wait.total_seconds() * 1e6)


def _problem(error: Exception) -> str:
    if isinstance(error, OtelEvalsError):
        return str(error)
    log.error("Scoring failed, and will try again", exc_info=error)
    return "Scoring failed; the collector's log has the details."
