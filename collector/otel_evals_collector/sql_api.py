"""`POST /api/sql`: users' queries, answered as JSON or Arrow. `GET /api/schema`: what is there."""

from typing import Any

import pyarrow as pa
from pydantic import Base64Bytes, BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from otel_evals.errors import InvalidInput
from otel_evals.query import ARROW_STREAM, QueryResult, arrow_stream
from otel_evals_collector.collector import Part
from otel_evals_collector.operations.archive import Archiver
from otel_evals_collector.schema_docs import relations
from otel_evals_collector.server.http import json_response, read_json, route
from otel_evals_collector.store.queries import Params


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sql: str = Field(max_length=1 << 20)
    params: list[Any] | dict[str, Any] | None = None
    arrow_params: Base64Bytes | None = None  # one row, which keeps the types that JSON lacks
    archive: bool = False

    def values(self) -> Params:
        if self.arrow_params is None:
            return self.params
        try:
            row = pa.ipc.open_stream(self.arrow_params).read_all()
            row.validate(full=True)
            [named] = QueryResult(row).dicts()
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InvalidInput(f"arrow_params is not one row of Arrow: {error}") from error
        return named


class SqlApi(Part):
    def routes(self) -> list[BaseRoute]:
        return [
            route("POST", "/api/sql", self._sql, "read"),
            route("GET", "/api/schema", lambda _: relations(self.store), "read"),
        ]

    async def _sql(self, request: Request) -> Response:
        query = await read_json(request, Query)
        as_arrow = "arrow" in request.headers.get("accept", "")
        return await run_in_threadpool(self._answer, query, as_arrow)

    def _answer(self, query: Query, as_arrow: bool) -> Response:
        source = self.collector.part(Archiver) if query.archive else self.store
        table = source.query(query.sql, query.values())
        if as_arrow:
            return Response(memoryview(arrow_stream(table)).cast("B"), media_type=ARROW_STREAM)
        result = QueryResult(table)
        return json_response({"columns": result.columns, "rows": result.rows})
