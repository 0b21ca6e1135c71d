"""Scoring a text sentence by sentence, so that harmless text cannot dilute a bad sentence."""

import math
import re
from collections.abc import Callable, Sequence

from otel_evals.detectors.base import Reading

Classify = Callable[[list[str]], Sequence[float]]

# A longer sentence is read in windows of this size, which overlap so that no phrase is cut.
WINDOW_CHARS = 320
OVERLAP_CHARS = 96

_LOOKBEHIND_CHARS = 6
_END = re.compile(
    r"""[\s。！？](?:
        (?<=[。！？])
        | (?<=[.!?…].)(?<!\b[MD]r\..)(?<!\bM[r]s\..)(?<!\bMs\..)(?<!\b[ei]\.[ge]\..)(?<!\bvs\..)
        | (?<=[.!?]["'”’)*].)
        | (?<=[^a-z,]\n)
        | (?<=\n)(?=[^a-z])  # a line that goes on in lower case was only wrapped
    )""",
    re.VERBOSE | re.DOTALL,
)
# Text that holds none of these ends no sentence, unless the text before it ended in one.
_MAY_END = re.compile(r"""[.!?…\n。！？"'”’)*]""")


class SentenceDetector:
    """Makes a detector of any classifier of sentences. A text scores as its worst sentence.

    `classify` takes a list of sentences and gives a risk from 0 to 1 for each.
    """

    def __init__(self, classify: Classify) -> None:
        self._classify = classify

    def score(self, text: str) -> float:
        return self.scanner().feed(text, final=True).score or 0.0

    def scanner(self) -> "SentenceScanner":
        return SentenceScanner(self._classify)


class SentenceScanner:
    """Decides a stream one sentence at a time."""

    def __init__(self, classify: Classify) -> None:
        self._classify = classify
        self._text = ""
        self._offset = 0  # of `_text` in the stream
        self._start = 0  # of the unfinished sentence in `_text`
        self._searched = 0  # no sentence ends between `_start` and here

    def feed(self, text: str, final: bool = False) -> Reading:
        held = self._text = self._text + text
        start = self._start
        if not final and len(held) - start <= WINDOW_CHARS:
            last = len(held) - 1
            if not _MAY_END.search(held, self._searched - 1 if self._searched else 0):
                self._searched = last if last > start else start
                return Reading(None, self._offset + start)
        pieces = self._cut(final)
        offset = self._offset
        dropped = max(0, self._start - _LOOKBEHIND_CHARS)
        self._text = held[dropped:]
        self._offset += dropped
        self._start -= dropped
        self._searched = max(self._start, len(self._text) - 1)
        decided = self._offset + self._start
        pieces = [(place, piece) for place, piece in pieces if not piece.isspace()]
        if not pieces:
            return Reading(None, decided)
        scores = [float(score) for score in self._classify([piece for _, piece in pieces])]
        if len(scores) != len(pieces) or any(map(math.isnan, scores)):
            raise ValueError("The classifier must give one number, not NaN, for each sentence.")
        worst = max(scores)
        # The caller's threshold is unknown, so only text that scores next to nothing is called
        # sound ahead of the worst sentence.
        first = next(i for i, score in enumerate(scores) if score >= min(worst, 0.1))
        return Reading(worst, decided, offset + pieces[first][0])

    def _cut(self, final: bool) -> list[tuple[int, str]]:
        """Take the finished sentences and full windows, each with its place."""
        text, start = self._text, self._start
        pieces = []
        searched = self._searched
        while start < len(text):
            limit = start + WINDOW_CHARS
            found = _END.search(text, max(start, searched), limit + 1)
            if found and found.end() <= limit:
                end = following = found.end()
            elif len(text) > limit:
                end = text.rfind(" ", limit - 24, limit) + 1 or limit
                back = end - OVERLAP_CHARS
                following = text.rfind(" ", back - 24, back) + 1 or back
            elif final:
                end = following = len(text)
            else:
                break
            pieces.append((start, text[start:end]))
            start = following
        self._start = start
        return pieces


def split_sentences(text: str) -> list[str]:
    """The pieces that a `SentenceDetector` scores."""
    pieces: list[str] = []

    def keep(sentences: list[str]) -> list[float]:
        pieces.extend(sentences)
        return [0.0] * len(sentences)

    SentenceDetector(keep).score(text)
    return pieces
