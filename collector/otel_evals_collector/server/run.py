"""The collector's life: start in order, serve, drain, and stop in reverse."""

import asyncio
import gc
import logging
import os
import signal
from contextlib import AsyncExitStack, ExitStack

from otel_evals.folder import Owner
from otel_evals_collector.collector import Collector, Part
from otel_evals_collector.config_file import ConfigFile
from otel_evals_collector.experiments.part import Experiments
from otel_evals_collector.guard.part import Guard
from otel_evals_collector.ingest.part import Ingest
from otel_evals_collector.operations.alerts import Alerts
from otel_evals_collector.operations.archive import Archiver
from otel_evals_collector.operations.backup import Backup
from otel_evals_collector.operations.erasure import Erasure
from otel_evals_collector.operations.forward import Forwarder
from otel_evals_collector.operations.retention import Retention
from otel_evals_collector.scoring.part import Scoring
from otel_evals_collector.server import ownership, ports, reload
from otel_evals_collector.server.access import Access
from otel_evals_collector.server.health import Health
from otel_evals_collector.server.options import Options
from otel_evals_collector.sql_api import SqlApi
from otel_evals_collector.store import Store
from otel_evals_collector.web.part import Web

log = logging.getLogger(__name__)

PARTS: tuple[type[Part], ...] = (
    Ingest,
    Guard,
    Scoring,
    SqlApi,
    Experiments,
    Archiver,
    Retention,
    Erasure,
    Backup,
    Alerts,
    Forwarder,
    Health,
    Web,
    reload.Reloader,
    ownership.Tenancy,
)


async def serve(options: Options) -> None:
    access = Access(options)
    file = ConfigFile(options.config)
    async with AsyncExitStack() as running:
        listener = running.enter_context(ports.bind(options))
        with ownership.starting(options, running.enter_context(ExitStack())):
            store = Store(options.folder.database, file.config.limits.query)
            running.callback(store.close)
            collector = Collector(options, access, store, file.config)
            loop = asyncio.get_running_loop()
            for stop in (signal.SIGTERM, signal.SIGINT):
                signal.signal(stop, lambda *_: loop.call_soon_threadsafe(collector.stopping.set))
            for kind in PARTS:
                collector.parts[kind] = kind(collector)
            for part in collector.parts.values():
                running.push_async_callback(part.stop)
            await reload.adopt(collector, file)
            doors = ports.Ports(collector, listener)
            for part in collector.parts.values():
                await part.start()
            await doors.open()
            running.push_async_callback(doors.drain)
            collector.part(ownership.Tenancy).announce(
                Owner(os.getpid(), doors.url, doors.grpc, access.owner_token, options.local)
            )
        gc.freeze()
        log.info(
            "Ready. OTLP/HTTP and pages: %s  OTLP/gRPC: %s  data: %s",
            doors.url,
            doors.grpc,
            options.folder.path,
        )
        await collector.stopping.wait()
        options.folder.withdraw()
        log.info("Stopping.")
