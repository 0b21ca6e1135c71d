"""Small steps that the SQL of datasets and experiments shares."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb
import orjson
import pyarrow as pa
from duckdb import DuckDBPyConnection

from otel_evals.datasets.values import decoded, encoded
from otel_evals.errors import InvalidInput

Record = dict[str, Any]

PAGE_ROWS = 50_000
PAGE_BYTES = 16 << 20
_JSON_FIELDS = ("metadata", "tags", "evaluators")


def arrow(con: DuckDBPyConnection, sql: str, *params: Any) -> pa.Table:
    return con.sql(sql, params=params).to_arrow_table()


def records(con: DuckDBPyConnection, sql: str, *params: Any) -> list[Record]:
    found: list[Record] = arrow(con, sql, *params).to_pylist()
    for record in found:
        record |= {name: decoded(record[name]) for name in _JSON_FIELDS if name in record}
    return found


def value(con: DuckDBPyConnection, sql: str, *params: Any) -> Any:
    """The first value of the first row, if there is one."""
    rows = con.execute(sql, params).fetchall()
    return rows[0][0] if rows else None


def add(con: DuckDBPyConnection, table: str, **fields: Any) -> None:
    con.execute(
        f"INSERT INTO stored.{table} ({', '.join(fields)}, created_at)"
        f" VALUES ({'?, ' * len(fields)}now())",
        [_stored(name, field) for name, field in fields.items()],
    )


def update(con: DuckDBPyConnection, kind: str, id_: str, **fields: Any) -> None:
    """Set the fields of a dataset or an experiment that are not None."""
    if given := {name: _stored(name, field) for name, field in fields.items() if field is not None}:
        changes = ", ".join(f"{name} = ?" for name in given)
        con.execute(
            f"UPDATE stored.{kind}s SET {changes} WHERE {kind}_id = ?", [*given.values(), id_]
        )


def page_end(con: DuckDBPyConnection, sizes: str, *params: Any) -> tuple[int, int | None]:
    """The last position of a page of the rows `(position, size)`, and where the next starts."""
    [(last, is_full)] = con.execute(
        f"SELECT max(position) FILTER (before < {PAGE_BYTES}),"
        f" count(*) = {PAGE_ROWS} OR max(before) >= {PAGE_BYTES}"
        " FROM (SELECT position, sum(size) OVER (ORDER BY position) - size AS before"
        f" FROM ({sizes} ORDER BY position LIMIT {PAGE_ROWS}))",
        params,
    ).fetchall()
    return last or 0, last if is_full else None


def json_rows(table: pa.Table, json_columns: Sequence[str]) -> list[tuple[Any, ...]]:
    """Rows to answer with, in which stored JSON is passed on without being parsed."""
    columns = [
        [text and orjson.Fragment(text) for text in table[name].to_pylist()]
        if name in json_columns
        else table[name].to_pylist()
        for name in table.column_names
    ]
    return list(zip(*columns, strict=True))


@contextmanager
def refusing_bad_rows() -> Iterator[None]:
    try:
        yield
    except (duckdb.ConversionException, pa.ArrowException, OverflowError) as error:
        raise InvalidInput(f"A row is not valid: {str(error).splitlines()[0][:300]}") from error


def _stored(name: str, field: Any) -> Any:
    return encoded(field).decode() if name in _JSON_FIELDS else field
