"""`POST /api/sql`: users' queries, answered as JSON or Arrow. `GET /api/schema`: what is there."""

from typing import Any

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from otel_evals.errors import InvalidInput
from otel_evals.query import ARROW_STREAM, QueryResult
from otel_evals_collector.collector import Part
from otel_evals_collector.operations.archive import Archiver
from otel_evals_collector.schema_docs import relations
from otel_evals_collector.server.http import json_response, read_json, route


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")

    sql: str = Field(max_length=1 << 20)
    params: list[Any] | dict[str, Any] | None = None
    archive: bool = False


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
        table = source.query(query.sql, query.params)
        if as_arrow:
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as stream:
                stream.write_table(table)
            return Response(memoryview(sink.getvalue()).cast("B"), media_type=ARROW_STREAM)
        result = QueryResult(table)
        try:
            return json_response({"columns": result.columns, "rows": result.rows})
        except (OverflowError, ValueError, TypeError) as error:
            raise InvalidInput(
                f"A value has no JSON form ({error}). Cast it to VARCHAR."
            ) from error
