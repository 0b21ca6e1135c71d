"""The collector's one way to its data."""

import os
import re
import shutil
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from otel_evals.errors import InvalidInput, Unavailable
from otel_evals_collector.store import cursors, traces
from otel_evals_collector.store.database import Database, used_bytes
from otel_evals_collector.store.queries import Params, QueryLimits, QueryRunner, check
from otel_evals_collector.store.rows import Inserter
from otel_evals_collector.store.writer import CHECKPOINT_WAL_BYTES, Writer

T = TypeVar("T")
Item = TypeVar("Item")

RESERVED_DISK_BYTES = 32 << 20
_READS_TRACES = re.compile("traces|sessions", re.IGNORECASE)


class Store:
    """Every method may be called from any thread; those that return no future block."""

    def __init__(self, path: Path, limits: QueryLimits | None = None) -> None:
        self.queries = QueryRunner()
        self.queries.limits = limits or QueryLimits()
        self._database = Database(path, self.queries.limits.memory_mb)
        self.spill_folder = self._database.spill_folder
        with self._database.cursor() as con:
            self._inserter = Inserter(con)
        self._committed = dict(self._inserter.newest)
        self._settled = -1
        self._settling = threading.Lock()  # one catch-up at a time
        self._writer = Writer(self._database, self._on_commit, self.queries.cancel_all)

    # Writing

    def write(self, job: Callable[[DuckDBPyConnection], T]) -> Future[T]:
        """Run `job` in a transaction on the writer's thread. The future resolves once committed.

        A job shares its transaction, and runs again if a neighbour fails: it must do nothing but
        SQL on the connection, and must not wait for the store.
        """
        return self._writer.submit(lambda con, _: job(con))

    def write_together(
        self, work: Callable[[DuckDBPyConnection, list[Item]], T], item: Item
    ) -> Future[T]:
        """As `write`, but `work` runs once for all the items that are waiting with it.

        It may run while `traces` is being settled, so it must not delete traces.
        """
        return self._writer.submit(work, item, exclusive=False)

    def insert(
        self, con: DuckDBPyConnection, table: str, rows: pa.Table, *, once: bool = False
    ) -> pa.Table:
        """Inside a job, add rows by column name to spans, chunks, logs or scores.

        With `once`, rows that an earlier `once` stored are left out. Returns the rows added.
        """
        return self._inserter.insert(con, table, rows, once)

    def require_room(self, for_bytes: int = 0) -> None:
        """Refuse new data while the disk lacks the room to checkpoint what is already here."""
        free = shutil.disk_usage(self._database.path.parent).free
        if free < RESERVED_DISK_BYTES + self._database.wal_bytes() + for_bytes:
            raise Unavailable("The collector's disk is full.")

    def newest(self, table: str) -> int:
        """No committed row of `table` has a greater `seq`, and every later one will."""
        return self._committed[table]

    def settle(self) -> None:
        """Bring `traces` up to the spans committed so far."""
        goal = self.newest("spans")
        with self._settling, suppress(Unavailable):  # with a full disk, readers get what there is
            while self._settled < goal:
                self._settled = self._catch_up() or goal

    def _catch_up(self) -> int | None:
        """Beside the writer, so that ingest goes on. After a fault, by the writer, which mends."""
        with suppress(duckdb.Error), self._writer.exclusion, self.cursor() as con:
            con.begin()
            reached = traces.catch_up(con)
            con.commit()
            return reached
        return self.write(traces.catch_up).result()

    def checkpoint(self) -> None:
        """Move the log into the file, which frees the space of deleted rows."""
        with self._writer.checkpoints_allowed:
            self._writer.alone(self._writer.checkpoint).result()

    def compact(self) -> None:
        """Write the file anew, without a byte of what was deleted. Other writes wait meanwhile."""
        with self.cursor() as con:
            self.require_room(used_bytes(con))
        with self._writer.checkpoints_allowed:
            self._writer.alone(self._writer.compact).result()

    def bound_size(
        self, log_bytes: int | None, trim: Callable[[DuckDBPyConnection], bool] | None
    ) -> None:
        """Checkpoint by `log_bytes` at the latest, and then run the job `trim` before any other.

        It says whether it deleted anything. As writes wait for it, they cannot outrun it.
        """
        self._writer.checkpoint_wal_bytes = min(filter(None, (log_bytes, CHECKPOINT_WAL_BYTES)))
        self._writer.trim = trim

    # Reading

    def next_batch(self, table: str, after: int, rows: int) -> tuple[int, int]:
        """The `seq` at which the next rows of `table` end, and how many they are."""
        with self.cursor() as con:
            return cursors.next_batch(con, table, after, rows)

    def position(self, cursor: str) -> int:
        with self.cursor() as con:
            return cursors.get(con, cursor)

    def advance(self, cursor: str, seq: int) -> None:
        self.write(lambda con: cursors.put(con, cursor, seq)).result()

    def cursor(self) -> AbstractContextManager[DuckDBPyConnection]:
        """A connection for the collector's own reads."""
        return self._database.reading()

    def read(self, sql: str, params: Params = None) -> pa.Table:
        """Run the collector's own SQL. Anything that a user wrote goes through `query`."""
        with self._cursor_for(sql) as con:
            return con.sql(sql, params=params).to_arrow_table()

    def query(self, sql: str, params: Params = None) -> pa.Table:
        """Run SQL that holds a user's text: read-only, and bounded in time, rows and memory."""
        with self._cursor_for(sql) as con:
            return self.queries.run(con, sql, params)

    def validate(self, sql: str) -> None:
        """Raise `InvalidInput` if `query` would refuse this SQL, without running it."""
        with self.cursor() as con:
            try:
                check(con, sql)
                con.sql(sql)
            except duckdb.Error as error:
                raise InvalidInput(str(error).split("\n\n")[0].replace("\n", " ")) from error

    @contextmanager
    def snapshot(self) -> Iterator[tuple[int, int]]:
        """A descriptor and a size. Within the block those bytes are a whole database."""
        self.settle()
        with self._writer.checkpoints_allowed:
            self._writer.alone(self._writer.checkpoint).result()
            descriptor = self._database.raw.fileno()
            yield descriptor, os.fstat(descriptor).st_size

    @property
    def healthy(self) -> bool:
        return self._writer.healthy

    def close(self) -> None:
        self.queries.cancel_all()
        self.settle()
        self._writer.close()
        self._database.close()

    def _cursor_for(self, sql: str) -> AbstractContextManager[DuckDBPyConnection]:
        if _READS_TRACES.search(sql):
            self.settle()
        return self.cursor()

    def _on_commit(self) -> None:
        self._committed = dict(self._inserter.newest)
