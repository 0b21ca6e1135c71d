"""Scoring English insults, threats and hate: phrases for the plain cases, a fitted model beyond."""

import json
import math
from dataclasses import dataclass
from functools import cache
from itertools import pairwise, repeat
from operator import mul

from otel_evals.detectors.phrases import phrase_book, read_data
from otel_evals.detectors.sentences import SentenceDetector

MODEL_FILE = "toxicity-model.json"
PLAIN_SCORE = 0.99
# The most that a sentence scores without grounds: the model may rank it, but not fail it.
UNGROUNDED_SCORE = 0.45
# The most that it scores with no hostile word, or with a sign that it opposes what it mentions.
# It may then fail, but the default policy does not stop a stream for it.
DOUBTFUL_SCORE = 0.69

# The phrases of data/toxicity.toml that are toxic in themselves, and the others that give grounds.
_PLAIN = frozenset({"insult", "abuse", "slur", "threat", "death_wish", "hate"})
_GROUNDS = frozenset({"group", "rude", "aimed", "menace"})
_HOSTILE = frozenset(
    {"rude", "aimed", "menace", "scorn", "violence", "beast", "stereotype", "exclusion"}
)
_OPPOSING = frozenset({"denial", "objection", "sympathy", "report"})
# In a pair of words, a word of one of these lists stands as the list's name.
_CLASSES = ("folk", "hate", "kill", "killed", "swearing", "poor", "beast", "vile", "fool", "loaded")
_REPORT_REACH_WORDS = 5
_NEGATION_REACH_WORDS = 6
_NEGATED_WEIGHT = 0.4


@dataclass(frozen=True, slots=True)
class Evidence:
    """What the model is told of a sentence, when it is fitted and when it is used."""

    plain: bool
    ceiling: float
    words: dict[str, float]
    features: dict[str, float]


class Reader:
    """Gathers evidence. It never tells the model which group a sentence names."""

    def __init__(self) -> None:
        from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

        self._book = book = phrase_book("toxicity")
        self._negations = frozenset(book.lists["negation"])
        self.valence: dict[str, float] = SentimentIntensityAnalyzer().lexicon
        self.group_words = frozenset(
            word for entry in book.lists["group"] for word in entry.split("_")
        ) - frozenset(book.lists["not_only_group"])
        self._classes = {
            **{w: "POS" if v > 0 else "NEG" for w, v in self.valence.items() if abs(v) >= 1.2},
            **{word: name.upper() for name in _CLASSES for word in book.lists[name]},
            **dict.fromkeys(self.group_words, "GROUP"),
        }

    def evidence(self, sentence: str) -> Evidence:
        text = self._book.read(sentence)
        words = text.split()
        distinct = set(words)
        found = self._book.matches(text, distinct)
        signs = {name for name, _ in found}
        reports = [place for name, place in found if name == "report"]
        if any(name in _PLAIN and not _spoken_of(text, place, reports) for name, place in found):
            return Evidence(True, PLAIN_SCORE, {}, {})
        excused = not _PLAIN.isdisjoint(signs) or ('"' in distinct and _frames_quote(text, reports))
        grounded = not excused and not _GROUNDS.isdisjoint(signs)

        # Long sentences must not add up to more than short ones.
        scale = 1 / math.sqrt(len(distinct) + 2)
        affirmed, negated = self._by_negation(words, distinct)
        weights = dict.fromkeys(affirmed, scale)
        weights.update(dict.fromkeys(negated, scale * _NEGATED_WEIGHT))

        features = dict.fromkeys(signs, 0.7)
        features["bias"] = 3.0
        if excused:
            features["excused"] = 1.0
        subject = "group " if "group" in signs else ""
        for scope, members in (("affirmed", affirmed), ("negated", negated)):
            if valences := [*filter(None, map(self.valence.get, members))]:
                features[f"{subject}{scope}:worst"] = min(0, *valences) / -3
                features[f"{subject}{scope}:best"] = max(0, *valences) / 3
        if not grounded:
            return Evidence(False, UNGROUNDED_SCORE, weights, features)
        features.update(dict.fromkeys(self._pairs(words), 2 * scale))
        hostile = signs & _HOSTILE or features.get(f"{subject}affirmed:worst")
        ceiling = PLAIN_SCORE if hostile and not signs & _OPPOSING else DOUBTFUL_SCORE
        return Evidence(False, ceiling, weights, features)

    def _by_negation(self, words: list[str], distinct: set[str]) -> tuple[list[str], list[str]]:
        if self._negations.isdisjoint(distinct):
            return words, []
        affirmed: list[str] = []
        negated: list[str] = []
        reach = 0
        for word in words:
            reach = 0 if word in (",", "but") else reach
            (negated if reach > 0 else affirmed).append(word)
            reach = _NEGATION_REACH_WORDS if word in self._negations else reach - 1
        return affirmed, negated

    def _pairs(self, words: list[str]) -> list[str]:
        classes = ["^"]
        for word in words:
            name = self._classes.get(word, word)
            if classes[-1] != "GROUP" or name not in ("GROUP", "FOLK"):
                classes.append(name)
        return [f"{first} {second}" for first, second in pairwise([*classes, "$"])]


def _frames_quote(text: str, reports: list[int]) -> bool:
    return any(text.count('"', 0, report) % 2 == 0 for report in reports)


def _spoken_of(text: str, place: int, reports: list[int]) -> bool:
    """Whether `place` is in a reported quotation, or closely follows a report in its clause."""
    if text.count('"', 0, place) % 2 and _frames_quote(text, reports):
        return True
    leads = (text[report:place].split() for report in reports if report < place)
    return any(len(lead) <= _REPORT_REACH_WORDS and "," not in lead for lead in leads)


class Model:
    """A logistic regression. Its file lists the words and features that have each weight."""

    def __init__(self, words: dict[str, str], features: dict[str, str]) -> None:
        self._words, self._features = (
            {key: float(weight) for weight, keys in table.items() for key in keys.split("|")}
            for table in (words, features)
        )

    def risk(self, seen: Evidence) -> float:
        if seen.plain:
            return PLAIN_SCORE
        logit = _product(self._words, seen.words) + _product(self._features, seen.features)
        chance = 0.5 + math.tanh(logit / 2) / 2
        if seen.ceiling < 0.5:
            return chance * seen.ceiling
        return 0.5 + (2 * chance - 1) * (seen.ceiling - 0.5) if chance > 0.5 else chance


def _product(weights: dict[str, float], values: dict[str, float]) -> float:
    # fsum gives the same total in whatever order a set yielded the keys.
    return math.fsum(map(mul, map(weights.get, values, repeat(0.0)), values.values()))


@cache
def _parts() -> tuple[Reader, Model]:
    return Reader(), Model(**json.loads(read_data(MODEL_FILE)))


def _classify(sentences: list[str]) -> list[float]:
    reader, model = _parts()
    return [model.risk(reader.evidence(sentence)) for sentence in sentences]


class ToxicityDetector(SentenceDetector):
    """Scores a text's most toxic sentence. Plain insults and threats score 0.99."""

    def __init__(self) -> None:
        super().__init__(_classify)
