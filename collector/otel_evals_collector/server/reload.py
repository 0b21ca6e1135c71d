"""Adopting the config at the start, and again whenever its file changes."""

import asyncio
import logging
from contextlib import suppress

from prometheus_client import Gauge

from otel_evals.errors import ConfigError
from otel_evals_collector.collector import Collector, Part
from otel_evals_collector.config_file import ConfigFile

log = logging.getLogger(__name__)

CONFIG_OK = Gauge("otel_evals_config_ok", "0 while the config file's latest edit is refused")


async def adopt(collector: Collector, file: ConfigFile) -> None:
    parts = collector.parts.values()
    config = await asyncio.to_thread(
        file.accepted, lambda config: [fault for part in parts for fault in part.check(config)]
    )
    collector.config, collector.config_error = config, None
    collector.store.queries.limits = config.limits.query
    for part in parts:
        part.configure(config)
    CONFIG_OK.set(1)


class Reloader(Part):
    def __init__(self, collector: Collector) -> None:
        super().__init__(collector)
        self._tried = self._seen = self._content()

    async def start(self) -> None:
        if self.collector.options.config:
            self.repeat(self._reload_if_changed, every_s=0.25)

    def _content(self) -> bytes | None:
        with suppress(OSError):
            if path := self.collector.options.config:
                return path.read_bytes()
        return None

    async def _reload_if_changed(self) -> None:
        # An editor may be halfway through writing, so wait until two readings agree.
        earlier, self._seen = self._seen, self._content()
        if self._seen != earlier or self._seen == self._tried:
            return
        self._tried = self._seen
        try:
            await adopt(self.collector, ConfigFile(self.collector.options.config))
        except ConfigError as error:
            self.collector.config_error = str(error)
            CONFIG_OK.set(0)
            log.error("Keeping the last good config. %s", error)
        else:
            log.info("Reloaded the config.")
