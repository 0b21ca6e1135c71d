"""The next rows of a range, read once for all the evaluators that stand there."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from otel_evals_collector.scoring import compute as pc
from otel_evals_collector.scoring.backfills import Scope
from otel_evals_collector.scoring.jobs import Row
from otel_evals_collector.scoring.plans import Plan
from otel_evals_collector.scoring.ranges import Range
from otel_evals_collector.scoring.targets import BATCH_BYTES

# Rows that `where` is tried on, for each row wanted.
WINDOW_FACTOR = 8
WINDOW_ROWS = (4096, 65_536)


class Parcel:
    """Rows on their way to workers. Evaluators that get the same ones share the packing."""

    def __init__(self, rows: list[Row]) -> None:
        self._rows = rows
        self._packed: dict[tuple[int, int], bytes] = {}

    def __len__(self) -> int:
        return len(self._rows)

    def packed(self, start: int, end: int) -> bytes:
        if (start, end) not in self._packed:
            self._packed[start, end] = pickle.dumps(self._rows[start:end])
        return self._packed[start, end]


@dataclass(frozen=True)
class Share:
    """One evaluator's part of a batch. Its lists hold places in the batch's `chosen`."""

    places: list[int]  # of `rows`
    rows: Parcel
    unread: list[int]  # left for later, since the batch grew too large
    kept: list[int]  # scored already, in a backfill


@dataclass(frozen=True)
class Batch:
    chosen: pa.Table  # in order of `seq`
    reached: int
    shares: dict[Plan, Share]
    row_bytes: float | None


def read(
    plans: Sequence[Plan], within: Range, horizon: int, size: int, scope: Scope, scored_up_to: int
) -> Batch:
    """At most `size` rows to score. The plans are of one rule."""
    targets = plans[0].targets
    window = min(max(size * WINDOW_FACTOR, WINDOW_ROWS[0]), WINDOW_ROWS[1])
    chosen, reached = targets.choose(within, horizon, window, scope.period, scored_up_to)
    needs = dict.fromkeys(plans, chosen["hit"].combine_chunks())
    if within.backfill_id and not scope.force and chosen.num_rows:
        for plan in plans:
            scored = targets.scored(chosen, plan.key[1], plan.job.traits)
            needs[plan] = pc.invert(pc.is_in(chosen["seq"], scored)).combine_chunks()
    needed = {plan: _places(mask) for plan, mask in needs.items()}
    wanted = sorted(set().union(*needed.values()))
    if len(wanted) > size:
        chosen, wanted = chosen.slice(0, wanted[size]), wanted[:size]
        reached = chosen["seq"][-1].as_py()

    found: dict[int, Row] = {}
    size_bytes = 0
    if wanted:
        each = [plan.job.traits.fields for plan in plans]
        fields = None if None in each else frozenset().union(*filter(None, each))
        fetched = chosen.take(wanted)
        rows, size_bytes = targets.fetch(fetched, fields)
        place_of = dict(zip(fetched["seq"].to_pylist(), wanted, strict=True))
        found = {place_of[row.pop("seq")]: row for row in rows}

    shares = {}
    parcels: dict[object, Parcel] = {}
    for plan in plans:
        mine = [place for place in needed[plan] if place < chosen.num_rows]
        places = [place for place in mine if place in found]
        # A trace's spans, or a session's traces, go only to the evaluators that read them.
        unused = plan.rule.target != "span" and not targets.part(plan.job.traits.fields)
        if (key := (unused, *places)) not in parcels:
            parcels[key] = Parcel(
                [_without_parts(found[p]) if unused else found[p] for p in places]
            )
        shares[plan] = Share(
            places,
            parcels[key],
            # Otherwise a missing row has been erased, or has changed and will come again.
            unread=[p for p in mine if p not in found] if size_bytes >= BATCH_BYTES else [],
            kept=sorted(set(range(chosen.num_rows)) - set(mine)) if within.backfill_id else [],
        )
    return Batch(chosen, reached, shares, size_bytes / len(found) if found else None)


def _without_parts(row: Row) -> Row:
    return {name: value for name, value in row.items() if name != "parts"}


def _places(mask: pa.Array) -> list[int]:
    return list(pc.indices_nonzero(mask).to_pylist())
