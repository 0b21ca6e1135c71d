"""Inserting batches of rows: in order, and each row once.

`seq` orders the rows of all these tables by arrival. It is the time of the insert in microseconds
since 1970, pushed forward where needed to stay unique. Rows commit in `seq` order, so a reader
that remembers the last `seq` it saw misses nothing. A row that changes is inserted anew.

`key` is a hash of the row's identity. A row sent twice has the same time, so only the keys near
that time are searched, and the cost of the check does not grow with the table.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa
from duckdb import DuckDBPyConnection

SEARCH_MARGIN_US = 2_000_000


@dataclass(frozen=True)
class Shape:
    identity: tuple[str, ...]
    time: str

    @property
    def key(self) -> str:
        return f"md5_number_lower(concat_ws(' ', {', '.join(self.identity)}))"


SHAPES = {
    "spans": Shape(("trace_id", "span_id"), "start_time"),
    "chunks": Shape(("trace_id", "span_id", "chunk_index"), "start_time"),
    "logs": Shape(("digest",), "time"),
    "scores": Shape(("trace_id", "span_id", "name", "source", "created_at"), "created_at"),
}


@contextmanager
def registered(con: DuckDBPyConnection, name: str, rows: pa.Table) -> Iterator[None]:
    """Let SQL on `con` read `rows` under `name`."""
    con.register(name, rows)
    yield
    # Not on failure: the transaction is lost by then, and its rollback drops the name.
    con.unregister(name)


class Inserter:
    """Used on the writer's thread only."""

    def __init__(self, con: DuckDBPyConnection) -> None:
        newest = " UNION ALL ".join(
            f"SELECT max(seq) FROM stored.{table}" for table in [*SHAPES, "cursors"]
        )
        self.last_seq: int = max(seq or 0 for (seq,) in con.execute(newest).fetchall())
        self.newest = dict.fromkeys(SHAPES, self.last_seq)

    def insert(self, con: DuckDBPyConnection, table: str, rows: pa.Table, once: bool) -> pa.Table:
        shape = SHAPES[table]
        if once and rows.num_rows:
            rows = _unseen(con, table, shape, rows)
        if rows.num_rows:
            first = max(self.last_seq + 1, time.time_ns() // 1000)
            self.last_seq = self.newest[table] = first + rows.num_rows - 1
            numbered = rows.append_column("seq", pa.arange(first, self.last_seq + 1))
            key = shape.key if once else "NULL"
            with registered(con, "batch", numbered):
                con.execute(f"INSERT INTO stored.{table} BY NAME SELECT *, {key} AS key FROM batch")
        return rows


def _unseen(con: DuckDBPyConnection, table: str, shape: Shape, rows: pa.Table) -> pa.Table:
    narrow = rows.select(list(dict.fromkeys([*shape.identity, shape.time])))
    times = narrow[shape.time].cast(pa.int64()).to_pylist()
    near = (
        f"{shape.time} BETWEEN make_timestamptz({min(times) - SEARCH_MARGIN_US})"
        f" AND make_timestamptz({max(times) + SEARCH_MARGIN_US})"
    )
    identity = ", ".join(shape.identity)
    with registered(con, "batch", narrow.append_column("place", pa.arange(0, rows.num_rows))):
        # Most batches hold nothing twice, and integers alone show that.
        [(distinct, known)] = con.execute(
            f"WITH keys AS MATERIALIZED (SELECT {shape.key} AS key FROM batch)"
            " SELECT (SELECT count(DISTINCT key) FROM keys),"
            f" (SELECT count(*) FROM stored.{table} WHERE {near} AND key IN (FROM keys))"
        ).fetchall()
        if distinct == rows.num_rows and not known:
            return rows
        same = " AND ".join(f"new.{c} IS NOT DISTINCT FROM old.{c}" for c in shape.identity)
        places = con.sql(
            f"SELECT min(place) AS place FROM batch new ANTI JOIN (SELECT {identity}"
            f" FROM stored.{table} WHERE {near} AND key IN (SELECT {shape.key} FROM batch)) old"
            f" ON {same} GROUP BY {identity} ORDER BY place"
        ).to_arrow_table()
    return rows.take(places["place"])
