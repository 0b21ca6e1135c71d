"""Tracing, evaluation and stream guards for LLM applications.

Names load on first use, so an app that only traces pays for nothing else.
"""

from typing import TYPE_CHECKING

from otel_evals.lazy import exports

if TYPE_CHECKING:
    from otel_evals.datasets import Application as Application
    from otel_evals.datasets import Dataset as Dataset
    from otel_evals.datasets import NewDatasetItem as NewDatasetItem
    from otel_evals.datasets import Project as Project
    from otel_evals.errors import OtelEvalsError as OtelEvalsError
    from otel_evals.errors import StreamStopped as StreamStopped
    from otel_evals.evaluators import Evaluator as Evaluator
    from otel_evals.evaluators import Score as Score
    from otel_evals.experiments import Experiment as Experiment
    from otel_evals.experiments import aevaluate as aevaluate
    from otel_evals.experiments import compare as compare
    from otel_evals.experiments import evaluate as evaluate
    from otel_evals.query import sql as sql
    from otel_evals.rules import wait_for_scores as wait_for_scores
    from otel_evals.tracing import annotate as annotate
    from otel_evals.tracing import current_trace_id as current_trace_id
    from otel_evals.tracing import flush as flush
    from otel_evals.tracing import init as init
    from otel_evals.tracing import observe as observe
    from otel_evals.tracing import score as score
    from otel_evals.tracing import span as span

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        "datasets": ["Application", "Dataset", "NewDatasetItem", "Project"],
        "errors": ["OtelEvalsError", "StreamStopped"],
        "evaluators": ["Evaluator", "Score"],
        "experiments": ["Experiment", "aevaluate", "compare", "evaluate"],
        "query": ["sql"],
        "rules": ["wait_for_scores"],
        "tracing": ["annotate", "current_trace_id", "flush", "init", "observe", "score", "span"],
    },
)
