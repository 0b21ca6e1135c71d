"""`POST /api/erase`: removing traces, sessions or users, and everything derived from them."""

import logging
from collections import Counter
from contextlib import ExitStack
from typing import Annotated, Any

import pyarrow as pa
from duckdb import DuckDBPyConnection
from pydantic import BaseModel, ConfigDict, StringConstraints
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.routing import BaseRoute

from otel_evals.errors import Conflict, Unavailable
from otel_evals.gateway.cache import clear_cache
from otel_evals_collector.collector import Part
from otel_evals_collector.ingest.part import Ingest
from otel_evals_collector.operations.archive import Archiver
from otel_evals_collector.operations.deletion import TRACE_TABLES, delete
from otel_evals_collector.server.http import read_json, route
from otel_evals_collector.store.rows import registered

log = logging.getLogger(__name__)

TraceId = Annotated[str, StringConstraints(to_lower=True, pattern="^[0-9a-fA-F]{32}$")]

_OWNED = """
SELECT DISTINCT trace_id FROM spans
WHERE session_id IN (SELECT unnest($sessions::VARCHAR[]))
    OR user_id IN (SELECT unnest($users::VARCHAR[]))
"""
_ITEMS = "source_trace_id IN (FROM erased)"
_RESULTS = f"""
trace_id IN (FROM erased) OR (experiment_id, item_id) IN (
    SELECT (experiment_id, item_id)
    FROM stored.dataset_items JOIN stored.experiments USING (dataset_id) WHERE {_ITEMS})
"""


class Subjects(BaseModel):
    model_config = ConfigDict(extra="forbid")

    trace_ids: list[TraceId] = []
    session_ids: list[str] = []
    user_ids: list[str] = []
    compact: bool = True


class Erasure(Part):
    def routes(self) -> list[BaseRoute]:
        return [
            route("POST", "/api/erase", self._handle, "full"),
            route("POST", "/api/compact", lambda _: self.store.compact(), "full"),
        ]

    async def _handle(self, request: Request) -> Any:
        subjects = await read_json(request, Subjects)
        return {"erased": await run_in_threadpool(self._erase, subjects)}

    def _erase(self, subjects: Subjects) -> Counter[str]:
        masker = self.collector.part(Ingest).masker  # an id may be stored as its pseudonym
        for ids in (subjects.session_ids, subjects.user_ids):
            ids += [stored for given in ids if (stored := masker.identity(given))]
        archiver = self.collector.part(Archiver)
        erased: Counter[str] = Counter()
        with archiver.writing, ExitStack() as stack:
            files = archiver.files()
            self.store.settle()
            sources = [stack.enter_context(self.store.cursor())]
            if files:
                sources.append(stack.enter_context(files.opened(self.store)))
            try:
                traces, sessions = _reach(subjects, sources)
                stack.close()
                # The archive first: if this is cut short, the database still tells what to erase.
                if files:
                    erased["archived rows"] = files.erase(traces, sessions)
            except (OSError, pa.ArrowException) as error:
                raise Unavailable(f"The archive cannot be rewritten: {error}") from error
            erased += self.store.write(lambda con: _delete(con, traces, sessions)).result()
        if traces:  # a cached verdict may quote them, and does not say whose it is
            clear_cache(self.collector.options.folder.path)
        log.info("Erased %d traces.", len(traces))
        if subjects.compact:
            try:
                self.store.compact()
            except Unavailable as error:
                raise Conflict(
                    f"The rows are erased, but their bytes are still in the file. {error} "
                    "Run `otel-evals compact` when that is mended."
                ) from error
        return erased


def _reach(subjects: Subjects, sources: list[DuckDBPyConnection]) -> tuple[list[str], list[str]]:
    """Every trace to erase, and the sessions whose scores drew on them."""
    traces, sessions = set(subjects.trace_ids), set(subjects.session_ids)
    owners = {"sessions": subjects.session_ids, "users": subjects.user_ids}
    for con in sources:
        traces.update(trace for (trace,) in con.execute(_OWNED, owners).fetchall())
    # A dataset item made from a trace is replayed into new traces, which may become items in turn.
    while (
        replays := _column(
            sources[0], f"SELECT trace_id FROM stored.experiment_results WHERE {_RESULTS}", traces
        )
        - traces
    ):
        traces |= replays
    for con in sources:
        sessions |= _column(
            con, "SELECT session_id FROM traces WHERE trace_id IN (FROM erased)", traces
        )
    return list(traces), list(sessions)


def _column(con: DuckDBPyConnection, sql: str, traces: set[str]) -> set[str]:
    with registered(con, "erased", _ids(list(traces))):
        return {value for (value,) in con.execute(sql).fetchall() if value is not None}


def _delete(con: DuckDBPyConnection, traces: list[str], sessions: list[str]) -> Counter[str]:
    conditions = [
        *((table, "trace_id IN (FROM erased)") for table in TRACE_TABLES),
        ("scores", "trace_id IS NULL AND session_id IN (FROM erased_sessions)"),
        ("experiment_results", _RESULTS),
        ("dataset_items", _ITEMS),
    ]
    deleted: Counter[str] = Counter()
    with (
        registered(con, "erased", _ids(traces)),
        registered(con, "erased_sessions", _ids(sessions)),
    ):
        for table, where in conditions:
            deleted += delete(con, table, where)
    return deleted


def _ids(values: list[str]) -> pa.Table:
    return pa.table({"id": pa.array(values, pa.string())})
