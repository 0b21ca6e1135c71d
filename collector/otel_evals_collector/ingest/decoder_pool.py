"""Where a request is decoded: on a thread, and under sustained load in other processes.

Decoding holds the interpreter, which every commit and every verdict must take several times over.
"""

import asyncio
import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor

from otel_evals.errors import OtelEvalsError
from otel_evals_collector.ingest.batch import Batch
from otel_evals_collector.ingest.decoder import Decoder, Request
from otel_evals_collector.scoring.workers import Bounds, Worker, WorkerLost

log = logging.getLogger(__name__)

INLINE_BYTES = 16 << 10
HUGE_BYTES = 4 << 20
MAX_PROCESSES = max(1, min(4, (os.cpu_count() or 1) - 1))
BUSY_SHARE = 0.3  # of the time spent decoding, for each process that there would then be
IDLE_S = 20
_BOUNDS = Bounds(sample_s=0, memory_mb=1024)  # it marks no sample, so the limit on loading applies
_THERE = "otel_evals_collector.ingest.decoder"


class DecoderPool:
    """Used from the event loop only. A request that a process fails on is decoded here instead."""

    def __init__(self) -> None:
        self.decoder = Decoder([], b"", [])
        # Threads that share the interpreter only slow each other. The second one is there so that
        # a huge request does not hold up the rest.
        self._thread = ThreadPoolExecutor(1, "decoder")
        self._huge_thread = ThreadPoolExecutor(1, "huge-decoder")
        self._processes: list[_Process] = []
        self._busy_s, self._crowded = 0.0, False  # since `_looked`
        self._looked = self._used = time.monotonic()

    async def rows(self, request: Request, crowded: bool) -> Batch:
        """`crowded` says that other requests are under way. A lone one is quickest on a thread."""
        self._crowded |= crowded
        decoder, size = self.decoder, len(request.body)
        if size < INLINE_BYTES and not decoder.masker.active:
            return decoder.rows(request)  # quicker than handing it over
        if size >= HUGE_BYTES:
            return await asyncio.wrap_future(self._huge_thread.submit(decoder.rows, request))
        ready = [each for each in self._processes if each.ready]
        if ready and crowded and size >= INLINE_BYTES:
            process = min(ready, key=lambda each: each.waiting)
            try:
                return self._counted(*await process.rows(decoder, request))
            except WorkerLost as error:
                log.warning("A decoder %s.", error)
        timed = self._thread.submit(_timed, decoder, request)
        return self._counted(*await asyncio.wrap_future(timed))

    async def resize(self) -> None:
        """Add a process when decoding has been busy, and end them all in a lull."""
        now = time.monotonic()
        busy = self._busy_s / (now - self._looked) if self._crowded else 0
        self._busy_s, self._crowded, self._looked = 0.0, False, now
        self._processes = [each for each in self._processes if not each.lost]
        count = len(self._processes)
        if count < MAX_PROCESSES and busy > BUSY_SHARE * (2 * count + 1):
            self._used = now
            self._processes.append(_Process())
            await self._processes[-1].start(self.decoder)
        elif busy > BUSY_SHARE / 10:
            self._used = now
        elif now > self._used + IDLE_S and not any(each.waiting for each in self._processes):
            self._end_processes()

    def close(self) -> None:
        self._end_processes()
        for thread in (self._thread, self._huge_thread):
            thread.shutdown(wait=False, cancel_futures=True)

    def _end_processes(self) -> None:
        while self._processes:
            self._processes.pop().end()

    def _counted(self, batch: Batch, seconds: float) -> Batch:
        self._busy_s += seconds
        return batch


def _timed(decoder: Decoder, request: Request) -> tuple[Batch, float]:
    began = time.monotonic()
    return decoder.rows(request), time.monotonic() - began


class _Process:
    def __init__(self) -> None:
        self.ready = self.lost = False
        self.waiting = 0
        self._worker = Worker("decoder")
        self._caller = ThreadPoolExecutor(1, "decoder-caller")
        self._decoder: Decoder | None = None  # whose settings the process has

    async def start(self, decoder: Decoder) -> None:
        try:
            await asyncio.wrap_future(self._caller.submit(self._load, decoder))
            self.ready = True
        except WorkerLost as error:
            self.end()
            raise OtelEvalsError(f"A decoder {error} while it started.") from error

    async def rows(self, decoder: Decoder, request: Request) -> tuple[Batch, float]:
        self.waiting += 1
        try:
            return await asyncio.wrap_future(self._caller.submit(self._rows, decoder, request))
        except WorkerLost:
            self.end()
            raise
        finally:
            self.waiting -= 1

    def end(self) -> None:
        self.ready, self.lost = False, True
        self._worker.end()
        self._caller.shutdown(wait=False)

    def _load(self, decoder: Decoder) -> None:
        self._worker.call(_BOUNDS, "otel_evals_collector.server.tuning:apply")
        self._adopt(decoder)

    def _adopt(self, decoder: Decoder) -> None:
        if decoder is not self._decoder:
            self._worker.call(_BOUNDS, f"{_THERE}:adopt", *decoder.settings)
            self._decoder = decoder

    def _rows(self, decoder: Decoder, request: Request) -> tuple[Batch, float]:
        began = time.monotonic()
        self._adopt(decoder)
        answer = self._worker.call(_BOUNDS, f"{_THERE}:rows_or_refusal", request)
        if isinstance(answer, OtelEvalsError):
            raise answer
        return answer, time.monotonic() - began
