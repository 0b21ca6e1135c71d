"""What the collector and a worker process say to each other. It imports nothing heavy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

TIMEOUT_S = 30
JUDGE_TIMEOUT_S = 900  # the gateway has timeouts of its own, after which the sample waits
JUDGE_ROUNDS = 2
VECTOR_SIZE = 32
TOO_LARGE = "too large"  # the one key of a row that stands for a target too large to read

Row = dict[str, Any]
Limits = tuple[float | None, float | None, float | None]  # a threshold's worst, min and max


@dataclass(frozen=True)
class Recipe:
    """What a worker needs to build an evaluator."""

    key: str
    generation: str  # new with each reading of the config, so that modules are imported anew
    spec: Mapping[str, Any]
    folder: Path  # of the config, and of users' modules
    data_folder: Path  # for the judges' cache
    credentials: Mapping[str, str]
    prices: Sequence[Any]  # the overrides of a PriceList
    concurrency: int | None
    timeout_s: float | None
    memory_mb: int


@dataclass(frozen=True)
class Traits:
    """What the collector knows of an evaluator, which it never imports."""

    names: tuple[str, ...]
    title: str
    version: str
    options: str
    fields: frozenset[str] | None  # of a sample; None for any
    takes_threshold: bool  # as an option of its own
    is_judge: bool
    is_async: bool
    is_vectorised: bool
    concurrency: int

    @property
    def group(self) -> int:
        """How many samples it is handed at once."""
        if self.is_vectorised:
            return VECTOR_SIZE
        return self.concurrency * self.rounds if self.is_async else 1

    @property
    def rounds(self) -> int:
        return JUDGE_ROUNDS if self.is_judge else 1

    def failure(self, place: int, error: str) -> list[Row]:
        """The scores of a sample that the evaluator could give no answer on."""
        row = {
            "evaluator": self.title,
            "evaluator_version": self.version,
            "evaluator_options": self.options,
            "status": "failed",
            "error": error[:2000].encode(errors="replace").decode(),
            "place": place,
        }
        return [row | {"name": name} for name in self.names]


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    traits: Traits
    target: str
    thresholds: Mapping[str, Limits]
    last_try: bool = False  # a provider's failure is final


@dataclass
class Outcome:
    """Scores by column, each with its sample's `place`. A sample with none is still to do."""

    columns: dict[str, list[Any]]
    deferred: list[int] = field(default_factory=list)  # places whose provider was down
    reason: str | None = None  # why they were deferred
    sample_s: float | None = None  # the mean time of a sample, if it tells anything


def by_column(rows: Sequence[Row]) -> dict[str, list[Any]]:
    return {name: [row.get(name) for row in rows] for name in set().union(*rows)}
