"""Regular expressions as evaluators."""

import re
from typing import Unpack

import regex

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import CommonOptions, Evaluator
from otel_evals.evaluators.score import Score
from otel_evals.options import flag

# `re` cannot be interrupted, so a pattern that backtracks without end would hang a whole run.
_TIMEOUT_S = 5.0


class _Regex(Evaluator):
    def __init__(
        self,
        pattern: str | re.Pattern[str],
        flags: int = 0,
        *,
        ignore_case: bool = False,
        negate: bool = False,
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(**common)
        if isinstance(pattern, re.Pattern):
            flags |= pattern.flags
            pattern = pattern.pattern
        if not isinstance(pattern, str) or not pattern:
            raise InvalidInput(f"pattern must be text, not {pattern!r}. In YAML, put it in quotes.")
        if flag("ignore_case", ignore_case):
            flags |= re.IGNORECASE
        self.pattern = pattern
        self._negate = flag("negate", negate)
        try:
            same_flags = sum(regex.RegexFlag[str(each.name)] for each in re.RegexFlag(flags))
            self._compiled = regex.compile(pattern, same_flags)
        except regex.error as error:
            raise InvalidInput(f"{pattern!r} is no regular expression: {error}.") from None


class RegexSearch(_Regex):
    """1 if the pattern occurs anywhere in the output; with `negate`, if it does not."""

    def score(self, output: str) -> Score:
        missing = self._compiled.search(output, timeout=_TIMEOUT_S) is None
        return self.result(missing is self._negate)


class RegexMatch(_Regex):
    """1 if the output starts with a match of the pattern; with `negate`, if it does not."""

    def score(self, output: str) -> Score:
        missing = self._compiled.match(output, timeout=_TIMEOUT_S) is None
        return self.result(missing is self._negate)
