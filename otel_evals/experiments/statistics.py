"""Means, paired differences and agreement. Every interval is at 95%.

The unit of evidence is the item. Repetitions of an item are averaged first, since they say nothing
new about which items the dataset happens to hold.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from otel_evals.experiments.distributions import Z, sign_p_value, t_critical, t_p_value

# Averaging the same numbers in another order moves the last digits, which is no difference.
_NOISE = 1e-12


class Estimate(NamedTuple):
    """`low` and `high` are None where the data cannot bound the mean."""

    mean: float | None
    low: float | None = None
    high: float | None = None


class Difference(NamedTuple):
    mean: float | None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None


class Agreement(NamedTuple):
    """`kappa` is None when both sides gave one and the same label throughout."""

    count: int  # type: ignore[assignment]
    agreement: float | None
    kappa: float | None


def mean_interval(values: Sequence[float], trials: int | None = None) -> Estimate:
    """The mean of one value an item, with Student's t interval, or Wilson's for yes-or-no values.

    Where each value averages an item's yes-or-no repetitions, `trials` is their total number.
    """
    count = len(values)
    if count < 2:
        return Estimate(values[0] if values else None)
    mean, error = _mean_and_error(values)
    if trials is None and all(value in (0, 1) for value in values):
        trials = count
    if trials is not None:
        return Estimate(mean, *_wilson(mean, _effective_trials(mean, error, count, trials)))
    if not same(min(values), max(values)):
        margin = t_critical(count - 1) * error
        return _finite(Estimate(mean, mean - margin, mean + margin))
    if not 0 <= mean <= 1:
        return Estimate(mean)
    # Equal values show no spread, but a share of unseen items may still score anywhere in 0 to 1.
    unseen = _wilson(0, count)[1]
    return Estimate(mean, mean * (1 - unseen), mean + (1 - mean) * unseen)


def paired_difference(before: Sequence[float], after: Sequence[float]) -> Difference:
    """The mean of `after - before`, by the paired t test.

    When every change has one size, as with yes-or-no scores, the t test is overconfident. Then the
    test is McNemar's exact one, and the interval is Bonett and Price's.
    """
    changes = [0.0 if same(a, b) else b - a for a, b in zip(before, after, strict=True)]
    count = len(changes)
    if count < 2:
        return Difference(changes[0] if changes else None)
    mean, error = _mean_and_error(changes)
    sizes = [abs(change) for change in changes if change]
    if sizes and not math.isclose(min(sizes), max(sizes), rel_tol=1e-6):
        margin = t_critical(count - 1) * error
        p_value = t_p_value(mean / error, count - 1) if error else None
        return Difference(*_finite(Estimate(mean, mean - margin, mean + margin)), p_value)
    bounded = min(*before, *after) >= 0 and max(*before, *after) <= 1
    if not sizes and not bounded:
        return Difference(0.0, p_value=1.0)
    ups = sum(change > 0 for change in changes)
    downs = len(sizes) - ups
    size = max(sizes, default=1.0)
    centre = (ups - downs) / (count + 2)
    margin = Z * math.sqrt(((len(sizes) + 2) / (count + 2) - centre**2) / (count + 2))
    low, high = size * (centre - margin), size * (centre + margin)
    if bounded:
        low, high = max(low, -1.0), min(high, 1.0)
    return Difference(mean, low, high, sign_p_value(ups, downs))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's correction: the chance of any false finding among them all stays within the level."""
    ranked = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    corrected: list[float | None] = [None] * len(p_values)
    floor = 0.0
    for rank, (p, place) in enumerate(ranked):
        corrected[place] = floor = max(floor, min(1.0, p * (len(ranked) - rank)))
    return corrected


def agreement(pairs: Iterable[tuple[Hashable, Hashable]]) -> Agreement:
    """How often two raters gave the same label, and Cohen's kappa, which discounts chance."""
    rated = list(pairs)
    if not rated:
        return Agreement(0, None, None)
    first, second = (Counter(labels) for labels in zip(*rated, strict=True))
    observed = sum(a == b for a, b in rated) / len(rated)
    chance = sum(first[label] * second[label] for label in first) / len(rated) ** 2
    kappa = (observed - chance) / (1 - chance) if chance < 1 else None
    return Agreement(len(rated), observed, kappa)


def same(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=_NOISE)


def _mean_and_error(values: Sequence[float]) -> tuple[float, float]:
    count = len(values)
    # Dividing by a power of two is exact, and keeps a sum of huge values finite.
    mean = math.fsum(value / 2**32 for value in values) / count * 2**32
    return mean, math.hypot(*(value - mean for value in values)) / math.sqrt(count * (count - 1))


def _effective_trials(share: float, error: float, items: int, trials: int) -> float:
    """Repetitions count for as much as they vary within items (after Korn and Graubard)."""
    if trials == items or error < _NOISE:
        return items
    effective = share * (1 - share) / error**2
    return max(items, min(trials, effective) * (Z / t_critical(items - 1)) ** 2)


def _wilson(share: float, trials: float) -> tuple[float, float]:
    weight = Z * Z / trials
    centre = (share + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * share * (1 - share) + weight * weight / 4) / (1 + weight)
    return (centre - margin if share > 0 else 0.0), (centre + margin if share < 1 else 1.0)


def _finite(estimate: Estimate) -> Estimate:
    bounds_hold = all(bound is not None and math.isfinite(bound) for bound in estimate[1:])
    return estimate if bounds_hold else Estimate(estimate.mean)
