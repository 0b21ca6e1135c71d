"""What a run does to each item. It travels to a cluster's workers as it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from otel_evals.datasets.values import decoded
from otel_evals.evaluators.base import Evaluator
from otel_evals.evaluators.binding import KwargsMapping
from otel_evals.evaluators.runner import Runner
from otel_evals.experiments.messages import EvaluatorInfo


@dataclass(frozen=True)
class Plan:
    task: Any
    evaluators: Sequence[Evaluator]
    mapping: KwargsMapping | None
    max_workers: int | None
    timeout_s: float | None
    evaluator_timeout_s: float | None
    retries: int
    rate_limit: float | None
    project: str | None  # the dataset's, where that is not the one that traces go to anyway

    def runner(self) -> Runner:
        return Runner(self.evaluators, self.mapping, self.evaluator_timeout_s)


def listed(evaluators: Any) -> list[Any]:
    """Evaluators as a list, also where a single one was passed."""
    is_one = isinstance(evaluators, str) or not hasattr(evaluators, "__iter__")
    return [] if evaluators is None else [evaluators] if is_one else list(evaluators)


def described(evaluators: Sequence[Evaluator]) -> list[EvaluatorInfo]:
    return [
        EvaluatorInfo(
            name=name, version=version, options=decoded(options), scores=[*one.score_names()]
        )
        for one in evaluators
        for _, name, version, options in [one.identity]
    ]
