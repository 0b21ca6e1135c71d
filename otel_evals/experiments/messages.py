"""The requests that run an experiment."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from otel_evals.datasets.wire import Id, Message, Name, NewProject

# The order of a saved result's values, as `GET /api/experiments/ID/results` gives them.
RESULT_COLUMNS = (
    *("item_id", "repetition", "trace_id", "span_id", "status", "output", "metadata", "error"),
    *("stop_reason", "attempts", "start_time", "duration_ms"),
)
# And of the values of each score, in the list that follows them.
SCORE_COLUMNS = (
    *("name", "evaluator", "value", "label", "status", "reasoning", "error", "passed"),
    *("higher_is_better", "metadata", "input_tokens", "output_tokens", "cost_usd"),
    *("evaluator_version", "evaluator_options"),
)


class NewExperiment(NewProject):
    dataset_id: str
    dataset_version: int | None = None
    description: str | None = None
    metadata: Mapping[str, Any] = {}
    tags: dict[Name, str] = {}


class EvaluatorInfo(Message):
    name: str
    version: str
    options: dict[str, Any]
    scores: list[str]


class Start(Message):
    """Makes `runner` the one process whose results count. A run that began before is resumed."""

    runner: Id
    new: NewExperiment | None = None  # to be created, unless it has been
    task: str
    evaluators: list[EvaluatorInfo]
    repetitions: int | None = Field(None, ge=1, le=10_000)
    git_commit: str | None = None
    git_dirty: bool | None = None
    retry_failed: bool = False


class Progress(Message):
    runner: Id
    status: Literal["running", "completed", "interrupted"]


class Rescoring(Message):
    """Adds evaluators. With `replace`, the scores of others that have their names are deleted."""

    evaluators: list[EvaluatorInfo]
    replace: bool = False
