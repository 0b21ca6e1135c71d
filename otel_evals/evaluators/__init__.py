"""Evaluators: the base classes, the built-ins and the judges. Names load on first use."""

from typing import TYPE_CHECKING

from otel_evals.lazy import exports

if TYPE_CHECKING:
    from otel_evals.evaluators.base import BaseEvaluator as BaseEvaluator
    from otel_evals.evaluators.base import Evaluator as Evaluator
    from otel_evals.evaluators.functions import EvalFn as EvalFn
    from otel_evals.evaluators.functions import as_evaluator as as_evaluator
    from otel_evals.evaluators.models import NamedEntities as NamedEntities
    from otel_evals.evaluators.models import NLIFaithfulness as NLIFaithfulness
    from otel_evals.evaluators.models import SemanticSimilarity as SemanticSimilarity
    from otel_evals.evaluators.models import TextClassifier as TextClassifier
    from otel_evals.evaluators.models import TopicClassification as TopicClassification
    from otel_evals.evaluators.registry import EvaluatorRegistry as EvaluatorRegistry
    from otel_evals.evaluators.runner import Runner as Runner
    from otel_evals.evaluators.safety import PII as PII
    from otel_evals.evaluators.safety import Jailbreak as Jailbreak
    from otel_evals.evaluators.safety import Keywords as Keywords
    from otel_evals.evaluators.safety import Secrets as Secrets
    from otel_evals.evaluators.safety import Toxicity as Toxicity
    from otel_evals.evaluators.sample import Sample as Sample
    from otel_evals.evaluators.score import EvaluationResult as EvaluationResult
    from otel_evals.evaluators.score import Score as Score
    from otel_evals.evaluators.score import ScoreStatus as ScoreStatus
    from otel_evals.evaluators.score import SkipEval as SkipEval
    from otel_evals.evaluators.task_result import TaskResult as TaskResult

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        "base": ["BaseEvaluator", "Evaluator"],
        "functions": ["EvalFn", "as_evaluator"],
        "models": [
            "NLIFaithfulness",
            "NamedEntities",
            "SemanticSimilarity",
            "TextClassifier",
            "TopicClassification",
        ],
        "registry": ["EvaluatorRegistry"],
        "runner": ["Runner"],
        "safety": ["Jailbreak", "Keywords", "PII", "Secrets", "Toxicity"],
        "sample": ["Sample"],
        "score": ["EvaluationResult", "Score", "ScoreStatus", "SkipEval"],
        "task_result": ["TaskResult"],
    },
)
