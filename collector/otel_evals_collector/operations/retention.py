"""Retention: whole traces go, oldest first, but not those that datasets and experiments need."""

import asyncio
import logging
import time
from collections import Counter

import prometheus_client
from duckdb import DuckDBPyConnection

from otel_evals.gateway.cache import clear_cache
from otel_evals_collector.collector import Collector, Part
from otel_evals_collector.config import Config
from otel_evals_collector.operations.archive import Archiver
from otel_evals_collector.operations.deletion import TRACE_TABLES, delete
from otel_evals_collector.store import traces
from otel_evals_collector.store.database import ROW_GROUP_SIZE, used_bytes

log = logging.getLogger(__name__)

TRACES_A_STEP = 100_000
LOG_SHARE = 0.05  # of the size limit, for the write-ahead log
FILE_SHARE = 0.75  # for the data and a checkpoint's copies; the rest absorbs what arrives meanwhile
REWRITTEN_GROUPS = 4  # a checkpoint writes about this many row groups anew before it frees the old
TRIM_TO = 0.8  # of the data that fits, so that trimming is occasional
DELETED = prometheus_client.Counter("otel_evals_retention_deleted", "Rows deleted", ["relation"])
SIZE = prometheus_client.Gauge("otel_evals_database_bytes", "The size of the database file")

SPARED = """
SELECT source_trace_id AS trace_id FROM stored.dataset_items WHERE source_trace_id IS NOT NULL
UNION ALL SELECT trace_id FROM stored.experiment_results WHERE trace_id IS NOT NULL
UNION ALL SELECT trace_id FROM stored.traces
    WHERE experiment_id IN (SELECT experiment_id FROM stored.experiments)
"""


class Retention(Part):
    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self._last_run = self._last_warned = -float("inf")
        SIZE.set_function(lambda: collector.options.folder.database.stat().st_size)

    def configure(self, config: Config) -> None:
        self._last_run = -float("inf")
        if size_mb := config.retention.max_size_mb:
            self.store.bound_size(int(size_mb * LOG_SHARE * 2**20), self._trim)
        else:
            self.store.bound_size(None, None)

    async def start(self) -> None:
        self.repeat(self._run_if_due, every_s=0.25)

    async def _run_if_due(self) -> None:
        retention = self.collector.config.retention
        due = time.monotonic() > self._last_run + retention.every.total_seconds()
        if due and (retention.max_age or retention.max_size_mb):
            self._last_run = time.monotonic()
            await asyncio.to_thread(self._run)

    def _run(self) -> None:
        for job in (self._expire, self._trim):
            while not self.collector.stopping.is_set() and self.store.write(job).result():
                self.store.checkpoint()
        if max_age := self.collector.config.retention.max_age:
            clear_cache(self.collector.options.folder.path, time.time() - max_age.total_seconds())

    def _expire(self, con: DuckDBPyConnection) -> bool:
        max_age = self.collector.config.retention.max_age
        if max_age is None:
            return False
        _settle(con)
        cutoff = time.time_ns() // 1000 - int(max_age.total_seconds() * 1e6)
        return self._delete(con, f"end_time < make_timestamptz({cutoff})", cutoff)

    def _trim(self, con: DuckDBPyConnection) -> bool:
        size_mb = self.collector.config.retention.max_size_mb
        if size_mb is None:
            return False
        _settle(con)  # each time, so that no heap of unsettled spans lands on a full file
        used, room = used_bytes(con), FILE_SHARE * size_mb * 2**20
        [(spans, slots)] = con.execute(
            "SELECT (SELECT count(*) FROM stored.spans), estimated_size FROM duckdb_tables()"
            " WHERE database_name = 'evals' AND table_name = 'spans'"
        ).fetchall()
        rewritten = used * min(1, REWRITTEN_GROUPS * ROW_GROUP_SIZE / max(spans, 1))
        fits = max(room / 2, room - rewritten)
        # Deleted rows that a checkpoint has yet to free are no reason to delete more.
        live = used * spans / slots if slots else used
        if used <= fits or live <= TRIM_TO * fits:
            return False
        [(cutoff,)] = con.execute(
            f"SELECT approx_quantile(seq, {1 - TRIM_TO * fits / live}) FROM ("
            " SELECT seq, trace_id FROM stored.spans"
            " UNION ALL SELECT seq, trace_id FROM stored.logs"
            " UNION ALL SELECT seq, trace_id FROM stored.chunks"
            f") ANTI JOIN ({SPARED}) USING (trace_id)"
        ).fetchall()
        self.collector.part(Archiver).hurry()
        if cutoff is not None and self._delete(con, f"seq <= {cutoff}", cutoff):
            return True
        if (cutoff is None or used > room) and time.monotonic() > self._last_warned + 60:
            self._last_warned = time.monotonic()
            log.warning(
                "What datasets and experiments refer to, or the archive lacks, fills the room "
                "under retention.max_size_mb. It is kept, and other traces go as they come."
            )
        return False

    def _delete(self, con: DuckDBPyConnection, old: str, cutoff_seq: int) -> bool:
        """Delete `old` traces and, once none is left, older rows that have no trace."""
        archived = self.collector.part(Archiver).archived()
        kept = SPARED + "".join(
            f" UNION ALL SELECT trace_id FROM stored.{table} WHERE seq > {seq}"
            for table, seq in archived.items()
        )
        con.execute(
            f"CREATE TEMP TABLE expired AS SELECT trace_id FROM stored.traces"
            f" ANTI JOIN ({kept}) USING (trace_id) WHERE {old} LIMIT {TRACES_A_STEP}"
        )
        deleted: Counter[str] = Counter()
        for table in TRACE_TABLES:
            deleted += delete(con, table, "trace_id IN (FROM expired)")
        con.execute("DROP TABLE expired")
        if deleted["traces"] < TRACES_A_STEP:
            for table in ("chunks", "logs", "scores"):
                upto = min(cutoff_seq, archived.get(table, cutoff_seq))
                deleted += delete(con, table, _strays(table, upto, kept))
        for table, count in deleted.items():
            DELETED.labels(table).inc(count)
        return bool(deleted)


def _settle(con: DuckDBPyConnection) -> None:
    while traces.catch_up(con):
        pass


def _strays(table: str, upto: int, kept: str) -> str:
    where = (
        f"rowid IN (SELECT place FROM (SELECT rowid AS place, trace_id FROM stored.{table}"
        f" WHERE seq <= {upto})"
        f" ANTI JOIN (SELECT trace_id FROM stored.traces UNION ALL {kept}) USING (trace_id))"
    )
    if table == "scores":  # those of a session or an experiment stay for as long as it does
        where += (
            " AND NOT EXISTS (FROM stored.traces t"
            " WHERE t.session_id = scores.session_id AND scores.trace_id IS NULL)"
            " AND NOT EXISTS (FROM stored.experiments e"
            " WHERE e.experiment_id = scores.experiment_id)"
        )
    return where
