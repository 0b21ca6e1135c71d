"""Running and scoring a run's items in this process: on threads, or as coroutines."""

import asyncio
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from otel_evals.evaluators.runner import Runner
from otel_evals.evaluators.waiting import LOOP
from otel_evals.experiments.attempts import Attempts, Interrupted, Job, Pace
from otel_evals.experiments.plan import Plan
from otel_evals.experiments.results import ItemResult, ItemStatus
from otel_evals.experiments.samples import samples_of
from otel_evals.experiments.stage import Stage
from otel_evals.tasks.calling import Callee

ASYNC_WORKERS = 8
MODEL_BATCH, LARGEST_BATCH = 32, 256
# How long an interrupted run goes on scoring the outputs that it has.
GRACE_S = 2.0

Deliver = Callable[[ItemResult], Any]


class Scorer:
    """Scores results and delivers them. Async evaluators run on `loop`, if given."""

    def __init__(
        self, runner: Runner, deliver: Deliver, loop: asyncio.AbstractEventLoop | None = None
    ) -> None:
        self._runner, self._deliver, self._loop = runner, deliver, loop
        reads_spans = runner.needs_spans and runner.fields is not None
        self.wants_batches = reads_spans or any(one.methods()[1] for one in runner.evaluators)

    def score(self, results: Sequence[ItemResult]) -> None:
        due = [one for one in results if one.experiment_item.status is not ItemStatus.FAILED]
        samples = samples_of(due, self._runner.needs_spans)
        if self._loop and self._runner.is_async:
            made = asyncio.run_coroutine_threadsafe(self._runner.arun(samples), self._loop).result()
        else:
            made = self._runner.run(samples)
        for result, scores in zip(due, made, strict=True):
            result.scores = scores
        for result in results:
            self._deliver(result)

    @contextmanager
    def stage(self, threads: int) -> Iterator[Stage[ItemResult]]:
        stage = Stage(self.score, threads, MODEL_BATCH if self.wants_batches else 1, LARGEST_BATCH)
        try:
            yield stage
            stage.close()
        finally:
            stage.close(GRACE_S)


def run_here(
    plan: Plan,
    experiment_id: str,
    jobs: Sequence[Job],
    deliver: Deliver,
    stop: Future[None],
    loop: asyncio.AbstractEventLoop | None = None,
) -> None:
    """Returns when every job is delivered. Raises the exception that `stop` is given, if any."""
    callee, runner, stopping = Callee(plan.task), plan.runner(), threading.Event()
    stop.add_done_callback(lambda _: stopping.set())
    count = plan.max_workers or callee.max_workers or (ASYNC_WORKERS if callee.is_async else 1)
    count = min(count, len(jobs))
    scorer = Scorer(runner, deliver, loop)
    attempts = Attempts(
        *(callee, experiment_id, plan.project, plan.timeout_s, plan.retries),
        *(Pace(plan.rate_limit), loop or LOOP.run(_own_loop()), stopping),
    )
    waiting = iter(jobs)  # a list's iterator gives each job to one thread only
    with scorer.stage(count) as stage:
        hand_over = stage.put if scorer.wants_batches else lambda result: scorer.score([result])

        def work() -> None:
            for job in waiting:
                if stopping.is_set() or not (result := attempts.run(job)):
                    return
                hand_over(result)

        workers: list[Future[None]] = []
        try:
            if callee.is_async:
                together = _gathered(_awork(attempts, waiting, stage) for _ in range(count))
                workers = [asyncio.run_coroutine_threadsafe(together, attempts.loop)]
            elif count == 1 and not (loop or _in_event_loop()):
                work()  # in the caller's thread, to which a task's connections may be bound
            else:
                workers = [in_thread(work) for _ in range(count)]
            _wait(workers, stop)
        except Interrupted:
            raise KeyboardInterrupt from None
        finally:
            stopping.set()
            for worker in workers:
                worker.cancel()


def in_thread(work: Callable[[], Any]) -> Future[Any]:
    """Run `work` with this context, in a thread that does not keep the process from ending."""
    done: Future[Any] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return done


def _wait(workers: list[Future[None]], stop: Future[None]) -> None:
    pending = set(workers)
    while pending and not stop.done():
        done, pending = wait(pending, 0.1, FIRST_EXCEPTION)
        for worker in done:
            worker.result()
    if stop.done():
        stop.result()


async def _awork(attempts: Attempts, waiting: Iterator[Job], stage: Stage[ItemResult]) -> None:
    for job in waiting:
        # A task of its own, so that what one item sets in its context does not reach the next.
        result = await asyncio.create_task(attempts.arun(job))
        pause_s = 0.001
        while not stage.put(result, wait=False):
            await asyncio.sleep(pause_s := min(2 * pause_s, 0.1))


async def _gathered(work: Iterable[Any]) -> None:
    tasks = [asyncio.create_task(one) for one in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


class _Threads(ThreadPoolExecutor):
    """For `to_thread`. The usual pool would cap `max_workers`, and wait at exit for a late call."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return in_thread(lambda: fn(*args, **kwargs))


async def _own_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(_Threads())
    return loop


def _in_event_loop() -> bool:
    try:
        return bool(asyncio.get_running_loop())
    except RuntimeError:
        return False
