"""A policy's own process as the collector sees it: started, watched, and replaced when it fails.

Whatever a user's check does there, it costs only the stream that it was reading.
"""

import itertools
import logging
import os
import signal
import subprocess
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any

import psutil

from otel_evals.detectors.base import Reading
from otel_evals.streaming.rereading import CheckFailed
from otel_evals_collector.guard.config import CheckSpec

log = logging.getLogger(__name__)

COMMAND = (sys.executable, "-P", "-c", "from otel_evals_collector.guard.hosted import main; main()")
LOAD_TIMEOUT_S = 300  # imports, and perhaps a model's download
HEARTBEAT_S = 0.25
FROZEN_S = 2  # without a heartbeat: some call holds the interpreter

_numbers = itertools.count()
_alone = threading.Semaphore(2)  # calls that are being tried again, each in a process of its own


@dataclass(frozen=True)
class Recipe:
    checks: list[CheckSpec]
    functions: list[str]
    folder: Path
    credentials: dict[str, str]
    prices: list[Any]
    timeout_s: float
    memory_mb: int


@dataclass(frozen=True)
class Failure:
    """What a call raised. `words` quote none of the stream."""

    words: str
    cause: str
    timed_out: bool = False


class Lost(CheckFailed):
    """The process died or froze during a call. With `company`, another call may be to blame."""

    def __init__(self, words: str, company: bool) -> None:
        super().__init__(words)
        self.company = company


class Process:
    def __init__(self, recipe: Recipe) -> None:
        self.described: Future[dict[str, Any]] = Future()
        self.retired = False  # it takes no new call, and ends once nobody waits for it
        self.ended_streams: deque[int] = deque()
        self._recipe = recipe
        self._calls: dict[int, tuple[Future[Any], float]] = {}  # with when each was made
        self._lost: Lost | None = None
        self._sending = threading.Lock()
        self._connection, self._theirs = Pipe()
        # Linux ends the process with the thread that started it, so its watcher does.
        threading.Thread(target=self._watch, name="check-process", daemon=True).start()

    def call(self, method: str, *arguments: Any) -> Any:
        answer = self.submit(method, *arguments).result(self._recipe.timeout_s)
        if isinstance(answer, Failure):
            if answer.timed_out:
                raise TimeoutError
            raise CheckFailed(answer.words) from Exception(answer.cause)
        return answer

    def submit(self, method: str, *arguments: Any) -> Future[Any]:
        self.described.result()
        number, future = next(_numbers), Future[Any]()
        self._calls[number] = future, time.monotonic()
        if self._lost:
            raise Lost(str(self._lost), company=True)
        with self._sending, suppress(OSError):  # the watcher reports a process that is gone
            ended = [self.ended_streams.popleft() for _ in range(len(self.ended_streams))]
            self._connection.send((number, method, arguments, ended))
        return future

    def _watch(self) -> None:
        try:
            with self._theirs:
                child = psutil.Popen(
                    [*COMMAND, str(os.getpid()), str(self._theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[self._theirs.fileno()],
                    start_new_session=True,
                    # A check's own traced streams would be checked in turn, without end.
                    env=os.environ | {"OTEL_SDK_DISABLED": "true", "PYTHONUNBUFFERED": "1"},
                )
        except OSError as error:
            self._lose(f"could not be given a process ({error.strerror})")
            return
        try:
            self._connection.send(self._recipe)
            words = "did not load in time"
            if self._connection.poll(LOAD_TIMEOUT_S):
                self.described.set_result(self._connection.recv())
                words = self._relay(child)
        except (EOFError, OSError, psutil.Error):
            words = "ended its process"
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        self._lose(words)
        child.wait()

    def _relay(self, child: psutil.Popen) -> str:
        """Hand out answers until the process has to end, and say why."""
        recipe = self._recipe
        heard = inspected = time.monotonic()
        while True:
            if self._connection.poll(HEARTBEAT_S):
                heard = time.monotonic()
                if message := self._connection.recv():
                    self._calls.pop(message[0])[0].set_result(message[1])
            now = time.monotonic()
            if now - inspected < HEARTBEAT_S:
                continue
            inspected = now
            ages = [now - made for _, made in list(self._calls.values())]
            if child.poll() is not None:  # a child that it forked may still hold the channel open
                raise EOFError
            if child.memory_info().rss >> 20 > recipe.memory_mb:
                return f"took more than {recipe.memory_mb} MiB of memory"
            if len(ages) > 1 and min(now - heard, max(ages)) > FROZEN_S:
                return "froze its process"
            # A call that is merely slow is not worth loading a model anew.
            if ages and (now - heard > FROZEN_S or max(ages) > recipe.timeout_s + FROZEN_S):
                self.retired = True
            if self.retired and all(age > recipe.timeout_s + HEARTBEAT_S for age in ages):
                return "was ended"

    def _lose(self, words: str) -> None:
        self.retired = True
        self._lost = lost = Lost(words, company=len(self._calls) > 1)
        if not self.described.done():
            self.described.set_exception(lost)
        for future, _ in list(self._calls.values()):
            future.set_exception(lost)
        with self._sending:
            self._connection.close()


class Host:
    """Keeps a process running for as long as the config, or any stream, uses the policy."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._replacing = threading.Lock()
        self._current = current = [Process(recipe)]
        weakref.finalize(self, lambda: setattr(current[0], "retired", True))

    def process(self) -> Process:
        with self._replacing:
            if self._current[0].retired:
                self._current[0] = Process(self._recipe)
            return self._current[0]

    def wait_until_ready(self) -> None:
        """A new process's start is not the time of the check that comes next."""
        wait([self.process().described])

    def run(self, work: Callable[[Process], Any]) -> Any:
        """`work(process)`, and once more alone if another call may have cost it its process."""
        try:
            return work(self.process())
        except Lost as lost:
            if not lost.company:
                raise
        if not _alone.acquire(timeout=self._recipe.timeout_s):
            raise TimeoutError
        spare = Process(self._recipe)
        try:
            return work(spare)
        finally:
            spare.retired = True
            _alone.release()

    def call(self, path: str, *arguments: Any) -> Any:
        return self.run(lambda process: process.call("call", path, *arguments))

    def notify(self, path: str, *arguments: Any) -> None:
        """Call a callback, and do not wait for it."""
        self.process().submit("call", path, *arguments).add_done_callback(
            lambda done: _log_failure(path, done)
        )


class HostedScanner:
    """Stands for one stream's scanner over there. A new process is given the text again."""

    def __init__(self, host: Host, check: str, prompt: str | None) -> None:
        self._host = host
        self._check = check
        self._prompt = prompt
        self._key = next(_numbers)
        self._pieces: list[str] = []
        self._process: Process | None = None

    def feed(self, text: str, final: bool = False) -> Reading:
        self._pieces.append(text)

        def work(process: Process) -> Any:
            new, prompt = text, None
            if process is not self._process:
                self._process, new, prompt = process, "".join(self._pieces), self._prompt
                weakref.finalize(self, process.ended_streams.append, self._key)
            return process.call("feed", self._check, self._key, prompt, new, final)

        reading: Reading = self._host.run(work)
        return reading


def _log_failure(path: str, done: Future[Any]) -> None:
    if not done.exception() and isinstance(failure := done.result(), Failure):
        log.warning("The callback %s %s: %s", path, failure.words, failure.cause)
