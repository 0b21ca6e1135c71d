"""The running collector, as its parts see it."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, TypeVar, cast

from otel_evals.errors import OtelEvalsError

if TYPE_CHECKING:
    import grpc
    from starlette.routing import BaseRoute

    from otel_evals_collector.config import Config
    from otel_evals_collector.section import Fault
    from otel_evals_collector.server.access import Access
    from otel_evals_collector.server.options import Options
    from otel_evals_collector.store import Store

log = logging.getLogger(__name__)

P = TypeVar("P", bound="Part")


class Collector:
    def __init__(self, options: Options, access: Access, store: Store, config: Config) -> None:
        self.options = options
        self.access = access
        self.store = store
        self.config = config  # replaced whole by a reload
        self.config_error: str | None = None  # why the file's latest edit was refused
        self.parts: dict[type[Part], Part] = {}
        self.stopping = asyncio.Event()

    def part(self, kind: type[P]) -> P:
        return cast(P, self.parts[kind])


class Part:
    """One job of the collector. The server calls these hooks in the order written here."""

    def __init__(self, collector: Collector) -> None:
        self.collector = collector
        self.store = collector.store
        self._loops: list[asyncio.Task[None]] = []

    def check(self, config: Config) -> Iterable[Fault]:
        """What is wrong with a config that may be adopted. Runs in a thread, so it may block."""
        return ()

    def configure(self, config: Config) -> None:
        """Adopt a config that passed every check: before the start, and on each reload."""

    def routes(self) -> list[BaseRoute]:
        return []

    def add_services(self, server: grpc.aio.Server) -> None:
        """Register gRPC services."""

    async def start(self) -> None:
        """Begin background work. The collector is not ready until this returns."""

    async def stop(self) -> None:
        """Finish up. No request is running any more, and the store is still open."""
        for loop in self._loops:
            loop.cancel()
        await asyncio.gather(*self._loops, return_exceptions=True)

    def repeat(self, step: Callable[[], Awaitable[object]], every_s: float) -> None:
        """Run `step` until the stop, with a pause between runs. A failure is logged, not fatal."""

        async def loop() -> None:
            while True:
                try:
                    await step()
                except OtelEvalsError as error:
                    log.warning("%s will try again: %s", type(self).__name__, error)
                except Exception:
                    log.exception("%s failed, and will try again", type(self).__name__)
                await asyncio.sleep(every_s)

        self._loops.append(asyncio.create_task(loop()))
