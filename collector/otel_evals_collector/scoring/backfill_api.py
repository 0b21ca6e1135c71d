"""`/api/backfills`: starting, following and cancelling the scoring of history."""

import asyncio
from typing import Any

from pydantic import BaseModel, ConfigDict
from starlette.requests import Request
from starlette.routing import BaseRoute

from otel_evals.errors import InvalidInput, NotFound
from otel_evals.suggestions import suggestion
from otel_evals.units import moment
from otel_evals_collector.scoring import backfills, ranges
from otel_evals_collector.scoring.backlog import Backlog
from otel_evals_collector.scoring.lanes import Lane
from otel_evals_collector.scoring.scheduler import Scheduler
from otel_evals_collector.scoring.targets import Period
from otel_evals_collector.server.http import read_json, route
from otel_evals_collector.store import Store


class OfRule(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rule: str


class Asked(OfRule):
    since: str | None = None
    until: str | None = None
    force: bool = False
    dry_run: bool = False

    def scope(self) -> backfills.Scope:
        since, until = (
            None if text is None else int(moment(text).timestamp() * 1e6)
            for text in (self.since, self.until)
        )
        if since is not None and until is not None and since >= until:
            raise InvalidInput(f"since ({self.since}) must be earlier than until ({self.until}).")
        return backfills.Scope(Period(since, until), self.force)


class BackfillApi:
    def __init__(self, store: Store, scheduler: Scheduler, backlog: Backlog) -> None:
        self._store = store
        self._scheduler = scheduler
        self._backlog = backlog
        self._starting = asyncio.Lock()  # so that a request sent twice starts one backfill

    def routes(self) -> list[BaseRoute]:
        return [
            route("POST", "/api/backfills", self._start, "full"),
            route("POST", "/api/backfills/cancel", self._cancel, "full"),
            route("GET", "/api/backfills/{id}", self._follow, "read"),
        ]

    async def _start(self, request: Request) -> Any:
        asked = await read_json(request, Asked)
        scope, words = asked.scope(), asked.model_dump_json()
        scheduler, store = self._scheduler, self._store
        async with self._starting:
            await scheduler.configured()
            lanes = self._lanes(asked.rule)
            if running := await asyncio.to_thread(backfills.unfinished, store, asked.rule, words):
                return await asyncio.to_thread(self._progress, running) | {"resumed": True}
            following = [r for lane, r in scheduler.pending() if lane in lanes and r.last is None]
            await asyncio.to_thread(store.settle)
            targets = lanes[0].plan.targets
            work = await asyncio.to_thread(backfills.history, targets, following, scope.period)
            if asked.dry_run:
                return {"rule": asked.rule, "total": sum(count for _, count in work)}
            new = ranges.new_id()
            await scheduler.ledger.change(
                lambda con: backfills.add(con, new, asked.rule, words, scope, work)
            )
        return await asyncio.to_thread(self._progress, new) | {"resumed": False}

    async def _cancel(self, request: Request) -> Any:
        rule = (await read_json(request, OfRule)).rule
        lanes = self._lanes(rule)
        running = {each.backfill_id for lane, each in self._scheduler.pending() if lane in lanes}
        await self._scheduler.ledger.change(lambda con: backfills.cancel(con, rule))
        return {"cancelled": len(running - {None})}

    def _follow(self, request: Request) -> Any:
        return self._progress(request.path_params["id"])

    def _progress(self, backfill_id: str) -> dict[str, Any]:
        at_it = (
            lane for lane, each in self._scheduler.pending() if each.backfill_id == backfill_id
        )
        waiting_for = next(filter(None, map(self._backlog.hindrance, at_it)), None)
        return backfills.progress(self._store, backfill_id) | {"waiting_for": waiting_for}

    def _lanes(self, rule: str) -> list[Lane]:
        lanes = self._scheduler.lanes
        if found := [lane for (name, _), lane in lanes.items() if name == rule]:
            return found
        hint = suggestion(rule, {name for name, _ in lanes}) or " Its config has no `rules:`."
        raise NotFound(f"The collector has no rule {rule!r}.{hint}")
