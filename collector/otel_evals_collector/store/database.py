"""Opening the DuckDB file with the settings that the collector relies on."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from otel_evals.errors import ConfigError, Unavailable
from otel_evals_collector.store import migrations

# A checkpoint rewrites the last, partly filled row group, and fetching one row decompresses its
# neighbours. Both are cheaper with groups well under DuckDB's usual 122,880 rows.
ROW_GROUP_SIZE = 8192
FORMAT = f"ROW_GROUP_SIZE {ROW_GROUP_SIZE}"
# A quarter of the usual block wastes less at the end of each column's part of a row group.
NEW_FORMAT = f"{FORMAT}, BLOCK_SIZE 65536, STORAGE_VERSION 'v2.0.0'"
READERS_GRACE_S = 5
_COMPANIONS = ("", ".wal", ".wal.checkpoint", ".wal.recovery")


def engine(memory_mb: int, spill: Path) -> DuckDBPyConnection:
    """An empty DuckDB that downloads nothing and sees no Python variable."""
    con = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "python_enable_replacements": False,
            "memory_limit": f"{memory_mb}MiB",
            "temp_directory": str(spill),
            "max_temp_directory_size": "8GiB",
            "allocator_flush_threshold": "16MiB",
            "allocator_bulk_deallocation_flush_threshold": "32MiB",
            # The writer decides when to checkpoint, so that a backup can hold checkpoints off.
            "checkpoint_threshold": "1TB",
        }
    )
    con.execute("SET GLOBAL TimeZone = 'UTC'")
    return con


def seal(con: DuckDBPyConnection) -> None:
    """From now on no SQL on this engine reaches a file, an extension or a setting."""
    con.execute("SET enable_external_access = false; SET lock_configuration = true")


def used_bytes(con: DuckDBPyConnection) -> int:
    """The part of the file that holds data. The rest is filled before the file grows."""
    [(used,)] = con.execute(
        "SELECT used_blocks * block_size FROM pragma_database_size() WHERE database_name = 'evals'"
    ).fetchall()
    return int(used)


class Database:
    def __init__(self, path: Path, memory_mb: int) -> None:
        self.path = path
        self._wal = path.with_name(path.name + ".wal")
        self._draft = path.with_name("compacting.duckdb")
        self._memory_mb = memory_mb
        self.spill_folder = path.with_name("spill")
        self._turns = threading.Condition()  # guards the two below
        self._readers = 0
        self._swapping = False
        self._discard_draft()
        try:
            if path.exists():
                with self._attached("READ_ONLY") as con:
                    migrations.version_of(con)
            self._open()
        except duckdb.Error as error:
            raise ConfigError(_explained(path, error)) from error

    def cursor(self) -> DuckDBPyConnection:
        cursor = self._root.cursor()
        cursor.execute("USE evals")
        return cursor

    @contextmanager
    def reading(self) -> Iterator[DuckDBPyConnection]:
        """A cursor that a compaction waits for, before it swaps the file."""
        with self._turns:
            self._turns.wait_for(lambda: not self._swapping)
            self._readers += 1
        try:
            try:
                cursor = self.cursor()
            except duckdb.Error as error:
                raise Unavailable(f"The database is recovering: {error}") from error
            with cursor:
                yield cursor
        finally:
            with self._turns:
                self._readers -= 1
                self._turns.notify_all()

    def wal_bytes(self) -> int:
        try:
            return self._wal.stat().st_size
        except FileNotFoundError:
            return 0

    def compact(self) -> None:
        """Replace the file by a fresh copy of its rows. Nothing else may write meanwhile.

        A deleted row's bytes stay in a DuckDB file until their block happens to be used again.
        """
        try:
            with self.cursor() as con:
                con.execute(f"ATTACH {_quoted(self._draft)} AS draft ({NEW_FORMAT})")
                try:
                    con.execute("COPY FROM DATABASE evals TO draft; CHECKPOINT draft")
                finally:
                    con.execute("DETACH draft")
            with self._turns:
                self._swapping = True
                self._turns.wait_for(lambda: not self._readers, READERS_GRACE_S)
            self.close()
            try:
                if not self.wal_bytes():  # a log that is left over belongs to the old file
                    self._draft.replace(self.path)
                    _sync(self.path.parent)
            finally:
                self._open()
            if self._draft.exists():
                raise Unavailable("The database could not be closed cleanly. Try again.")
        finally:
            self._discard_draft()
            with self._turns:
                self._swapping = False
                self._turns.notify_all()

    def reopen(self) -> None:
        """After a failed write DuckDB refuses everything until the file is opened again."""
        self.close()
        self._open()

    def close(self) -> None:
        self._root.close()
        self.raw.close()

    def _open(self) -> None:
        con = self._attached(FORMAT if self.path.exists() else NEW_FORMAT)
        draft = [str(self._draft) + suffix for suffix in _COMPANIONS]
        con.execute("SET allowed_paths = ?", [draft])
        seal(con)
        migrations.migrate(con)
        self._root = con
        # Closing any descriptor of a file drops the process's locks on it, DuckDB's included.
        # So whoever reads the raw bytes uses this one, which stays open.
        self.raw = self.path.open("rb", buffering=0)

    def _attached(self, options: str) -> DuckDBPyConnection:
        con = engine(self._memory_mb, self.spill_folder)
        con.execute(f"ATTACH {_quoted(self.path)} AS evals ({options}); USE evals")
        return con

    def _discard_draft(self) -> None:
        for suffix in _COMPANIONS:
            Path(f"{self._draft}{suffix}").unlink(missing_ok=True)


def _quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _explained(path: Path, error: duckdb.Error) -> str:
    if "set lock on file" in str(error):
        return f"Another program has {path} open. Close it, then try again. ({error})"
    return f"Cannot open {path}: {error}"
