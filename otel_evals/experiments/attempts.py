"""Running the task on one item: in its trace, within its time, and again if it fails."""

import asyncio
import contextvars
import threading
import time
from collections.abc import Awaitable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from otel_evals.attributes import PROJECT
from otel_evals.datasets.items import DatasetItem
from otel_evals.errors import StreamStopped
from otel_evals.evaluators.task_result import TaskResult
from otel_evals.experiments.results import ExperimentItem, ItemResult, ItemStatus
from otel_evals.tasks.calling import Arguments, Callee
from otel_evals.tasks.outputs import aoutput_of, output_of, snapshot
from otel_evals.tracing import scopes
from otel_evals.tracing.capture import well_formed
from otel_evals.tracing.spans import exception_event

FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.25, 30.0
LONGEST_ERROR = 4000


class Job(NamedTuple):
    item: DatasetItem
    arguments: Arguments
    repetition: int


class TaskError(Exception):
    """The task returned a `TaskResult` with an error."""


class Interrupted(Exception):
    """A `KeyboardInterrupt` on its way out of an event loop."""


class Pace:
    """Spreads calls evenly, so that no second holds more than `per_second` of them."""

    def __init__(self, per_second: float | None) -> None:
        self._gap_s = 1 / per_second if per_second else 0.0
        self._lock = threading.Lock()  # guards `_next`
        self._next = 0.0

    def delay_s(self) -> float:
        """Take the next turn, and say how long it is until then."""
        if not self._gap_s:
            return 0.0
        with self._lock:
            now = time.monotonic()
            turn = max(self._next, now)
            self._next = turn + self._gap_s
        return turn - now


@dataclass
class Attempts:
    callee: Callee
    experiment_id: str
    project: str | None
    timeout_s: float | None
    retries: int
    pace: Pace
    loop: asyncio.AbstractEventLoop
    stopping: threading.Event

    def run(self, job: Job) -> ItemResult | None:
        """None if the run stopped first."""
        if (delay_s := self.pace.delay_s()) and self.stopping.wait(delay_s):
            return None
        with _Trial(self, job) as trial:
            while True:
                with trial.attempt():
                    trial.take(self._call(job.arguments))
                if (pause_s := trial.pause_s()) is None:
                    break
                if self.stopping.wait(pause_s) or self.stopping.wait(self.pace.delay_s()):
                    return None
        return trial.result()

    async def arun(self, job: Job) -> ItemResult:
        if delay_s := self.pace.delay_s():
            await asyncio.sleep(delay_s)
        with _Trial(self, job) as trial:
            while True:
                with trial.attempt():
                    trial.take(await self._timed(self.callee(job.arguments)))
                if (pause_s := trial.pause_s()) is None:
                    break
                await asyncio.sleep(pause_s)
                await asyncio.sleep(self.pace.delay_s())
        return trial.result()

    def _call(self, arguments: Arguments) -> Any:
        if self.timeout_s is None:
            return output_of(self.callee(arguments), self._wait)
        done: Future[Any] = Future()
        given_up = threading.Event()

        def call() -> None:
            try:
                done.set_result(output_of(self.callee(arguments), self._wait, given_up))
            except BaseException as error:
                done.set_exception(error)

        # Python cannot stop a thread, so one that is late is left behind.
        threading.Thread(target=contextvars.copy_context().run, args=(call,), daemon=True).start()
        if not wait([done], self.timeout_s).done:
            given_up.set()
            raise self._late()
        return done.result()

    def _wait(self, work: Awaitable[Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(self._timed(work), self.loop).result()

    async def _timed(self, returned: Any) -> Any:
        limit = asyncio.timeout(self.timeout_s)
        try:
            async with limit:
                return await aoutput_of(returned)
        except TimeoutError:
            if limit.expired():
                raise self._late() from None
            raise
        except KeyboardInterrupt:  # these two would end the loop
            raise Interrupted from None
        except SystemExit as error:
            raise RuntimeError(f"SystemExit: {error}") from None

    def _late(self) -> TimeoutError:
        return TimeoutError(f"The task timed out after {self.timeout_s:g} s.")


class _Trial:
    """One item's trace and the record of its attempts, for the sync and the async way alike."""

    def __init__(self, rules: Attempts, job: Job) -> None:
        self._rules, self._job = rules, job
        self._scope = scopes.item_trace(rules.callee.name, rules.experiment_id)
        self._error: BaseException | None = None

    def __enter__(self) -> "_Trial":
        self._trace = trace = self._scope.__enter__()
        if project := self._rules.project:
            trace.annotate(attributes={PROJECT: project})
            trace.inherited = trace.inherited | {PROJECT: project}
        item = self._job.item
        self._run = ExperimentItem(item.id, self._job.repetition, trace.trace_id, trace.span_id)
        self._run.attempts, self._run.start_us = 0, time.time_ns() // 1000
        return self

    def __exit__(self, _: object, interrupt: BaseException | None, __: object) -> None:
        self._trace.annotate(input=self._job.item.inputs, output=self._run.output)
        error = interrupt or self._error
        self._scope.__exit__(None, error, None)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        self._run.attempts += 1
        self._error = None
        began = time.perf_counter()
        try:
            yield
        except StreamStopped as stop:
            self._stopped(stop, stop.safe_text)
        except BaseException as error:
            if _ends_the_run(error):
                raise
            self._error = error
        self._run.duration_ms = (time.perf_counter() - began) * 1000

    def take(self, output: Any) -> None:
        if isinstance(output, TaskResult):
            self._run.metadata, self._run.dataset_row = output.metadata, output.dataset_row
            if output.error is not None and not self._trace.stopped:
                raise TaskError(output.error)
            output = output.output
        self._run.output = output = snapshot(output)
        if stop := self._trace.stopped:  # a stop message, or the task itself, hid the stop
            is_its_text = isinstance(output, str) and output.startswith(stop.safe_text)
            self._stopped(stop, stop.safe_text if is_its_text or output is None else output)

    def pause_s(self) -> float | None:
        """How long to wait before trying again, or None if this attempt was the last."""
        done = self._run.attempts
        if self._error is None or done > self._rules.retries:
            return None
        return float(min(FIRST_PAUSE_S * 2 ** min(done - 1, 10), LONGEST_PAUSE_S))

    def result(self) -> ItemResult:
        run = self._run
        if (error := self._error) is not None:
            run.status, run.error_reason = ItemStatus.FAILED, type(error).__name__
            message = exception_event(error)["exception.message"]
            run.error_message = well_formed(message[:LONGEST_ERROR]) or None
        return ItemResult(self._job.item, run)

    def _stopped(self, stop: StreamStopped, output: Any) -> None:
        self._run.status, self._run.output = ItemStatus.STOPPED, output
        self._run.stop_reason = str(getattr(stop.reason, "value", stop.reason))


def _ends_the_run(error: BaseException) -> bool:
    """Ctrl-C does, and so does the run's own cancellation, but not one that the task let out."""
    if isinstance(error, asyncio.CancelledError):
        try:
            task = asyncio.current_task()
        except RuntimeError:
            return False
        return bool(task and task.cancelling())
    return isinstance(error, KeyboardInterrupt | Interrupted | GeneratorExit)
