"""Sentiment by VADER's word list, which needs no download."""

import functools
import math
import re
from collections.abc import Iterator
from typing import Any

from otel_evals.evaluators.base import Evaluator
from otel_evals.evaluators.score import Score

_NEUTRAL = 0.05  # VADER's own boundary
_ALPHA = 15  # VADER maps a sum of valences s to s / sqrt(s² + alpha)
# VADER's time grows with the square of the words, so long text is read in pieces.
_PIECE = 600
_CUTS = (re.compile(r"(?s).*[.!?\n]\s"), re.compile(r"(?s).*\s"))


class Sentiment(Evaluator):
    """Two scores: `sentiment`, a label with a value from -1 to 1, and `sentiment_prob`.

    The second says from 0.5 to 1 how clearly the label holds. It is not a calibrated probability.
    """

    def score_names(self) -> tuple[str, ...]:
        return self.full_name(), self.full_name("_prob")

    def score(self, text: str) -> list[Score]:
        total = sum(_valence(piece) for piece in _pieces(text))
        value = round(total / math.sqrt(total * total + _ALPHA), 4)
        if abs(value) < _NEUTRAL:
            label, clarity = "neutral", 1 - abs(value) / _NEUTRAL
        else:
            label, clarity = "positive" if value > 0 else "negative", abs(value)
        confidence = self.result((1 + clarity) / 2, name=self.full_name("_prob"))
        confidence.higher_is_better = None
        return [self.result(value, label=label), confidence]


@functools.cache
def _analyzer() -> Any:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    return SentimentIntensityAnalyzer()


def _valence(piece: str) -> float:
    # VADER knows "don't" only with a straight apostrophe.
    compound: float = _analyzer().polarity_scores(piece.replace("’", "'"))["compound"]
    return compound * math.sqrt(_ALPHA / max(1 - compound * compound, 1e-6))


def _pieces(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > _PIECE:
        cuts = (cut.match(text, start, start + _PIECE) for cut in _CUTS)
        end = next((cut.end() for cut in cuts if cut), start + _PIECE)
        yield text[start:end]
        start = end
    yield text[start:]
