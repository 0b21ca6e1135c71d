"""A step of a run that takes whatever is waiting for it as one batch."""

import threading
import time
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from typing import Generic, TypeVar

T = TypeVar("T")

BATCH_S = 0.05
LULL_S = 0.002


class Stage(Generic[T]):
    """Threads that call `work` on batches of `least` to `most` items, or fewer if no more wait.

    Batches grow while the work is quick. Little waits beside slow work, so little can be lost.
    One that `gathers` lets a burst of items go on for up to `BATCH_S` before it takes them.
    """

    def __init__(
        self,
        work: Callable[[list[T]], None],
        threads: int,
        least: int,
        most: int,
        gathers: bool = False,
    ) -> None:
        self._work, self._threads, self._least, self._most = work, threads, least, most
        self._size, self._gathers = least, gathers
        self._lock = threading.Lock()  # guards everything below
        self._filled = threading.Condition(self._lock)
        self._drained = threading.Condition(self._lock)
        self._waiting: deque[T] = deque()
        self._started = self._busy = 0
        self._closed = False
        self._error: BaseException | None = None

    def put(self, item: T, wait: bool = True) -> bool:
        """Whether there was room for it. Raises the error that `work` failed with, if it did."""
        with self._lock:
            while len(self._waiting) >= max(2 * self._size, self._threads) and not self._closed:
                if not wait:
                    return False
                self._drained.wait()
            if self._error:
                raise self._error
            self._waiting.append(item)
            idle = self._started - self._busy
            if len(self._waiting) > idle * self._size and self._started < self._threads:
                self._started += 1
                threading.Thread(target=copy_context().run, args=(self._run,), daemon=True).start()
            if len(self._waiting) == 1:  # waking a thread is dear, so each wakes the next
                self._filled.notify()
        return True

    def close(self, timeout_s: float | None = None) -> None:
        """Wait until the work is done, or the time is up; what is left then is dropped."""
        with self._lock:
            self._gathers = False
            self._filled.notify_all()
            self._drained.wait_for(
                lambda: self._closed or not (self._waiting or self._busy), timeout_s
            )
            self._close()
            if self._error:
                raise self._error

    def _close(self) -> None:
        self._closed = True
        self._filled.notify_all()
        self._drained.notify_all()

    def _run(self) -> None:
        while batch := self._take():
            began = time.monotonic()
            try:
                self._work(batch)
            except BaseException as error:
                with self._lock:
                    self._error = self._error or error
                    self._close()
            fitting = int(len(batch) * BATCH_S / max(time.monotonic() - began, 1e-6))
            with self._lock:
                self._size = max(self._least, min(fitting, 2 * self._size, self._most))
                self._busy -= 1
                self._drained.notify_all()

    def _take(self) -> list[T]:
        with self._lock:
            self._filled.wait_for(lambda: self._waiting or self._closed)
            seen, until = 0, time.monotonic() + BATCH_S
            while self._gathers and seen < len(self._waiting) and time.monotonic() < until:
                seen = len(self._waiting)
                self._filled.wait(LULL_S)
            if self._closed:
                return []
            self._busy += 1
            self._drained.notify_all()
            batch = [self._waiting.popleft() for _ in range(min(self._size, len(self._waiting)))]
            if self._waiting:
                self._filled.notify()
            return batch
