"""Where work runs: on this machine, or on the Dask cluster that `OTEL_EVALS_DASK` names."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, ParamSpec, TypeVar

from otel_evals.errors import ConfigError, Unavailable

P = ParamSpec("P")
T = TypeVar("T")

CONNECT_TIMEOUT_S = 5


def dask_address() -> str | None:
    """The scheduler's address, if work is to run on a cluster."""
    return os.environ.get("OTEL_EVALS_DASK", "").strip() or None


def open_executor(threads: int) -> Executor:
    """The cluster if one is set, or else up to `threads` threads of this process."""
    address = dask_address()
    return DaskExecutor(address) if address else ThreadPoolExecutor(threads, "otel-evals")


def free_slot() -> None:
    """Called by a task with a long wait ahead, so that its Dask worker starts another."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # this is not a Dask task
            distributed.secede()


class DaskExecutor(Executor):
    """Connects on first use, and again after the scheduler has been lost.

    Functions travel by cloudpickle. Dask runs a task again if its worker dies; a task that the
    cluster loses for good raises `Unavailable`. A task costs about 10 ms, so send batches.
    """

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError as error:
            raise ConfigError(
                "OTEL_EVALS_DASK is set, but Dask is missing. Install otel-evals[dask]."
            ) from error
        self.address = address
        self._distributed = distributed
        self._client: Any = None
        self._connecting = threading.Lock()

    def slots(self) -> int:
        """How many tasks the cluster runs at once."""
        try:
            return int(sum(self._connected().nthreads().values()))
        except OSError as error:
            raise self._lost(error) from error

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        # As one closure, since Dask would search the arguments for its own keys and collections.
        task = self._connected().submit(lambda: fn(*args, **kwargs), pure=False)
        outcome: Future[T] = Future()
        outcome.set_running_or_notify_cancel()

        def finish(_: Any) -> None:
            try:
                outcome.set_result(task.result())
            except BaseException as error:
                lost = task.status != "error" or isinstance(error, self._distributed.KilledWorker)
                outcome.set_exception(self._lost(error) if lost else error)

        task.add_done_callback(finish)
        return outcome

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Leave the cluster, which drops the tasks that have not finished."""
        if client := self._client:
            self._client = None
            client.close()

    def _connected(self) -> Any:
        with self._connecting:
            if self._client is None or self._client.status != "running":
                self.shutdown()
                try:
                    self._client = self._distributed.Client(
                        self.address, timeout=CONNECT_TIMEOUT_S, set_as_default=False
                    )
                except OSError as error:
                    raise self._lost(error) from error
                except ValueError as error:
                    raise ConfigError(
                        f"OTEL_EVALS_DASK is not a scheduler's address ({error}). "
                        "Write it like tcp://127.0.0.1:8786."
                    ) from error
            return self._client

    def _lost(self, error: BaseException) -> Unavailable:
        reason = str(error) or type(error).__name__
        return Unavailable(f"The Dask cluster at {self.address} did not do the work: {reason}")
