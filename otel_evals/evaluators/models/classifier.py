"""Any text classifier, as an evaluator and as a detector."""

import functools
import re
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any, Unpack

from otel_evals.detectors.sentences import SentenceDetector
from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import CommonOptions, Evaluator
from otel_evals.evaluators.models.hub import ModelName, load, regroup
from otel_evals.evaluators.score import Score
from otel_evals.options import number

# In a longer window, harmless text drowns a bad passage.
_WORST_WINDOW_TOKENS = 128
_HARMLESS = re.compile(
    r"(?:non?|not)[-_ ]?(?:toxic|hate|offensive|harm|inject|jail|abus).*"
    r"|safe|benign|neutral|normal|legit|legitimate|ok|clean|neither",
    re.IGNORECASE,
)
_HARMFUL = re.compile("toxic|hate|insult|threat|inject|jailbreak|unsafe|harm|abus", re.IGNORECASE)


class Classifier:
    def __init__(self, model: ModelName) -> None:
        self._model = load(model, "text classifier")
        self.name, self.labels = self._model.name, self._model.labels
        # Whether each label is a question of its own, rather than one of several answers.
        self.independent = (
            self._model.config.problem_type == "multi_label_classification" or len(self.labels) == 1
        )

    def probabilities(
        self, texts: Sequence[str], room: int | None = None
    ) -> list[list[list[float]]]:
        """For each text, and each window of it, the probability of each label."""
        groups = [self._model.windows(text, room) for text in texts]
        rows = [(window,) for group in groups for _, window in group]
        return regroup(self._model.run(rows, self._read), groups)

    def places(self, labels: str | Iterable[str]) -> list[int]:
        known = [label.lower() for label in self.labels]
        chosen = [labels] if isinstance(labels, str) else list(labels)
        if not chosen or any(str(label).lower() not in known for label in chosen):
            raise InvalidInput(
                f"`labels` is {chosen}, but {self.name} has: {', '.join(self.labels)}."
            )
        return sorted({known.index(str(label).lower()) for label in chosen})

    def harmful_places(self) -> list[int]:
        """The labels that mean harm, where their names leave no doubt."""
        rest = [i for i, label in enumerate(self.labels) if not _HARMLESS.fullmatch(label)]
        named = [i for i in rest if _HARMFUL.search(self.labels[i])]
        if named:
            return named if self.independent else rest
        raise InvalidInput(
            f"Say in `labels` which labels of {self.name} mean harm: {', '.join(self.labels)}."
        )

    def share(self, window: Sequence[float], places: Sequence[int]) -> float:
        """The probability that one of the labels at `places` applies."""
        chosen = [window[place] for place in places]
        return max(chosen) if self.independent else min(1.0, sum(chosen))

    def risks(self, places: Sequence[int], texts: Sequence[str]) -> list[float]:
        return [
            max(self.share(window, places) for window in windows)
            for windows in self.probabilities(texts)
        ]

    def _read(self, inputs: Any, outputs: Any) -> Any:
        logits = outputs.logits.float()
        return (logits.sigmoid() if self.independent else logits.softmax(-1)).tolist()


def sentence_detector(
    model: ModelName, labels: str | Iterable[str] | None = None
) -> SentenceDetector:
    """A detector of a classifier's `labels`, by default the harmful ones."""
    classifier = Classifier(model)
    places = classifier.harmful_places() if labels is None else classifier.places(labels)
    return SentenceDetector(functools.partial(classifier.risks, places))


class TextClassifier(Evaluator):
    """Runs a text classifier. The score's label is the likeliest one.

        TextClassifier("unitary/toxic-bert", labels=["toxic", "threat"], threshold=0.5)

    The value is the probability of `labels`, which are bad unless `higher_is_better`; a long text
    scores as its worst window. Without `labels` it is the probability of the likeliest label.
    `per_label` adds a score for each of `labels`, or for each label of the model.
    """

    def __init__(
        self,
        model: ModelName,
        labels: str | Iterable[str] | None = None,
        threshold: float | None = None,
        higher_is_better: bool = False,
        per_label: bool = False,
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(**common)
        if threshold is not None and labels is None:
            raise InvalidInput("A threshold needs `labels`, to say whose probability it limits.")
        self.threshold = None if threshold is None else number("threshold", threshold, 0, 1)
        self.higher_is_better = None if labels is None else higher_is_better
        self._classifier = classifier = Classifier(model)
        self._places = None if labels is None else classifier.places(labels)
        listed = (self._places or range(len(classifier.labels))) if per_label else ()
        self._suffixes = {place: f"_{classifier.labels[place].lower()}" for place in listed}

    def score_names(self) -> tuple[str, ...]:
        return (self.full_name(), *map(self.full_name, self._suffixes.values()))

    def score(self, text: str) -> Score | list[Score]:
        return self.score_batch([text])[0]

    def score_batch(self, text: list[str]) -> list[Score | list[Score]]:
        room = None if self._places is None else _WORST_WINDOW_TOKENS
        return [self._scores(windows) for windows in self._classifier.probabilities(text, room)]

    def _scores(self, windows: list[list[float]]) -> Score | list[Score]:
        classifier, places = self._classifier, self._places
        worst = min if self.higher_is_better else max
        if places is None:
            join = max if classifier.independent else fmean
            whole = [join(column) for column in zip(*windows, strict=True)]
            value, by_label = max(whole), whole
        else:
            whole = worst(windows, key=lambda window: classifier.share(window, places))
            value = classifier.share(whole, places)
            by_label = [worst(column) for column in zip(*windows, strict=True)]
        passed = None
        if self.threshold is not None:
            passed = value >= self.threshold if self.higher_is_better else value <= self.threshold
        # Of independent labels, the likeliest may still not apply.
        applies = max(whole) > 0.5 or not classifier.independent
        main = self.result(
            value,
            label=classifier.labels[whole.index(max(whole))] if applies else None,
            passed=passed,
            metadata={"probabilities": dict(zip(classifier.labels, whole, strict=True))},
        )
        others = [
            self.result(by_label[place], name=self.full_name(suffix))
            for place, suffix in self._suffixes.items()
        ]
        return [main, *others] if others else main
