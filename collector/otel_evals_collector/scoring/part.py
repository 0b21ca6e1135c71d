"""Online rules, as a part of the collector."""

import asyncio
import time
from collections.abc import Iterable
from typing import Any

import prometheus_client
from pydantic import BaseModel, ConfigDict, Field
from starlette.requests import Request
from starlette.routing import BaseRoute

from otel_evals.errors import Unavailable
from otel_evals_collector.collector import Collector, Part
from otel_evals_collector.config import Config
from otel_evals_collector.ingest.part import Ingest
from otel_evals_collector.scoring.backfill_api import BackfillApi
from otel_evals_collector.scoring.backlog import Backlog
from otel_evals_collector.scoring.lanes import Lane
from otel_evals_collector.scoring.plans import Planner
from otel_evals_collector.scoring.scheduler import Scheduler
from otel_evals_collector.scoring.workers import POOL
from otel_evals_collector.section import Fault
from otel_evals_collector.server.http import read_json, route

# A local collector lingers for about a second, and must be gone five after its last client.
LAST_SCORING_S = 2.5
SLOW_LOAD_S = 0.5


class Wait(BaseModel):
    model_config = ConfigDict(extra="forbid")

    timeout_s: float = Field(default=60, ge=0, le=86_400)


class Scoring(Part):
    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self._scheduler = Scheduler(self.store, lambda s: collector.part(Ingest).masker.scores(s))
        self._backlog = Backlog(self.store, self._scheduler)
        self._planner: Planner | None = None  # of the config that was checked last
        self._started = False

    def check(self, config: Config) -> Iterable[Fault]:
        if config.rules:
            self._scheduler.crew.open()
        self._planner = Planner(self.store, config, self.collector.options.folder.path)
        return self._planner.faults

    def configure(self, config: Config) -> None:
        planner = self._planner
        assert planner and planner.config is config
        self._scheduler.configure(planner.plans, config.scoring)
        # A server may now be idle for long, so it keeps only a worker that was slow to start.
        least_s = 0 if self.collector.options.local else SLOW_LOAD_S
        POOL.retire(unless=lambda w: w.generation == planner.generation and w.load_s >= least_s)

    def routes(self) -> list[BaseRoute]:
        return [
            route("GET", "/api/rules", self._rules, "read"),
            route("POST", "/api/rules/wait", self._wait, "full"),
            *BackfillApi(self.store, self._scheduler, self._backlog).routes(),
        ]

    async def start(self) -> None:
        await self._scheduler.configured()
        self._scheduler.start()
        prometheus_client.REGISTRY.register(self._backlog)
        self._started = True

    async def stop(self) -> None:
        if self._started and self.collector.options.local:
            owing, deadline = self._scheduler.hurry(), time.monotonic() + LAST_SCORING_S
            while time.monotonic() < deadline and not all(map(self._backlog.hindrance, owing())):
                await asyncio.sleep(0.01)
        await self._scheduler.stop()

    def status(self) -> list[dict[str, Any]]:
        """Each rule with its backlog and spend. It blocks."""
        return self._backlog.rules()

    def backlog(self) -> int:
        """Evaluations still to be done: one for each evaluator on each row. It blocks."""
        return sum(rule["backlog"] for rule in self.status())

    def _rules(self, request: Request) -> Any:
        rules = self.status()
        return {
            "rules": rules,
            "backlog": sum(rule["backlog"] for rule in rules),
            "config_error": self.collector.config_error,
        }

    async def _wait(self, request: Request) -> Any:
        deadline = time.monotonic() + (await read_json(request, Wait)).timeout_s
        await self._scheduler.configured()
        owing = self._scheduler.hurry()
        while (lanes := owing()) and time.monotonic() < deadline:
            if self.collector.stopping.is_set():
                raise Unavailable("The collector is shutting down.")
            await asyncio.sleep(0.01)
        return {"scored": not lanes, "waiting": list(dict.fromkeys(map(self._told, lanes)))}

    def _told(self, lane: Lane) -> str:
        reason = self._backlog.hindrance(lane) or "It is still at work."
        return f"Rule {lane.plan.rule.name!r}, {lane.plan.job.traits.names[0]}: {reason}"
