"""A score: what one evaluator made of one sample."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from otel_evals.evaluators.text import storable


class ScoreStatus(StrEnum):
    SUCCESS = "success"
    FAILED = "failed"
    SKIPPED = "skipped"


class SkipEval(Exception):
    """Raise it in an evaluator that does not apply to the sample. The message is the reason."""


@dataclass(slots=True)
class Score:
    """A number, a label or both. A score that failed or was skipped has neither.

    `error_reason` is the kind of failure, such as an exception's name. `retryable` says that a
    provider was down, so that the same sample may score later. Whatever an evaluator leaves
    unset of the name, the direction and its own identity is filled in when it is run.
    """

    name: str = ""
    evaluator_name: str = ""
    value: float | None = None
    label: str | None = None
    status: ScoreStatus = ScoreStatus.SUCCESS
    reasoning: str | None = None
    error_reason: str | None = None
    error_message: str | None = None
    passed: bool | None = None
    higher_is_better: bool | None = None
    metadata: dict[str, Any] | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    evaluator_version: str | None = None
    evaluator_options: str | None = None  # JSON
    retryable: bool = False

    @property
    def error(self) -> str | None:
        """The kind of failure and its message, in one line."""
        if self.error_reason and self.error_message:
            return f"{self.error_reason}: {self.error_message}"
        return self.error_message or self.error_reason

    def row(self) -> dict[str, Any]:
        """The columns of the `scores` table that the score itself knows."""
        failed = self.status is not ScoreStatus.SUCCESS
        return {
            "name": self.name,
            "evaluator": self.evaluator_name,
            "evaluator_version": self.evaluator_version,
            "evaluator_options": self.evaluator_options,
            "value": self.value,
            "label": self.label and storable(self.label),
            "passed": self.passed,
            "higher_is_better": self.higher_is_better,
            "reasoning": self.reasoning and storable(self.reasoning),
            "status": str(self.status).lower() if failed else "success",
            "error": (storable(self.error or "") or None) if failed else None,
            "metadata": _metadata_text(self.metadata) if self.metadata else None,
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "cost_usd": self.cost_usd,
        }


def _metadata_text(metadata: dict[str, Any]) -> str:
    from otel_evals.tracing.capture import to_json

    return to_json(metadata)


@dataclass(slots=True)
class EvaluationResult:
    """What `BaseEvaluator.evaluate` returns. With `error` it becomes a failed score."""

    score: float | None = None
    label: str | None = None
    explanation: str | None = None
    passed: bool | None = None
    metadata: dict[str, Any] | None = None
    error: str | None = None
