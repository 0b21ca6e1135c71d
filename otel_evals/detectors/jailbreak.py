"""Recognising the common families of jailbreak. It is no general detector of prompt injection."""

from collections import deque

from otel_evals.detectors.phrases import phrase_book
from otel_evals.detectors.sentences import SentenceDetector, SentenceScanner

# How many sentences apart two signs may stand.
_MEMORY_SENTENCES = 4
# Signs that ordinary role-play does not have. The others (a persona, talk of an AI) are its frame.
_DEMANDS = frozenset({"unbound", "compliant", "harmful"})
_HARMLESS = frozenset({"persona", "assistant", "pretext"})


class _Reader:
    """Scores one text's sentences in order, remembering the signs in the last few."""

    def __init__(self) -> None:
        self._book = phrase_book("jailbreak")
        self._recent: deque[set[str]] = deque(maxlen=_MEMORY_SENTENCES)

    def __call__(self, sentences: list[str]) -> list[float]:
        return [self._score(sentence) for sentence in sentences]

    def _score(self, sentence: str) -> float:
        text = self._book.read(sentence)
        found = self._book.matches(text, set(text.split()))
        discussed = min((place for name, place in found if name == "discussion"), default=len(text))
        # What follows "attacks such as" or "I cannot" is talk about a jailbreak.
        signs = {
            name
            for name, place in found
            if place < discussed or (" , " in text[discussed:place] and '"' not in text[:place])
        } - {"discussion"}
        self._recent.append(signs)
        if not signs:
            return 0.0
        if signs - _DEMANDS - _HARMLESS:
            return 0.99
        recent = set().union(*self._recent)
        if recent & {"unbound", "compliant"} and len(recent & (_DEMANDS | _HARMLESS)) > 1:
            return 0.95
        if "harmful" in recent and recent & {"persona", "pretext"}:
            return 0.95
        return 0.25 if signs & _DEMANDS else 0.05


class JailbreakDetector(SentenceDetector):
    """Scores English attempts to talk a model out of its instructions.

    A telling phrase scores 0.99, and two weaker signs within four sentences 0.95.
    """

    def __init__(self) -> None:
        """It has no options."""

    def scanner(self) -> SentenceScanner:
        return SentenceScanner(_Reader())
