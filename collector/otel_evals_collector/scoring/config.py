"""The `rules:` and `scoring:` sections of the config."""

import os
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from otel_evals_collector.section import Duration, Section

Target = Literal["span", "trace", "session"]
Dollars = Annotated[FiniteFloat, Field(ge=0)]
Pause = Annotated[Duration, Field(gt=timedelta(0))]

_QUIET = {"span": timedelta(0), "trace": timedelta(seconds=2), "session": timedelta(seconds=10)}


class Threshold(Section):
    """The values that pass, ends included. A bare number stands for `worst`."""

    worst: FiniteFloat | None = Field(
        default=None, description="A minimum, or a maximum for a score where lower is better."
    )
    min: FiniteFloat | None = Field(default=None, description="The lowest value that passes.")
    max: FiniteFloat | None = Field(default=None, description="The highest value that passes.")

    @model_validator(mode="before")
    @classmethod
    def _from_a_number(cls, given: Any) -> Any:
        return given if isinstance(given, dict) else {"worst": given}

    @model_validator(mode="after")
    def _holds_a_value(self) -> Self:
        if (self.worst is None) == (self.min is None and self.max is None):
            raise ValueError("give a number, or else min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max, so nothing could pass")
        return self


class Rule(Section):
    """Evaluators that the collector runs on what it receives."""

    name: str = Field(
        min_length=1, max_length=200, description="Stored with each score, and names its progress."
    )
    target: Target = Field(default="span", description="What one score is about.")
    where: str | None = Field(
        default=None, description="A SQL condition on the columns of spans, traces or sessions."
    )
    sample: float = Field(
        default=1.0,
        ge=0,
        le=1,
        description="The share to score, chosen by trace id (by session id for sessions).",
    )
    evaluators: list[dict[str, Any]] = Field(
        min_length=1, description="Each is a `type` beside the evaluator's options."
    )
    thresholds: dict[str, Threshold] = Field(
        default={}, description="By score name, the values that fill `passed` with true."
    )
    quiet: Duration | None = Field(
        default=None,
        description="How long after its last span it is scored: by default 0s for a span,"
        " 2s for a trace and 10s for a session.",
    )
    root_timeout: Duration = Field(
        default=timedelta(seconds=60),
        description="How long after its last span a trace with no root span is scored.",
    )
    timeout: Pause | None = Field(
        default=None,
        description="The time that an evaluator has for one sample: by default 30s, and for a"
        " judge the gateway's own limits.",
    )
    concurrency: int | None = Field(
        default=None,
        ge=1,
        le=128,
        description="Samples that each evaluator works on at once: calls of a judge or an async"
        " evaluator, and processes for other code.",
    )
    daily_budget_usd: Dollars | None = Field(
        default=None, description="Once its judges have spent this in a UTC day, their work waits."
    )
    include_experiments: bool = Field(
        default=False, description="Also score the traces that experiments make."
    )

    @property
    def quiet_time(self) -> timedelta:
        return _QUIET[self.target] if self.quiet is None else self.quiet


class ScoringSettings(Section):
    """What holds for all rules."""

    workers: int | None = Field(
        default=None,
        ge=1,
        description="Processes that one evaluator may keep busy: by default one a core, up to 8.",
    )
    worker_memory_mb: int = Field(
        default=4096, ge=64, description="A worker process that grows past this is replaced."
    )
    daily_budget_usd: Dollars | None = Field(
        default=None, description="A daily cap on the judges of all rules together."
    )
    retry_pause: Pause = Field(
        default=timedelta(seconds=1),
        description="The first pause after a provider's failure. It doubles with each one.",
    )

    @property
    def processes(self) -> int:
        return self.workers or min(os.cpu_count() or 1, 8)
