"""Receiving OTLP and storing it. A request is answered only once it is committed."""

import asyncio
import logging
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable

import grpc
from prometheus_client import Counter
from starlette.routing import BaseRoute

from otel_evals.errors import InvalidInput
from otel_evals_collector.collector import Collector, Part
from otel_evals_collector.config import Config
from otel_evals_collector.ingest import bodies
from otel_evals_collector.ingest.admission import Budget, Share
from otel_evals_collector.ingest.batch import Batch
from otel_evals_collector.ingest.chunk_masking import ChunkMasker
from otel_evals_collector.ingest.commit import Committer
from otel_evals_collector.ingest.decoder import Decoder, Request
from otel_evals_collector.ingest.decoder_pool import DecoderPool
from otel_evals_collector.ingest.masking import Masker, finder_for
from otel_evals_collector.ingest.receivers import GrpcReceiver, HttpReceiver, Signal
from otel_evals_collector.section import Fault
from otel_evals_collector.server.http import PROTOBUF

log = logging.getLogger(__name__)

ACCEPTED = Counter("otel_evals_records_accepted", "Records acknowledged", ["record"])
REJECTED = Counter("otel_evals_records_rejected", "Invalid records left out", ["signal"])

MAX_UNSUMMED_SPANS = 25_000
WARN_EVERY_S = 10


class Ingest(Part):
    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self.budget = Budget()
        self._chunk_masker = ChunkMasker()
        self._committer = Committer(self.store)
        self._decoders = DecoderPool()
        self._chunk_hooks: list[Callable[[Batch], Awaitable[None]]] = []
        self._next_warning = 0.0
        self._newest_span = self._unsummed = 0
        self._accepted = [ACCEPTED.labels(kind) for kind in ("span", "chunk", "log")]

    def check(self, config: Config) -> Iterable[Fault]:
        for place, rule in enumerate(config.masking):
            try:
                finder_for(rule)
            except InvalidInput as error:
                yield Fault(("masking", place), str(error))

    def configure(self, config: Config) -> None:
        self.budget.limit = config.limits.request_mb << 20
        self._decoders.decoder = Decoder(config.masking, self._masking_key(config), config.prices)

    @property
    def masker(self) -> Masker:
        return self._decoders.decoder.masker

    def routes(self) -> list[BaseRoute]:
        return HttpReceiver(self).routes()

    def add_services(self, server: grpc.aio.Server) -> None:
        GrpcReceiver(self).add_to(server)

    async def start(self) -> None:
        self.repeat(self._sum_up_traces, every_s=0.2)
        self.repeat(self._decoders.resize, every_s=1)

    async def stop(self) -> None:
        await super().stop()
        self._decoders.close()

    def on_chunks(self, hook: Callable[[Batch], Awaitable[None]]) -> None:
        """Await `hook` with each plain OTLP request, before its chunks are masked.

        It may change the batch's chunks, and add scores that commit with them.
        """
        self._chunk_hooks.append(hook)

    def decode(
        self, body: bytes, content_type: str | None, content_encoding: str | None = None
    ) -> Batch:
        """The rows of a traces request. Its spans are masked; its chunks are not yet."""
        is_protobuf = bodies.media_type(content_type) == PROTOBUF
        request = Request(True, is_protobuf, self._inflate(body, content_encoding))
        return self._decoders.decoder.rows(request)

    async def commit(self, batch: Batch) -> None:
        """Mask the batch's chunks and scores, and store it. A row stored before is left out."""
        if not (batch.span_count or batch.chunks or batch.logs or batch.scores):
            return
        self.store.require_room()
        chunks = [row | {"text": None} if row.get("private") else row for row in batch.chunks]
        stored = Batch(batch.spans, chunks, batch.logs, batch.scores, batch.span_table)
        if self.masker.active and (chunks or batch.scores):
            await asyncio.to_thread(self._mask, stored)
        await asyncio.wrap_future(self.store.write_together(self._committer.write, stored))
        if self.masker.active and chunks:
            await asyncio.to_thread(self._chunk_masker.committed, stored.chunks)
        self._unsummed += batch.span_count
        counts = batch.span_count, len(batch.chunks), len(batch.logs)
        for counter, count in zip(self._accepted, counts, strict=True):
            if count:
                counter.inc(count)

    async def accept(
        self, signal: Signal, body: bytes, media: str, content_encoding: str | None, share: Share
    ) -> Batch:
        """Store a request that the budget has admitted. Metrics are taken, and not kept."""
        if signal == "metrics":
            return Batch()

        if content_encoding:
            body = await asyncio.to_thread(self._inflate, body, content_encoding, share)
        request = Request(signal == "traces", media == PROTOBUF, body)
        batch = await self._decoders.rows(request, crowded=not share.is_alone)
        for hook in self._chunk_hooks:
            await hook(batch)
        await self.commit(batch)
        if batch.rejected:
            self._report_rejected(signal, batch)
        return batch

    async def _sum_up_traces(self) -> None:
        """In a lull, or before much has piled up, so that a reader of `traces` need not wait."""
        seen, self._newest_span = self._newest_span, self.store.newest("spans")
        if self._unsummed >= (1 if seen == self._newest_span else MAX_UNSUMMED_SPANS):
            self._unsummed = 0
            await asyncio.to_thread(self.store.settle)

    def _mask(self, batch: Batch) -> None:
        masker = self.masker.remembering()
        batch.chunks = self._chunk_masker.mask(batch.chunks, masker)
        batch.scores = [masker.score(row) for row in batch.scores]

    def _masking_key(self, config: Config) -> bytes:
        """What pseudonyms are made with. It lies outside the database, where no query reaches."""
        path = self.collector.options.folder.masking_key
        if config.masking and not (path.exists() and path.read_bytes()):
            path.write_text(secrets.token_hex(32))
        return path.read_bytes() if path.exists() else b""  # erasing needs it after the rules go

    def _inflate(
        self, body: bytes, content_encoding: str | None, share: Share | None = None
    ) -> bytes:
        return bodies.inflate(
            body, content_encoding, self.collector.config.limits.request_mb, share
        )

    def _report_rejected(self, signal: Signal, batch: Batch) -> None:
        """Exporters do not read a partial success, so the operator has to hear of it here."""
        REJECTED.labels(signal).inc(batch.rejected)
        if time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + WARN_EVERY_S
            log.warning("Rejected %d records of %s: %s.", batch.rejected, signal, batch.rejection)
