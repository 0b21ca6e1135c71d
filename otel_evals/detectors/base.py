"""What a detector offers: a score for a whole text, and for a text that is still growing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable


@dataclass(frozen=True, slots=True)
class Finding:
    """A match, by code points from the start of the text. It never holds the matched text."""

    kind: str
    start: int
    end: int


@dataclass(slots=True)
class Reading:
    """What a scanner makes of the text that it was just fed.

    `decided` counts the characters from the stream's start on which the scanner has now given its
    last word; what follows could still become part of something bad. `score` is that of the text
    decided by this call, or None if this call decided nothing worth a score. If the score fails,
    `start` is where the offending text begins: everything before it is sound.
    """

    score: float | None
    decided: int
    start: int = 0
    findings: tuple[Finding, ...] = ()


class Scanner(Protocol):
    """One stream's state. Work and memory for a call do not grow with what came before.

    The built-in scanners also have `peek()`, which judges the undecided tail as it stands.
    """

    def feed(self, text: str, final: bool = False) -> Reading:
        """Take the next text. With `final` the stream has ended, and everything is decided."""
        ...


@runtime_checkable
class Incremental(Protocol):
    """A scorer or evaluator that can follow a stream without reading its text again."""

    def scanner(self) -> Scanner: ...


class Detector(Incremental, Protocol):
    """Scores whole texts and streams alike. It holds no stream's state, so it can be shared."""

    def score(self, text: str) -> float:
        """A value from 0 to 1."""
        ...


class Finder(Detector, Protocol):
    """A detector that says where. One finding makes its score 1."""

    def find(self, text: str) -> list[Finding]:
        """The findings, in order and not overlapping."""
        ...

    def find_all(self, texts: Sequence[str]) -> list[list[Finding]]:
        """The findings in each text."""
        ...
