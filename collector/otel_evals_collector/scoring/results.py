"""From what an evaluator made of a batch to rows of `scores`, and to the step that commits them."""

import time
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import pyarrow as pa

from otel_evals_collector.scoring import compute as pc
from otel_evals_collector.scoring.batches import Batch
from otel_evals_collector.scoring.jobs import Outcome, Row, by_column
from otel_evals_collector.scoring.ledger import Step
from otel_evals_collector.scoring.plans import Plan, clash
from otel_evals_collector.scoring.ranges import Range
from otel_evals_collector.store import scores

_OF_TARGET = ("project", "trace_id", "span_id", "session_id")
_OF_OTHERS = ("rule", "source", "created_at", "experiment_id", "item_id", "repetition")
_MADE = pa.schema(
    [
        *(field for field in scores.SCHEMA if field.name not in (*_OF_TARGET, *_OF_OTHERS)),
        pa.field("place", pa.int64()),
    ]
)
_UNSTORABLE = (ValueError, TypeError, OverflowError)


def table_of(plan: Plan, outcomes: Sequence[Outcome]) -> pa.Table:
    """The columns that the evaluator fills, and the `place` of each score's sample."""
    tables = [_checked(plan, outcome.columns) for outcome in outcomes if outcome.columns]
    return pa.concat_tables(tables) if tables else _MADE.empty_table()


def step_of(
    plan: Plan, within: Range, batch: Batch, made: pa.Table, deferred: Sequence[int], strikes: int
) -> Step:
    """The range moves past the last row that was tried. Earlier unscored rows are left over."""
    chosen, share = batch.chosen, batch.shares[plan]
    score_places = pa.array(share.places, pa.int64()).take(made["place"])
    scored = set(pc.unique(score_places).to_pylist())
    waiting = sorted(share.places[index] for index in deferred)
    undone = sorted({*share.places, *share.unread}.difference(scored, waiting))
    end = max([*scored, *waiting], default=-1) + 1
    if undone and undone[-1] >= end:
        undone = [place for place in undone if place < end]
        reached = chosen["seq"][end - 1].as_py() if end else within.done
    else:
        end, reached = chosen.num_rows, batch.reached

    def seqs(places: list[int]) -> list[int]:
        return list(chosen["seq"].take(places).to_pylist())

    unmatched = pc.indices_nonzero(pc.invert(chosen["hit"].slice(0, end)).combine_chunks())
    failed = len(pc.unique(made["place"].filter(pc.equal(made["status"], "failed"))))
    return Step(
        range=within,
        target=plan.rule.target,
        reached=reached,
        settled=chosen.take(pa.array(sorted([*scored, *unmatched.to_pylist()]), pa.int64())),
        scores=_stored(plan, made, chosen.take(score_places)) if made.num_rows else None,
        leftovers=[
            within.only(seqs(places), count)
            for places, count in ((undone, within.strikes), (waiting, strikes))
            if places
        ],
        scored=len(scored) - failed,
        failed=failed,
        kept=sum(place < end for place in share.kept),
    )


def _stored(plan: Plan, made: pa.Table, subjects: pa.Table) -> pa.Table:
    rule, scorer = plan.key
    now = pa.scalar(time.time_ns() // 1000, scores.SCHEMA.field("created_at").type)
    same = {"rule": rule, "scorer": scorer, "source": "online", "created_at": now}
    return pa.table(
        {
            **{name: made[name] for name in made.column_names if name != "place"},
            **{name: subjects[name] for name in _OF_TARGET},
            **{name: pa.repeat(value, made.num_rows) for name, value in same.items()},
            "target_seq": subjects["seq"],
        }
    )


def _checked(plan: Plan, columns: dict[str, list[Any]]) -> pa.Table:
    """Only a sample whose scores cannot be stored, or take another's name, fails."""
    try:
        made = _table(columns)
        if not _taken(plan, columns["name"]):
            return made
    except _UNSTORABLE:
        pass
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    samples = groupby(rows, key=lambda row: row["place"])
    return _table(by_column([row for _, its in samples for row in _sound(plan, list(its))]))


def _sound(plan: Plan, rows: list[Row]) -> Iterator[Row]:
    traits, place = plan.job.traits, rows[0]["place"]
    try:
        _table(by_column(rows))
    except _UNSTORABLE as error:
        yield from traits.failure(place, f"UnreadableResult: {error}")
        return
    if name := _taken(plan, [row["name"] for row in rows]):
        paid = {key: rows[0].get(key) for key in ("input_tokens", "output_tokens", "cost_usd")}
        rows = traits.failure(place, f"InvalidInput: {clash(name)}")
        rows[0] |= paid
    yield from rows


def _taken(plan: Plan, names: list[str]) -> str | None:
    """Names that an evaluator chooses as it runs cannot be checked with the config."""
    scorer = plan.key[1]
    return next((n for n in set(names) if plan.owners.setdefault(n, scorer) != scorer), None)


def _table(columns: dict[str, list[Any]]) -> pa.Table:
    count = len(columns["place"])
    return pa.table(
        [
            pa.array(columns[f.name], f.type) if f.name in columns else pa.nulls(count, f.type)
            for f in _MADE
        ],
        schema=_MADE,
    )
