"""Scoring an experiment's saved outputs, with no call of its task."""

from collections.abc import Iterable
from typing import Any

from otel_evals import options
from otel_evals.datasets import wire
from otel_evals.errors import InvalidInput
from otel_evals.evaluators.binding import KwargsMapping
from otel_evals.evaluators.runner import Runner
from otel_evals.experiments.experiment import Experiment
from otel_evals.experiments.messages import Rescoring
from otel_evals.experiments.plan import described, listed
from otel_evals.experiments.results import ItemStatus
from otel_evals.experiments.saving import saving
from otel_evals.experiments.workers import Scorer


def rescore(
    experiment: Experiment,
    evaluators: Iterable[Any],
    mapping: KwargsMapping | None,
    max_workers: int,
    timeout_s: float | None,
    replace: bool,
    quiet: bool,
) -> None:
    options.count("max_workers", max_workers, 1)
    runner = Runner(listed(evaluators), mapping, timeout_s)
    if not runner.evaluators:
        raise InvalidInput("Name at least one evaluator.")
    results = experiment.get_results()
    due = [one for one in results if one.experiment_item.status is not ItemStatus.FAILED]
    path = f"/api/experiments/{experiment.id}"
    added = Rescoring(evaluators=described(runner.evaluators), replace=replace)
    wire.write("POST", f"{path}/evaluators", added)
    with (
        saving(lambda _: f"{path}/scores", experiment.name, 0, len(due), quiet) as save,
        Scorer(runner, save).stage(max_workers) as stage,
    ):
        for result in due:
            stage.put(result)
