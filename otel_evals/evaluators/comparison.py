"""Evaluators that compare the output's text with what was expected."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, Unpack

import regex

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import CommonOptions, Evaluator
from otel_evals.evaluators.parameters import Parameter, Wants
from otel_evals.evaluators.score import Score
from otel_evals.evaluators.text import as_text, json_value, same_value
from otel_evals.options import flag, number, one_of

_LONGEST_FUZZY = 200_000  # edit distance takes time by the product of the two lengths
_NOTHING_EXPECTED = "There is no expected output to compare with."
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_TOKEN = regex.compile(rf"(?<!\w)-?\d+(?:\.\d+)*(?!\w)|[{_UNSPACED}]|[^\W{_UNSPACED}]+")
_JOINER = regex.compile(r"['’]|(?<=\d),(?=\d{3}(?!\d))|(?<=\b\p{L})\.(?=\p{L}\b)")
_ARTICLES = frozenset({"a", "an", "the"})


class ExactMatch(Evaluator):
    """1 if the output equals what was expected.

    Where one is text and the other is not, the text is read as JSON: `"4"` equals `4`.
    """

    def __init__(
        self, *, ignore_case: bool = False, strip: bool = True, **common: Unpack[CommonOptions]
    ) -> None:
        super().__init__(**common)
        self._ignore_case = flag("ignore_case", ignore_case)
        self._strip = flag("strip", strip)

    def parameters(self, mapped: Collection[str]) -> Sequence[Parameter]:
        wants = Wants.ANYTHING if "output" in mapped or "expected" in mapped else Wants.COMPARED
        return [replace(parameter, wants=wants) for parameter in super().parameters(mapped)]

    def score(self, output: Any, expected: Any) -> Score:
        if expected is None:
            raise InvalidInput(_NOTHING_EXPECTED)
        if isinstance(output, dict) and isinstance(expected, dict):
            same_keys = output.keys() == expected.keys()
            return self.result(
                same_keys and all(self._same(output[k], expected[k]) for k in output)
            )
        return self.result(self._same(output, expected))

    def _same(self, first: Any, second: Any) -> bool:
        if isinstance(first, str) and isinstance(second, str):
            return self._plain(first) == self._plain(second)
        return same_value(json_value(first), json_value(second), self._plain)

    def _plain(self, text: str) -> str:
        return _comparable(text.strip() if self._strip else text, self._ignore_case)


class Contains(Evaluator):
    """1 if the output contains `value`, or all (or any) of a list of them.

    Without `value`, it looks for the sample's expected output.
    """

    def __init__(
        self,
        value: str | Sequence[str] | None = None,
        *,
        match: str = "all",
        ignore_case: bool = False,
        negate: bool = False,
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(**common)
        self._any = one_of("match", match, ("all", "any")) == "any"
        self._ignore_case = flag("ignore_case", ignore_case)
        self._negate = flag("negate", negate)
        self._wanted = None if value is None else self._needles(value)

    def parameters(self, mapped: Collection[str]) -> Sequence[Parameter]:
        output, expected = super().parameters(mapped)
        return [output] if self._wanted else [output, Parameter(expected.name)]

    def score(self, output: str, expected: Any = None) -> Score:
        wanted = self._wanted or self._needles(expected)
        text = _comparable(output, self._ignore_case)
        count = sum([needle in text for needle in wanted])
        found = count > 0 if self._any else count == len(wanted)
        return self.result(found is not self._negate)

    def _needles(self, value: Any) -> list[str]:
        needles = [_comparable(text, self._ignore_case) for text in _references(value)]
        if not all(needles):
            raise InvalidInput("Contains cannot look for empty text, which every output contains.")
        return needles


class FuzzyMatch(Evaluator):
    """1 minus the edit distance as a share of the longer text. Of several references, the best."""

    def __init__(
        self, threshold: float = 0.8, *, ignore_case: bool = True, **common: Unpack[CommonOptions]
    ) -> None:
        from rapidfuzz.distance import Levenshtein

        super().__init__(**common)
        self.threshold = number("threshold", threshold, 0, 1)
        self._ignore_case = flag("ignore_case", ignore_case)
        self._similarity = Levenshtein.normalized_similarity

    def score(self, output: str, expected: Any) -> Score:
        text = self._plain(output)
        best = max(self._similarity(text, self._plain(each)) for each in _references(expected))
        return self.result(best, passed=round(best, 12) >= self.threshold)

    def _plain(self, text: str) -> str:
        if len(text) > _LONGEST_FUZZY:
            raise InvalidInput(f"FuzzyMatch takes {_LONGEST_FUZZY:,} characters. Use TokenF1.")
        return _comparable(" ".join(text.split()), self._ignore_case)


class TokenF1(Evaluator):
    """The F1 of shared words, without case, punctuation and English articles.

    Of several references, the best counts.
    """

    def __init__(self, threshold: float | None = None, **common: Unpack[CommonOptions]) -> None:
        super().__init__(**common)
        self.threshold = None if threshold is None else number("threshold", threshold, 0, 1)

    def score(self, output: str, expected: Any) -> Score:
        said = _tokens(output)
        best = max(_f1(said, _tokens(each)) for each in _references(expected))
        return self.result(best, passed=None if self.threshold is None else best >= self.threshold)


def _comparable(text: str, ignore_case: bool) -> str:
    text = (text.casefold() if ignore_case else text).replace("\r\n", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def _references(expected: Any) -> list[str]:
    listed = expected if isinstance(expected, list | tuple | set) else [expected]
    if not listed or any(each is None for each in listed):
        raise InvalidInput(_NOTHING_EXPECTED)
    return [as_text(each) for each in listed]


def _tokens(text: str) -> Counter[str]:
    text = _comparable(text, ignore_case=True)
    words = _TOKEN.findall(_JOINER.sub("", text))
    # The answer to a multiple-choice question may be nothing but "A", or a sign.
    return Counter([word for word in words if word not in _ARTICLES] or words or text.split())


def _f1(said: Counter[str], wanted: Counter[str]) -> float:
    size = said.total() + wanted.total()
    return 2 * (said & wanted).total() / size if size else 1.0
