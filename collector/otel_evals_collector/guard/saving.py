"""The guard's rows on their way to the store."""

import asyncio
import logging
from collections.abc import Iterable
from contextlib import suppress

from prometheus_client import Counter

from otel_evals.errors import OtelEvalsError
from otel_evals_collector.ingest.batch import Batch, Row
from otel_evals_collector.ingest.part import Ingest

log = logging.getLogger(__name__)

PROMPT_S = 5
MOST_WAITING_CHUNKS = 200_000
DROPPED = Counter("otel_evals_guard_chunks_dropped", "Checked chunks that could not be stored")


class Saver:
    """Rows wait here, so that a verdict need not wait for a commit. They commit in order."""

    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        self._waiting = Batch()
        self._turn = asyncio.Lock()
        self._failing = False

    def add(self, chunks: list[Row], scores: Iterable[Row] = ()) -> None:
        if len(self._waiting.chunks) < MOST_WAITING_CHUNKS:
            self._waiting.chunks += chunks
            self._waiting.scores += scores
        else:
            DROPPED.inc(len(chunks))

    async def save(self) -> bool:
        """Whether all that was added is now committed. If not, it is kept for the next try."""
        return await asyncio.shield(self._save())

    async def save_promptly(self) -> bool:
        """As `save`, but a busy store does not keep a stream from its last verdict."""
        with suppress(TimeoutError):
            async with asyncio.timeout(PROMPT_S):
                return await self.save()
        return False

    async def _save(self) -> bool:
        async with self._turn:
            batch, self._waiting = self._waiting, Batch()
            try:
                await self._ingest.commit(batch)
            except OtelEvalsError as error:
                if not self._failing:
                    log.warning("Guarded streams are checked, but cannot be stored: %s", error)
                self._waiting.chunks[:0] = batch.chunks
                self._waiting.scores[:0] = batch.scores
                self._failing = True
            else:
                self._failing = False
            return not self._failing
