"""Limits on how many calls go to a model at once, and how often."""

import asyncio
import functools
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Limiter:
    """Used on the gateway's loop only."""

    def __init__(self, at_once: int, per_minute: float | None) -> None:
        self._places = asyncio.Semaphore(at_once)
        self._queue = asyncio.Lock()  # callers wait for their moment one at a time, in order
        self._gap_s = 60 / per_minute if per_minute else 0.0
        self._not_before = 0.0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        async with self._places:
            async with self._queue:
                while (left := self._not_before - time.monotonic()) > 0:
                    await asyncio.sleep(left)
                self._not_before = time.monotonic() + self._gap_s
            yield

    def hold(self, seconds: float) -> None:
        """A server that tells one call to wait means all of them."""
        self._not_before = max(self._not_before, time.monotonic() + seconds)


def limiter_for(url: str, model: str, at_once: int, per_minute: float | None) -> Limiter:
    """One limiter for all callers of a model that ask for the same limits."""
    return _shared(asyncio.get_running_loop(), url, model, at_once, per_minute)


@functools.cache
def _shared(loop: object, url: str, model: str, at_once: int, per_minute: float | None) -> Limiter:
    return Limiter(at_once, per_minute)
