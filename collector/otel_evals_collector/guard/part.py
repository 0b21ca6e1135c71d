"""Verdicts on streams: `/v1/guard`, the check of plain chunks, and replays."""

import asyncio
import logging
import re
import time
from collections.abc import Iterable
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import orjson
from prometheus_client import Histogram
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from otel_evals.errors import Forbidden, InvalidInput
from otel_evals_collector.collector import Collector, Part
from otel_evals_collector.config import Config
from otel_evals_collector.guard import replay
from otel_evals_collector.guard.live import Live, Verdict
from otel_evals_collector.guard.saving import Saver
from otel_evals_collector.guard.shadow import Shadow
from otel_evals_collector.ingest.batch import Batch, Row
from otel_evals_collector.ingest.part import Ingest
from otel_evals_collector.section import Fault
from otel_evals_collector.server.http import read_body, read_json, route

if TYPE_CHECKING:
    from otel_evals_collector.guard.policies import BuiltPolicy

VERDICT_SECONDS = Histogram(
    "otel_evals_verdict_seconds",
    "From a request to /v1/guard to its verdict",
    buckets=(0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)

SAVE_EVERY_S = 0.25
EXPIRE_EVERY_S = 1
QUICK_BODY_BYTES = 16_000

# They log what users' checks raise, which may quote a stream.
_QUOTING_LOGGERS = ("otel_evals.streaming.engine", "otel_evals_collector.guard.host")
_PREFERS_WAIT = re.compile(r"\bwait=(\d{1,4})\b")


class Guard(Part):
    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self._ingest = collector.part(Ingest)
        self._saver = Saver(self._ingest)
        self._live = Live(self._saver)
        self._shadow = Shadow(self.store, self._saver)
        self._checked: dict[str, BuiltPolicy] = {}  # of the config that was last checked
        self._checking: set[asyncio.Task[Verdict]] = set()
        self._ingest.on_chunks(self._shadow.receive)
        for name in _QUOTING_LOGGERS:
            logging.getLogger(name).addFilter(self._masked)

    def check(self, config: Config) -> Iterable[Fault]:
        self._checked, faults = {}, list[Fault]()
        if config.policies:  # a collector without any does not load the detectors
            from otel_evals_collector.guard.policies import build_all

            built, faults = build_all(config)
            self._checked = {} if faults else built
        return faults

    def configure(self, config: Config) -> None:
        """A stream that is under way keeps the policy that it began with."""
        self._live.policies = self._shadow.policies = self._checked
        self._live.settings = self._shadow.settings = config.guard

    def routes(self) -> list[BaseRoute]:
        return [
            route("POST", "/v1/guard", self._guard, "ingest"),
            route("POST", "/api/replay-policy", self._replay, "read"),
        ]

    async def start(self) -> None:
        self.repeat(self._saver.save, SAVE_EVERY_S)
        self.repeat(self._live.expire, EXPIRE_EVERY_S)
        self.repeat(self._shadow.expire, EXPIRE_EVERY_S)

    async def stop(self) -> None:
        await super().stop()
        await self._shadow.finish()
        await self._saver.save()

    def _masked(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._ingest.masker.text(record.getMessage()), None
        return True

    async def _guard(self, request: Request) -> Response:
        body = await read_body(request)
        began = time.perf_counter()
        media, encoding = map(request.headers.get, ("content-type", "content-encoding"))
        if len(body) < QUICK_BODY_BYTES and not encoding:
            rows = _chunks_of(self._ingest.decode(body, media))
        else:
            rows = _chunks_of(await asyncio.to_thread(self._ingest.decode, body, media, encoding))
        if self._live.is_quick(rows):
            verdict = await self._live.verdict(rows)
        else:
            task = asyncio.create_task(self._live.verdict(rows))
            self._checking.add(task)
            task.add_done_callback(self._checking.discard)
            patience = _PREFERS_WAIT.search(request.headers.get("prefer", ""))
            await asyncio.wait([task], timeout=max(1, int(patience[1])) if patience else None)
            if not task.done():
                return _json({"message": "Still checking. Send this request again."}, 202)
            verdict = task.result()
        VERDICT_SECONDS.observe(time.perf_counter() - began)
        return _json(verdict, 200)

    async def _replay(self, request: Request) -> dict[str, Any]:
        asked = await read_json(request, replay.Replay)
        policy = self._live.policy(asked.policy)
        if policy.host and request.state.scope != "full":
            raise Forbidden("Replaying a policy that runs code or judges needs full access.")
        await self._saver.save()
        return await asyncio.to_thread(replay.page, self.store, policy, asked)


def _chunks_of(batch: Batch) -> list[Row]:
    rows = batch.chunks
    if batch.rejected:
        raise InvalidInput(f"A chunk is not valid: {batch.rejection}.")
    if batch.span_count or not rows:
        raise InvalidInput("/v1/guard takes chunk spans only, each with otel_evals.chunk.index.")
    if len(rows) > 1:
        rows.sort(key=itemgetter("chunk_index"))
        if len({(row["trace_id"], row["span_id"]) for row in rows}) > 1:
            raise InvalidInput("A request to /v1/guard holds the chunks of one stream.")
        if len({row["chunk_index"] for row in rows}) < len(rows):
            raise InvalidInput("Two chunks of the request have the same index.")
    return rows


def _json(value: Any, status: int) -> Response:
    return Response(orjson.dumps(value), status, media_type="application/json")
