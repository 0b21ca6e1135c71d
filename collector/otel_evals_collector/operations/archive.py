"""Copying what arrives into the Parquet archive, once, whenever the collector may crash.

The end of each batch commits before its files are written, and the files are named for it. So a
batch that a crash cut short is found, discarded and written again.
"""

import asyncio
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import pyarrow as pa
from prometheus_client import Counter

from otel_evals.errors import InvalidInput, OtelEvalsError, Unavailable
from otel_evals_collector.collector import Collector, Part
from otel_evals_collector.config import Config
from otel_evals_collector.operations.archive_layout import RELATIONS
from otel_evals_collector.section import Fault
from otel_evals_collector.store.batches import tables_of
from otel_evals_collector.store.queries import Params

if TYPE_CHECKING:
    from otel_evals_collector.operations.archive_files import ArchiveFiles

ROWS_A_BATCH = 100_000
BYTES_A_FILE = 48 << 20
ARCHIVED = Counter("otel_evals_archived_rows", "Rows written to the archive", ["relation"])


class Archiver(Part):
    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self.writing = threading.Lock()  # held while files are written, here or by an erasure
        self._last_run = -float("inf")

    def check(self, config: Config) -> Iterator[Fault]:
        try:
            _files(config)
        except (OSError, pa.ArrowException) as error:
            yield Fault(("archive", "path"), str(error))

    async def start(self) -> None:
        self.repeat(self._run_if_due, every_s=0.1)

    async def stop(self) -> None:
        await super().stop()
        if self.collector.config.archive and not self.collector.options.local:
            with suppress(OtelEvalsError):  # the next start carries on
                await asyncio.to_thread(self._run, time.monotonic() + 10)

    def hurry(self) -> None:
        """Write now, not at the next interval: retention is waiting for the space."""
        self._last_run = -float("inf")

    def files(self) -> "ArchiveFiles | None":
        return _files(self.collector.config)

    def archived(self) -> dict[str, int]:
        """For each table, the `seq` up to which it is archived. Empty with no archive."""
        names = RELATIONS if self.collector.config.archive else {}
        return {name: self.store.position(f"archive:{name}") for name in names}

    def query(self, sql: str, params: Params) -> pa.Table:
        files = self.files()
        if files is None:
            raise InvalidInput("The collector's config has no `archive:` section.")
        with files.opened(self.store) as con:
            return self.store.queries.run(con, sql, params)

    async def _run_if_due(self) -> None:
        archive = self.collector.config.archive
        if archive and time.monotonic() > self._last_run + archive.every.total_seconds():
            self._last_run = time.monotonic()
            if not await asyncio.to_thread(self._run, time.monotonic() + 2):
                self.hurry()

    def _run(self, deadline: float) -> bool:
        """Archive what is here now. False if the deadline came first."""
        self.store.settle()
        try:
            with self.writing:
                files = self.files()
                behind = list(RELATIONS)
                while files and behind and time.monotonic() < deadline:
                    behind = [name for name in behind if self._batch(files, name)]
        except (OSError, pa.ArrowException) as error:
            raise Unavailable(f"The archive cannot be written: {error}") from error
        return not behind

    def _batch(self, files: "ArchiveFiles", name: str) -> bool:
        """Write the table's next batch. True if more may be waiting."""
        store, relation = self.store, RELATIONS[name]
        after, upto = store.position(f"archive:{name}"), store.position(f"archive:{name}:goal")
        more = cut_short = upto > after
        if not cut_short:
            upto, count = store.next_batch(name, after, ROWS_A_BATCH)
            if not count:
                return False
            more = count == ROWS_A_BATCH
            store.advance(f"archive:{name}:goal", upto)
        prefix = f"{self._collector_id():012x}-{upto}"
        if cut_short:
            files.discard(name, prefix)
        with store.cursor() as con:
            day = f"strftime({relation.time}, '%Y-%m-%d')"
            days = con.execute(
                f"SELECT DISTINCT {day} FROM stored.{name} WHERE seq > {after} AND seq <= {upto}"
            ).fetchall()
            for (date,) in days:
                rows = con.sql(f"FROM ({relation.select(after, upto)}) WHERE {day} = '{date}'")
                for part, table in enumerate(tables_of(rows.to_arrow_reader(2048), BYTES_A_FILE)):
                    files.put(files.path_of(name, date, f"{prefix}-{part}"), table)
                    ARCHIVED.labels(name).inc(table.num_rows)
        store.advance(f"archive:{name}", upto)
        return more

    def _collector_id(self) -> int:
        if not self.store.position("archive:collector"):
            self.store.advance("archive:collector", secrets.randbits(47) + 1)
        return self.store.position("archive:collector")


def _files(config: Config) -> "ArchiveFiles | None":
    if config.archive is None:
        return None
    from otel_evals_collector.operations.archive_files import ArchiveFiles

    return ArchiveFiles(config.archive.path, config.folder)
