"""The names of evaluators, and building one from its options."""

import copy
import functools
import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import CommonOptions, Evaluator
from otel_evals.evaluators.functions import EvalFn, as_evaluator
from otel_evals.evaluators.parameters import takes_any_keyword
from otel_evals.registry import Registry, construct
from otel_evals.suggestions import suggestion

_BUILT_IN = {
    "answer_relevance": "AnswerRelevance",
    "chatbot_response_is_acceptable": "ChatbotResponseIsAcceptable",
    "coherence": "Coherence",
    "conciseness": "Conciseness",
    "contains": "Contains",
    "context_relevance": "ContextRelevance",
    "correctness": "Correctness",
    "cost_budget": "CostBudget",
    "custom_judge": "CustomJudge",
    "exact_match": "ExactMatch",
    "expected_tool_calls": "ExpectedToolCalls",
    "fuzzy_match": "FuzzyMatch",
    "jailbreak": "Jailbreak",
    "json_schema": "JSONSchema",
    "keywords": "Keywords",
    "latency_budget": "LatencyBudget",
    "length": "Length",
    "named_entities": "NamedEntities",
    "nli_faithfulness": "NLIFaithfulness",
    "numeric_closeness": "NumericCloseness",
    "pii": "PII",
    "prompt_safety": "PromptSafety",
    "rag_faithfulness": "RAGFaithfulness",
    "regex_match": "RegexMatch",
    "regex_search": "RegexSearch",
    "response_faithfulness": "ResponseFaithfulness",
    "retrieval_precision": "RetrievalPrecision",
    "retrieval_recall": "RetrievalRecall",
    "secrets": "Secrets",
    "semantic_similarity": "SemanticSimilarity",
    "sentiment": "Sentiment",
    "sentiment_classification_is_accurate": "SentimentClassificationIsAccurate",
    "text_classifier": "TextClassifier",
    "token_f1": "TokenF1",
    "topic_classification": "TopicClassification",
    "toxicity": "Toxicity",
    "valid_json": "ValidJSON",
}

EvaluatorRegistry = Registry(
    "evaluator",
    "otel_evals.evaluators",
    {name: f"otel_evals.evaluators:{attribute}" for name, attribute in _BUILT_IN.items()},
)


def build(spec: Mapping[str, Any], folder: Path | None = None) -> Evaluator:
    """The evaluator for `{"type": NAME, **options}`. Raises InvalidInput or NotFound.

    A class is constructed with the options, and a function gets them as keyword arguments. The
    common options work for all, whether or not a constructor takes them.
    """
    options = dict(spec)
    name = options.pop("type", None)
    if not isinstance(name, str):
        raise InvalidInput("An evaluator needs a `type`: a name, module:attr or file.py:attr.")
    target = EvaluatorRegistry.get(name, folder)
    common = {key: options.pop(key) for key in CommonOptions.__annotations__ if key in options}
    if inspect.isclass(target):
        declared = inspect.signature(target.__init__).parameters
        options |= {key: common.pop(key) for key in list(common) if key in declared}
        evaluator = as_evaluator(construct(name, target, options))
    elif inspect.isroutine(target) or isinstance(target, functools.partial):
        evaluator = _from_function(name, target, options)
    elif options:
        raise InvalidInput(f"{name} is already constructed, so it takes no {', '.join(options)}.")
    else:
        evaluator = as_evaluator(copy.copy(target) if common else target)
    if common:
        Evaluator.__init__(evaluator, **common)
        vars(evaluator).pop("identity", None)
    return evaluator


def _from_function(name: str, function: Any, options: dict[str, Any]) -> EvalFn:
    known = list(inspect.signature(function).parameters)
    own = {key: options.pop(key) for key in ("batch", "higher_is_better") if key in options}
    for key in options:
        if key not in known and not takes_any_keyword(function):
            raise InvalidInput(f"{name} has no parameter {key!r}.{suggestion(key, known)}")
    evaluator = EvalFn(functools.partial(function, **options) if options else function, **own)
    if ":" not in name:
        evaluator.name = name
    return evaluator
