"""Evaluators: the base classes, the built-ins and the judges. Names load on first use."""

from typing import TYPE_CHECKING

from otel_evals.lazy import exports

if TYPE_CHECKING:
    from otel_evals.evaluators.base import BaseEvaluator as BaseEvaluator
    from otel_evals.evaluators.base import Evaluator as Evaluator
    from otel_evals.evaluators.budgets import CostBudget as CostBudget
    from otel_evals.evaluators.budgets import LatencyBudget as LatencyBudget
    from otel_evals.evaluators.budgets import Length as Length
    from otel_evals.evaluators.comparison import Contains as Contains
    from otel_evals.evaluators.comparison import ExactMatch as ExactMatch
    from otel_evals.evaluators.comparison import FuzzyMatch as FuzzyMatch
    from otel_evals.evaluators.comparison import TokenF1 as TokenF1
    from otel_evals.evaluators.custom_judge import CustomJudge as CustomJudge
    from otel_evals.evaluators.custom_judge import InputFieldSpec as InputFieldSpec
    from otel_evals.evaluators.custom_judge import Message as Message
    from otel_evals.evaluators.custom_judge import OutputFieldTransform as OutputFieldTransform
    from otel_evals.evaluators.functions import EvalFn as EvalFn
    from otel_evals.evaluators.functions import as_evaluator as as_evaluator
    from otel_evals.evaluators.judges import AnswerRelevance as AnswerRelevance
    from otel_evals.evaluators.judges import (
        ChatbotResponseIsAcceptable as ChatbotResponseIsAcceptable,
    )
    from otel_evals.evaluators.judges import Coherence as Coherence
    from otel_evals.evaluators.judges import Conciseness as Conciseness
    from otel_evals.evaluators.judges import ContextRelevance as ContextRelevance
    from otel_evals.evaluators.judges import Correctness as Correctness
    from otel_evals.evaluators.judges import FTLPromptSafety as FTLPromptSafety
    from otel_evals.evaluators.judges import PromptSafety as PromptSafety
    from otel_evals.evaluators.judges import RAGFaithfulness as RAGFaithfulness
    from otel_evals.evaluators.judges import (
        SentimentClassificationIsAccurate as SentimentClassificationIsAccurate,
    )
    from otel_evals.evaluators.judges import (
        chatbot_response_is_acceptable as chatbot_response_is_acceptable,
    )
    from otel_evals.evaluators.judges import (
        sentiment_classification_is_accurate as sentiment_classification_is_accurate,
    )
    from otel_evals.evaluators.models import NamedEntities as NamedEntities
    from otel_evals.evaluators.models import NLIFaithfulness as NLIFaithfulness
    from otel_evals.evaluators.models import ResponseFaithfulness as ResponseFaithfulness
    from otel_evals.evaluators.models import SemanticSimilarity as SemanticSimilarity
    from otel_evals.evaluators.models import TextClassifier as TextClassifier
    from otel_evals.evaluators.models import TopicClassification as TopicClassification
    from otel_evals.evaluators.numeric import NumericCloseness as NumericCloseness
    from otel_evals.evaluators.patterns import RegexMatch as RegexMatch
    from otel_evals.evaluators.patterns import RegexSearch as RegexSearch
    from otel_evals.evaluators.registry import EvaluatorRegistry as EvaluatorRegistry
    from otel_evals.evaluators.retrieval import RetrievalPrecision as RetrievalPrecision
    from otel_evals.evaluators.retrieval import RetrievalRecall as RetrievalRecall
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
    from otel_evals.evaluators.sentiment import Sentiment as Sentiment
    from otel_evals.evaluators.structure import JSONSchema as JSONSchema
    from otel_evals.evaluators.structure import ValidJSON as ValidJSON
    from otel_evals.evaluators.task_result import TaskResult as TaskResult
    from otel_evals.evaluators.tool_calls import ExpectedToolCalls as ExpectedToolCalls

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        "base": ["BaseEvaluator", "Evaluator"],
        "budgets": ["CostBudget", "LatencyBudget", "Length"],
        "comparison": ["Contains", "ExactMatch", "FuzzyMatch", "TokenF1"],
        "custom_judge": ["CustomJudge", "InputFieldSpec", "Message", "OutputFieldTransform"],
        "functions": ["EvalFn", "as_evaluator"],
        "judges": [
            "AnswerRelevance",
            "ChatbotResponseIsAcceptable",
            "Coherence",
            "Conciseness",
            "ContextRelevance",
            "Correctness",
            "FTLPromptSafety",
            "PromptSafety",
            "RAGFaithfulness",
            "SentimentClassificationIsAccurate",
            "chatbot_response_is_acceptable",
            "sentiment_classification_is_accurate",
        ],
        "models": [
            "NLIFaithfulness",
            "NamedEntities",
            "ResponseFaithfulness",
            "SemanticSimilarity",
            "TextClassifier",
            "TopicClassification",
        ],
        "numeric": ["NumericCloseness"],
        "patterns": ["RegexMatch", "RegexSearch"],
        "registry": ["EvaluatorRegistry"],
        "retrieval": ["RetrievalPrecision", "RetrievalRecall"],
        "runner": ["Runner"],
        "safety": ["Jailbreak", "Keywords", "PII", "Secrets", "Toxicity"],
        "sample": ["Sample"],
        "score": ["EvaluationResult", "Score", "ScoreStatus", "SkipEval"],
        "sentiment": ["Sentiment"],
        "structure": ["JSONSchema", "ValidJSON"],
        "task_result": ["TaskResult"],
        "tool_calls": ["ExpectedToolCalls"],
    },
)
