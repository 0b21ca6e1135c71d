"""Student's t and the fair binomial, which both come from the incomplete beta function."""

import math
from functools import lru_cache
from statistics import NormalDist

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)


def t_p_value(t: float, degrees: int) -> float:
    """The chance of a t statistic at least this far from zero, on either side."""
    return _incomplete_beta(degrees / 2, 0.5, degrees / (degrees + t * t))


@lru_cache(maxsize=256)
def t_critical(degrees: int) -> float:
    """The t statistic whose two-sided p-value is `ALPHA`."""
    low, high = Z, 13.0  # the values for endless degrees of freedom, and just above that for one
    while high - low > 1e-12:
        middle = (low + high) / 2
        low, high = (middle, high) if t_p_value(middle, degrees) > ALPHA else (low, middle)
    return high


def sign_p_value(ups: int, downs: int) -> float:
    """The chance that a fair coin splits at least this unevenly."""
    if ups == downs:
        return 1.0
    return min(1.0, 2 * _incomplete_beta(max(ups, downs), min(ups, downs) + 1, 0.5))


def _incomplete_beta(a: float, b: float, x: float) -> float:
    """The regularised function, by its continued fraction and Lentz's method."""
    if x <= 0 or x >= 1:
        return float(x >= 1)
    if x > (a + 1) / (a + b + 2):  # the fraction converges quickly only below this point
        return 1 - _incomplete_beta(b, a, 1 - x)
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    front = math.exp(a * math.log(x) + b * math.log1p(-x) - log_beta) / a
    fraction, c, d = 1.0, 1.0, 0.0
    for step in range(1, 100_000):
        m = step // 2
        if step % 2:
            term = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        else:
            term = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        d = 1 / (1 + term * d or 1e-300)
        c = 1 + term / c or 1e-300
        fraction *= c * d
        if abs(c * d - 1) < 1e-15:
            break
    return front / fraction
