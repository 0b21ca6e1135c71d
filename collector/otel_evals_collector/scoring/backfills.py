"""Scoring history: a backfill is closed ranges, one for each evaluator, and their tally."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from duckdb import DuckDBPyConnection

from otel_evals.errors import NotFound
from otel_evals_collector.scoring import ranges
from otel_evals_collector.scoring.ranges import Range
from otel_evals_collector.scoring.targets import Period, Targets
from otel_evals_collector.store import Store

_RUNNING = "id IN (SELECT backfill_id FROM stored.scoring_ranges)"


@dataclass(frozen=True)
class Scope:
    period: Period
    force: bool  # also rows that the same evaluator has scored


def scope_of(store: Store, backfill_id: str | None) -> Scope:
    if backfill_id is None:
        return Scope(Period(), force=False)
    with store.cursor() as con:
        [(since_us, until_us, force)] = con.execute(
            f"SELECT since_us, until_us, force FROM stored.backfills WHERE id = '{backfill_id}'"
        ).fetchall()
    return Scope(Period(since_us, until_us), force)


def unfinished(store: Store, rule: str, request: str) -> str | None:
    """The id of the running backfill that was asked for in the same words."""
    found = store.read(
        f"SELECT id FROM stored.backfills WHERE rule = ? AND request = ? AND {_RUNNING}",
        [rule, request],
    )
    return next(iter(found["id"].to_pylist()), None)


def history(
    targets: Targets, following: Sequence[Range], period: Period
) -> list[tuple[Range, int]]:
    """For each open range, a closed one over the matching rows behind it, and their number."""
    found = []
    counts: dict[object, tuple[int, int | None]] = {}
    for each in following:
        if each.position not in counts:
            counts[each.position] = targets.count(replace(each, done=0), each.done, period)
        count, first = counts[each.position]
        if first is not None:
            found.append((replace(each, id=ranges.new_id(), done=first - 1, last=each.done), count))
    return found


def add(
    con: DuckDBPyConnection,
    backfill_id: str,
    rule: str,
    request: str,
    scope: Scope,
    work: Sequence[tuple[Range, int]],
) -> None:
    period, total = scope.period, sum(count for _, count in work)
    con.execute(
        "INSERT INTO stored.backfills VALUES (?, ?, ?, ?, ?, ?, ?, 0, 0, 0, false)",
        [backfill_id, rule, request, period.since_us, period.until_us, scope.force, total],
    )
    ranges.add(con, (replace(each, backfill_id=backfill_id) for each, _ in work))


def cancel(con: DuckDBPyConnection, rule: str) -> None:
    con.execute(
        f"UPDATE stored.backfills SET cancelled = true WHERE rule = ? AND {_RUNNING}", [rule]
    )
    con.execute(
        "DELETE FROM stored.scoring_ranges WHERE rule = ? AND backfill_id IS NOT NULL", [rule]
    )


def progress(store: Store, backfill_id: str) -> dict[str, Any]:
    """Counts of evaluations: one for each evaluator on each row."""
    found = store.read(
        "SELECT id, rule, total, scored, failed, kept, CASE WHEN cancelled THEN 'cancelled'"
        f" WHEN {_RUNNING} THEN 'running' ELSE 'done' END AS state"
        " FROM stored.backfills WHERE id = ?",
        [backfill_id],
    ).to_pylist()
    if not found:
        raise NotFound(f"There is no backfill {backfill_id!r}.")
    return dict(found[0])
