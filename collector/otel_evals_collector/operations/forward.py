"""Forwarding spans and scores to other OTLP backends.

Rows are read back from the database, so what is forwarded has been masked, and an outage of
either side only delays it. A crash between a send and its record repeats that one request.
"""

import asyncio
import logging
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
from prometheus_client import Counter

from otel_evals.errors import InvalidInput, OtelEvalsError, TooLarge
from otel_evals_collector.collector import Collector, Part
from otel_evals_collector.config import Config
from otel_evals_collector.ingest.to_otlp import spans_request
from otel_evals_collector.operations.config import Forward
from otel_evals_collector.operations.otlp_client import OtlpClient
from otel_evals_collector.operations.score_events import scores_request
from otel_evals_collector.section import Fault, repeated_names
from otel_evals_collector.store.batches import tables_of

log = logging.getLogger(__name__)

ROWS_A_READ = 4096
BYTES_A_REQUEST = 3 << 20  # under the 4 MiB that gRPC servers take by default
MAX_PAUSE_S = 30
FORWARDED = Counter("otel_evals_forwarded", "Rows forwarded", ["to", "relation", "outcome"])


class Forwarder(Part):
    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self._lanes: dict[str, tuple[Forward, asyncio.Task[None]]] = {}

    def check(self, config: Config) -> Iterator[Fault]:
        return repeated_names("forward", (target.name for target in config.forward))

    async def start(self) -> None:
        await self._follow_config()
        self.repeat(self._follow_config, every_s=0.25)

    async def stop(self) -> None:
        await super().stop()
        if lanes := [lane for _, lane in self._lanes.values()]:
            await asyncio.wait(lanes, timeout=1 if self.collector.options.local else 5)
            for lane in lanes:
                lane.cancel()

    async def _follow_config(self) -> None:
        wanted = {
            f"forward:{target.name}:{table}": (target, table)
            for target in self.collector.config.forward
            for table in (("spans", "scores") if target.scores else ("spans",))
        }
        for cursor, (target, lane) in list(self._lanes.items()):
            if cursor not in wanted or wanted[cursor][0] != target:
                lane.cancel()
                del self._lanes[cursor]
        for cursor in wanted.keys() - self._lanes.keys():
            target, table = wanted[cursor]
            if not await asyncio.to_thread(self.store.position, cursor):  # new: it gets no history
                await asyncio.to_thread(self.store.advance, cursor, self.store.newest(table) or 1)
            self._lanes[cursor] = target, asyncio.create_task(self._lane(target, table, cursor))

    async def _lane(self, target: Forward, table: str, cursor: str) -> None:
        pause_s, done = 0.0, 0
        async with OtlpClient(target) as client:
            while True:
                newest = self.store.newest(table)
                if done >= newest and self._stopped:
                    return
                try:
                    if done >= newest:
                        await asyncio.sleep(0.1)
                    else:
                        done = await self._send_next(client, table, cursor) or newest
                    pause_s = 0
                except Exception as error:
                    known = isinstance(error, OtelEvalsError)
                    log.warning(
                        "Forwarding to %s waits: %s", target.name, error, exc_info=not known
                    )
                    pause_s = min(max(pause_s * 2, 0.5), MAX_PAUSE_S)
                    await asyncio.sleep(pause_s)

    @property
    def _stopped(self) -> bool:
        return all(loop.done() for loop in self._loops) and self.collector.stopping.is_set()

    async def _send_next(self, client: OtlpClient, table: str, cursor: str) -> int | None:
        rows = await asyncio.to_thread(self._read, table, cursor)
        last = None
        size = max(1, rows.num_rows * BYTES_A_REQUEST // max(rows.nbytes, 1))
        for start in range(0, rows.num_rows, size):
            piece = rows.slice(start, size)
            await _send(client, table, piece)
            last = piece["seq"][-1].as_py()
            await asyncio.to_thread(self.store.advance, cursor, last)
        return last

    def _read(self, table: str, cursor: str) -> pa.Table:
        after = self.store.position(cursor)
        upto, _ = self.store.next_batch(table, after, ROWS_A_READ)
        source = "spans" if table == "spans" else "stored.scores"
        with self.store.cursor() as con:
            query = con.sql(f"FROM {source} WHERE seq > {after} AND seq <= {upto}")
            reader = query.to_arrow_reader(256)
            return next(tables_of(reader, 8 * BYTES_A_REQUEST), reader.schema.empty_table())


async def _send(client: OtlpClient, table: str, rows: pa.Table) -> None:
    """Send the rows. If they are refused for good, drop only those that are refused alone."""
    encode: Callable[[pa.Table], Any] = spans_request if table == "spans" else scores_request
    try:
        await client.export(await asyncio.to_thread(encode, rows))
    except (InvalidInput, TooLarge) as error:
        if rows.num_rows == 1:
            log.error("%s refuses one of the %s for good: %s", client.target.name, table, error)
            FORWARDED.labels(client.target.name, table, "refused").inc()
        else:
            await _send(client, table, rows.slice(0, rows.num_rows // 2))
            await _send(client, table, rows.slice(rows.num_rows // 2))
    else:
        FORWARDED.labels(client.target.name, table, "sent").inc(rows.num_rows)
