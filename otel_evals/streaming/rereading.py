"""Following a stream with a check that cannot say which text is still undecided."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from otel_evals.detectors.base import Reading

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Every = Literal["chunk", "sentence", "end"]

# By default the unfinished sentence is held back, but no more than this.
MOST_HELD_CHARS = 240

CALLERS_LOOP: "ContextVar[AbstractEventLoop | None]" = ContextVar("loop", default=None)

_SENTENCE_END = re.compile(r"[.!?][\"'”’)\]*]{0,4}(?=\s)|[。！？\n]")


class CheckFailed(Exception):
    """A check's fault, in words that quote none of the stream and so may be stored."""


class Spend(NamedTuple):
    """What a judge has spent."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0

    def plus(self, more: "Spend") -> "Spend":
        return Spend._make(map(sum, zip(self, more, strict=True)))


@dataclass(slots=True)
class Judgement(Reading):
    """A reading from an evaluator, which may say itself whether the text passes."""

    passed: bool | None = None
    spend: Spend | None = None


# Given the new text and the whole. The reader fills in the places.
Ask = Callable[[str, str], Judgement]


class Rereader:
    """A scanner that puts the whole text so far to `ask`."""

    def __init__(self, ask: Ask, every: Every, hold_back: int | None) -> None:
        self._ask = ask
        self._every = every
        self._hold_back = hold_back
        self._text = ""
        self._asked = 0
        self._decided = 0

    def feed(self, text: str, final: bool = False) -> Reading:
        self._text += text
        # The new text may show that a sentence which has passed had ended.
        self._decided = max(self._decided, self._settled())
        end = len(self._text) if final else self._ready()
        judgement = Judgement(None, 0)
        if end > self._asked:
            chunk, self._asked = self._text[self._asked : end], end
            if self._every != "sentence" or not chunk.isspace():
                judgement = self._ask(chunk, self._text[:end])
        judgement.start = self._decided
        judgement.decided = self._decided = end if final else max(self._decided, self._settled())
        return judgement

    def _ready(self) -> int:
        """Up to where the text is to be asked about now."""
        length = len(self._text)
        if self._every == "end":
            return 0
        if self._every == "chunk":
            return length
        overlong = length - self._asked > MOST_HELD_CHARS
        return length if overlong else self._last_sentence_end(self._asked - 5, length)

    def _settled(self) -> int:
        asked = self._asked
        if self._hold_back is not None:
            return asked - self._hold_back
        earliest = asked - MOST_HELD_CHARS
        return min(asked, self._last_sentence_end(earliest, asked + 1) or earliest)

    def _last_sentence_end(self, start: int, end: int) -> int:
        ends = _SENTENCE_END.finditer(self._text, max(start, 0), end)
        return max((match.end() for match in ends), default=0)
