"""Limits on an output's length, and on what it took in time and money."""

import math
from typing import Unpack

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import CommonOptions, Evaluator
from otel_evals.evaluators.score import Score
from otel_evals.options import count, number, one_of


class Length(Evaluator):
    """1 if the output's length is within the limits, ends included. With none, the length."""

    def __init__(
        self,
        min_length: int | None = None,
        max_length: int | None = None,
        *,
        unit: str = "chars",
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(**common)
        self._unit = one_of("unit", unit, ("chars", "words"))
        self._min = 0 if min_length is None else count("min_length", min_length)
        self._max = math.inf if max_length is None else count("max_length", max_length)
        if self._min > self._max:
            raise InvalidInput("min_length is above max_length, so nothing could pass.")
        if min_length is None and max_length is None:
            self.higher_is_better = None

    def score(self, output: str) -> Score:
        length = len(output if self._unit == "chars" else output.split())
        if self.higher_is_better is None:
            return self.result(length)
        if self._min <= length <= self._max:
            return self.result(True)
        return self.result(False, reasoning=f"The output has {length} {self._unit}.")


class LatencyBudget(Evaluator):
    """1 if the span, trace or task took at most `max_ms`."""

    def __init__(self, max_ms: float, **common: Unpack[CommonOptions]) -> None:
        super().__init__(**common)
        self.max_ms = number("max_ms", max_ms)

    def score(self, duration_ms: float) -> Score:
        taken = number("duration_ms", duration_ms)
        if taken <= self.max_ms:
            return self.result(True)
        return self.result(False, reasoning=f"It took {taken:.1f} ms.")


class CostBudget(Evaluator):
    """1 if the span, trace or task cost at most `max_usd`. An unknown cost is never a pass."""

    def __init__(self, max_usd: float, **common: Unpack[CommonOptions]) -> None:
        super().__init__(**common)
        self.max_usd = number("max_usd", max_usd)

    def score(self, cost_usd: float) -> Score:
        spent = number("cost_usd", cost_usd)
        if round(spent, 12) <= self.max_usd:
            return self.result(True)
        return self.result(False, reasoning=f"It cost ${spent:.6f}.")
