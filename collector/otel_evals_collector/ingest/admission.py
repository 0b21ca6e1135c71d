"""A bound on the bytes of requests that are in the collector at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Gauge

from otel_evals.errors import Unavailable

# What a request costs however small it is: its connection, its task, its rows' overhead.
REQUEST_BYTES = 64 << 10
SPARE_BYTES = 16 << 20  # so that small requests still pass beside one of the largest size

HELD = Gauge("otel_evals_ingest_bytes_held", "Bytes of OTLP requests not yet committed")


class Budget:
    def __init__(self) -> None:
        self.limit = 0
        self.held = 0
        self._lock = threading.Lock()  # bodies are inflated on other threads
        HELD.set_function(lambda: self.held)

    @contextmanager
    def admit(self, declared: int = 0) -> Iterator["Share"]:
        """Refuse a request that would not fit now, before any of it is read.

        Only bytes that have really come are held, so a client that stalls keeps nobody out.
        """
        share = Share(self)
        try:
            self.require(REQUEST_BYTES + declared)
            share.grow(REQUEST_BYTES)
            yield share
        finally:
            share.release()

    def require(self, size: int) -> None:
        if self.held + size > self.limit + SPARE_BYTES:
            raise Unavailable("The collector is busy. Send this again in a moment.")

    def change(self, size: int) -> None:
        with self._lock:
            if size > 0:
                self.require(size)
            self.held += size


class Share:
    """One request's part of the budget."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._size = 0
        self._released = False
        self._lock = threading.Lock()

    @property
    def is_alone(self) -> bool:
        return self._budget.held == self._size

    def grow(self, size: int) -> None:
        with self._lock:
            if not self._released:  # decoding may outlive a client that has gone
                self._budget.change(size)
                self._size += size

    def release(self) -> None:
        with self._lock:
            self._released = True
            self._budget.change(-self._size)
