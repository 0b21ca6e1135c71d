"""Waiting for users' code: coroutines from synchronous callers, and calls that may hang."""

import contextvars
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from otel_evals.gateway.loop import BackgroundLoop

T = TypeVar("T")

# One loop for the life of the process, since async clients are bound to the loop of their first
# call. It is not the gateway's, which an evaluator that blocks must not hold up.
LOOP = BackgroundLoop("otel-evals-evaluators")


def finish(work: Awaitable[T]) -> T:
    async def wait() -> T:
        try:
            return await work
        except SystemExit as error:  # it would end the loop
            raise RuntimeError(f"SystemExit: {error}") from None

    return LOOP.run(wait())


def each_within(
    timeout_s: float, calls: Sequence[Callable[[], T]], late: Callable[[int], T]
) -> list[T]:
    """The result of each call in turn, or `late(index)` for one that takes longer than allowed.

    The calls must not raise. One thread makes them all, until one is late: Python cannot stop
    that thread, so it is left behind and another goes on.
    """
    results: list[T] = []
    while len(results) < len(calls):
        results += _Shift(calls[len(results) :]).watch(timeout_s)
        if len(results) < len(calls):
            results.append(late(len(results)))
    return results


class _Shift:
    def __init__(self, calls: Sequence[Callable[[], T]]) -> None:
        self._results: list = []  # type: ignore[type-arg]
        self._began = time.monotonic()
        self._dismissed = False
        self._done = threading.Event()
        work = (self._work, calls)
        threading.Thread(target=contextvars.copy_context().run, args=work, daemon=True).start()

    def _work(self, calls: Sequence[Callable[[], T]]) -> None:
        for call in calls:
            if self._dismissed:
                return
            result = call()
            self._began = time.monotonic()
            self._results.append(result)
        self._done.set()

    def watch(self, timeout_s: float) -> list:  # type: ignore[type-arg]
        """The results up to the first call that is late."""
        try:
            while True:
                # The count first: a call that ends in between has then moved the clock on.
                count = len(self._results)
                left = self._began + timeout_s - time.monotonic()
                if left <= 0:
                    return self._results[:count]
                if self._done.wait(left):
                    return self._results
        finally:
            self._dismissed = True
