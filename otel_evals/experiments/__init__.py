"""Replaying a dataset through a task, scoring it, and comparing runs."""

from typing import TYPE_CHECKING

from otel_evals.lazy import exports

if TYPE_CHECKING:
    from otel_evals.experiments.evaluation import aevaluate as aevaluate
    from otel_evals.experiments.evaluation import evaluate as evaluate
    from otel_evals.experiments.experiment import Experiment as Experiment
    from otel_evals.experiments.experiment import ExperimentResult as ExperimentResult
    from otel_evals.experiments.experiment import compare as compare
    from otel_evals.experiments.findings import Comparison as Comparison
    from otel_evals.experiments.findings import Summary as Summary
    from otel_evals.experiments.results import ExperimentItem as ExperimentItem
    from otel_evals.experiments.results import ItemResult as ItemResult
    from otel_evals.experiments.results import ItemStatus as ItemStatus

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        "evaluation": ["aevaluate", "evaluate"],
        "experiment": ["Experiment", "ExperimentResult", "compare"],
        "findings": ["Comparison", "Summary"],
        "results": ["ExperimentItem", "ItemResult", "ItemStatus"],
    },
)
