"""Read-only SQL over everything that the collector has stored."""

from __future__ import annotations

import base64
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from otel_evals import connection
from otel_evals.errors import InvalidInput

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
        return list(zip(*map(_values, self.columns, self._table.columns), strict=True))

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
        json={"sql": query, "arrow_params": _typed(params), "archive": archive},
        headers={"accept": ARROW_STREAM},
        timeout_s=None,  # the collector bounds a query's time
    )
    return QueryResult(pa.ipc.open_stream(response.content).read_all())


def arrow_stream(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return sink.getvalue()


def _values(name: str, column: pa.ChunkedArray) -> list[Any]:
    maps = "strict" if pa.types.is_map(column.type) else None
    try:
        return list(column.to_pylist(maps_as_pydicts=maps))
    except (OverflowError, ValueError, TypeError) as error:
        raise InvalidInput(
            f"The column {name} has a value that Python cannot hold ({error}). Cast it to VARCHAR."
        ) from error


def _typed(params: Params | None) -> str | None:
    """One row of Arrow. JSON would make text of a time, and NULL of an infinity."""
    if isinstance(params, str | bytes) or not isinstance(params, Collection | None):
        raise InvalidInput(f"A query's parameters are a list or a dict. Try [{params!r}].")
    row = {}
    for name, value in (
        params.items() if isinstance(params, Mapping) else enumerate(params or (), 1)
    ):
        try:
            row[str(name)] = pa.array([value])
        except (pa.ArrowException, OverflowError, UnicodeError) as error:
            raise InvalidInput(f"The parameter ${name} has no SQL type: {error}") from error
    return base64.b64encode(arrow_stream(pa.table(row))).decode() if row else None
