"""Worker processes as their parent sees them: started on demand, watched, and replaced."""

import math
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Pipe
from typing import Any

import psutil

from otel_evals import executors
from otel_evals.errors import Unavailable
from otel_evals_collector.scoring.worker_process import MARK_BYTES, NO_SAMPLE

COMMAND = (
    sys.executable,
    "-P",
    "-c",
    "from otel_evals_collector.scoring.worker_process import main; main()",
)
ENVIRONMENT = {
    "OTEL_SDK_DISABLED": "true",  # an evaluator's own traced calls would be scored, without end
    "OTEL_EVALS_WORKER": "1",  # it neither starts a local collector nor keeps one alive
    "PYTHONUNBUFFERED": "1",
}
LOAD_TIMEOUT_S = 300  # imports, and perhaps a model's download
POLL_S = 0.05
PATIENCE_S = 0.25  # how long a job may keep the others waiting before they get another process
HOLD_SLOT_S = 1.5  # on Dask, a job that takes longer lets others run beside it
IDLE_S = 20
IDLE_PER_LOAD_S = 100  # one that was slow to start, as with a model, is kept for longer


@dataclass(frozen=True)
class Bounds:
    sample_s: float
    memory_mb: int


class WorkerLost(Exception):
    """The process has died, or was ended, while at sample `place` (NO_SAMPLE if at none)."""

    def __init__(self, reason: str, place: int, timed_out: bool = False) -> None:
        super().__init__(reason)
        self.place = place
        self.timed_out = timed_out


class Worker:
    def __init__(self, generation: str) -> None:
        self.generation = generation
        self.loaded: set[str] = set()  # the evaluators that it has built
        self.since = time.monotonic()  # when it last became busy or idle
        self.calls = 0
        self.load_s = 0.0  # the time spent on imports and constructors
        self._ended = False
        self._connection, theirs = Pipe()
        with theirs, tempfile.TemporaryFile() as shared:
            shared.truncate(MARK_BYTES)
            self._mark = memoryview(mmap.mmap(shared.fileno(), MARK_BYTES)).cast("q")
            descriptors = (theirs.fileno(), shared.fileno())
            self._process = subprocess.Popen(
                [*COMMAND, *map(str, (os.getpid(), *descriptors))],
                stdin=subprocess.DEVNULL,
                pass_fds=descriptors,
                start_new_session=True,
                env=os.environ | ENVIRONMENT,
            )
        self._usage = psutil.Process(self._process.pid)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def worth_keeping(self) -> bool:
        return time.monotonic() - self.since < max(IDLE_S, self.load_s * IDLE_PER_LOAD_S)

    def call(self, bounds: Bounds, function: str, *arguments: Any) -> Any:
        """Run the function `module:name` over there. Past a bound, the process is ended."""
        self._mark[0] = place = NO_SAMPLE
        began = time.monotonic()
        yield_at = began + HOLD_SLOT_S
        try:
            self._connection.send((function, arguments))
            while not self._connection.poll(POLL_S):
                if self._mark[0] != place:
                    place, began = self._mark[0], time.monotonic()
                elif place == NO_SAMPLE:
                    self.load_s += POLL_S
                limit_s = LOAD_TIMEOUT_S if place == NO_SAMPLE else bounds.sample_s
                if time.monotonic() > yield_at:
                    yield_at = math.inf
                    executors.free_slot()
                if not self.alive:  # a child that it forked may still hold the channel open
                    raise EOFError
                if time.monotonic() - began > limit_s:
                    self.end()
                    raise WorkerLost(f"timed out after {limit_s:g} s", place, timed_out=True)
                if self.memory_mb() > bounds.memory_mb:
                    self.end()
                    reason = f"took more than {bounds.memory_mb} MiB of memory"
                    raise WorkerLost(reason, self._mark[0])
            answer = self._connection.recv()
        except (EOFError, OSError) as error:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            code = self.end()
            how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
            raise WorkerLost(f"ended its process ({how})", self._mark[0]) from error
        self.calls += 1
        if self.memory_mb() > bounds.memory_mb:  # a slow leak: start afresh, and blame nobody
            self.end()
        return answer

    def memory_mb(self) -> int:
        with suppress(psutil.Error):
            return int(self._usage.memory_info().rss) >> 20
        return 0

    def end(self) -> int:
        """End the process and whatever it has started. Returns its exit code."""
        if not self._ended:  # only once: afterwards its id may be another's
            self._ended = True
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.wait()


class Pool:
    """Quick jobs take turns in one process. A slow job keeps its own, and the others move on."""

    def __init__(self) -> None:
        self._changed = threading.Condition()  # guards all that follows
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._closed = False
        # Linux ends a worker when the thread that started it ends, so one lasting thread does.
        self._starter = ThreadPoolExecutor(1, "worker-starter")
        self._sweeper: threading.Thread | None = None

    @contextmanager
    def worker(self, generation: str, evaluator: str = "", fresh: bool = False) -> Iterator[Worker]:
        """A process that has imported users' modules under this `generation` of the config only."""
        with self._changed:
            worker = self._take(generation, evaluator, fresh)
            worker.since = time.monotonic()
            worker.loaded.add(evaluator)
            self._busy.add(worker)
        try:
            yield worker
        finally:
            with self._changed:
                self._busy.discard(worker)
                worker.since = time.monotonic()
                self._idle.append(worker)
                self._changed.notify_all()

    def retire(self, unless: Callable[[Worker], bool]) -> None:
        """End idle workers."""
        with self._changed:
            self._forget_dead()
            for worker in [each for each in self._idle if not unless(each)]:
                self._idle.remove(worker)
                worker.end()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            for worker in (*self._idle, *self._busy):
                worker.end()
            self._changed.notify_all()

    def _take(self, generation: str, evaluator: str, fresh: bool) -> Worker:
        while not self._closed:
            self._forget_dead()
            idle = [worker for worker in self._idle if worker.generation == generation]
            if idle and not fresh:
                worker = max(idle, key=lambda each: (evaluator in each.loaded, each.since))
                self._idle.remove(worker)
                return worker
            now = time.monotonic()
            soon_free = any(
                each.generation == generation
                and now - each.since < PATIENCE_S * (1 if each.calls else 4)
                for each in self._busy
            )
            if fresh and idle:  # it takes another's place, so that their number does not grow
                min(idle, key=lambda each: each.load_s).end()
            if fresh or not soon_free:
                return self._start(generation)
            self._changed.wait(0.05)
        raise Unavailable("The collector is shutting down.")

    def _forget_dead(self) -> None:
        self._idle = [worker for worker in self._idle if worker.alive]

    def _start(self, generation: str) -> Worker:
        if self._sweeper is None:
            self._sweeper = threading.Thread(target=self._sweep, daemon=True)
            self._sweeper.start()
        try:
            return self._starter.submit(Worker, generation).result()
        except OSError as error:
            raise Unavailable(f"Cannot start a worker process: {error}") from error

    def _sweep(self) -> None:
        while True:
            time.sleep(5)
            self.retire(unless=lambda worker: worker.worth_keeping)


POOL = Pool()  # one for the collector, or for each Dask worker
