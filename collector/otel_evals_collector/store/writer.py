"""The one thread that writes. Whatever is waiting commits as one transaction."""

import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from otel_evals.errors import Unavailable
from otel_evals_collector.store.database import Database

log = logging.getLogger(__name__)

CHECKPOINT_WAL_BYTES = 96 << 20
OVERDUE, STARVED = 1.3, 3  # times that size
IDLE_CHECKPOINT_S = 30
MAX_JOBS_A_COMMIT = 1024

# Faults of the machine, not of the job: a full disk, a failed write, memory taken by a query.
_MACHINE_FAULTS = (
    duckdb.FatalException,
    duckdb.IOException,
    duckdb.OutOfMemoryException,
    duckdb.TransactionException,
    duckdb.ConnectionException,
    duckdb.InternalException,
)

Work = Callable[[DuckDBPyConnection, list[Any]], Any]


@dataclass
class _Job:
    work: Work | None  # None: `item` is a chore, to be called outside any transaction
    item: Any
    exclusive: bool = True
    future: Future[Any] = field(default_factory=Future)


class Writer:
    def __init__(
        self, database: Database, on_commit: Callable[[], None], free_memory: Callable[[], None]
    ) -> None:
        self._database = database
        self._on_commit = on_commit
        self._free_memory = free_memory
        self._con = database.cursor()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._closed = False
        self._broken = False
        self._next_checkpoint = 0.0
        self.checkpoint_wal_bytes = CHECKPOINT_WAL_BYTES
        self.trim: Callable[[DuckDBPyConnection], bool] | None = None
        self.checkpoints_allowed = threading.Lock()  # a backup holds it while it copies the file
        # Held by whoever writes on another connection, and here for chores and exclusive jobs.
        self.exclusion = threading.RLock()
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._thread.start()

    @property
    def healthy(self) -> bool:
        return not (self._broken or self._closed)

    def submit(self, work: Work | None, item: Any = None, exclusive: bool = True) -> Future[Any]:
        if self._closed:
            raise Unavailable("The collector is shutting down.")
        job = _Job(work, item, exclusive)
        # A caller that goes away cancels nothing: the job's neighbours may depend on it.
        job.future.set_running_or_notify_cancel()
        self._jobs.put(job)
        return job.future

    def alone(self, chore: Callable[[], None]) -> Future[None]:
        """Run `checkpoint` or `compact` on the writer's thread, between two transactions."""
        return self.submit(None, chore)

    def checkpoint(self) -> None:
        try:
            self._con.execute("CHECKPOINT evals")
        except duckdb.TransactionException:  # a reader is in the way, and asking again is cheap
            raise
        except duckdb.Error:
            self._next_checkpoint = time.monotonic() + 1
            raise

    def compact(self) -> None:
        self._free_memory()
        try:
            self._database.compact()
        finally:
            self._con = self._database.cursor()

    def close(self) -> None:
        self._closed = True
        self._jobs.put(None)
        self._thread.join()
        self._con.close()

    def _run(self) -> None:
        while True:
            try:
                waiting = [self._jobs.get(timeout=1 if self._broken else IDLE_CHECKPOINT_S)]
            except queue.Empty:
                self._repair()
                self._checkpoint_past(1 << 20)
                continue
            while not self._jobs.empty() and len(waiting) < MAX_JOBS_A_COMMIT:
                waiting.append(self._jobs.get())
            jobs = [job for job in waiting if job]
            with self.exclusion if any(job.exclusive for job in jobs) else nullcontext():
                if writes := [job for job in jobs if job.work]:
                    self._commit(writes)
                for job in jobs:
                    if job.work is None:
                        self._do(job)
            if None in waiting:
                return
            del waiting, jobs, writes
            self._checkpoint_past(self.checkpoint_wal_bytes)

    def _commit(self, jobs: list[_Job], may_retry: bool = True) -> None:
        items: dict[Any, list[Any]] = {}
        for job in jobs:
            items.setdefault(job.work, []).append(job.item)
        try:
            self._repair()
            self._con.begin()
            results = {work: work(self._con, its) for work, its in items.items()}
            self._con.commit()
        except Exception as error:
            with suppress(duckdb.Error):
                self._con.rollback()
            if isinstance(error, duckdb.OutOfMemoryException) and may_retry:
                self._free_memory()
                self._commit(jobs, may_retry=False)
            elif isinstance(error, _MACHINE_FAULTS):
                self._refuse([job.future for job in jobs], error)
            elif len(jobs) == 1:
                jobs[0].future.set_exception(error)
            else:  # find the job at fault, so that it costs the others nothing
                self._commit(jobs[: len(jobs) // 2])
                self._commit(jobs[len(jobs) // 2 :])
        else:
            self._on_commit()
            for job in jobs:
                job.future.set_result(results[job.work])

    def _checkpoint_past(self, wal_bytes: int) -> None:
        size = self._database.wal_bytes()
        if size <= wal_bytes or time.monotonic() < self._next_checkpoint:
            return
        # Rather than wait for the other connection, go on committing for a while.
        urgent = size > OVERDUE * wal_bytes or self.trim is not None
        with ExitStack() as held:
            for lock, blocking in ((self.checkpoints_allowed, False), (self.exclusion, urgent)):
                if not lock.acquire(blocking):
                    return
                held.callback(lock.release)
            if size > STARVED * max(wal_bytes, self.checkpoint_wal_bytes):
                self._free_memory()  # a query older than a commit keeps any checkpoint off
            self._do(_Job(None, self.checkpoint))
            if self._trimmed():
                self._do(_Job(None, self.checkpoint))

    def _trimmed(self) -> bool:
        if (trim := self.trim) is None:
            return False
        job = _Job(lambda con, _: trim(con), None)
        self._commit([job])
        if error := job.future.exception():
            log.error("Old data cannot be deleted: %s", error)
        return not error and bool(job.future.result())

    def _do(self, chore: _Job) -> None:
        try:
            chore.item()
        except duckdb.TransactionException as error:  # a long query is in the way
            chore.future.set_exception(Unavailable(f"The database is busy: {error}"))
        except Exception as error:
            self._refuse([chore.future], error)
        else:
            chore.future.set_result(None)

    def _refuse(self, futures: list[Future[Any]], error: Exception) -> None:
        log.error("The database refused a write: %s", error)
        try:
            self._con.execute("SELECT count(*) FROM stored.migrations")
        except duckdb.Error:
            self._broken = True
        self._repair()
        for future in futures:
            future.set_exception(Unavailable(f"The collector cannot write now: {error}"))

    def _repair(self) -> None:
        if self._broken:
            try:
                self._free_memory()
                self._con.close()
                self._database.reopen()
                self._con = self._database.cursor()
                self._broken = False
            except duckdb.Error as error:
                log.error("The database cannot be opened again yet: %s", error)
