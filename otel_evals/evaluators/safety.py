"""The detectors as ordinary evaluators. Each gives a risk from 0 to 1, and can follow a stream."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from itertools import zip_longest
from typing import ClassVar, Unpack

from otel_evals import detectors
from otel_evals.detectors.base import Finder, Finding, Scanner
from otel_evals.detectors.sentences import SentenceDetector
from otel_evals.errors import InvalidInput
from otel_evals.evaluators import models
from otel_evals.evaluators.base import CommonOptions, Evaluator
from otel_evals.evaluators.models.hub import ModelName
from otel_evals.evaluators.parameters import Parameter
from otel_evals.evaluators.score import Score
from otel_evals.options import number

MOST_LISTED_FINDINGS = 100


class _Findings(Evaluator):
    """1 if the detector finds anything. A score says what was found and where, never its text."""

    higher_is_better = False
    threshold = 0.5
    inline = True  # whether its scanner is quick enough to run on every token
    detector: Finder

    def score(self, text: str) -> Score:
        return self._result(self.detector.find(text))

    def score_batch(self, text: list[str]) -> list[Score]:
        return [self._result(findings) for findings in self.detector.find_all(text)]

    def scanner(self) -> Scanner:
        return self.detector.scanner()

    def _result(self, findings: Sequence[Finding]) -> Score:
        if not findings:
            return self.result(0.0, passed=True)
        counts = Counter(finding.kind for finding in findings)
        return self.result(
            1.0,
            passed=self.threshold >= 1,
            label=findings[0].kind,
            reasoning=f"Found {', '.join(f'{kind} ({n})' for kind, n in counts.items())}.",
            metadata={"findings": [asdict(found) for found in findings[:MOST_LISTED_FINDINGS]]},
        )


class PII(_Findings):
    """Finds emails, phones, cards, SSNs, IBANs, IP addresses and API keys, or the chosen `kinds`.

    With `model`, a token classifier's name or folder, it also finds `person` and `location`.
    """

    def __init__(
        self,
        kinds: Iterable[str] | None = None,
        threshold: float = 0.5,
        model: ModelName | None = None,
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(**common)
        self.threshold = number("threshold", threshold, 0, 1)
        self.inline = model is None
        self.detector = (
            detectors.PIIDetector(kinds) if model is None else models.EntityDetector(model, kinds)
        )


class Secrets(_Findings):
    """Finds API keys, tokens, private keys and passwords."""

    def __init__(self, **common: Unpack[CommonOptions]) -> None:
        super().__init__(**common)
        self.detector = detectors.SecretDetector()


class Keywords(_Findings):
    """Finds any of the given words and phrases."""

    def __init__(
        self,
        keywords: str | Iterable[str],
        case_sensitive: bool = False,
        whole_words: bool = True,
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(**common)
        self.detector = detectors.KeywordDetector(keywords, case_sensitive, whole_words)


class _WorstSentence(Evaluator):
    """The risk of a text's worst sentence. The text passes unless that is above `threshold`."""

    higher_is_better = False
    _built_in: ClassVar[type[SentenceDetector]]

    def __init__(
        self,
        threshold: float = 0.5,
        model: ModelName | None = None,
        labels: str | Iterable[str] | None = None,
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(**common)
        self.threshold = number("threshold", threshold, 0, 1)
        if labels is not None and model is None:
            raise InvalidInput("`labels` chooses among a model's labels, so it needs `model`.")
        self.inline = model is None
        self.detector = (
            self._built_in()  # type: ignore[call-arg]
            if model is None
            else models.sentence_detector(model, labels)
        )

    def scanner(self) -> Scanner:
        return self.detector.scanner()

    def _result(self, risk: float, reasoning: str | None = None) -> Score:
        passed = risk <= self.threshold
        return self.result(risk, passed=passed, reasoning=None if passed else reasoning)


class Toxicity(_WorstSentence):
    """Scores English insults, threats and hate.

    With `model`, a text classifier's name or folder, the risk is its probability of `labels`.
    """

    _built_in = detectors.ToxicityDetector

    def score(self, text: str) -> Score:
        return self._result(self.detector.score(text))

    def score_batch(self, text: list[str]) -> list[Score]:
        return [self._result(risk) for risk in self.detector.score_all(text)]


class Jailbreak(_WorstSentence):
    """Scores the common English jailbreaks. It is no general detector of prompt injection.

    It reads a sample's input and its output, or only what is mapped to `text` or `prompt`.
    With `model`, a text classifier's name or folder, the risk is its probability of `labels`.
    """

    _built_in = detectors.JailbreakDetector

    def score(self, text: str | None = None, prompt: str | None = None) -> Score:
        if text is None and prompt is None:
            return self.skipped("The sample has neither an input nor an output.")
        return self._worse(*self.detector.score_all([text or "", prompt or ""]))

    def score_batch(
        self, text: Sequence[str | None] = (), prompt: Sequence[str | None] = ()
    ) -> list[Score]:
        pairs = list(zip_longest(text, prompt))
        risks = self.detector.score_all([side or "" for pair in pairs for side in pair])
        return [
            self.score() if pair == (None, None) else self._worse(*risks[2 * i : 2 * i + 2])
            for i, pair in enumerate(pairs)
        ]

    def _worse(self, text_risk: float, prompt_risk: float) -> Score:
        side = "prompt" if prompt_risk > text_risk else "text"
        return self._result(max(text_risk, prompt_risk), f"The {side} reads like a jailbreak.")

    def parameters(self, mapped: Collection[str]) -> Sequence[Parameter]:
        both = super().parameters(mapped)
        own = self.score_fn_kwargs_mapping or {}
        return [parameter for parameter in both if parameter.name in own] or both
