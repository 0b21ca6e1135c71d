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
from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

SEARCH_MARGIN_US = 2_000_000
REMEMBERED_ROWS = 65_536


def key_of(text: str) -> str:
    """SQL for a hash that no release changes. It is `md5_number_lower`, only quicker."""
    return f"(md5_number({text}) >> 64)::UBIGINT"


@dataclass(frozen=True)
class Shape:
    identity: tuple[str, ...]
    time: str

    @property
    def key(self) -> str:
        return key_of(f"concat_ws(' ', {', '.join(self.identity)})")


SHAPES = {
    "spans": Shape(("trace_id", "span_id"), "start_time"),
    "chunks": Shape(("trace_id", "span_id", "chunk_index"), "start_time"),
    "logs": Shape(("digest",), "time"),
    "scores": Shape(("trace_id", "span_id", "rule", "name", "source", "created_at"), "created_at"),
}


@contextmanager
def registered(con: DuckDBPyConnection, name: str, rows: pa.Table) -> Iterator[None]:
    """Let SQL on `con` read `rows` under `name`."""
    con.register(name, rows)
    yield
    # Not on failure: the transaction is lost by then, and its rollback drops the name.
    con.unregister(name)


def near(column: str, earliest_us: int, latest_us: int) -> str:
    """SQL for the times at which a row may be that is the same as one between these two."""
    return (
        f"{column} BETWEEN make_timestamptz({earliest_us - SEARCH_MARGIN_US})"
        f" AND make_timestamptz({latest_us + SEARCH_MARGIN_US})"
    )


class _Recent:
    """The rows that a table was given lately, which mostly prove without SQL that a row is new.

    Every other stored row's time is at most `_horizon`. A row that was remembered but never
    committed only costs a search.
    """

    def __init__(self, con: DuckDBPyConnection, table: str) -> None:
        self._shape = SHAPES[table]
        [(latest,)] = con.execute(
            f"SELECT epoch_us(max({self._shape.time})) FROM stored.{table} WHERE key IS NOT NULL"
        ).fetchall()
        self._horizon: int = latest or 0
        self._older: set[int] = set()
        self._newer: set[int] = set()
        self._older_latest = self._newer_latest = self._horizon

    def all_new(self, rows: pa.Table) -> bool:
        """Remember the rows. False means that the table has to be searched."""
        columns = (_values(rows[column]) for column in self._shape.identity)
        hashes, times = set(map(hash, zip(*columns, strict=True))), _values(rows[self._shape.time])
        new = (
            len(hashes) == rows.num_rows
            and min(times) > self._horizon + SEARCH_MARGIN_US
            and hashes.isdisjoint(self._newer)
            and hashes.isdisjoint(self._older)
        )
        self._newer |= hashes
        self._newer_latest = max(self._newer_latest, max(times))
        if len(self._newer) > REMEMBERED_ROWS:
            self._horizon, self._older_latest = self._older_latest, self._newer_latest
            self._older, self._newer = self._newer, set()
        return new


class Inserter:
    """Used on the writer's thread only."""

    def __init__(self, con: DuckDBPyConnection) -> None:
        newest = " UNION ALL ".join(
            f"SELECT max(seq) FROM stored.{table}" for table in [*SHAPES, "cursors"]
        )
        self.last_seq: int = max(seq or 0 for (seq,) in con.execute(newest).fetchall())
        self.newest = dict.fromkeys(SHAPES, self.last_seq)
        self._recent: dict[str, _Recent] = {}

    def insert(self, con: DuckDBPyConnection, table: str, rows: pa.Table, once: bool) -> pa.Table:
        shape = SHAPES[table]
        if once and rows.num_rows:
            if table not in self._recent:
                self._recent[table] = _Recent(con, table)
            if not self._recent[table].all_new(rows):
                rows = _unseen(con, table, shape, rows)
        if rows.num_rows:
            first = max(self.last_seq + 1, time.time_ns() // 1000)
            self.last_seq = self.newest[table] = first + rows.num_rows - 1
            numbered = rows.append_column("seq", pa.arange(first, self.last_seq + 1))
            key = shape.key if once else "NULL"
            with registered(con, "batch", numbered):
                con.execute(f"INSERT INTO stored.{table} BY NAME SELECT *, {key} AS key FROM batch")
        return rows


def _values(column: pa.ChunkedArray) -> list[Any]:
    is_time = pa.types.is_timestamp(column.type)
    return (column.cast(pa.int64()) if is_time else column).to_pylist()  # type: ignore[no-any-return]


def _unseen(con: DuckDBPyConnection, table: str, shape: Shape, rows: pa.Table) -> pa.Table:
    narrow = rows.select(list(dict.fromkeys([*shape.identity, shape.time])))
    times = _values(narrow[shape.time])
    close = near(shape.time, min(times), max(times))
    identity = ", ".join(shape.identity)
    with registered(con, "batch", narrow.append_column("place", pa.arange(0, rows.num_rows))):
        # Most batches hold nothing twice, and integers alone show that.
        [(distinct, known)] = con.execute(
            f"WITH keys AS MATERIALIZED (SELECT {shape.key} AS key FROM batch)"
            " SELECT (SELECT count(DISTINCT key) FROM keys),"
            f" (SELECT count(*) FROM stored.{table} WHERE {close} AND key IN (FROM keys))"
        ).fetchall()
        if distinct == rows.num_rows and not known:
            return rows
        same = " AND ".join(f"new.{c} IS NOT DISTINCT FROM old.{c}" for c in shape.identity)
        places = con.sql(
            f"SELECT min(place) AS place FROM batch new ANTI JOIN (SELECT {identity}"
            f" FROM stored.{table} WHERE {close} AND key IN (SELECT {shape.key} FROM batch)) old"
            f" ON {same} GROUP BY {identity} ORDER BY place"
        ).to_arrow_table()
    return rows.take(places["place"])
