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
from otel_evals_collector.operations.deletion import delete
from otel_evals_collector.operations.erasure_reach import (
    ARCHIVED_ROWS,
    STORED_ROWS,
    Ids,
    reach,
    table_of,
)
from otel_evals_collector.server.http import read_json, route
from otel_evals_collector.store.rows import registered

log = logging.getLogger(__name__)

TraceId = Annotated[str, StringConstraints(to_lower=True, pattern="^[0-9a-fA-F]{32}$")]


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
        erased = await run_in_threadpool(self._erase, subjects)
        ever_archived = await run_in_threadpool(self.store.position, "archive:collector")
        return {
            "erased": erased,
            "archive_missed": bool(ever_archived) and not self.collector.config.archive,
        }

    def _erase(self, subjects: Subjects) -> Counter[str]:
        archiver = self.collector.part(Archiver)
        erased: Counter[str] = Counter()
        with archiver.writing, ExitStack() as stack:
            files = archiver.files()
            self.store.settle()
            try:
                archive = [stack.enter_context(files.opened(self.store))] if files else []
                with self.store.cursor() as con:
                    ids = reach(self._named(subjects), [con, *archive])
                # The archive first: if this is cut short, the database still tells what to erase.
                if files:
                    archive[0].register("erased", table_of(ids))
                    erased["archived rows"] = files.erase(archive[0], ARCHIVED_ROWS)
            except (OSError, pa.ArrowException) as error:
                raise Unavailable(f"The archive cannot be rewritten: {error}") from error
            erased += self.store.write(lambda con: _delete(con, ids)).result()
        if ids["trace"]:  # a cached verdict may quote them, and does not say whose it is
            clear_cache(self.collector.options.folder.path)
        log.info("Erased %d traces.", len(ids["trace"]))
        if subjects.compact:
            try:
                self.store.compact()
            except Unavailable as error:
                raise Conflict(
                    f"The rows are erased, but their bytes are still in the file. {error} "
                    "Run `otel-evals compact` when that is mended."
                ) from error
        return erased

    def _named(self, subjects: Subjects) -> Ids:
        masker = self.collector.part(Ingest).masker  # an id may be stored as its pseudonym
        return {
            "trace": set(subjects.trace_ids),
            "session": {*subjects.session_ids, *map(masker.pseudonym, subjects.session_ids)},
            "user": {*subjects.user_ids, *map(masker.pseudonym, subjects.user_ids)},
        }


def _delete(con: DuckDBPyConnection, ids: Ids) -> Counter[str]:
    with registered(con, "erased", table_of(ids)):
        return sum((delete(con, *rows) for rows in STORED_ROWS.items()), Counter[str]())
