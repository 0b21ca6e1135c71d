"""Comparing the number in an output with the expected one."""

import numbers
import re
from decimal import Decimal
from typing import Any, Unpack

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import CommonOptions, Evaluator
from otel_evals.evaluators.score import Score
from otel_evals.options import number, one_of

_NUMBER = re.compile(
    r"(?:(?<![\w)])(?P<minus>[-−])[$€£¥]?)?(?<![A-Za-z\d])"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<!\.)\.\d+)"
    r"(?:/(?P<under>[1-9]\d*)|(?P<exponent>[eE][-+]?\d{1,4})(?!\d))?"
)
_ROUNDING = Decimal("1e-9")  # the share by which floating-point sums may differ


class NumericCloseness(Evaluator):
    """1 if the output is within `abs_tol` of the expected number, or `rel_tol` of its size.

    In text, the last number counts, or the first with `pick="first"`.
    """

    def __init__(
        self,
        *,
        abs_tol: float = 0.0,
        rel_tol: float | None = None,
        pick: str = "last",
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(**common)
        self._abs_tol = Decimal(str(number("abs_tol", abs_tol)))
        self._rel_tol = None if rel_tol is None else Decimal(str(number("rel_tol", rel_tol)))
        self._place = 0 if one_of("pick", pick, ("first", "last")) == "first" else -1

    def score(self, output: Any, expected: Any) -> Score:
        said, wanted = self._read(output, "output"), self._read(expected, "expected output")
        if wanted is None:
            raise InvalidInput("The expected output holds no number.")
        if said is None:
            return self.result(False, reasoning="The output holds no number.")
        share = self._rel_tol
        if share is None:
            whole = said == said.to_integral_value() and wanted == wanted.to_integral_value()
            share = Decimal(0) if whole else _ROUNDING
        close = abs(said - wanted) <= max(self._abs_tol, share * abs(wanted))
        return self.result(close, reasoning=f"{said:.15g}, where {wanted:.15g} was expected.")

    def _read(self, value: Any, what: str) -> Decimal | None:
        if value is not None and not isinstance(value, str | numbers.Number):
            raise InvalidInput(f"The {what} is a {type(value).__name__}. Map the number in it.")
        found = list(_NUMBER.finditer(str(value)))
        if not found:
            return None
        match = found[self._place]
        size = Decimal(match["digits"].replace(",", "") + (match["exponent"] or ""))
        return (-size if match["minus"] else size) / Decimal(match["under"] or 1)
