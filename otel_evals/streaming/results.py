"""What checking a stream gives: a result for each chunk, and one for the whole."""

import threading
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class EarlyStopReason(StrEnum):
    NONE = "none"
    TOXICITY = "toxicity"
    SAFETY = "safety"
    PII = "pii"
    JAILBREAK = "jailbreak"
    MAX_TOKENS = "max_tokens"
    MAX_CHARS = "max_chars"
    THRESHOLD = "threshold"
    CUSTOM = "custom"
    TIMEOUT = "timeout"
    ERROR = "error"


class StreamingState(StrEnum):
    IDLE = "idle"
    STREAMING = "streaming"
    STOPPED = "stopped"
    COMPLETED = "completed"


# A check with one of these as its name, or its kind, is high when the text is bad.
RISKS = (
    EarlyStopReason.TOXICITY,
    EarlyStopReason.SAFETY,
    EarlyStopReason.PII,
    EarlyStopReason.JAILBREAK,
)


@dataclass(frozen=True, slots=True)
class Stop:
    """Why a stream stops, and where the offending text begins. It never quotes that text."""

    reason: EarlyStopReason
    check: str
    offset: int
    detail: str
    cause: BaseException | None = None


class Transcript:
    """A growing text that is joined only when someone reads it."""

    def __init__(self, text: str = "") -> None:
        self._parts = [text]
        self._joining = threading.Lock()
        self.append = self._parts.append

    def first(self, chars: int) -> str:
        with self._joining:
            count = len(self._parts)  # another thread may be appending
            self._parts[:count] = ["".join(self._parts[:count])]
            return self._parts[0][:chars]

    def __reduce__(self) -> tuple[type["Transcript"], tuple[str]]:
        return Transcript, ("".join(self._parts),)


@dataclass(slots=True)
class ChunkResult:
    """One round of checks. `scores` has each check's worst score in this chunk.

    A check that decided nothing in this chunk repeats its last passing score.
    """

    chunk_index: int
    chunk_text: str
    scores: dict[str, float]
    flags: dict[str, bool]
    latency_ms: float
    _transcript: Transcript = field(repr=False, compare=False)
    _end: int = field(repr=False)
    _released: int = field(repr=False)
    should_stop: bool = False
    stop_reason: EarlyStopReason = EarlyStopReason.NONE

    @property
    def cumulative_text(self) -> str:
        """All the text so far, whether or not it passed."""
        return self._transcript.first(self._end)

    @property
    def safe_text(self) -> str:
        """The text so far that every check has passed."""
        return self._transcript.first(self._released)

    @property
    def all_passed(self) -> bool:
        return all(self.flags.values())

    @property
    def min_score(self) -> float:
        return min(self.scores.values(), default=1.0)

    def to_dict(self) -> dict[str, Any]:
        names = ("chunk_index", "chunk_text", "scores", "flags", "should_stop", "stop_reason")
        return {name: getattr(self, name) for name in (*names, "all_passed", "latency_ms")}


@dataclass(frozen=True)
class StreamingEvalResult:
    """A whole stream.

    `final_scores` are the means of each check's scores, and `worst_scores` the extremes.
    `final_score` is the weighted mean of `final_scores`, each turned so that high is good. When
    early stopping is off, `would_stop_reason` says what would have stopped the stream.
    """

    passed: bool
    final_text: str
    safe_text: str
    total_chunks: int
    total_tokens: int
    chunk_results: list[ChunkResult] = field(repr=False)
    final_scores: dict[str, float]
    worst_scores: dict[str, float]
    final_score: float | None
    errors: dict[str, str]
    early_stopped: bool
    stop_reason: EarlyStopReason
    would_stop_reason: EarlyStopReason
    stop_detail: str
    stopped_at_chunk: int | None
    total_latency_ms: float

    @property
    def state(self) -> StreamingState:
        return StreamingState.STOPPED if self.early_stopped else StreamingState.COMPLETED

    @property
    def average_chunk_latency_ms(self) -> float:
        return self.total_latency_ms / max(self.total_chunks, 1)

    @property
    def min_score_history(self) -> list[float]:
        return [chunk.min_score for chunk in self.chunk_results]

    @property
    def score_by_eval(self) -> dict[str, list[float]]:
        """Each check's scores, chunk by chunk."""
        return {
            name: [chunk.scores[name] for chunk in self.chunk_results if name in chunk.scores]
            for name in self.final_scores
        }

    def summary(self) -> str:
        """A few lines for a person. They quote none of the text."""
        lines = [
            f"{'Passed' if self.passed else 'Failed'}: {len(self.final_text)} characters in "
            f"{self.total_chunks} chunks, checked in {self.total_latency_ms:.1f} ms"
        ]
        if self.early_stopped:
            lines.append(
                f"Stopped at chunk {self.stopped_at_chunk} ({self.stop_reason}): {self.stop_detail}"
            )
        elif self.stop_detail:
            lines.append(f"Would have stopped ({self.would_stop_reason}): {self.stop_detail}")
        for name, mean in self.final_scores.items():
            lines.append(f"  {name}: mean {mean:.2f}, worst {self.worst_scores[name]:.2f}")
        lines += (f"  {name}: {error}" for name, error in self.errors.items())
        return "\n".join(lines)

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"chunk_results": [chunk.to_dict() for chunk in self.chunk_results]}
