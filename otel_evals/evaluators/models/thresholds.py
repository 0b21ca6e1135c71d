"""Checking a threshold on a probability."""

from otel_evals.errors import InvalidInput


def checked_threshold(threshold: float) -> float:
    if isinstance(threshold, bool) or not (
        isinstance(threshold, int | float) and 0 <= threshold <= 1
    ):
        raise InvalidInput(f"The threshold must be a number from 0 to 1, not {threshold!r}.")
    return float(threshold)
