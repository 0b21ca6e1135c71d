"""Opening the DuckDB file with the settings that the collector relies on."""

import os
from pathlib import Path

import duckdb
from duckdb import DuckDBPyConnection

from otel_evals.errors import ConfigError
from otel_evals_collector.store import migrations

# A checkpoint rewrites the last, partly filled row group, and fetching one row decompresses its
# neighbours. Both are cheaper with groups well under DuckDB's usual 122,880 rows.
ROW_GROUP_SIZE = 16384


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


class Database:
    def __init__(self, path: Path, memory_mb: int) -> None:
        self.path = path
        self._wal = path.with_name(path.name + ".wal")
        self._memory_mb = memory_mb
        self.spill_folder = path.with_name("spill")
        try:
            if path.exists():
                with self._attached("READ_ONLY") as con:
                    migrations.version_of(con)
            self._root = self._opened()
        except duckdb.Error as error:
            raise ConfigError(_explained(path, error)) from error
        # Closing any descriptor of a file drops the process's locks on it, DuckDB's included.
        # So whoever reads the raw bytes uses this one, which stays open.
        self.descriptor = os.open(path, os.O_RDONLY)

    def cursor(self) -> DuckDBPyConnection:
        cursor = self._root.cursor()
        cursor.execute("USE evals")
        return cursor

    def wal_bytes(self) -> int:
        try:
            return self._wal.stat().st_size
        except FileNotFoundError:
            return 0

    def reopen(self) -> None:
        """After a failed write DuckDB refuses everything until the file is opened again."""
        self._root.close()
        self._root = self._opened()

    def close(self) -> None:
        self._root.close()
        os.close(self.descriptor)

    def _opened(self) -> DuckDBPyConnection:
        con = self._attached(f"ROW_GROUP_SIZE {ROW_GROUP_SIZE}, STORAGE_VERSION 'v2.0.0'")
        seal(con)
        migrations.migrate(con)
        return con

    def _attached(self, options: str) -> DuckDBPyConnection:
        con = engine(self._memory_mb, self.spill_folder)
        literal = str(self.path).replace("'", "''")
        con.execute(f"ATTACH '{literal}' AS evals ({options}); USE evals")
        return con


def _explained(path: Path, error: duckdb.Error) -> str:
    if "lock" in str(error).lower():
        return f"Another program has {path} open. Close it, then try again. ({error})"
    return f"Cannot open {path}: {error}"
