"""The list of experiments, and one experiment with its results."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from starlette.responses import Response

from otel_evals.experiments.findings import ExperimentInfo
from otel_evals_collector.experiments.part import Experiments
from otel_evals_collector.web import diff
from otel_evals_collector.web.selection import Selection
from otel_evals_collector.web.visit import Row, Visit

RUNS_A_PAGE = 15
_FAILING = (
    "SELECT trace_id FROM scores WHERE experiment_id = $id AND (NOT passed OR status = 'failed')"
)
SHOWS = {
    "errors": "status = 'failed'",
    "stopped": "status = 'stopped'",
    "not passed": f"status = 'failed' OR trace_id IN ({_FAILING})",
}


def listing(visit: Visit) -> Response:
    runs = newest(
        visit,
        "project = coalesce($project, project) AND dataset_id = coalesce($dataset, dataset_id)",
        {"project": visit.params.get("project"), "dataset": visit.params.get("dataset")},
        visit.page_sql(RUNS_A_PAGE),
    )
    return visit.page("experiments.html", runs=runs, page_size=RUNS_A_PAGE)


def newest(visit: Visit, condition: str, params: Mapping[str, Any], limit: str) -> list[Row]:
    """Experiments, each with its summary and the id of the run before it on its dataset."""
    runs = visit.rows(
        "SELECT experiment_id, lag(experiment_id) OVER (PARTITION BY dataset_id ORDER BY"
        f" created_at) AS previous FROM experiments WHERE {condition}"
        f" ORDER BY created_at DESC {limit}",
        params,
    )
    part = visit.collector.part(Experiments)
    with ThreadPoolExecutor(2) as pool:  # each summary is several small queries, one core's work
        summaries = pool.map(part.summary, [run["experiment_id"] for run in runs])
        return [run | {"summary": one} for run, one in zip(runs, summaries, strict=True)]


def one(visit: Visit) -> Response:
    summary = visit.collector.part(Experiments).summary(visit["experiment_id"])
    run = summary.experiment
    selection = Selection(visit, in_range=False)
    selection.params["id"] = run.id
    selection.one_of("show", SHOWS)
    found = selection.rows(
        f"SELECT trace_id FROM experiment_results WHERE experiment_id = $id AND {selection}"
        f" ORDER BY position, repetition {visit.page_sql()}"
    )
    return visit.page(
        "experiment.html",
        summary=summary,
        results=results(visit, [run.id], "trace_id", [row["trace_id"] for row in found]),
        shows=SHOWS,
        others=others(visit, run),
    )


def others(visit: Visit, *runs: ExperimentInfo) -> list[Row]:
    """These runs, and the newest that they may be compared with."""
    return visit.rows(
        "SELECT experiment_id, name FROM stored.experiments WHERE dataset_id IN $datasets"
        " QUALIFY row_number() OVER (ORDER BY created_at DESC) <= 200 OR experiment_id IN $runs"
        " ORDER BY created_at DESC",
        {"datasets": [run.dataset_id for run in runs], "runs": [run.id for run in runs]},
    )


def results(visit: Visit, runs: Sequence[str], column: str, values: Sequence[str]) -> list[Row]:
    """The results of `runs` whose `column` is one of `values`, each with its scores."""
    if not values:
        return []
    params = {"runs": runs, "values": values}
    chosen = f"experiment_id IN $runs AND {column} IN (SELECT unnest($values))"
    scores = defaultdict(list)
    for score in visit.rows(
        "SELECT trace_id, name, source, value, label, passed, status,"
        f" left(coalesce(error, reasoning), 1000) AS note FROM scores WHERE {chosen} ORDER BY name",
        params,
    ):
        scores[score["trace_id"]].append(score)
    texts = ", ".join(
        f"left(nullif({text}::VARCHAR, '{{}}'), {2 * diff.MAX_CHARS}) AS {text}"
        for text in ("inputs", "expected_outputs", "error")
    )
    rows = visit.rows(
        "SELECT experiment_id, item_id, repetition, trace_id, status, stop_reason, duration_ms,"
        f" left(output ->> '$', {2 * diff.MAX_CHARS}) AS output, {texts}"
        f" FROM experiment_results WHERE {chosen} ORDER BY position, repetition",
        params,
    )
    return [row | {"scores": scores[row["trace_id"]]} for row in rows]
