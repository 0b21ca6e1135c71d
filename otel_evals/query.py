"""Read-only SQL over everything that the collector has stored."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from otel_evals import connection

if TYPE_CHECKING:
    import pandas

ARROW_STREAM = "application/vnd.apache.arrow.stream"

Params = Sequence[Any] | Mapping[str, Any]


class QueryResult:
    """A query's whole result. It iterates as its rows."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table
        self.columns: list[str] = table.column_names

    @cached_property
    def rows(self) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self._table.columns), strict=True))

    def dicts(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def arrow(self) -> pa.Table:
        return self._table

    def df(self) -> pandas.DataFrame:
        """Needs the `pandas` extra."""
        return self._table.to_pandas()

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.rows)

    def __len__(self) -> int:
        return int(self._table.num_rows)

    def __repr__(self) -> str:
        return f"<QueryResult: {len(self)} rows of {', '.join(self.columns)}>"


def sql(query: str, params: Params | None = None, *, archive: bool = False) -> QueryResult:
    """Run one SELECT. It sees what this process has traced so far.

        oe.sql("select name, duration_ms from spans where kind = ?", ["llm"]).rows

    With `archive=True` it reads the Parquet archive in the collector's config instead.
    """
    if tracing := sys.modules.get("otel_evals.tracing.runtime"):
        tracing.flush()
    response = connection.current().request(
        "POST",
        "/api/sql",
        json={"sql": query, "params": params, "archive": archive},
        headers={"accept": ARROW_STREAM},
        timeout_s=None,  # the collector bounds a query's time
    )
    return QueryResult(pa.ipc.open_stream(response.content).read_all())
