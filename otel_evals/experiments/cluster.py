"""Running and scoring a run's items on a Dask cluster, in batches."""

import asyncio
import inspect
import sys
import sysconfig
import threading
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from functools import lru_cache
from types import ModuleType
from typing import Any

import cloudpickle

from otel_evals import connection, tracing
from otel_evals.datasets.values import decoded
from otel_evals.errors import InvalidInput, Unavailable
from otel_evals.executors import DaskExecutor
from otel_evals.experiments.attempts import Job, Pace
from otel_evals.experiments.plan import Plan
from otel_evals.experiments.results import ExperimentItem, ItemResult, ItemStatus, output_json
from otel_evals.experiments.workers import Deliver, run_here
from otel_evals.tracing import runtime
from otel_evals.tracing.capture import to_json
from otel_evals.tracing.spans import new_span_id, new_trace_id

BATCH_S = 0.5
LARGEST_BATCH = 2000
_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"))
_joining = threading.Lock()  # a worker's threads share its connection to the collector


class Cluster:
    """Constructing one makes sure that a worker can load the plan and reach the collector."""

    def __init__(self, executor: DaskExecutor, plan: Plan) -> None:
        self._executor = executor
        slots = max(executor.slots(), 1)
        self._lanes = min(slots, plan.max_workers or slots)
        self._width = (plan.max_workers or slots) // self._lanes
        share = plan.rate_limit and plan.rate_limit / self._lanes
        plan = replace(plan, max_workers=self._width, rate_limit=share)
        address = connection.current().address()
        self._init: dict[str, Any] = {"url": address.url, "token": address.token}
        self._init["project"] = connection.current().project
        if pipeline := runtime.active:
            self._init |= {"capture": pipeline.settings.capture, "mask": pipeline.settings.mask}
        try:
            self._plan = self._tried(plan, by_value=[])
        except Unavailable:
            raise
        except Exception:  # the workers may lack the user's own modules
            try:
                self._plan = self._tried(plan, by_value=_own_modules(plan))
            except Unavailable:
                raise
            except Exception as error:
                raise InvalidInput(
                    f"The task and evaluators cannot be sent to the Dask workers ({error!r:.300}). "
                    "Put them in a module that the workers can import."
                ) from error

    def run(
        self,
        plan: Plan,
        experiment_id: str,
        jobs: Sequence[Job],
        deliver: Deliver,
        stop: Future[None],
        loop: asyncio.AbstractEventLoop | None = None,
    ) -> None:
        waiting, suspects = deque(jobs), deque[Job]()
        running: dict[Future[Any], list[Job]] = {}
        size, pace = self._width, Pace(plan.rate_limit)
        while waiting or suspects or running:
            while (waiting or suspects) and len(running) < self._lanes:
                source, count = (suspects, 1) if suspects else (waiting, size)
                batch = [source.popleft() for _ in range(min(count, len(source)))]
                wait([stop], max([pace.delay_s() for _ in batch]))
                work = _run_batch, self._plan, experiment_id, batch
                running[self._executor.submit(*work)] = batch
            for done in wait([stop, *running], return_when=FIRST_COMPLETED).done:
                if done is stop:
                    return stop.result()
                batch = running.pop(done)
                try:
                    results, took_s = done.result()
                except Unavailable as error:
                    self._executor.slots()  # raises if it is the scheduler that has gone
                    # Dask has tried it on several workers. Alone, only the item at fault fails.
                    if len(batch) > 1:
                        suspects += batch
                    else:
                        deliver(_lost(batch[0], error))
                    continue
                items = {job.item.id: job.item for job in batch}
                for run, scores in results:
                    deliver(ItemResult(items[run.dataset_item_id], run, scores))
                if not plan.rate_limit:
                    fair = len(waiting) // self._lanes
                    fitting = int(len(batch) * BATCH_S / took_s)
                    size = max(self._width, min(fitting, 4 * size, fair, LARGEST_BATCH))
        return None

    def _tried(self, plan: Plan, by_value: list[ModuleType]) -> bytes:
        for module in by_value:
            cloudpickle.register_pickle_by_value(module)
        try:
            pickled: bytes = cloudpickle.dumps((plan, self._init))
        finally:
            for module in by_value:
                cloudpickle.unregister_pickle_by_value(module)
        self._executor.submit(_try, pickled).result()
        return pickled


def _own_modules(plan: Plan) -> list[ModuleType]:
    things = [plan.task, *(getattr(one, "fn", one) for one in plan.evaluators)]
    names = {getattr(getattr(one, "func", one), "__module__", "") for one in things}
    modules = [sys.modules[n] for n in names if n in sys.modules and not n.startswith("otel_evals")]
    return [
        module
        for module in modules
        if hasattr(module, "__file__") and not inspect.getfile(module).startswith(_LIBRARIES)
    ]


def _lost(job: Job, error: Exception) -> ItemResult:
    ids = f"{new_trace_id():032x}", f"{new_span_id():016x}"
    run = ExperimentItem(job.item.id, job.repetition, *ids, ItemStatus.FAILED)
    run.error_reason, run.error_message = "KilledWorker", str(error)
    run.start_us = time.time_ns() // 1000
    return ItemResult(job.item, run)


# What follows runs on the workers.


@lru_cache(maxsize=1)
def _loaded(pickled: bytes) -> Plan:
    plan: Plan
    plan, init = cloudpickle.loads(pickled)
    tracing.init(**init)
    return plan


def _try(pickled: bytes) -> None:
    with _joining:
        _loaded(pickled)
    connection.current().request("GET", "/healthz")


def _run_batch(pickled: bytes, experiment_id: str, jobs: list[Job]) -> tuple[list[Any], float]:
    with _joining:
        plan = _loaded(pickled)
    began = time.perf_counter()
    results: list[ItemResult] = []
    run_here(plan, experiment_id, jobs, results.append, Future())
    took_s = time.perf_counter() - began
    tracing.flush()
    for result in results:  # as they are stored, since not every object can travel
        run = result.experiment_item
        run.output, run.dataset_row = decoded(output_json(run.output)), None
        run.metadata = run.metadata and decoded(to_json(run.metadata))
    return [(result.experiment_item, result.scores) for result in results], took_s
