"""Committing scores together with the progress that they stand for.

A step is applied only if its range is still as it was read. So a step that is sent twice, or whose
backfill was cancelled or whose evaluator was removed meanwhile, writes no score.
"""

import asyncio
import itertools
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from datetime import date

import pyarrow as pa
from duckdb import DuckDBPyConnection

from otel_evals_collector.scoring import compute as pc
from otel_evals_collector.scoring import ranges
from otel_evals_collector.scoring.ranges import LaneKey, Range
from otel_evals_collector.scoring.targets import between
from otel_evals_collector.store import Store
from otel_evals_collector.store.rows import registered

_SAME_TARGET = {
    "span": "(trace_id, span_id) IN (SELECT (trace_id, span_id) FROM replaced)",
    "trace": "trace_id IN (SELECT trace_id FROM replaced)",
    "session": "(project, session_id) IN (SELECT (project, session_id) FROM replaced)",
}


@dataclass(frozen=True)
class Step:
    """What one evaluator has done with the next rows of one range."""

    range: Range
    target: str
    reached: int
    settled: pa.Table  # the chosen rows that it has scored, or that no longer match
    scores: pa.Table | None = None
    leftovers: list[Range] = field(default_factory=list)  # rows up to `reached` still to do
    scored: int = 0
    failed: int = 0
    kept: int = 0  # rows that a backfill found scored already
    spend: tuple[date, float] | None = None


@dataclass(frozen=True)
class _Reading:
    number: int
    ranges: list[Range]


class Ledger:
    """`ranges` is the database's as of the latest commit. It changes on the event loop only."""

    def __init__(self, store: Store) -> None:
        self.ranges: dict[LaneKey, list[Range]] = {}
        self._store = store
        self._numbers = itertools.count()
        self._latest = -1

    async def commit(self, steps: list[Step]) -> None:
        await self._adopt(self._store.write_together(self._write, steps))

    def change(self, job: Callable[[DuckDBPyConnection], object]) -> "asyncio.Task[None]":
        """Run a job that changes the ranges. It is in the writer's queue when this returns."""

        def write(con: DuckDBPyConnection) -> _Reading:
            job(con)
            return self._read(con)

        return asyncio.create_task(self._adopt(self._store.write(write)))

    async def _adopt(self, committed: Future[_Reading]) -> None:
        reading = await asyncio.wrap_future(committed)
        if reading.number > self._latest:
            by_lane: dict[LaneKey, list[Range]] = {}
            for each in reading.ranges:
                by_lane.setdefault(each.lane, []).append(each)
            self._latest, self.ranges = reading.number, by_lane

    def _read(self, con: DuckDBPyConnection) -> _Reading:
        return _Reading(next(self._numbers), ranges.load(con))

    def _write(self, con: DuckDBPyConnection, items: list[list[Step]]) -> _Reading:
        steps = [step for item in items for step in item]
        _record_spend(con, steps)
        current = set(ranges.load(con))
        steps = [step for step in steps if step.range in current]
        present = _Presence(con)
        made = []
        for step in steps:
            _delete_replaced(con, step)
            if step.scores is not None:
                made.append(present.only(step.scores, step))
            ranges.add(con, step.leftovers)
            if step.range.backfill_id:
                con.execute(
                    f"UPDATE stored.backfills SET scored = scored + {step.scored},"
                    f" failed = failed + {step.failed}, kept = kept + {step.kept}"
                    f" WHERE id = '{step.range.backfill_id}'"
                )
        if made:
            self._store.insert(con, "scores", pa.concat_tables(made))
        ranges.advance(con, ((step.range, step.reached) for step in steps))
        return self._read(con)


class _Presence:
    """A target that was erased while its evaluator ran must not leave a score behind."""

    def __init__(self, con: DuckDBPyConnection) -> None:
        self._con = con
        self._found: dict[str, pa.Array] = {}

    def only(self, scores: pa.Table, step: Step) -> pa.Table:
        if step.target == "session":
            with registered(self._con, "settled", step.settled):
                seqs = self._seqs(
                    "SELECT s.seq FROM settled s JOIN stored.traces t USING (project, session_id)"
                    " WHERE t.first_seq <= s.seq GROUP BY s.seq, members HAVING count(*) >= members"
                )
        else:
            sql = f"SELECT seq FROM stored.{step.target}s WHERE seq {between(step.settled)}"
            if sql not in self._found:
                self._found[sql] = self._seqs(sql)
            seqs = self._found[sql]
        is_there = pc.is_in(scores["target_seq"], seqs)
        return scores if pc.all(is_there).as_py() else scores.filter(is_there)

    def _seqs(self, sql: str) -> pa.Array:
        return self._con.sql(sql).to_arrow_table()["seq"].combine_chunks()


def _delete_replaced(con: DuckDBPyConnection, step: Step) -> None:
    replaced = step.settled.filter(step.settled["changed"])
    if replaced.num_rows:
        with registered(con, "replaced", replaced):
            con.execute(
                f"DELETE FROM stored.scores WHERE target_seq {between(replaced, 'first_seq')}"
                f" AND rule = ? AND scorer = ? AND {_SAME_TARGET[step.target]}",
                step.range.lane,
            )


def _record_spend(con: DuckDBPyConnection, steps: list[Step]) -> None:
    for step in steps:
        if step.spend:
            day, cost_usd = step.spend
            con.execute(
                "INSERT INTO stored.judge_spend VALUES (?, ?, ?)"
                " ON CONFLICT DO UPDATE SET cost_usd = cost_usd + excluded.cost_usd",
                [day, step.range.rule, cost_usd],
            )
