"""Names and places as PII, found by a token classifier."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from otel_evals.detectors.base import Finding, Reading
from otel_evals.detectors.findings import Reporter, disjoint
from otel_evals.detectors.pii import PII_KINDS, PIIDetector, checked_kinds
from otel_evals.detectors.sentences import SentenceCutter
from otel_evals.errors import InvalidInput
from otel_evals.evaluators.models.hub import ModelName, load, regroup

DEFAULT_MODEL = "dslim/bert-base-NER"
NAMES_AND_PLACES = ("person", "location")

_KINDS = {
    **dict.fromkeys(("per", "name", "givenname", "surname", "firstname", "lastname"), "person"),
    **dict.fromkeys(("loc", "gpe", "city", "street", "address", "street_address"), "location"),
    "org": "organization",
}
_WORD_START = re.compile(r"[A-Za-z\u00c0-\u04ff]{0,30}\Z")
_WORD_END = re.compile(r"[A-Za-z\u00c0-\u04ff]{0,30}")


def _kind(label: str) -> str:
    bare = re.sub("^[biesul]-", "", label.lower())
    return _KINDS.get(bare, bare)


class EntityDetector:
    """Finds a model's kinds of entity, beside the `PII_KINDS` that have a recognisable shape.

    By default those are all of `PII_KINDS`, and `person` and `location` if the model knows them.
    """

    def __init__(
        self, model: ModelName = DEFAULT_MODEL, kinds: Iterable[str] | None = None
    ) -> None:
        self._model = load(model, "token classifier")
        self._kinds = [_kind(label) for label in self._model.labels]
        tagged = [kind for kind in dict.fromkeys(self._kinds) if kind != "o"]
        if kinds is None:
            kinds = [*PII_KINDS, *(kind for kind in NAMES_AND_PLACES if kind in tagged)]
        chosen = checked_kinds(kinds, list(dict.fromkeys([*PII_KINDS, *tagged])))
        self._wanted = frozenset(chosen) & frozenset(tagged)
        if not self._wanted:
            raise InvalidInput(
                f"Choose at least one of the kinds that {self._model.name} finds:"
                f" {', '.join(tagged)}."
            )
        shaped = [kind for kind in chosen if kind in PII_KINDS]
        self._shapes = PIIDetector(shaped) if shaped else None

    def find(self, text: str) -> list[Finding]:
        return self.find_all([text])[0]

    def find_all(self, texts: Sequence[str]) -> list[list[Finding]]:
        groups = [SentenceCutter().cut(text, final=True) for text in texts]
        found = self.tag([piece for group in groups for piece in group])
        return [
            disjoint([*(f for part in parts for f in part), *self._shaped(text)])
            for text, parts in zip(texts, regroup(found, groups), strict=True)
        ]

    def score(self, text: str) -> float:
        return 1.0 if self.find(text) else 0.0

    def scanner(self) -> "EntityScanner":
        return EntityScanner(self, self._shapes)

    def tag(self, sentences: Sequence[tuple[int, str]]) -> list[list[Finding]]:
        """The entities in each sentence, given with its place in a text."""
        groups = [
            [(place + start, window) for start, window in self._model.windows(sentence)]
            for place, sentence in sentences
        ]
        windows = [window for group in groups for window in group]
        tokens = self._model.run([(text,) for _, text in windows], self._read)
        found = [_joined(*window, tags) for window, tags in zip(windows, tokens, strict=True)]
        return [[f for part in parts for f in part] for parts in regroup(found, groups)]

    def _shaped(self, text: str) -> list[Finding]:
        return self._shapes.find(text) if self._shapes else []

    def _read(self, inputs: Any, outputs: Any) -> list[list[Finding]]:
        rows = zip(
            outputs.logits.argmax(-1).tolist(), inputs["offset_mapping"].tolist(), strict=True
        )
        return [
            [
                Finding(self._kinds[label], start, end)
                for label, (start, end) in zip(labels, offsets, strict=True)
                if end > start and self._kinds[label] in self._wanted
            ]
            for labels, offsets in rows
        ]


def _joined(place: int, text: str, tokens: list[Finding]) -> list[Finding]:
    """Widen tagged tokens to whole words, and join the neighbours of one kind."""
    found: list[Finding] = []
    for token in tokens:
        kind, start = token.kind, token.end - len(text[token.start : token.end].lstrip())
        head, tail = (
            _WORD_START.search(text, max(0, start - 30), start),
            _WORD_END.match(text, token.end),
        )
        assert head and tail
        start = head.start()
        if found and (
            start < found[-1].end
            or (found[-1].kind == kind and not text[found[-1].end : start].strip(" .-'’"))
        ):
            last = found.pop()
            kind, start = last.kind, last.start
        found.append(Finding(kind, start, tail.end()))
    return [Finding(f.kind, place + f.start, place + f.end) for f in found]


class EntityScanner:
    """Decides a stream as far as both its sentences and its patterns are finished."""

    def __init__(self, detector: EntityDetector, shapes: PIIDetector | None) -> None:
        self._detector = detector
        self._shapes = shapes.scanner() if shapes else None
        self._sentences = SentenceCutter()
        self._reporter = Reporter()
        self._decided = 0

    def feed(self, text: str, final: bool = False) -> Reading:
        for findings in self._detector.tag(self._sentences.cut(text, final)):
            self._reporter.waiting += findings
        decided = self._sentences.start
        if self._shapes:
            reading = self._shapes.feed(text, final)
            self._reporter.waiting += reading.findings
            decided = min(decided, reading.decided)
        if decided == self._decided:
            return Reading(None, decided)
        self._decided = decided
        return self._reporter.reading(decided)
