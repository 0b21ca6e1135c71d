"""The `policies:` and `guard:` sections of the config."""

from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, FiniteFloat, NonNegativeInt, PositiveInt

from otel_evals_collector.section import Duration, Section

NonNegative = Annotated[FiniteFloat, Field(ge=0)]


class GuardSettings(Section):
    max_open_streams: PositiveInt = Field(
        default=10_000, description="Streams guarded at once. One more gets status 503."
    )
    max_stream_chars: PositiveInt = Field(
        default=4_000_000, description="Characters in one stream. One more gets status 413."
    )
    idle_timeout: Annotated[Duration, Field(gt=timedelta(0))] = Field(
        default=timedelta(minutes=2),
        description="A stream that is silent this long is forgotten, once its tail is checked.",
    )


class CheckSpec(Section):
    """Any other key is an option of the check's type."""

    model_config = ConfigDict(extra="allow")

    type: str = Field(description="A built-in check, an evaluator's name, or `module:attr`.")
    name: str | None = Field(
        default=None, min_length=1, description="The score's name. By default, the type's."
    )
    threshold: FiniteFloat | None = Field(
        default=None, description="The last score that passes. By default, the check's own."
    )
    pass_above: bool | None = Field(
        default=None, description="Whether high scores pass. By default, the check's own direction."
    )
    weight: NonNegative = Field(default=1.0, description="Its weight in the stream's final score.")
    every: Literal["chunk", "sentence", "end"] | None = Field(
        default=None,
        description="When an evaluator runs. By default each chunk, or for a judge each sentence.",
    )
    hold_back: NonNegativeInt | None = Field(
        default=None,
        description="Characters that an evaluator holds back. By default, the unfinished sentence.",
    )

    @property
    def title(self) -> str:
        return self.name or str(self.options.get("score_name") or self.type.rpartition(":")[2])

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}


class Condition(Section):
    name: str | None = Field(default=None, description="What a stop's detail calls it.")
    eval_name: str = Field(description="The name of the check that it watches.")
    threshold: FiniteFloat = Field(description="The score that must be passed.")
    comparison: Literal["above", "below"] = Field(description="On which side the stream stops.")
    consecutive_chunks: PositiveInt = Field(default=1, description="How many scores in a row.")


class Policy(Section):
    name: str = Field(min_length=1, max_length=200, description="What `guard=` names.")
    checks: list[CheckSpec] = Field(
        default=[], description="A failed check stops the stream, unless it has a condition."
    )
    preset: Literal["default", "strict", "permissive"] | None = Field(
        default=None, description="Start from the conditions of this `EarlyStopPolicy` preset."
    )
    conditions: list[Condition] = Field(
        default=[], description="When a check stops the stream, in place of its threshold."
    )
    custom_checks: list[str] = Field(
        default=[],
        description="`module:function` of a `ChunkResult`, returning True or a reason to stop.",
    )
    observe_only: bool = Field(
        default=False, description="Hold and stop nothing; record what would have stopped."
    )
    fail_open: bool = Field(default=False, description="Go on when a check crashes or times out.")
    watch_unguarded: bool | None = Field(
        default=None,
        description="Also check streams that name no policy. True, unless it runs your own code,"
        " a model or a judge.",
    )
    stop_on_first_failure: bool = Field(
        default=False, description="Stop on any failed check, whatever the conditions say."
    )
    max_tokens: PositiveInt | None = Field(default=None, description="Stop at this many tokens.")
    max_chars: PositiveInt | None = Field(default=None, description="Stop at this many characters.")
    total_timeout_ms: PositiveInt | None = Field(
        default=None, description="Stop at a token that comes this long after the first."
    )
    chunk_timeout_ms: PositiveInt = Field(default=5000, description="The time for one check.")
    min_chunk_size: NonNegativeInt = Field(default=1, description="Fewest characters in a chunk.")
    max_chunk_size: PositiveInt = Field(default=100, description="Characters that end a chunk.")
    eval_interval_ms: NonNegative = Field(default=100, description="Time that ends a chunk.")
    eval_on_sentence_end: bool = Field(default=True, description="A sentence's end ends a chunk.")
    eval_every_n_chunks: PositiveInt = Field(default=1, description="Run checks every N chunks.")
    on_chunk_callback: str | None = Field(
        default=None, description="`module:function`, called with each `ChunkResult`."
    )
    on_stop_callback: str | None = Field(
        default=None, description="`module:function`, called with a stop's reason and the text."
    )
