"""The archive's Parquet files: where they lie, and SQL over them under the usual names.

A file is `RELATION/day=YYYY-MM-DD/COLLECTOR-VERSION-N.parquet`. A row that changed after it was
archived, such as a trace that got a late span, is archived again; `archive_version` tells which
copy is the latest, and the relations here show only that one.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset
import pyarrow.fs
import pyarrow.parquet
from duckdb import DuckDBPyConnection

from otel_evals.errors import Unavailable
from otel_evals_collector.operations.archive_layout import DERIVED_VIEWS, RELATIONS, STREAM_COLUMNS
from otel_evals_collector.store import Store, database


class ArchiveFiles:
    def __init__(self, path: str, folder: Path) -> None:
        location = path if "://" in path else str(folder / Path(path).expanduser())
        self._fs, self._root = pyarrow.fs.FileSystem.from_uri(location)
        self._is_local = isinstance(self._fs, pyarrow.fs.LocalFileSystem)

    def path_of(self, relation: str, day: str, name: str) -> str:
        return f"{self._root}/{relation}/day={day}/{name}.parquet"

    def put(self, path: str, rows: pa.Table) -> None:
        """The file appears whole or not at all, and replaces one of the same name."""
        content = pa.BufferOutputStream()
        pyarrow.parquet.write_table(rows, content, compression="zstd", row_group_size=16384)
        if not self._is_local:
            with self._fs.open_output_stream(path) as out:
                out.write(content.getvalue())
            return
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{target.stem}.part")
        with draft.open("wb") as out:
            out.write(content.getvalue())
            out.flush()
            os.fsync(out.fileno())
        draft.replace(target)

    def discard(self, relation: str, prefix: str) -> None:
        """Remove what a batch wrote before it was cut short."""
        for path in self._paths(relation):
            if path.rpartition("/")[2].startswith(f"{prefix}-"):
                self._fs.delete_file(path)

    def erase(self, con: DuckDBPyConnection, conditions: Mapping[str, str]) -> int:
        """Write the files again, without the rows that meet their relation's condition."""
        erased = 0
        for relation, condition in conditions.items():
            for path in self._paths(relation):
                file = pyarrow.dataset.dataset(path, filesystem=self._fs)
                con.register("file", file)
                [(count,)] = con.sql(f"SELECT count(*) FROM file WHERE {condition}").fetchall()
                if count:
                    kept = con.sql(f"FROM file WHERE ({condition}) IS NOT TRUE")
                    self.put(path, kept.to_arrow_table())
                    erased += count
        return erased

    @contextmanager
    def opened(self, store: Store) -> Iterator[DuckDBPyConnection]:
        """A sealed engine of its own, in which the archived relations have their usual names."""
        spill = store.spill_folder / f"archive-{os.urandom(4).hex()}"
        spill.parent.mkdir(exist_ok=True)
        with database.engine(store.queries.limits.memory_mb, spill) as con:
            database.seal(con)
            con.execute("CREATE SCHEMA stored")
            for name, relation in RELATIONS.items():
                con.register(f"{name}_files", self._dataset(name, store))
                same = " AND ".join(
                    f"file.{c} IS NOT DISTINCT FROM latest.{c}" for c in relation.identity
                )
                con.execute(
                    f"CREATE VIEW stored.{name} AS"
                    " SELECT COLUMNS(lambda c: NOT starts_with(c, 'archive_')), NULL AS key"
                    f" FROM {name}_files file SEMI JOIN (SELECT {', '.join(relation.identity)},"
                    f" max(archive_version) AS archive_version FROM {name}_files GROUP BY ALL)"
                    f" latest ON {same} AND file.archive_version = latest.archive_version"
                )
            con.execute(
                f"CREATE VIEW spans AS SELECT * EXCLUDE (key, {STREAM_COLUMNS}) FROM stored.spans"
            )
            definitions = _view_definitions(store)
            for name in DERIVED_VIEWS:
                con.execute(definitions[name])
            yield con

    def _dataset(self, relation: str, store: Store) -> Any:
        # Today's columns: a file from before a column existed reads it as NULL.
        schema = store.read(RELATIONS[relation].select(0, 0) + " LIMIT 0").schema
        return pyarrow.dataset.dataset(self._paths(relation), schema, "parquet", self._fs)

    def _paths(self, relation: str) -> list[str]:
        selector = pyarrow.fs.FileSelector(f"{self._root}/{relation}", True, recursive=True)
        try:
            return [f.path for f in self._fs.get_file_info(selector) if f.extension == "parquet"]
        except OSError as error:
            raise Unavailable(f"The archive cannot be read: {error}") from error


def _view_definitions(store: Store) -> Mapping[str, str]:
    views = store.read("SELECT view_name, sql FROM duckdb_views() WHERE database_name = 'evals'")
    return {view["view_name"]: view["sql"] for view in views.to_pylist()}
