"""An experiment's record, from its creation to its end."""

from datetime import UTC, datetime
from typing import Any

from duckdb import DuckDBPyConnection

from otel_evals.datasets.wire import Edit
from otel_evals.errors import Conflict, InvalidInput, NotFound
from otel_evals.experiments.messages import NewExperiment, Progress, Rescoring, Start
from otel_evals.suggestions import suggestion
from otel_evals_collector.experiments import catalogue, items
from otel_evals_collector.experiments.tables import Record, add, records, update, value

OWN_SCORES = "stored.scores WHERE experiment_id = $1 AND source = 'experiment'"
_INFO = "SELECT * RENAME (experiment_id AS id) FROM experiments"


def listing(
    con: DuckDBPyConnection, application_id: str | None = None, dataset_id: str | None = None
) -> list[Record]:
    return records(
        con,
        f"{_INFO} WHERE ($1::VARCHAR IS NULL OR application_id = $1)"
        " AND dataset_id = coalesce($2, dataset_id) ORDER BY created_at DESC",
        application_id,
        dataset_id,
    )


def info(con: DuckDBPyConnection, experiment_id: str) -> Record:
    if not (found := records(con, f"{_INFO} WHERE experiment_id = ?", experiment_id)):
        raise missing(experiment_id)
    return found[0]


def find(
    con: DuckDBPyConnection,
    name: str,
    project: str = "default",
    application_id: str | None = None,
    dataset_id: str | None = None,
    other_than: str = "",
) -> Record:
    """By id, or the newest of that name, with the project's own first."""
    among = (
        "stored.experiments run JOIN stored.datasets USING (dataset_id) WHERE experiment_id <> $1"
        " AND ($2::VARCHAR IS NULL OR application_id = $2)"
        " AND dataset_id = coalesce($3, dataset_id)"
    )
    scope = other_than, application_id, dataset_id
    found = value(
        con,
        f"SELECT experiment_id FROM {among} AND $4 IN (run.name, experiment_id)"
        " ORDER BY run.project = $5 DESC, run.created_at DESC LIMIT 1",
        *(*scope, name, project),
    )
    if found is None:
        names = value(con, f"SELECT list(DISTINCT run.name) FROM {among}", *scope)
        raise NotFound(f"There is no experiment {name!r}.{suggestion(name, sorted(names or ()))}")
    return info(con, found)


def create(con: DuckDBPyConnection, new: NewExperiment) -> Record:
    holder = value(
        con,
        "SELECT experiment_id FROM stored.experiments WHERE experiment_id = ?"
        " OR (? AND name = ? AND dataset_id = ?) ORDER BY created_at DESC LIMIT 1",
        *(new.id, new.exist_ok, new.name, new.dataset_id),
    )
    if holder is None:
        _add(con, new)
    return info(con, holder or new.id)


def edit(con: DuckDBPyConnection, change: Edit, experiment_id: str) -> Record:
    update(con, "experiment", experiment_id, **change.model_dump())
    return info(con, experiment_id)


def delete(con: DuckDBPyConnection, experiment_id: str) -> None:
    """Its traces stay, for retention or erasure to remove."""
    for rows in (
        OWN_SCORES,
        "stored.experiment_results WHERE experiment_id = $1",
        "stored.experiments WHERE experiment_id = $1",
    ):
        con.execute(f"DELETE FROM {rows}", [experiment_id])
    catalogue.drop_unused(con)


