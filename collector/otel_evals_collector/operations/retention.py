"""Retention: whole traces go, oldest first, but for those that datasets and experiments refer to."""

import asyncio
import logging
import time
from collections import Counter

import prometheus_client
from duckdb import DuckDBPyConnection

from otel_evals_collector.collector import Collector, Part
from otel_evals_collector.config import Config
from otel_evals_collector.operations.archive import Archiver
from otel_evals_collector.operations.deletion import TRACE_TABLES, delete

log = logging.getLogger(__name__)

TRACES_A_STEP = 100_000
# A checkpoint needs room for new blocks before it frees the old, so the data aims well below the
# limit, and the log gets a share of it too.
TRIM_ABOVE, TRIM_TO, LOG_SHARE = 0.6, 0.45, 0.1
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
        self._age_checked = -float("inf")
        self._stuck_until = 0.0
        SIZE.set_function(lambda: collector.options.folder.database.stat().st_size)

    def configure(self, config: Config) -> None:
        size_mb = config.retention.max_size_mb
        self.store.limit_log(int(size_mb * LOG_SHARE * 2**20) if size_mb else None)

    async def start(self) -> None:
        self.repeat(self._step, every_s=0.25)

    async def _step(self) -> None:
        retention, now = self.collector.config.retention, time.monotonic()
        if retention.max_age and now > self._age_checked + retention.every.total_seconds():
            self._age_checked = now
            cutoff = time.time_ns() // 1000 - int(retention.max_age.total_seconds() * 1e6)
            await asyncio.to_thread(self._expire, cutoff, f"end_time < make_timestamptz({cutoff})")
        if retention.max_size_mb and now > self._stuck_until:
            await asyncio.to_thread(self._trim, retention.max_size_mb << 20)

    def _trim(self, limit: int) -> None:
        used = self.store.used_bytes()
        if used <= limit * TRIM_ABOVE:
            return
        share = 1 - limit * TRIM_TO / used
        [cutoff] = self.store.read(
            f"SELECT quantile_disc(seq, {share}) AS seq FROM (SELECT seq, trace_id FROM stored.spans"
            " UNION ALL SELECT seq, trace_id FROM stored.logs"
            f" UNION ALL SELECT seq, trace_id FROM stored.chunks) ANTI JOIN ({SPARED}) USING (trace_id)"
        )["seq"].to_pylist()
        if cutoff is None or not self._expire(cutoff, f"seq <= {cutoff}"):
            self._stuck_until = time.monotonic() + 10
            if used > limit:
                log.warning(
                    "The database is over retention.max_size_mb, and nothing more may be deleted: "
                    "the rest belongs to datasets and experiments, or is not archived yet."
                )

    def _expire(self, cutoff_seq: int, old: str) -> bool:
        """Delete the `old` traces, and rows with no trace that came before `cutoff_seq`."""
        self.store.settle()
        archived = self.collector.part(Archiver).archived()
        total: Counter[str] = Counter()
        while not self.collector.stopping.is_set():
            step = self.store.write(lambda con: _step(con, old, cutoff_seq, archived)).result()
            total += step
            if step["traces"] < TRACES_A_STEP:
                break
        for table, count in total.items():
            DELETED.labels(table).inc(count)
        if total:
            self.store.checkpoint()
        return bool(total)


def _step(
    con: DuckDBPyConnection, old: str, cutoff_seq: int, archived: dict[str, int]
) -> Counter[str]:
    # A trace with a row that the archive, or the traces table, has yet to take in must wait.
    settled = "(SELECT coalesce(max(seq), 0) FROM stored.cursors WHERE name = 'traces')"
    waiting = [f"SELECT trace_id FROM stored.spans WHERE seq > {settled}"] + [
        f"SELECT trace_id FROM stored.{table} WHERE seq > {seq}" for table, seq in archived.items()
    ]
    kept = " UNION ALL ".join([SPARED, *waiting])
    con.execute(
        "CREATE TEMP TABLE expired AS SELECT trace_id, session_id FROM stored.traces"
        f" ANTI JOIN ({kept}) USING (trace_id) WHERE {old} LIMIT {TRACES_A_STEP}"
    )
    deleted: Counter[str] = Counter()
    for table in TRACE_TABLES:
        deleted += delete(con, table, "trace_id IN (SELECT trace_id FROM expired)")
    con.execute("DROP TABLE expired")
    if deleted["traces"] < TRACES_A_STEP:
        for table in ("chunks", "logs", "scores"):
            strays = (
                f"SELECT place FROM (SELECT rowid AS place, trace_id FROM stored.{table}"
                f" WHERE seq <= {min(cutoff_seq, archived.get(table, cutoff_seq))})"
                f" ANTI JOIN (SELECT trace_id FROM stored.traces UNION ALL {kept}) USING (trace_id)"
            )
            where = f"rowid IN ({strays})"
            if (
                table == "scores"
            ):  # a session's score has no trace, and stays while its session does
                where += (
                    " AND NOT EXISTS (FROM stored.traces t WHERE t.session_id = scores.session_id"
                    " AND scores.trace_id IS NULL)"
                )
            deleted += delete(con, table, where)
    return deleted
