"""What came of one item, and its form on the way to the collector and back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

import orjson

from otel_evals.datasets.items import DatasetItem
from otel_evals.evaluators.score import Score, ScoreStatus
from otel_evals.evaluators.text import record_of
from otel_evals.tracing import runtime
from otel_evals.tracing.capture import Mask, to_json, to_text

MAX_OUTPUT_CHARS = 4_000_000
_EPOCH = datetime.fromtimestamp(0, UTC)
_SCORE_TEXTS = ("reasoning", "error", "metadata")
_SCORE_STATUSES = {status.value: status for status in ScoreStatus}


class ItemStatus(StrEnum):
    SUCCESS = "success"
    FAILED = "failed"
    STOPPED = "stopped"  # by a guard; the output is the safe text


@dataclass(slots=True)
class ExperimentItem:
    """One run of the task. `error_reason` is the kind of failure, such as an exception's name."""

    dataset_item_id: str
    repetition: int
    trace_id: str
    span_id: str
    status: ItemStatus = ItemStatus.SUCCESS
    output: Any = None
    metadata: dict[str, Any] | None = None
    error_reason: str | None = None
    error_message: str | None = None
    stop_reason: str | None = None
    attempts: int = 1
    start_us: int = 0
    duration_ms: float = 0.0
    # The row of the task's `TaskResult`, as its schema read it. It is not stored.
    dataset_row: dict[str, Any] | None = field(default=None, compare=False, repr=False)

    @property
    def id(self) -> str:
        return self.trace_id

    @property
    def outputs(self) -> Mapping[str, Any]:
        """The output by key. One that has no keys is under `output`."""
        if (record := record_of(self.output)) is not None:
            return record
        return {} if self.output is None else {"output": self.output}

    @property
    def error(self) -> str | None:
        return ": ".join(filter(None, (self.error_reason, self.error_message))) or None

    @property
    def start_time(self) -> datetime:
        return _EPOCH + timedelta(microseconds=self.start_us)

    @property
    def end_time(self) -> datetime:
        return self.start_time + timedelta(milliseconds=self.duration_ms)


@dataclass(slots=True)
class ItemResult:
    """An item, one run of the task on it, and the scores. A failed run has no scores."""

    dataset_item: DatasetItem
    experiment_item: ExperimentItem
    scores: list[Score] = field(default_factory=list)

    def sent(self) -> dict[str, Any]:
        """Its stored form, which like a trace follows `init`'s `capture` and `mask`."""
        run, error = self.experiment_item, self.experiment_item.error
        output, metadata = run.output, run.metadata
        scores = [score.row() for score in self.scores]
        mask = None
        if pipeline := runtime.active:
            mask = pipeline.settings.mask
            if not pipeline.settings.capture:
                output, metadata, error = None, None, run.error_reason
                scores = [row | dict.fromkeys(_SCORE_TEXTS) for row in scores]
            elif mask:
                scores = [
                    row
                    | {key: to_text(row[key], mask=mask) for key in _SCORE_TEXTS[:2] if row[key]}
                    | {"metadata": (score.metadata and to_json(score.metadata, mask=mask)) or None}
                    for row, score in zip(scores, self.scores, strict=True)
                ]
        return {
            "item_id": run.dataset_item_id,
            "repetition": run.repetition,
            "trace_id": run.trace_id,
            "span_id": run.span_id,
            "status": run.status,
            "output": None if output is None else output_json(output, mask),
            "metadata": None if metadata is None else to_json(metadata, mask=mask),
            "error": error and to_text(error, mask=mask),
            "stop_reason": run.stop_reason,
            "attempts": run.attempts,
            "start_time": run.start_us,
            "duration_ms": run.duration_ms,
            "scores": scores,
        }

    @classmethod
    def received(cls, item: DatasetItem, row: list[Any]) -> "ItemResult":
        """From the values of `messages.RESULT_COLUMNS`, and the list of scores after them."""
        _, repetition, trace_id, span_id, status, output, metadata, error, *rest, scores = row
        run = ExperimentItem(item.id, repetition, trace_id, span_id, ItemStatus(status), output)
        run.metadata, (run.error_reason, run.error_message) = metadata, _split(error)
        run.stop_reason, run.attempts, run.start_us, run.duration_ms = rest
        return cls(item, run, [*map(_score, scores)])


def output_json(output: Any, mask: Mask | None = None) -> str:
    """Plain data stays exact, so that it can be scored again. An object is as in a trace."""
    if not mask:
        try:
            text = orjson.dumps(output, option=orjson.OPT_PASSTHROUGH_DATACLASS).decode()
        except TypeError:
            pass
        else:
            if len(text) <= MAX_OUTPUT_CHARS:
                return text
    return to_json(output, MAX_OUTPUT_CHARS, mask)


def _score(row: list[Any]) -> Score:
    name, evaluator, value, label, status, reasoning, error, *rest = row
    return Score(
        name, evaluator, value, label, _SCORE_STATUSES[status], reasoning, *_split(error), *rest
    )


def _split(error: str | None) -> tuple[str | None, str | None]:
    if not error:
        return None, None
    reason, _, message = error.partition(": ")
    return (reason, message or None) if reason.isidentifier() else (None, error)
