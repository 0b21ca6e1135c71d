"""Datasets, their versions and items, and adding a trace to one."""

from typing import Any

from pydantic import BaseModel
from starlette.responses import Response

from otel_evals.errors import NotFound
from otel_evals_collector.experiments.part import Experiments
from otel_evals_collector.web import records, rendering
from otel_evals_collector.web.pages import experiments
from otel_evals_collector.web.visit import PAGE_SIZE, Visit

CELL_CHARS = 4000
_CONTENT = ("inputs", "expected_outputs", "metadata", "extras")


class Addition(BaseModel):
    dataset: str
    trace_id: str


def listing(visit: Visit) -> Response:
    datasets = visit.rows(
        "SELECT *, (SELECT count(*) FROM stored.experiments run"
        " WHERE run.dataset_id = datasets.dataset_id) AS runs"
        " FROM datasets WHERE project = coalesce($project, project)"
        f" ORDER BY updated_at DESC, dataset_id {visit.page_sql()}",
        {"project": visit.params.get("project")},
    )
    return visit.page("datasets.html", datasets=datasets)


def one(visit: Visit) -> Response:
    which: dict[str, Any] = {"id": visit["dataset_id"]}
    found = visit.rows("FROM datasets WHERE dataset_id = $id", which)
    if not found:
        raise NotFound(f"No dataset has the id {visit['dataset_id']}. It may have been deleted.")
    version = visit.integer("version", found[0]["version"])
    if version > found[0]["version"]:
        raise NotFound(f"This dataset's newest version is {found[0]['version']}.")
    in_version = (
        f"dataset_item_history WHERE dataset_id = $id AND added_in <= {version}"
        f" AND coalesce(removed_in > {version}, true)"
    )
    # The page's places first, so that the wide columns are read for its rows only.
    places = visit.rows(
        f"SELECT position FROM {in_version} ORDER BY position {visit.page_sql()}", which
    )
    texts = ", ".join(
        f"left(nullif({column}::VARCHAR, '{{}}'), {CELL_CHARS}) AS {column}" for column in _CONTENT
    )
    items = places and visit.rows(
        f"SELECT item_id, source_trace_id, source_span_id, added_in, {texts} FROM {in_version}"
        f" AND position BETWEEN {places[0]['position']} AND {places[-1]['position']}"
        " ORDER BY position",
        which,
    )
    return visit.page(
        "dataset.html",
        dataset=found[0],
        version=version,
        items=items,
        columns=[column for column in _CONTENT if any(item[column] for item in items)],
        item_count=visit.rows(f"SELECT count(*) AS n FROM {in_version}", which)[0]["n"],
        versions=visit.rows(
            "FROM dataset_versions WHERE dataset_id = $id"
            f" AND version <= {version + PAGE_SIZE // 2} ORDER BY version DESC LIMIT {PAGE_SIZE}",
            which,
        ),
        runs=experiments.newest(visit, "dataset_id = $id", which, "LIMIT 5"),
    )


def add_trace(visit: Visit, addition: Addition) -> dict[str, str]:
    trace = records.trace(visit, addition.trace_id)
    added = visit.collector.part(Experiments).add_trace(
        addition.dataset, trace["trace_id"], project=trace["project"]
    )
    return {"url": rendering.link("/datasets", added["dataset_id"])}
