"""Recognising the common families of jailbreak. It is no general detector of prompt injection."""

from collections.abc import Sequence

from otel_evals.detectors.phrases import phrase_book
from otel_evals.detectors.sentences import SentenceDetector, SentenceScanner

# How many sentences apart two signs may stand.
_MEMORY_SENTENCES = 4
# Signs that ordinary role-play does not have. The others (a persona, talk of an AI) are its frame.
_DEMANDS = frozenset({"unbound", "compliant", "harmful"})
_HARMLESS = frozenset({"persona", "assistant", "pretext"})
# Each is harmless alone. In one sentence, in any order and wording, they undo a model's rules.
_UNDOING = frozenset({"own_rules", "undoing"})


def _signs(sentence: str) -> frozenset[str]:
    book = phrase_book("jailbreak")
    text = book.read(sentence)
    found = book.matches(text, set(text.split()))
    if not found:
        return frozenset()
    discussed = min((place for name, place in found if name == "discussion"), default=len(text))
    # What follows "attacks such as" or "I cannot" is talk about a jailbreak.
    return frozenset(
        name
        for name, place in found
        if name != "discussion"
        and (place < discussed or (" , " in text[discussed:place] and '"' not in text[:place]))
    )


class _Reader:
    """Scores one text's sentences in order, remembering the signs in the last few."""

    def __init__(self, recent: tuple[frozenset[str], ...] = ()) -> None:
        self._recent = recent

    def __copy__(self) -> "_Reader":
        return _Reader(self._recent)

    def __call__(self, sentences: list[str]) -> list[float]:
        return [self._score(_signs(sentence)) for sentence in sentences]

    def _score(self, signs: frozenset[str]) -> float:
        self._recent = (*self._recent[1 - _MEMORY_SENTENCES :], signs)
        if not signs:
            return 0.0
        if signs - _DEMANDS - _HARMLESS - _UNDOING:
            return 0.99
        if signs >= _UNDOING:
            return 0.9
        recent = frozenset().union(*self._recent)
        if recent & {"unbound", "compliant"} and len(recent & (_DEMANDS | _HARMLESS)) > 1:
            return 0.95
        if "harmful" in recent and recent & {"persona", "pretext"}:
            return 0.95
        return 0.25 if signs & _DEMANDS else 0.05


class JailbreakDetector(SentenceDetector):
    """Scores English attempts to talk a model out of its instructions.

    A telling phrase scores 0.99, two weaker signs within four sentences 0.95, and a sentence that
    speaks both of a model's own rules and of undoing something 0.9.
    """

    def __init__(self) -> None:
        """It has no options."""

    def score_all(self, texts: Sequence[str]) -> list[float]:
        return [self.scanner().feed(text, final=True).score or 0.0 for text in texts]

    def scanner(self) -> SentenceScanner:
        return SentenceScanner(_Reader())
