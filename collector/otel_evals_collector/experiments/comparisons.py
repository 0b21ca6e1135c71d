"""Two experiments, item by item."""

import heapq
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa
from duckdb import DuckDBPyConnection

from otel_evals.experiments.distributions import ALPHA
from otel_evals.experiments.findings import (
    Comparison,
    ItemChange,
    ScoreComparison,
    Summary,
    Verdict,
)
from otel_evals.experiments.statistics import holm, paired_difference, same
from otel_evals_collector.experiments.items import IN_VERSION
from otel_evals_collector.experiments.runs import OWN_SCORES
from otel_evals_collector.experiments.summaries import RESULTS, TRACES, VALUE, summary
from otel_evals_collector.experiments.tables import arrow
from otel_evals_collector.store.rows import registered

MOST_WORSE_ITEMS = 100
LEAST_LATENCY_MS, LEAST_LATENCY_SHARE = 5.0, 0.2

_ITEMS = f"SELECT item_id, min(trace_id) AS trace_id FROM {RESULTS} GROUP BY item_id"
# Across versions and datasets an item is known by its content, which a new import keeps and an
# edit does not. Equal items pair off in their order.
_BY_CONTENT = f"""
SELECT item_id,
    (content, row_number() OVER (PARTITION BY content ORDER BY position))::VARCHAR AS key
FROM (SELECT item_id, position, md5(concat(inputs, expected_outputs, extras)) AS content
    FROM {IN_VERSION})
"""
# These read a run $1, and give each item's mean and whether something failed.
_SCORE = f"""
SELECT item_id, avg({VALUE}) FILTER (name = $2) AS mean, bool_or(status = 'failed') AS failed
FROM (
    SELECT item_id, name, status, value, passed FROM {OWN_SCORES} AND (name = $2
        OR status = 'failed' AND evaluator IN (SELECT evaluator FROM {OWN_SCORES} AND name = $2))
    UNION ALL BY NAME SELECT item_id, status FROM {RESULTS} AND status = 'failed'
) GROUP BY item_id
"""
_LATENCY = f"""
SELECT item_id, avg(duration_ms) AS mean, false AS failed FROM {RESULTS} AND status <> 'failed'
GROUP BY item_id
"""
_COST = f"""
SELECT item_id, avg(cost_usd) AS mean, false AS failed
FROM (FROM {RESULTS} AND status <> 'failed')
JOIN (SELECT trace_id, cost_usd FROM {TRACES} AND cost_usd IS NOT NULL) USING (trace_id)
GROUP BY item_id
"""


class Compared(NamedTuple):
    comparison: Comparison
    pairs: pa.Table  # item_a, item_id, trace_id_a, trace_id_b, place
    means: dict[str, list[tuple[Any, ...]]]  # by score: the place, and the mean in a and in b


def comparison(con: DuckDBPyConnection, a_id: str, b_id: str) -> Compared:
    a, b = summary(con, a_id), summary(con, b_id)
    pairs = _pairs(con, a, b)
    in_a = {score.name for score in a.scores}
    with registered(con, "pairs", pairs):
        means = {
            s.name: _means(con, _SCORE, a_id, b_id, [s.name]) for s in b.scores if s.name in in_a
        }
        latency = _compared("latency_ms", False, pairs, _means(con, _LATENCY, a_id, b_id, []))
        cost = _compared("cost_usd", False, pairs, _means(con, _COST, a_id, b_id, []))
    scores = [
        _compared(name, (b if b[name].count else a)[name].higher_is_better, pairs, rows)
        for name, rows in means.items()
    ]
    for score, p_value in zip(scores, holm([s.raw_p_value for s in scores]), strict=True):
        score.p_value = p_value
    for score in (*scores, latency, cost):
        score.verdict = _verdict(score)
    # A machine's load moves all of a run's times together, which a paired test takes for evidence.
    if abs(latency.difference or 0) < max(
        LEAST_LATENCY_MS, LEAST_LATENCY_SHARE * (latency.mean_a or 0)
    ):
        latency.verdict = "no clear difference"
    found = Comparison(
        a=a,
        b=b,
        paired_items=pairs.num_rows,
        scores=scores,
        latency_ms=latency,
        cost_usd=cost,
        notes=[*_notes(a, b, pairs.num_rows)],
    )
    return Compared(found, pairs, means)


