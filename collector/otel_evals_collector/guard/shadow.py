"""Checking chunks that came by plain OTLP. They have been shown, so a stop is only recorded."""

import asyncio
import time
from collections import OrderedDict, defaultdict
from typing import TYPE_CHECKING

from prometheus_client import Counter

from otel_evals.streaming import threads
from otel_evals_collector.guard.config import GuardSettings
from otel_evals_collector.guard.saving import Saver
from otel_evals_collector.guard.session import Session
from otel_evals_collector.ingest.batch import Batch, Row
from otel_evals_collector.store import Store

if TYPE_CHECKING:
    from otel_evals_collector.guard.policies import BuiltPolicy

EVICTED = Counter("otel_evals_guard_plain_streams_evicted", "Left before their check ended")

SLOW_AT_ONCE = 16
REMEMBERED_ENDS = 10_000
STOP_WAIT_S = 2
STRAGGLER_S = 1  # how long after its stream's span a last chunk may still come
LOOK_BACK_US = 24 * 3600 * 10**6

_COLUMNS = """project, trace_id, span_id, chunk_index, coalesce(text, '') AS text,
    epoch_us(start_time) AS start_time, epoch_us(end_time) AS end_time,
    token_offsets::VARCHAR AS token_offsets, token_times_us::VARCHAR AS token_times_us, is_final"""

Key = tuple[str, str, str]  # the stream's ids, and the policy's name


class _Watched(Session):
    def __init__(self, policy: "BuiltPolicy", prompt: str | None) -> None:
        super().__init__(policy, prompt)
        self.waiting: dict[int, Row] = {}  # by index
        self.queued = 0  # every chunk below this index has come
        self.closed = False  # no more will come
        self.span_ended = False

    def take(self, row: Row) -> None:
        if row["chunk_index"] >= self.queued:
            self.waiting[row["chunk_index"]] = row
            while self.queued in self.waiting:
                self.queued += 1

    @property
    def has_gap(self) -> bool:
        return max(self.waiting, default=-1) >= self.queued

    def ready(self) -> list[Row]:
        indexes = sorted(n for n in self.waiting if self.closed or n < self.queued)
        return [self.waiting.pop(index) for index in indexes]

    def advance(self, rows: list[Row], close: bool) -> None:
        for row in rows:
            self.feed(row)
        if close and self.last and not self.engine.ended:
            self.check(True)


class Shadow:
    """The built-in detectors' scores commit with their chunks. Slower checks follow behind."""

    def __init__(self, store: Store, saver: Saver) -> None:
        self.policies: dict[str, BuiltPolicy] = {}
        self.settings = GuardSettings()
        self._store = store
        self._saver = saver
        self._open: dict[Key, _Watched] = {}
        # With their scores: a request that could not be committed comes again.
        self._ended: OrderedDict[Key, list[Row]] = OrderedDict()
        self._behind: dict[Key, asyncio.Task[None]] = {}
        self._slow = asyncio.Semaphore(SLOW_AT_ONCE)

    async def receive(self, batch: Batch) -> None:
        if not (batch.chunks or self._open):
            return
        streams = self._sorted_in(batch)
        if gaps := [(key, stream) for key, stream in streams.items() if stream.has_gap]:
            await self._fill(gaps)
        spans = batch.span_rows("trace_id", "span_id")
        ended_spans = {(row["trace_id"], row["span_id"]) for row in spans}
        for key, stream in self._open.items() if ended_spans else ():
            if key[:2] in ended_spans:
                stream.span_ended, stream.touched = True, time.monotonic()
        quick = {}
        for key, stream in streams.items():
            stream.closed = key[:2] in ended_spans and not stream.has_gap
            if stream.policy.quick:
                quick[key] = stream
            else:
                self._follow(key, stream)
        if quick:
            batch.scores += await asyncio.shield(self._advance(quick))
        while len(self._open) > self.settings.max_open_streams:
            del self._open[next(iter(self._open))]  # a next chunk brings it back from the store
            EVICTED.inc()

    async def expire(self) -> None:
        now, idle_s = time.monotonic(), self.settings.idle_timeout.total_seconds()
        for key, stream in self._open.items():
            whole = stream.span_ended and not stream.has_gap
            if now - stream.touched > (STRAGGLER_S if whole else idle_s):
                stream.closed = True
                self._follow(key, stream)

    async def finish(self) -> None:
        """Give the checks that are behind, and the tails of ended streams, a moment."""
        for key, stream in self._open.items():
            if stream.span_ended and not stream.has_gap:
                stream.closed = True
                self._follow(key, stream)
        if self._behind:
            await asyncio.wait(self._behind.values(), timeout=STOP_WAIT_S)

    def _sorted_in(self, batch: Batch) -> dict[Key, _Watched]:
        """Hand each chunk that has no verdict to the policies that are to check it."""
        everyone = [policy for policy in self.policies.values() if policy.watches_unguarded]
        streams: dict[Key, _Watched] = {}
        repeated = set()
        for row in batch.chunks:
            if row["released_chars"] is not None:
                continue
            named = self.policies.get(row["policy"])
            for policy in [named] if named else everyone:
                key = row["trace_id"], row["span_id"], policy.name
                if key in self._ended:
                    repeated.add(key)
                    continue
                if key not in self._open:
                    self._open[key] = _Watched(policy, row.get("input"))
                stream = streams[key] = self._open[key]
                stream.touched = time.monotonic()
                stream.take(row if policy.quick else dict(row))  # masking will change the row
        batch.scores += (row for key in repeated for row in self._ended[key])
        return streams

    async def _fill(self, gaps: list[tuple[Key, _Watched]]) -> None:
        """Fetch the chunks that came before a restart."""
        found = await asyncio.to_thread(
            self._store.read,
            f"SELECT {_COLUMNS} FROM stored.chunks WHERE seq > ? AND span_id IN ?",
            [int(time.time() * 1e6) - LOOK_BACK_US, [key[1] for key, _ in gaps]],
        )
        stored = defaultdict(list)
        for row in found.to_pylist():
            stored[row["trace_id"], row["span_id"]].append(row)
        for key, stream in gaps:
            for row in stored[key[:2]]:
                if row["chunk_index"] not in stream.waiting:
                    stream.take(row)

    def _follow(self, key: Key, stream: _Watched) -> None:
        async def catch_up() -> None:
            try:
                while self._open.get(key) is stream and (
                    stream.closed or stream.next_index < stream.queued
                ):
                    async with self._slow:
                        self._saver.add([], await self._advance({key: stream}))
            finally:
                del self._behind[key]

        if key not in self._behind:
            self._behind[key] = asyncio.create_task(catch_up())

    async def _advance(self, streams: dict[Key, _Watched]) -> list[Row]:
        """Check what is ready, and give the scores of the streams that this ends."""
        # In one order, so that two requests cannot each wait for a stream that the other has.
        for key in sorted(streams):
            await streams[key].turn.acquire()
        try:
            work = [(stream, stream.ready(), stream.closed) for stream in streams.values()]
            await threads.run(_advance_all, work)
        finally:
            for stream in streams.values():
                stream.turn.release()
        scores = []
        for key, (stream, _, closed) in zip(streams, work, strict=True):
            if closed or stream.engine.ended:
                self._open.pop(key, None)
            if stream.engine.ended:
                self._ended[key] = rows = stream.score_rows(enforced=False)
                scores += rows
        while len(self._ended) > REMEMBERED_ENDS:
            self._ended.popitem(last=False)
        return scores


def _advance_all(work: list[tuple[_Watched, list[Row], bool]]) -> None:
    for stream, rows, close in work:
        stream.advance(rows, close)
