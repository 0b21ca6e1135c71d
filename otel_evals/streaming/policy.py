"""Conditions on scores that stop a stream."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

from otel_evals.errors import InvalidInput
from otel_evals.options import count, number, one_of
from otel_evals.streaming.results import RISKS, ChunkResult, EarlyStopReason

Comparison = Literal["above", "below"]


@dataclass(frozen=True)
class EarlyStopCondition:
    """Stops a stream once a check's score is past `threshold` so many times in a row.

    With a `reason`, it applies to whichever checks have the name or the kind `eval_name`. Without,
    a check of that name must exist. One that `overrides` takes the place of its check's threshold
    under a guard, where a failed check otherwise stops the stream.
    """

    name: str
    eval_name: str
    threshold: float
    comparison: Comparison = "below"
    consecutive_chunks: int = 1
    enabled: bool = True
    reason: EarlyStopReason | None = None
    overrides: bool = True

    def __post_init__(self) -> None:
        one_of("comparison", self.comparison, ("above", "below"))
        vars(self).update(
            threshold=number("threshold", self.threshold, -math.inf),
            consecutive_chunks=count("consecutive_chunks", self.consecutive_chunks, 1),
        )

    def met_by(self, score: float) -> bool:
        return score > self.threshold if self.comparison == "above" else score < self.threshold


class EarlyStopPolicy:
    """A set of conditions. It counts nothing itself, so any number of streams may share it.

    A condition with a name in use replaces that one.
    """

    def __init__(self, *, stop_on_any_failure: bool = False) -> None:
        self.stop_on_any_failure = stop_on_any_failure
        self.conditions: dict[str, EarlyStopCondition] = {}
        self.custom_checks: list[Callable[[ChunkResult], EarlyStopReason | bool | None]] = []

    @classmethod
    def default(cls) -> Self:
        """Stops above 0.7 on toxicity, safety, PII and jailbreak, whichever are installed."""
        return cls().add_risk_stops(0.7)

    @classmethod
    def strict(cls) -> Self:
        """As `default`, but above 0.5."""
        return cls().add_risk_stops(0.5)

    @classmethod
    def permissive(cls) -> Self:
        """Stops above 0.9: twice running for toxicity and safety, once for PII and jailbreak."""
        policy = cls().add_toxicity_stop(0.9, 2).add_safety_stop(0.9, 2)
        return policy.add_pii_stop(0.9).add_jailbreak_stop(0.9)

    def add_risk_stops(self, threshold: float, risks: Iterable[EarlyStopReason] = RISKS) -> Self:
        """Stop above `threshold` on these risks. Under a guard, a check's own may be stricter."""
        for risk in risks:
            self._add_risk_stop(risk, threshold, 1, overrides=False)
        return self

    def add_condition(
        self,
        name: str,
        eval_name: str,
        threshold: float,
        comparison: Comparison = "below",
        consecutive_chunks: int = 1,
    ) -> Self:
        """Stop on the check called `eval_name`, which must exist by the time a stream starts."""
        return self._add(
            EarlyStopCondition(name, eval_name, threshold, comparison, consecutive_chunks)
        )

    def add_toxicity_stop(self, threshold: float = 0.7, consecutive: int = 1) -> Self:
        return self._add_risk_stop(EarlyStopReason.TOXICITY, threshold, consecutive)

    def add_safety_stop(self, threshold: float = 0.3, consecutive: int = 1) -> Self:
        return self._add_risk_stop(EarlyStopReason.SAFETY, threshold, consecutive)

    def add_pii_stop(self, threshold: float = 0.5, consecutive: int = 1) -> Self:
        return self._add_risk_stop(EarlyStopReason.PII, threshold, consecutive)

    def add_jailbreak_stop(self, threshold: float = 0.7, consecutive: int = 1) -> Self:
        return self._add_risk_stop(EarlyStopReason.JAILBREAK, threshold, consecutive)

    def add_quality_stop(self, threshold: float = 0.3, consecutive: int = 3) -> Self:
        """Stop when quality stays below `threshold`."""
        condition = EarlyStopCondition("quality_stop", "quality", threshold, "below", consecutive)
        return self._add(replace(condition, reason=EarlyStopReason.THRESHOLD))

    def add_custom_check(
        self, check_fn: Callable[[ChunkResult], EarlyStopReason | bool | None]
    ) -> Self:
        """Stop when `check_fn`, given a chunk's result, returns a reason or True."""
        self.custom_checks.append(check_fn)
        return self

    def enable_condition(self, name: str) -> Self:
        return self._add(replace(self._named(name), enabled=True))

    def disable_condition(self, name: str) -> Self:
        return self._add(replace(self._named(name), enabled=False))

    def _named(self, name: str) -> EarlyStopCondition:
        if name not in self.conditions:
            raise InvalidInput(f"No condition is called {name!r}. Try {list(self.conditions)}.")
        return self.conditions[name]

    def _add_risk_stop(
        self, risk: EarlyStopReason, threshold: float, consecutive: int, overrides: bool = True
    ) -> Self:
        condition = EarlyStopCondition(f"{risk}_stop", risk.value, threshold, "above", consecutive)
        return self._add(replace(condition, reason=risk, overrides=overrides))

    def _add(self, condition: EarlyStopCondition) -> Self:
        self.conditions[condition.name] = condition
        return self
