"""A check: any scorer, detector or evaluator, as something that follows a stream."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

from otel_evals.detectors.base import Incremental, Scanner
from otel_evals.errors import InvalidInput
from otel_evals.options import count, number, one_of
from otel_evals.streaming.rereading import Every, Rereader
from otel_evals.streaming.results import RISKS, EarlyStopReason
from otel_evals.streaming.scorers import RISK_THRESHOLD, Scorer, scorer_of

DEFAULT_THRESHOLD = 0.7


@dataclass(frozen=True)
class Check:
    """`scanner` starts one stream's state, given the prompt if that is known."""

    name: str
    scanner: Callable[[str | None], Scanner]
    evaluator: str
    threshold: float
    pass_above: bool
    weight: float
    reason: EarlyStopReason
    inline: bool = False  # it reads every token on the caller's thread, with no timeout
    finds: bool = False  # what it has not decided may be the beginning of a match
    peeks: bool = False  # its undecided tail can be judged as it stands
    is_judge: bool = False
    own_verdict: bool = False  # a result that says whether it passed is taken at its word

    def passes(self, score: float) -> bool:
        return score >= self.threshold if self.pass_above else score <= self.threshold


def check_of(
    name: str,
    thing: Any,
    threshold: float | None = None,
    weight: float = 1.0,
    pass_above: bool | None = None,
    every: Every | None = None,
    hold_back: int | None = None,
) -> Check:
    """The check for `StreamingEvaluator.add_eval`'s arguments. Raises InvalidInput."""
    if not isinstance(name, str) or not name:
        raise InvalidInput(f"A check's name must be text, not {name!r}.")
    weight = number("weight", weight)
    threshold = None if threshold is None else number("threshold", threshold, -math.inf)
    hold_back = None if hold_back is None else count("hold_back", hold_back)
    if every is not None:
        one_of("every", every, get_args(Every))
    scorer = scorer_of(thing)
    if scorer or (isinstance(thing, Incremental) and not isinstance(thing, type)):
        if every is not None or hold_back is not None:
            raise InvalidInput(
                f"The check '{name}' decides for itself when to read and what to hold back,"
                " so it takes neither every nor hold_back."
            )
        return _following(name, thing, scorer, threshold, weight, pass_above)

    from otel_evals.streaming.asking import Asker

    asker = Asker(name, thing)
    when: Every = every or ("sentence" if asker.is_judge else "chunk")
    return Check(
        name,
        lambda prompt: Rereader(asker.about(prompt), when, hold_back),
        asker.title,
        DEFAULT_THRESHOLD if threshold is None else threshold,
        asker.higher_is_better if pass_above is None else pass_above,
        weight,
        _reason(name, asker.title),
        is_judge=asker.is_judge,
        own_verdict=threshold is None and pass_above is None,
    )


def _following(
    name: str,
    thing: Any,
    scorer: Scorer | None,
    threshold: float | None,
    weight: float,
    pass_above: bool | None,
) -> Check:
    source = scorer or thing
    if threshold is None:
        threshold = getattr(thing, "threshold", getattr(source, "threshold", RISK_THRESHOLD))
    title = getattr(source, "name", type(source).__name__)
    return Check(
        name,
        lambda prompt: source.scanner(),
        title,
        threshold,
        bool(getattr(source, "higher_is_better", False)) if pass_above is None else pass_above,
        weight,
        _reason(name, scorer.kind if scorer else title),
        inline=scorer is not None,
        finds=scorer.finds if scorer else hasattr(getattr(thing, "detector", thing), "find"),
        peeks=scorer is not None and scorer.peeks,
    )


def _reason(name: str, kind: str) -> EarlyStopReason:
    risks = (risk for said in (name, kind) for risk in RISKS if said == risk)
    return next(risks, EarlyStopReason.THRESHOLD)
