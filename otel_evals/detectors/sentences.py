"""Scoring a text sentence by sentence, so that harmless text cannot dilute a bad sentence."""

import math
import re
from collections.abc import Callable, Sequence
from itertools import islice

from otel_evals.detectors.base import Reading

Classify = Callable[[list[str]], Sequence[float]]

# A longer sentence is read in windows of this size, which overlap so that no phrase is cut.
WINDOW_CHARS = 320
OVERLAP_CHARS = 96

_LOOKBEHIND_CHARS = 6
_END = re.compile(
    r"""[\s。！？](?:
        (?<=[。！？])
        | (?<=[.!?…].)(?<!\b[MD]r\..)(?<!\bMrs\..)(?<!\bMs\..)(?<!\b[ei]\.[ge]\..)(?<!\bvs\..)
        | (?<=[.!?]["'”’)*].)
        | (?<=[^a-z,\r]\n) | (?<=[^a-z,]\r\n)
        | (?<=\n)(?=[^a-z])  # a line that goes on in lower case was only wrapped
    )""",
    re.VERBOSE | re.DOTALL,
)


class SentenceCutter:
    """Cuts a growing text into sentences, and an overlong sentence into windows."""

    def __init__(self) -> None:
        self.start = 0  # of the unfinished sentence, in the stream
        self._text = ""
        self._offset = 0  # of `_text` in the stream

    def cut(self, text: str, final: bool) -> list[tuple[int, str]]:
        """The pieces that `text` finishes, each with its place. Blank ones are left out."""
        offset = self._offset
        start = self.start - offset
        # Whether a line break ends a sentence may depend on the character after it.
        searched = len(self._text) - 1 if len(self._text) > start else start
        text = self._text = self._text + text
        if not (final or len(text) - start > WINDOW_CHARS or _END.search(text, searched)):
            return []
        pieces = []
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
            if not (piece := text[start:end]).isspace():
                pieces.append((offset + start, piece))
            start = following
        dropped = max(0, start - _LOOKBEHIND_CHARS)
        self._text, self._offset, self.start = text[dropped:], offset + dropped, offset + start
        return pieces


def split_sentences(text: str) -> list[str]:
    """The pieces that a `SentenceDetector` scores."""
    return [piece for _, piece in SentenceCutter().cut(text, final=True)]


class SentenceDetector:
    """Makes a detector of any classifier of sentences. A text scores as its worst sentence.

    `classify` takes a list of sentences and gives a risk from 0 to 1 for each.
    """

    def __init__(self, classify: Classify) -> None:
        self._classify = classify

    def score(self, text: str) -> float:
        return self.score_all([text])[0]

    def score_all(self, texts: Sequence[str]) -> list[float]:
        """The score of each text, from one call of the classifier."""
        groups = [split_sentences(text) for text in texts]
        risks = iter(_risks(self._classify, [piece.strip() for group in groups for piece in group]))
        return [max(islice(risks, len(group)), default=0.0) for group in groups]

    def scanner(self) -> "SentenceScanner":
        return SentenceScanner(self._classify)


class SentenceScanner(SentenceCutter):
    """Decides a stream one sentence at a time."""

    def __init__(self, classify: Classify) -> None:
        super().__init__()
        self._classify = classify
        # The last peek: its sentence, the risk, and the classifier as it was afterwards.
        self._peeked: tuple[list[str], list[float], Classify] | None = None
        self._waiting = Reading(None, 0)
        self._room = 0  # for more words in the window, while the text ends in a word

    def feed(self, text: str, final: bool = False) -> Reading:
        # Most tokens are one more word, which cannot end a sentence.
        if len(text) <= self._room and text.lstrip(" ").isalnum() and not final:
            self._room -= len(text)
            self._text += text
            return self._waiting
        pieces = self.cut(text, final)
        unfinished = self._offset + len(self._text) - self.start
        self._room = WINDOW_CHARS - unfinished if text[-1:].isalnum() else 0
        self._waiting = Reading(None, self.start)
        if not pieces:
            return self._waiting
        sentences = [piece.strip() for _, piece in pieces]
        peeked, self._peeked = self._peeked, None
        if peeked and peeked[0] == sentences:
            _, risks, self._classify = peeked
        else:
            risks = _risks(self._classify, sentences)
        worst = max(risks)
        if len(risks) == 1:
            return Reading(worst, self.start, pieces[0][0])
        # The caller's threshold is unknown, so only text that scores next to nothing is called
        # sound ahead of the worst sentence.
        first = next(i for i, risk in enumerate(risks) if risk >= min(worst, 0.1))
        return Reading(worst, self.start, pieces[first][0])

    def peek(self) -> Reading:
        """What the stream's end would give now. The scanner stays as it is."""
        end = self._offset + len(self._text)
        sentence = self._text[self.start - self._offset :].strip()
        if not sentence:
            return Reading(None, end)
        classify = self._classify
        if hasattr(classify, "__copy__"):  # one that remembers earlier sentences
            classify = classify.__copy__()
        risks = _risks(classify, [sentence])
        self._peeked = [sentence], risks, classify
        return Reading(risks[0], end, self.start)


def _risks(classify: Classify, sentences: list[str]) -> list[float]:
    risks = list(map(float, classify(sentences))) if sentences else []
    if len(risks) != len(sentences) or any(map(math.isnan, risks)):
        raise ValueError("The classifier must give one number, not NaN, for each sentence.")
    return risks
