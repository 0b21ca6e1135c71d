"""Evaluators and detectors that run a model from a hub or a folder. Extra: `models`."""

from typing import TYPE_CHECKING

from otel_evals.lazy import exports

if TYPE_CHECKING:
    from otel_evals.evaluators.models.classifier import TextClassifier as TextClassifier
    from otel_evals.evaluators.models.classifier import sentence_detector as sentence_detector
    from otel_evals.evaluators.models.entities import EntityDetector as EntityDetector
    from otel_evals.evaluators.models.inference import NLIFaithfulness as NLIFaithfulness
    from otel_evals.evaluators.models.inference import ResponseFaithfulness as ResponseFaithfulness
    from otel_evals.evaluators.models.inference import TopicClassification as TopicClassification
    from otel_evals.evaluators.models.named_entities import NamedEntities as NamedEntities
    from otel_evals.evaluators.models.similarity import SemanticSimilarity as SemanticSimilarity

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        "classifier": ["TextClassifier", "sentence_detector"],
        "entities": ["EntityDetector"],
        "inference": ["NLIFaithfulness", "ResponseFaithfulness", "TopicClassification"],
        "named_entities": ["NamedEntities"],
        "similarity": ["SemanticSimilarity"],
    },
)
