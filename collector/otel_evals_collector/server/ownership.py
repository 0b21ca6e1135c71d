"""Owning the data folder: taking it, and for a local collector, knowing when to leave it."""

import asyncio
import logging
import os
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import Timeout

from otel_evals.errors import ConfigError
from otel_evals.folder import DataFolder, Owner
from otel_evals_collector.collector import Part
from otel_evals_collector.server.options import Options

log = logging.getLogger(__name__)

HANDOVER_S = 30
# Long enough for one command of a shell script to find the collector that the last one started.
LINGER_S = 1.0


@contextmanager
def starting(options: Options, owned: ExitStack) -> Iterator[None]:
    """Keep clients waiting during the block, and own the folder until `owned` closes."""
    folder = options.folder
    with ExitStack() as start:
        try:
            folder.create()
            if not options.local:  # a local collector's client holds this lock for it
                start.enter_context(folder.start_lock().acquire(timeout=HANDOVER_S))
                _take_over(folder)
            owned.enter_context(folder.owner_lock().acquire(timeout=HANDOVER_S, poll_interval=0.01))
        except Timeout as error:
            raise ConfigError(
                f"The data folder {folder.path} is locked by another process."
            ) from error
        except OSError as error:
            raise ConfigError(
                f"Cannot use the data folder {folder.path}: {error.strerror}."
            ) from error
        folder.withdraw()
        owned.callback(folder.withdraw)
        yield


def _take_over(folder: DataFolder) -> None:
    owner = folder.owner()
    if owner and not owner.local:
        raise ConfigError(
            f"The data folder {folder.path} is in use by the collector at {owner.url} "
            f"(process {owner.pid}). Stop it, or choose another with --data-dir."
        )
    if owner:  # it holds the folder's lock, so the process id is still its own
        with suppress(ProcessLookupError):
            os.kill(owner.pid, signal.SIGTERM)


class Tenancy(Part):
    """Tells the folder's clients where the collector is, and ends a local one after the last."""

    async def start(self) -> None:
        self._last_used = time.monotonic()
        if self.collector.options.local:
            self.repeat(self._leave_if_unused, every_s=0.2)

    def announce(self, owner: Owner) -> None:
        """On a full disk a server still starts, for those who know its URL."""
        folder = self.collector.options.folder

        async def try_again() -> None:
            if not (folder.is_announced() or self.collector.stopping.is_set()):
                with suppress(OSError):
                    folder.announce(owner)

        try:
            folder.announce(owner)
        except OSError as error:
            fault = f"Cannot write in the data folder {folder.path}: {error.strerror}."
            if owner.local:
                raise ConfigError(fault) from error
            log.error("%s Until that is mended, clients need OTEL_EVALS_URL.", fault)
            self.repeat(try_again, every_s=1)

    async def _leave_if_unused(self) -> None:
        if await asyncio.to_thread(self._withdraw_if_unused):
            self.collector.stopping.set()

    def _withdraw_if_unused(self) -> bool:
        folder = self.collector.options.folder
        if not folder.database.exists():  # the folder has been deleted
            return True
        with suppress(Timeout), folder.start_lock().acquire(blocking=False):
            if folder.has_clients():
                self._last_used = time.monotonic()
            elif time.monotonic() - self._last_used > LINGER_S:
                folder.withdraw()
                return True
        return False
