"""What the collector says about experiments. Scripts, pages and `--json` all get these."""

from datetime import datetime
from typing import Any, Literal, TypeVar

from pydantic import BaseModel

from otel_evals.errors import NotFound
from otel_evals.experiments.display import Displayed, Document
from otel_evals.suggestions import suggestion

Status = Literal["pending", "running", "completed", "interrupted"]
Verdict = Literal["better", "worse", "changed", "no clear difference"]


class ExperimentInfo(BaseModel):
    id: str
    project: str
    name: str
    description: str | None
    status: Status
    application_id: str | None
    dataset_id: str
    dataset_name: str
    dataset_version: int
    item_count: int
    repetitions: int
    result_count: int
    failed_count: int
    task: str | None
    evaluators: list[dict[str, Any]]
    metadata: dict[str, Any]
    tags: dict[str, str]
    git_commit: str | None
    git_dirty: bool | None
    created_at: datetime
    finished_at: datetime | None


class ScoreSummary(BaseModel):
    """One score over a run. `count` of `total` results have it.

    `failed` counts those that lack it because the task or the evaluator failed.
    """

    name: str
    mean: float | None
    low: float | None
    high: float | None
    count: int
    total: int
    failed: int
    skipped: int
    passed: int | None  # None where the score has no notion of passing
    labels: dict[str, int]  # the commonest ones
    higher_is_better: bool | None  # None where neither direction is better


class Usage(BaseModel):
    """The task's time and spend. What the judges cost stands apart."""

    mean_ms: float | None
    p50_ms: float | None
    p95_ms: float | None
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    judge_cost_usd: float | None


class Failure(BaseModel):
    """One error message, and how often it came. `score` is None for an error of the task."""

    score: str | None
    error: str
    count: int
    item_id: str  # one of the items


class Summary(Displayed, BaseModel):
    """How a run did. Print it, or take a score from it: `summary["exact_match"].mean`."""

    experiment: ExperimentInfo
    total: int  # results that a whole run has
    stopped: int  # streams that a guard stopped
    incomplete: int  # results with a failed task or a failed score
    scores: list[ScoreSummary]
    failures: list[Failure]  # the commonest ones
    usage: Usage

    def __getitem__(self, name: str) -> ScoreSummary:
        return _named(self.scores, name)

    def document(self) -> Document:
        from otel_evals.experiments.reports import of_summary

        return of_summary(self)


class ItemChange(BaseModel):
    """`b` is None where the item failed in the second run."""

    item_id: str
    a: float
    b: float | None
    trace_id_a: str
    trace_id_b: str


class ScoreComparison(BaseModel):
    """One score over the `count` items that have it in both runs. `difference` is b minus a."""

    name: str
    higher_is_better: bool | None
    count: int
    mean_a: float | None
    mean_b: float | None
    difference: float | None
    low: float | None
    high: float | None
    p_value: float | None  # corrected for the number of scores
    raw_p_value: float | None
    verdict: Verdict
    wins: int
    losses: int
    ties: int
    newly_failed: int  # items with this score in a, and a failure in its place in b
    worse_items: list[ItemChange]  # the newly failed, then the largest losses; at most 100


class Comparison(Displayed, BaseModel):
    """Run `b` against the baseline `a`. `notes` say what besides the task differs."""

    a: Summary
    b: Summary
    paired_items: int
    scores: list[ScoreComparison]
    latency_ms: ScoreComparison
    cost_usd: ScoreComparison
    notes: list[str]

    def __getitem__(self, name: str) -> ScoreComparison:
        return _named(self.scores, name)

    @property
    def regressions(self) -> list[ScoreComparison]:
        """The scores that are significantly worse in `b`."""
        return [score for score in self.scores if score.verdict == "worse"]

    def document(self) -> Document:
        from otel_evals.experiments.reports import of_comparison

        return of_comparison(self)


Named = TypeVar("Named", ScoreSummary, ScoreComparison)


def _named(scores: list[Named], name: str) -> Named:
    by_name = {score.name: score for score in scores}
    if name not in by_name:
        raise NotFound(f"There is no score {name!r}.{suggestion(name, by_name)}")
    return by_name[name]
