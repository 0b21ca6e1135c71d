"""Datasets and experiments: their routes, and what the pages ask of them."""

import asyncio
import inspect
from collections.abc import Callable
from typing import Any, TypeVar
from uuid import uuid4

from duckdb import DuckDBPyConnection
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.routing import BaseRoute

from otel_evals.datasets import wire
from otel_evals.datasets.items import SPAN_COLUMNS, item_of_span
from otel_evals.errors import InvalidInput, NotFound
from otel_evals.experiments import messages
from otel_evals.experiments.findings import Comparison, Summary
from otel_evals_collector.collector import Part
from otel_evals_collector.experiments import catalogue, items, results, runs
from otel_evals_collector.experiments.comparisons import Compared, comparison
from otel_evals_collector.experiments.summaries import summary
from otel_evals_collector.experiments.tables import Record
from otel_evals_collector.ingest.part import Ingest
from otel_evals_collector.server.http import json_response, read_body, read_json, route

T = TypeVar("T")

_DATASET = "/api/datasets/{dataset_id}"
_CHANGE = _DATASET + "/changes/{change_id}"
_EXPERIMENT = "/api/experiments/{experiment_id}"
_NUMBERS = ("after", "version", "batch")


class Experiments(Part):
    def routes(self) -> list[BaseRoute]:
        return [
            self._reading("/api/projects", catalogue.projects),
            self._writing("POST", "/api/projects", catalogue.create_project, wire.NewProject),
            self._reading("/api/applications", catalogue.applications),
            self._writing(
                "POST", "/api/applications", catalogue.create_application, wire.NewApplication
            ),
            self._reading("/api/datasets", catalogue.datasets),
            self._writing("POST", "/api/datasets", catalogue.create_dataset, wire.NewDataset),
            self._reading("/api/datasets/find", catalogue.find_dataset),
            self._writing("PATCH", _DATASET, catalogue.edit_dataset, wire.Edit),
            self._writing("DELETE", _DATASET, catalogue.delete_dataset),
            self._reading(_DATASET + "/versions", items.versions),
            self._reading(_DATASET + "/items", items.page),
            route("PUT", _CHANGE + "/{batch}", self._stage, "full"),
            self._writing("POST", _CHANGE, items.commit, wire.Change),
            self._writing("DELETE", _CHANGE, items.abandon),
            self._reading("/api/experiments", runs.listing),
            self._writing("POST", "/api/experiments", runs.create, messages.NewExperiment),
            self._reading("/api/experiments/find", runs.find),
            route("GET", "/api/experiments/compare", self._compare, "read"),
            route("GET", _EXPERIMENT, lambda r: self.summary(**r.path_params), "read"),
            self._writing("PATCH", _EXPERIMENT, runs.edit, wire.Edit),
            self._writing("DELETE", _EXPERIMENT, runs.delete),
            self._writing("POST", _EXPERIMENT + "/start", runs.start, messages.Start),
            self._writing("POST", _EXPERIMENT + "/progress", runs.progress, messages.Progress),
            self._writing(
                "POST", _EXPERIMENT + "/evaluators", runs.add_evaluators, messages.Rescoring
            ),
            self._reading(_EXPERIMENT + "/results", results.page),
            route("PUT", _EXPERIMENT + "/results/{runner}/{batch}", self._save, "full"),
            route("PUT", _EXPERIMENT + "/scores", self._rescore, "full"),
        ]

    async def start(self) -> None:
        self.repeat(lambda: self._write(items.drop_abandoned), every_s=6 * 3600)

    def summary(self, experiment_id: str) -> Summary:
        self.store.settle()
        return self._read(summary, experiment_id)

    def compare(self, a: str, b: str) -> Comparison:
        """The run `b` against the baseline `a`, each by its id or name."""
        return self.compare_items(a, b).comparison

    def compare_items(self, a: str, b: str) -> Compared:
        self.store.settle()
        return self._read(comparison, *(self._read(runs.find, name)["id"] for name in (a, b)))

    def add_trace(
        self, dataset: str, trace_id: str, span_id: str | None = None, project: str = "default"
    ) -> Record:
        """Make an item of a span, or else the trace's root. A new name makes a dataset."""
        spans = self.store.read(
            f"SELECT {SPAN_COLUMNS} FROM spans"
            " WHERE trace_id = ? AND span_id = coalesce(?, span_id)"
            " ORDER BY input IS NULL, parent_span_id IS NOT NULL, start_time LIMIT 1",
            [trace_id, span_id],
        ).to_pylist()
        if not spans:
            raise NotFound(f"The trace {trace_id} has no such span.")
        item = item_of_span(spans[0])
        rows = items.table_of(wire.ItemBatch(rows=[item.row()]))
        new = wire.NewDataset(id=str(uuid4()), name=dataset, project=project)

        def add(con: DuckDBPyConnection) -> str:
            try:
                dataset_id: str = catalogue.find_dataset(con, dataset, project)["id"]
            except NotFound:
                dataset_id = catalogue.create_dataset(con, new)["id"]
            items.stage(con, rows, dataset_id, new.id, 0)
            items.commit(con, wire.Change(count=1, replace_same_id=True), dataset_id, new.id)
            return dataset_id

        self.store.require_room()
        return {"dataset_id": self.store.write(add).result(), "item_id": item.id}

    def _compare(self, request: Request) -> Comparison:
        return self.compare(request.query_params.get("a", ""), request.query_params.get("b", ""))

    async def _stage(self, request: Request) -> None:
        rows = await run_in_threadpool(items.table_of, await read_json(request, wire.ItemBatch))
        self.store.require_room()
        await self._write(items.stage, rows, **_arguments(request))

    async def _save(self, request: Request) -> None:
        place = _arguments(request)
        await self._write(
            results.save,
            *(self.store, await self._batch(request)),
            *(place["experiment_id"], place["runner"], place["batch"]),
        )

    async def _rescore(self, request: Request) -> None:
        await self._write(
            results.rescore, self.store, await self._batch(request), **request.path_params
        )

    async def _batch(self, request: Request) -> results.Batch:
        body, masker = await read_body(request), self.collector.part(Ingest).masker
        self.store.require_room()
        return await run_in_threadpool(results.batch_of, body, masker)

    def _reading(self, path: str, work: Callable[..., Any]) -> BaseRoute:
        """A route whose path and query give the arguments of `work`."""
        signature = inspect.signature(work)

        def handle(request: Request) -> Any:
            arguments = _arguments(request, **request.query_params)
            try:
                signature.bind(None, **arguments)
            except TypeError as error:
                raise InvalidInput(f"The query is not valid: {error}.") from error
            return json_response(self._read(work, **arguments))

        return route("GET", path, handle, "read")

    def _writing(
        self, method: str, path: str, work: Callable[..., Any], body: type[BaseModel] | None = None
    ) -> BaseRoute:
        async def handle(request: Request) -> Any:
            message = [await read_json(request, body)] if body else []
            return await self._write(work, *message, **request.path_params)

        return route(method, path, handle, "full")

    def _read(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        with self.store.cursor() as con:
            con.begin()  # so that all its queries see one state
            return work(con, *args, **kwargs)

    async def _write(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        return await asyncio.wrap_future(self.store.write(lambda con: work(con, *args, **kwargs)))


def _arguments(request: Request, /, **query: str) -> dict[str, Any]:
    arguments = query | request.path_params
    for name in arguments.keys() & _NUMBERS:
        if not arguments[name].removeprefix("-").isdecimal() or len(arguments[name]) > 18:
            raise InvalidInput(f"`{name}` must be a whole number.")
    return {name: int(text) if name in _NUMBERS else text for name, text in arguments.items()}
