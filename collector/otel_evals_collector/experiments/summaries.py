"""How one experiment did."""

from collections import defaultdict

from duckdb import DuckDBPyConnection

from otel_evals.experiments.findings import ExperimentInfo, Failure, ScoreSummary, Summary, Usage
from otel_evals.experiments.statistics import mean_interval
from otel_evals_collector.experiments import runs
from otel_evals_collector.experiments.runs import OWN_SCORES
from otel_evals_collector.experiments.tables import Record, records

MOST_LABELS = 10
MOST_FAILURES = 10
# A score that only says whether the sample passed counts as 1 or 0.
VALUE = "if(status = 'success', coalesce(value, passed::DOUBLE), NULL)"
RESULTS = "stored.experiment_results WHERE experiment_id = $1"
TRACES = "stored.traces WHERE experiment_id = $1"

_COUNTS = f"""
SELECT name, any_value(evaluator || coalesce(evaluator_options, '')) AS maker,
    count(DISTINCT trace_id) FILTER (status = 'success') AS count,
    count(*) FILTER (status = 'failed') AS failed,
    count(*) FILTER (status = 'skipped') AS skipped,
    sum(passed::INTEGER) FILTER (status = 'success')::BIGINT AS passed,
    bool_and(higher_is_better) AS higher_is_better,
    if(bool_and({VALUE} IN (0, 1)), count({VALUE}), NULL) AS trials
FROM {OWN_SCORES} GROUP BY name ORDER BY min(seq)
"""
_ITEM_MEANS = f"""
SELECT name, list(mean) AS means FROM (
    SELECT name, avg({VALUE}) AS mean FROM {OWN_SCORES} GROUP BY name, item_id)
WHERE mean IS NOT NULL GROUP BY name
"""
_LABELS = f"""
SELECT name, label, count(*) AS count FROM {OWN_SCORES} AND status = 'success' AND label IS NOT NULL
GROUP BY name, label
QUALIFY row_number() OVER (PARTITION BY name ORDER BY count(*) DESC, label) <= {MOST_LABELS}
ORDER BY count DESC, label
"""
_FAILURES = f"""
SELECT score, coalesce(left(error, 1000), '') AS error, count(*) AS count, min(item_id) AS item_id
FROM (SELECT NULL AS score, error, item_id FROM {RESULTS} AND status = 'failed'
    UNION ALL SELECT name, error, item_id FROM {OWN_SCORES} AND status = 'failed')
GROUP BY ALL ORDER BY count DESC, score NULLS FIRST, item_id LIMIT {MOST_FAILURES}
"""
_USAGE = f"""
SELECT * FROM (
    SELECT avg(duration_ms) FILTER (status <> 'failed') AS mean_ms,
        quantile_cont(duration_ms, 0.5) FILTER (status <> 'failed') AS p50_ms,
        quantile_cont(duration_ms, 0.95) FILTER (status <> 'failed') AS p95_ms,
        count(*) FILTER (status = 'stopped') AS stopped
    FROM {RESULTS}
), (
    SELECT sum(input_tokens)::BIGINT AS input_tokens, sum(output_tokens)::BIGINT AS output_tokens,
        sum(cost_usd) AS cost_usd
    FROM {TRACES} AND model_calls > 0 AND trace_id IN (SELECT trace_id FROM {RESULTS})
), (
    SELECT sum(cost_usd) AS judge_cost_usd,
        count(DISTINCT trace_id) FILTER (status = 'failed') AS with_failed_score
    FROM {OWN_SCORES}
)
"""


def summary(con: DuckDBPyConnection, experiment_id: str) -> Summary:
    run = ExperimentInfo(**runs.info(con, experiment_id))
    total = run.item_count * run.repetitions
    means = {row["name"]: row["means"] for row in records(con, _ITEM_MEANS, run.id)}
    labels: dict[str, dict[str, int]] = defaultdict(dict)
    for name, label, count in con.execute(_LABELS, [run.id]).fetchall():
        labels[name][label] = count
    scores = [
        ScoreSummary(
            **(counts | {"failed": counts["failed"] + run.failed_count}),
            **mean_interval(means.get(counts["name"], ()), counts["trials"])._asdict(),
            total=total,
            labels=labels[counts["name"]],
        )
        for counts in _with_failures_in_place(records(con, _COUNTS, run.id), run) or _unscored(run)
    ]
    [usage] = records(con, _USAGE, run.id)
    incomplete = run.failed_count + usage["with_failed_score"]
    return Summary(
        experiment=run,
        total=total,
        stopped=usage["stopped"],
        incomplete=incomplete,
        scores=scores,
        failures=[Failure(**row) for row in records(con, _FAILURES, run.id)] if incomplete else [],
        usage=Usage(**usage),
    )


def _with_failures_in_place(counts: list[Record], run: ExperimentInfo) -> list[Record]:
    """An evaluator that fails before it has named a score does so under its own name.

    Those failures and skips belong to the scores that it went on to give.
    """

    def rows(one: Record) -> int:
        return int(one["count"] + one["failed"] + one["skipped"])

    kept = []
    for one in counts:
        heirs = [
            other
            for other in ([] if one["count"] else counts)
            if other["count"]
            and other["maker"] == one["maker"]
            and rows(other) + rows(one) <= run.result_count - run.failed_count
        ]
        for heir in heirs:
            heir["failed"] += one["failed"]
            heir["skipped"] += one["skipped"]
        if not heirs:
            kept.append(one)
    return kept


def _unscored(run: ExperimentInfo) -> list[Record]:
    nothing = dict.fromkeys(("passed", "higher_is_better", "trials"))
    zeros = dict.fromkeys(("count", "failed", "skipped"), 0)
    return [{"name": name, **nothing, **zeros} for one in run.evaluators for name in one["scores"]]
