"""Building and running an evaluator. Only worker processes import this."""

import inspect
import os
import pickle
import sys
import time

from otel_evals import gateway
from otel_evals.errors import OtelEvalsError
from otel_evals.evaluators import registry
from otel_evals.evaluators.bound import Bound
from otel_evals.evaluators.score import Score
from otel_evals.evaluators.waiting import LOOP
from otel_evals.pricing import PriceList
from otel_evals_collector.scoring import samples, worker_process
from otel_evals_collector.scoring.jobs import (
    TIMEOUT_S,
    TOO_LARGE,
    Job,
    Limits,
    Outcome,
    Recipe,
    Row,
    Traits,
    by_column,
)

SLICE_S = 1.0  # a job then hands back what it has, so that slow work commits as it goes
FIRST_VECTOR = 4

_built: dict[str, tuple[Bound, Traits]] = {}
# The timeout holds for a call, so a slow batch evaluator is handed fewer samples at once.
_vector_sizes: dict[str, int] = {}


def describe(recipe: Recipe) -> Traits | str:
    """Build the evaluator, once. Returns its traits, or what is wrong with it."""
    if recipe.key not in _built:
        try:
            _built[recipe.key] = _build(recipe)
        except OtelEvalsError as error:
            return str(error)
        except (Exception, SystemExit) as error:
            return f"{recipe.spec.get('type')} cannot be made: {type(error).__name__}: {error}"
    return _built[recipe.key][1]


def score(job: Job, packed: bytes, first: int, places: range, group: int) -> Outcome | str:
    """Score the rows at `places`, at most `group` at a time, until the time is up.

    The first of the packed rows has the place `first`.
    """
    if isinstance(fault := describe(job.recipe), str):
        return fault
    key = job.recipe.key
    bound, mark = _built[key][0], worker_process.mark
    sample_of, now = samples.OF[job.target], time.monotonic
    rows = pickle.loads(packed)[places.start - first : places.stop - first]
    if TOO_LARGE in rows[0]:  # such a row comes alone
        error = f"TooLarge: The {job.target} does not fit in limits.database_memory_mb."
        return Outcome(by_column(job.traits.failure(places[0], error)))
    outcome, made = Outcome({}), []
    began, count = now(), 0
    while count < len(rows) and now() - began < SLICE_S:
        mark[0] = places[count]
        size = _vector_sizes.get(key, FIRST_VECTOR) if job.traits.is_vectorised else group
        batch, called = [sample_of(row) for row in rows[count : count + min(size, group)]], now()
        for scores in LOOP.run(bound.arun(batch)) if bound.is_async else bound.run(batch):
            made += _rows_of(job, scores, places[count], outcome)
            count += 1
        if job.traits.is_vectorised:
            _vector_sizes[key] = _vector_size(job, (now() - called) / len(batch))
    mark[0] = worker_process.NO_SAMPLE
    outcome.columns = by_column(made)
    outcome.sample_s = None if outcome.deferred else (now() - began) / count
    return outcome


def _vector_size(job: Job, sample_s: float) -> int:
    """As many samples as take a quarter of the timeout."""
    return max(int((job.recipe.timeout_s or TIMEOUT_S) / 4 / max(sample_s, 1e-6)), 1)


def _rows_of(job: Job, scores: list[Score], place: int, outcome: Outcome) -> list[Row]:
    rows = []
    for each in scores:
        if each.retryable and not job.last_try:
            outcome.deferred.append(place)
            outcome.reason = each.error
            return []
        try:
            row = each.row()
            if each.value is not None and each.name in job.thresholds:
                row["passed"] = _passes(each.value, each, job.thresholds[each.name])
        except Exception as error:
            return job.traits.failure(place, f"UnreadableResult: {error}")
        row["place"] = place
        rows.append(row)
    return rows


def _passes(value: float, score: Score, limits: Limits) -> bool:
    worst, low, high = limits
    if worst is not None:
        return value <= worst if score.higher_is_better is False else value >= worst
    return (low is None or value >= low) and (high is None or value <= high)


def _build(recipe: Recipe) -> tuple[Bound, Traits]:
    # A module edited within a second of its last import would be taken for its cached self.
    sys.dont_write_bytecode = True
    gateway.configure_credentials(recipe.credentials)
    gateway.configure_prices(PriceList(recipe.prices))
    gateway.configure_cache(recipe.data_folder)
    os.environ["OTEL_EVALS_DATA_DIR"] = str(recipe.data_folder)  # for an evaluator's own queries
    spec = dict(recipe.spec)
    takes_threshold = "threshold" in spec and _takes_threshold(recipe)
    if not takes_threshold:
        spec.pop("threshold", None)
    evaluator = registry.build(spec, recipe.folder)
    if recipe.concurrency:
        evaluator.max_concurrency = recipe.concurrency
    bound = Bound(evaluator, {}, None)
    if bound.is_async:  # other code is stopped from outside, which also works on C code
        timeout_s = recipe.timeout_s or (None if evaluator.is_judge else TIMEOUT_S)
        bound = Bound(evaluator, {}, timeout_s)
    _, title, version, options = evaluator.identity
    return bound, Traits(
        names=tuple(map(str, evaluator.score_names())),
        title=title,
        version=version,
        options=options,
        fields=bound.binding.fields,
        takes_threshold=takes_threshold,
        is_judge=bool(evaluator.is_judge),
        is_async=bound.is_async,
        is_vectorised=evaluator.methods()[1] is not None,
        concurrency=int(evaluator.max_concurrency),
    )


def _takes_threshold(recipe: Recipe) -> bool:
    name = recipe.spec.get("type")
    target = registry.EvaluatorRegistry.get(name, recipe.folder) if isinstance(name, str) else None
    takers = (
        [vars(c).get("__init__") for c in target.__mro__] if inspect.isclass(target) else [target]
    )
    return any("threshold" in inspect.signature(f).parameters for f in takers if callable(f))
