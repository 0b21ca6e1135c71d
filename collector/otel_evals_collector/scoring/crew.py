"""Where jobs run: in this machine's worker processes, or in those of a Dask cluster's workers."""

import asyncio
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from itertools import pairwise

from otel_evals import executors
from otel_evals_collector.scoring import supervision
from otel_evals_collector.scoring.batches import Parcel
from otel_evals_collector.scoring.jobs import Job, Outcome
from otel_evals_collector.scoring.plans import Plan
from otel_evals_collector.scoring.workers import POOL

THREADS = 512  # each only waits for a process, and none starts before it is needed
RECOUNT_S = 5


class Crew:
    def __init__(self) -> None:
        self.processes = 1
        self._executor: Executor | None = None
        self._submitter = ThreadPoolExecutor(1, "scoring-submitter")  # Dask's `submit` may block
        self._cluster_slots = 0
        self._counted_at = -float(RECOUNT_S)

    def open(self) -> None:
        """Blocks, and raises ConfigError if a cluster is named but Dask is missing."""
        self._executor = self._executor or executors.open_executor(THREADS)

    def slots(self, plan: Plan) -> int:
        """How many jobs of this evaluator may run at once."""
        traits = plan.job.traits
        if traits.is_async:  # its limits on calls hold within a process
            return 1
        # A model takes a machine's cores by itself.
        here = 1 if traits.is_vectorised else self.processes
        return plan.rule.concurrency or self._cluster_slots or here

    async def run(self, job: Job, rows: Parcel, jobs: int) -> list[Outcome]:
        """Score the rows in `jobs` equal parts. Raises only if every part does."""
        if not rows:
            return []
        submitted = await asyncio.wrap_future(self._submitter.submit(self._submit, job, rows, jobs))
        ended = await asyncio.gather(*map(asyncio.wrap_future, submitted), return_exceptions=True)
        if outcomes := [outcome for outcome in ended if isinstance(outcome, Outcome)]:
            return outcomes
        raise next(error for error in ended if isinstance(error, BaseException))

    def close(self) -> None:
        POOL.close()
        self._submitter.shutdown(wait=False, cancel_futures=True)
        if self._executor:
            self._executor.shutdown(wait=False, cancel_futures=True)

    def _submit(self, job: Job, rows: Parcel, jobs: int) -> list[Future[Outcome]]:
        executor = self._executor
        assert executor
        is_stale = time.monotonic() - self._counted_at > RECOUNT_S
        if is_stale and isinstance(executor, executors.DaskExecutor):
            self._cluster_slots, self._counted_at = executor.slots(), time.monotonic()
        edges = pairwise(len(rows) * part // jobs for part in range(jobs + 1))
        return [
            executor.submit(supervision.run, job, rows.packed(a, b), range(a, b)) for a, b in edges
        ]
