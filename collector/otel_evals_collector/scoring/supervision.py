"""Seeing a job through to an outcome in a worker process, whatever the evaluator's code does.

This runs in a thread of the collector, or of a Dask worker.
"""

from otel_evals.errors import Unavailable
from otel_evals_collector.scoring.jobs import (
    JUDGE_TIMEOUT_S,
    TIMEOUT_S,
    Job,
    Outcome,
    Recipe,
    Traits,
    by_column,
)
from otel_evals_collector.scoring.worker_process import NO_SAMPLE
from otel_evals_collector.scoring.workers import POOL, Bounds, WorkerLost

SCORE = "otel_evals_collector.scoring.evaluation:score"
DESCRIBE = "otel_evals_collector.scoring.evaluation:describe"


def describe(recipe: Recipe) -> Traits | str:
    """The evaluator's traits, or why it cannot be built."""
    with POOL.worker(recipe.generation, recipe.key) as worker:
        try:
            bounds = Bounds(TIMEOUT_S, recipe.memory_mb)
            answer: Traits | str = worker.call(bounds, DESCRIBE, recipe)
        except WorkerLost as lost:
            return f"Loading {recipe.spec.get('type')} {lost}."
    return answer


def run(job: Job, rows: bytes, places: range) -> Outcome:
    """Score the pickled rows at these places of a batch, or as many as fit in a second or so."""
    first, group, fresh = places.start, job.traits.group, False
    while True:
        with POOL.worker(job.recipe.generation, job.recipe.key, fresh) as worker:
            alone = not worker.calls and len(places) == 1
            try:
                answer: Outcome | str = worker.call(
                    _bounds(job), SCORE, job, rows, first, places, group
                )
                break
            except WorkerLost as error:
                lost = error
        if lost.place == NO_SAMPLE:
            raise Unavailable(f"{job.traits.title} {lost} while it was being loaded.")
        suspects = range(lost.place, places.stop)[:group]
        if len(suspects) == 1 and (alone or lost.timed_out):
            kind = "TimeoutError" if lost.timed_out else "WorkerLost"
            failure = job.traits.failure(lost.place, f"{kind}: {job.traits.title} {lost}.")
            return Outcome(by_column(failure))
        # A neighbour, an earlier sample or something outside may be to blame.
        places, group, fresh = suspects, 1, True
    if isinstance(answer, str):
        raise Unavailable(answer)
    if fresh:
        answer.sample_s = None
    return answer


def _bounds(job: Job) -> Bounds:
    seconds = job.recipe.timeout_s or (JUDGE_TIMEOUT_S if job.traits.is_judge else TIMEOUT_S)
    if job.traits.is_async:  # cancelled in time over there, unless it blocks its loop
        seconds = seconds * job.traits.rounds + 2
    return Bounds(seconds, job.recipe.memory_mb)