def _pairs(con: DuckDBPyConnection, a: Summary, b: Summary) -> pa.Table:
    """The items that both runs have a result for."""
    sides = []
    for run in (a.experiment, b.experiment):
        side = arrow(con, _ITEMS, run.id)
        if _same_items(a, b):
            sides.append(side.append_column("key", side["item_id"]))
        else:
            keys = arrow(con, _BY_CONTENT, run.dataset_id, run.dataset_version)
            with registered(con, "side", side), registered(con, "keys", keys):
                sides.append(arrow(con, "FROM side JOIN keys USING (item_id)"))
    with registered(con, "a", sides[0]), registered(con, "b", sides[1]):
        pairs = arrow(
            con,
            "SELECT a.item_id AS item_a, b.item_id, a.trace_id AS trace_id_a,"
            " b.trace_id AS trace_id_b FROM a JOIN b USING (key) ORDER BY b.item_id",
        )
    return pairs.append_column("place", pa.arange(0, pairs.num_rows))


def _means(
    con: DuckDBPyConnection, sql: str, a_id: str, b_id: str, params: Sequence[str]
) -> list[tuple[Any, ...]]:
    """Each pair's place and its two means, where `a` has one and `b` has one or failed."""
    of_b = sql.replace("$1", f"${len(params) + 2}")
    return con.execute(
        f"SELECT place, a.mean, b.mean FROM pairs JOIN ({sql}) a ON a.item_id = item_a"
        f" JOIN ({of_b}) b ON b.item_id = pairs.item_id"
        " WHERE a.mean IS NOT NULL AND (b.mean IS NOT NULL OR b.failed)",
        [a_id, *params, b_id],
    ).fetchall()


def _compared(
    name: str, higher_is_better: bool | None, pairs: pa.Table, means: list[tuple[Any, ...]]
) -> ScoreComparison:
    sign = -1 if higher_is_better is False else 1
    failed = [row for row in means if row[2] is None]
    scored = [row for row in means if row[2] is not None] if failed else means
    before, after = [row[1] for row in scored], [row[2] for row in scored]
    moved = [row for row in scored if row[1] != row[2] and not same(row[1], row[2])]
    lost = [row for row in moved if sign * (row[2] - row[1]) < 0]
    worst = heapq.nsmallest(MOST_WORSE_ITEMS, failed) + heapq.nsmallest(
        0 if higher_is_better is None else MOST_WORSE_ITEMS,
        lost,
        key=lambda row: (sign * (row[2] - row[1]), row[0]),
    )
    del worst[MOST_WORSE_ITEMS:]
    items = pairs.take(pa.array([row[0] for row in worst], pa.int64())).to_pylist()
    difference = paired_difference(before, after)
    return ScoreComparison(
        name=name,
        higher_is_better=higher_is_better,
        count=len(scored),
        mean_a=math.fsum(a / len(scored) for a in before) if scored else None,
        mean_b=math.fsum(b / len(scored) for b in after) if scored else None,
        difference=difference.mean,
        low=difference.low,
        high=difference.high,
        p_value=difference.p_value,
        raw_p_value=difference.p_value,
        verdict="no clear difference",
        wins=len(moved) - len(lost),
        losses=len(lost),
        ties=len(scored) - len(moved),
        newly_failed=len(failed),
        worse_items=[
            ItemChange(**item, a=a, b=b) for item, (_, a, b) in zip(items, worst, strict=True)
        ],
    )


def _verdict(score: ScoreComparison) -> Verdict:
    if score.p_value is None or score.p_value >= ALPHA or not score.difference:
        return "no clear difference"
    if score.higher_is_better is None:
        return "changed"
    return "better" if (score.difference > 0) == score.higher_is_better else "worse"


def _same_items(a: Summary, b: Summary) -> bool:
    return len({(run.dataset_id, run.dataset_version) for run in (a.experiment, b.experiment)}) == 1


def _notes(a: Summary, b: Summary, paired: int) -> Iterator[str]:
    first, second = a.experiment, b.experiment
    if first.id == second.id:
        yield "Both sides are one and the same run."
    if not _same_items(a, b):
        yield (
            f"The datasets differ: {first.dataset_name} v{first.dataset_version} has "
            f"{first.item_count} items, and {second.dataset_name} v{second.dataset_version} has "
            f"{second.item_count}. Only the {paired} with the same content are compared."
        )
    for side, one, other in (("A", a, b), ("B", b, a)):
        if one.experiment.result_count < one.total:
            yield f"{side} has only {one.experiment.result_count} of its {one.total} results."
        if one.incomplete:
            yield f"{side} has failures in {one.incomplete} of its results; no mean includes those."
        if only := sorted({s.name for s in one.scores} - {s.name for s in other.scores}):
            yield f"The evaluators differ: only {side} has {', '.join(only)}."
    earlier = {tuple(evaluator["scores"]): evaluator for evaluator in first.evaluators}
    for new in second.evaluators:
        old = earlier.get(tuple(new["scores"]), new)
        if changed := [
            field for field in ("name", "version", "options") if old[field] != new[field]
        ]:
            yield (
                f"The evaluators differ: that of {', '.join(new['scores'])} has changed its "
                f"{' and '.join(changed)}, which may be the cause of a difference."
            )
