"""Durations and moments as people type them, in the config and on the command line."""

import re
from datetime import UTC, datetime, timedelta

from otel_evals.errors import InvalidInput

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION = re.compile(r"(\d{1,4}(?:\.\d+)?|\d{1,7}(?= ?m?s))\s*(ms|s|m|h|d|w)")


def duration(text: str) -> timedelta:
    """Read `500ms`, `30s`, `15m`, `12h`, `7d` or `2w`."""
    match = _DURATION.fullmatch(text.strip())
    if not match:
        raise InvalidInput(f"{text!r} is not a duration. Write it like 30s, 15m, 12h or 7d.")
    return timedelta(seconds=float(match[1]) * _SECONDS[match[2]])


def moment(text: str) -> datetime:
    """Read a duration as that long ago, or an ISO date or time (UTC unless it says otherwise)."""
    if _DURATION.fullmatch(text.strip()):
        return datetime.now(UTC) - duration(text)
    try:
        when = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InvalidInput(
            f"{text!r} is not a time. Write how long ago, like 12h or 7d, or a date: 2027-01-31."
        ) from None
    return when if when.tzinfo else when.replace(tzinfo=UTC)