def start(con: DuckDBPyConnection, run: Start, experiment_id: str) -> None:
    if run.new and run.new.id != experiment_id:
        raise InvalidInput("The new experiment must have the id that is in the path.")
    fields = run.model_dump(exclude={"new", "retry_failed"}, exclude_none=True)
    known = records(
        con,
        "SELECT name, status, task, repetitions, evaluators FROM stored.experiments"
        " WHERE experiment_id = ?",
        experiment_id,
    )
    if not known:
        if not run.new:
            raise missing(experiment_id)
        _add(con, run.new, **fields, status="running", batch=0, heartbeat_at=datetime.now(UTC))
        return
    if known[0]["status"] != "pending":
        _require_same_work(known[0], run)
        fields = {"runner": run.runner}
    update(con, "experiment", experiment_id, **fields, batch=0)
    if run.retry_failed:
        failed = (
            "trace_id IN (SELECT trace_id FROM stored.experiment_results"
            " WHERE experiment_id = $1 AND status = 'failed'"
            f" UNION SELECT trace_id FROM {OWN_SCORES} AND status = 'failed')"
        )
        for rows in ("stored.experiment_results WHERE experiment_id = $1", OWN_SCORES):
            con.execute(f"DELETE FROM {rows} AND {failed}", [experiment_id])
    con.execute(
        "UPDATE stored.experiments SET status = 'running', heartbeat_at = now(), finished_at = NULL"
        " WHERE experiment_id = ?",
        [experiment_id],
    )


def progress(con: DuckDBPyConnection, news: Progress, experiment_id: str) -> Record | None:
    """A run that has completed is told its record."""
    if not value(
        con,
        "UPDATE stored.experiments SET status = $3, heartbeat_at = now(),"
        " finished_at = if($3 = 'running', NULL, now()) WHERE experiment_id = $1 AND runner = $2"
        " AND ($3 <> 'running' OR finished_at IS NULL)",  # a late heartbeat undoes no end
        *(experiment_id, news.runner, news.status),
    ):
        raise taken_over(con, experiment_id)
    return info(con, experiment_id) if news.status == "completed" else None


def add_evaluators(con: DuckDBPyConnection, added: Rescoring, experiment_id: str) -> None:
    evaluators = [evaluator.model_dump() for evaluator in added.evaluators]
    names = {name for evaluator in evaluators for name in evaluator["scores"]}
    for old in info(con, experiment_id)["evaluators"]:
        shared = names.intersection(old["scores"])
        if not shared:
            evaluators.append(old)
        elif old not in evaluators and not added.replace:
            raise Conflict(
                f"The experiment has the score {min(shared)!r} from another evaluator, or another "
                "version of it. Give the new score another name, or ask to replace the old one."
            )
        elif old not in evaluators:
            con.execute(f"DELETE FROM {OWN_SCORES} AND name IN $2", [experiment_id, old["scores"]])
    update(con, "experiment", experiment_id, evaluators=evaluators)


def taken_over(con: DuckDBPyConnection, experiment_id: str) -> Conflict:
    return Conflict(f"Another process has resumed {info(con, experiment_id)['name']!r}.")


def missing(experiment_id: str) -> NotFound:
    return NotFound(f"No experiment has the id {experiment_id!r}. It may have been deleted.")


def _add(con: DuckDBPyConnection, new: NewExperiment, **begun: Any) -> None:
    project = catalogue.require_dataset(con, new.dataset_id)
    version = items.checked_version(con, new.dataset_id, new.dataset_version)
    add(
        con,
        "experiments",
        **new.model_dump(include={"name", "description", "dataset_id", "metadata", "tags"}),
        **({"repetitions": 1, "evaluators": [], "status": "pending"} | begun),
        experiment_id=new.id,
        project=project,
        dataset_version=version,
        item_count=value(con, f"SELECT count(*) FROM {items.IN_VERSION}", new.dataset_id, version),
    )


def _require_same_work(before: Record, run: Start) -> None:
    """Results of two different things under one name would be a wrong result."""

    def described(evaluators: list[dict[str, Any]]) -> list[tuple[list[str], Any]]:
        return sorted(((one["scores"], one["options"]) for one in evaluators), key=lambda e: e[0])

    names = ", ".join(name for one in before["evaluators"] for name in one["scores"]) or "none"
    if run.task != before["task"]:
        fault = f"it ran the task {before['task']}, not {run.task}"
    elif run.repetitions not in (None, before["repetitions"]):
        fault = f"it has {before['repetitions']} repetitions, not {run.repetitions}"
    elif described(run.model_dump()["evaluators"]) != described(before["evaluators"]):
        fault = f"its evaluators ({names}) or their options are not these"
    else:
        return
    raise Conflict(f"Cannot resume {before['name']!r}: {fault}. Give the same, or start a new run.")
