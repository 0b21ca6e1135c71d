"""Checking a model's text as it streams, and stopping it in time. Names load on first use."""

from typing import TYPE_CHECKING

from otel_evals.lazy import exports

if TYPE_CHECKING:
    from otel_evals.streaming.config import StreamingConfig as StreamingConfig
    from otel_evals.streaming.evaluator import StreamingEvaluator as StreamingEvaluator
    from otel_evals.streaming.policy import EarlyStopCondition as EarlyStopCondition
    from otel_evals.streaming.policy import EarlyStopPolicy as EarlyStopPolicy
    from otel_evals.streaming.results import ChunkResult as ChunkResult
    from otel_evals.streaming.results import EarlyStopReason as EarlyStopReason
    from otel_evals.streaming.results import StreamingEvalResult as StreamingEvalResult
    from otel_evals.streaming.results import StreamingState as StreamingState
    from otel_evals.streaming.scorers import CompositeScorer as CompositeScorer
    from otel_evals.streaming.scorers import coherence_scorer as coherence_scorer
    from otel_evals.streaming.scorers import create_keyword_scorer as create_keyword_scorer
    from otel_evals.streaming.scorers import create_pattern_scorer as create_pattern_scorer
    from otel_evals.streaming.scorers import jailbreak_scorer as jailbreak_scorer
    from otel_evals.streaming.scorers import pii_scorer as pii_scorer
    from otel_evals.streaming.scorers import quality_composite_scorer as quality_composite_scorer
    from otel_evals.streaming.scorers import quality_scorer as quality_scorer
    from otel_evals.streaming.scorers import repetition_scorer as repetition_scorer
    from otel_evals.streaming.scorers import safety_composite_scorer as safety_composite_scorer
    from otel_evals.streaming.scorers import safety_scorer as safety_scorer
    from otel_evals.streaming.scorers import secret_scorer as secret_scorer
    from otel_evals.streaming.scorers import toxicity_scorer as toxicity_scorer

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        "config": ["StreamingConfig"],
        "evaluator": ["StreamingEvaluator"],
        "policy": ["EarlyStopCondition", "EarlyStopPolicy"],
        "results": ["ChunkResult", "EarlyStopReason", "StreamingEvalResult", "StreamingState"],
        "scorers": [
            "CompositeScorer",
            "coherence_scorer",
            "create_keyword_scorer",
            "create_pattern_scorer",
            "jailbreak_scorer",
            "pii_scorer",
            "quality_composite_scorer",
            "quality_scorer",
            "repetition_scorer",
            "safety_composite_scorer",
            "safety_scorer",
            "secret_scorer",
            "toxicity_scorer",
        ],
    },
)
