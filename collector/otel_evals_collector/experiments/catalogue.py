"""Projects, applications and datasets by name. One writer runs these in turn, so none races."""

from uuid import uuid4

from duckdb import DuckDBPyConnection

from otel_evals.datasets import wire
from otel_evals.errors import Conflict, NotFound
from otel_evals.suggestions import suggestion
from otel_evals_collector.experiments.tables import Record, add, records, update, value

_LIVE = "stored.datasets WHERE deleted_at IS NULL"


def projects(con: DuckDBPyConnection) -> list[Record]:
    return records(con, "SELECT project_id AS id, name, created_at FROM projects ORDER BY name")


def create_project(con: DuckDBPyConnection, new: wire.NewProject) -> Record:
    holder = value(con, "SELECT project_id FROM projects WHERE name = ?", new.name)
    if _is_free("project", new, holder):
        add(con, "projects", project_id=new.id, name=new.name)
    return next(project for project in projects(con) if project["name"] == new.name)


def applications(con: DuckDBPyConnection, project_id: str | None = None) -> list[Record]:
    return records(
        con,
        "SELECT application_id AS id, name, project_id, created_at FROM applications"
        " WHERE project_id = coalesce(?, project_id) ORDER BY name",
        project_id,
    )


def create_application(con: DuckDBPyConnection, new: wire.NewApplication) -> Record:
    if not value(con, "SELECT 1 FROM projects WHERE project_id = ?", new.project_id):
        raise NotFound(f"No project has the id {new.project_id!r}.")
    ids = {known["name"]: known["id"] for known in applications(con, new.project_id)}
    if _is_free("application", new, ids.get(new.name)):
        add(con, "applications", application_id=new.id, project_id=new.project_id, name=new.name)
    return next(known for known in applications(con, new.project_id) if known["name"] == new.name)


def datasets(con: DuckDBPyConnection, application_id: str | None = None) -> list[Record]:
    return records(
        con,
        "SELECT * RENAME (dataset_id AS id) FROM datasets"
        " WHERE $1::VARCHAR IS NULL OR application_id = $1 ORDER BY name, created_at",
        application_id,
    )


def dataset(con: DuckDBPyConnection, dataset_id: str) -> Record:
    query = "SELECT * RENAME (dataset_id AS id) FROM datasets WHERE dataset_id = ?"
    if not (found := records(con, query, dataset_id)):
        raise _missing(dataset_id)
    return found[0]


def require_dataset(con: DuckDBPyConnection, dataset_id: str) -> str:
    """Returns its project."""
    project: str | None = value(con, f"SELECT project FROM {_LIVE} AND dataset_id = ?", dataset_id)
    if project is None:
        raise _missing(dataset_id)
    return project


def find_dataset(
    con: DuckDBPyConnection, name: str, project: str = "default", application_id: str | None = None
) -> Record:
    """By id, or by name: the project's own dataset comes before the others of that name."""
    known = records(
        con,
        f"SELECT dataset_id, name, project, application_id FROM {_LIVE}"
        " AND ($1::VARCHAR IS NULL OR application_id = $1)",
        application_id,
    )
    named = [one for one in known if name in (one["name"], one["dataset_id"])]
    near = [one for one in named if one["project"] == project]
    found = [one for one in near if not one["application_id"]] or near or named
    if not found:
        advice = suggestion(name, (one["name"] for one in known))
        raise NotFound(f"There is no dataset {name!r}.{advice}")
    if len(found) > 1:
        ids = ", ".join(f"{one['dataset_id']} (in {one['project']})" for one in found[:10])
        raise Conflict(f"{len(found)} datasets are called {name!r}. Use an id: {ids}.")
    return dataset(con, found[0]["dataset_id"])


def create_dataset(con: DuckDBPyConnection, new: wire.NewDataset) -> Record:
    project = new.project
    if new.application_id:
        project = value(
            con,
            "SELECT projects.name FROM applications JOIN projects USING (project_id)"
            " WHERE application_id = ?",
            new.application_id,
        )
        if project is None:
            raise NotFound(f"No application has the id {new.application_id!r}.")
    holder = _holder(con, new.name, project, new.application_id)
    if _is_free("dataset", new, holder):
        if value(con, "SELECT 1 FROM stored.datasets WHERE dataset_id = ?", new.id):
            raise Conflict(f"Another dataset has the id {new.id}.")
        create_project(con, wire.NewProject(id=str(uuid4()), name=project, exist_ok=True))
        fields = new.model_dump(include={"name", "application_id", "description", "metadata"})
        add(con, "datasets", dataset_id=new.id, project=project, **fields)
    return dataset(con, holder or new.id)


def edit_dataset(con: DuckDBPyConnection, edit: wire.Edit, dataset_id: str) -> None:
    now = dataset(con, dataset_id)
    holder = edit.name and _holder(con, edit.name, now["project"], now["application_id"])
    if holder and holder != dataset_id:
        raise Conflict(f"The dataset {edit.name!r} exists already.")
    update(con, "dataset", dataset_id, **edit.model_dump())


def delete_dataset(con: DuckDBPyConnection, dataset_id: str) -> None:
    con.execute("UPDATE stored.datasets SET deleted_at = now() WHERE dataset_id = ?", [dataset_id])
    drop_unused(con)


def drop_unused(con: DuckDBPyConnection) -> None:
    """Remove the deleted datasets that no experiment ran on."""
    for table in ("dataset_items", "dataset_versions", "datasets"):
        con.execute(
            f"DELETE FROM stored.{table} WHERE dataset_id IN (SELECT dataset_id"
            " FROM stored.datasets ANTI JOIN stored.experiments USING (dataset_id)"
            " WHERE deleted_at IS NOT NULL)"
        )


def _holder(con: DuckDBPyConnection, *name_project_application: str | None) -> str | None:
    holder: str | None = value(
        con,
        f"SELECT dataset_id FROM {_LIVE} AND name = ? AND project = ?"
        " AND application_id IS NOT DISTINCT FROM ?",
        *name_project_application,
    )
    return holder


def _is_free(kind: str, new: wire.NewProject, holder: str | None) -> bool:
    if holder and holder != new.id and not new.exist_ok:
        raise Conflict(
            f"The {kind} {new.name!r} exists already. Choose another name, or use get_or_create."
        )
    return holder is None


def _missing(dataset_id: str) -> NotFound:
    return NotFound(f"No dataset has the id {dataset_id!r}. It may have been deleted.")
