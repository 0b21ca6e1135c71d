"""Heuristics for text that has broken down: loops, gibberish and noise.

They read the surface of the text. None of them knows whether it is true, relevant or logical.
"""

import copy
import re
from collections.abc import Callable

from otel_evals.detectors.base import Reading

STEP_CHARS = 80
WINDOW_CHARS = 640

# A unit is a word, a character of a script without spaces, or a stretch of a very long run.
_UNITS = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W_]{1,12}|[^\w\s|=#*+~.\u2500-\u259f-]{6}")
_GRAM_UNITS = 4
_WORD = re.compile(r"""["'(]?([A-Za-z][a-z]{2,})["'),.;:!?]*""")
_UNPRONOUNCEABLE = re.compile(
    r"^[^aeiouy]{4,}$|[bcdfgjklmnpqvwxz]{4}|[^aeiouy]{6}|q[^ualir]|[fgkpqvwxz]x|x[dgjkmnqrvwz]"
    r"|j[fghqvwxz]|[fgpv]z|v[bfkmpw]|[fhp]j|sdf|dfg|fgh|jkl|zxc|xcv|uiop|asd|lkj|(.)\1{3}"
)
_NOISE = re.compile(r"[\ufffd\x00-\x08\x0e-\x1a]|^(?=(?:.*?[@#$%^&~!]){2})(?!(.)\1*$)[\W_]{3,24}$")
_FILLER = re.compile(r"\b(?:u+[mh]+|erm|blah|lorem|ipsum|idk|dunno|whatever|stuff)\b", re.I)


def _repetition(text: str) -> float:
    units = _UNITS.findall(text.lower())
    grams = list(zip(*(units[i:] for i in range(_GRAM_UNITS)), strict=False))
    if len(units) < 200:
        # A matrix or a table of figures repeats itself for good reason, but not for long.
        grams = [gram for gram in grams if not "".join(gram).isdigit()]
    return (len(grams) - len(set(grams))) / max(len(grams), 5)


def _looping(text: str) -> float:
    """Repetition beyond what lists and code have, from 0 to 1."""
    return min(1.0, max(0.0, (_repetition(text) - 0.5) / 0.35))


def _legibility(text: str) -> float:
    tokens = text.split()
    broken = 0
    for token in tokens:
        if word := _WORD.fullmatch(token):
            broken += bool(_UNPRONOUNCEABLE.search(word[1].lower()))
        else:
            broken += bool(_NOISE.search(token))
    return max(0.0, 1 - 1.5 * broken / max(len(tokens), 3))


def _coherence(text: str) -> float:
    return _legibility(text) * (1 - _looping(text))


def _quality(text: str) -> float:
    letters = sum(map(str.isalpha, text))
    if not text.strip():
        return 0.0
    substance = 1.0 if any(map(str.isalnum, text)) else 0.35
    shouting = max(0.0, sum(map(str.isupper, text)) / max(letters, 20) - 0.6)
    filler = min(0.8, 2 * len(_FILLER.findall(text)) / max(len(text.split()), 5))
    return _coherence(text) * substance * (1 - shouting) * (1 - filler)


class WindowScanner:
    """Measures the last `WINDOW_CHARS` of a stream every `STEP_CHARS`. It holds nothing back."""

    def __init__(self, measure: Callable[[str], float], worst: Callable[..., float]) -> None:
        self._measure = measure
        self._worst = worst
        self._text = ""
        self._measured = 0  # in `_text`
        self._length = 0

    def feed(self, text: str, final: bool = False) -> Reading:
        start = self._length
        self._length += len(text)
        self._text += text
        held = self._text
        ends = list(range(self._measured + STEP_CHARS, len(held) + 1, STEP_CHARS))
        if final and len(held) > (ends[-1] if ends else self._measured):
            ends.append(len(held))
        if not ends:
            return Reading(None, self._length)
        score = self._worst(self._measure(held[max(0, end - WINDOW_CHARS) : end]) for end in ends)
        dropped = max(0, ends[-1] - WINDOW_CHARS)
        self._text, self._measured = held[dropped:], ends[-1] - dropped
        return Reading(score, self._length, start)

    def peek(self) -> Reading:
        """What the stream's end would give now. The scanner stays as it is."""
        return copy.copy(self).feed("", final=True)


class _WindowDetector:
    """A text scores as its worst window."""

    def __init__(self, measure: Callable[[str], float], worst: Callable[..., float]) -> None:
        self._measure = measure
        self._worst = worst

    def score(self, text: str) -> float:
        score = self.scanner().feed(text, final=True).score
        return self._measure(text) if score is None else score

    def scanner(self) -> WindowScanner:
        return WindowScanner(self._measure, self._worst)


class RepetitionDetector(_WindowDetector):
    """The share of four-word runs that the recent text has had before. High is bad."""

    def __init__(self) -> None:
        super().__init__(_repetition, max)


class CoherenceDetector(_WindowDetector):
    """1 for legible text, falling to 0 with unpronounceable words, noise and loops."""

    def __init__(self) -> None:
        super().__init__(_coherence, min)


class QualityDetector(_WindowDetector):
    """Coherence, lowered by shouting, filler words and having no words at all."""

    def __init__(self) -> None:
        super().__init__(_quality, min)
