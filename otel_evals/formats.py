"""Rows as JSON or CSV text, for the command line, exports, the API and downloads alike."""

import base64
import csv
from collections.abc import Iterable, Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Any, TextIO

import orjson

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def to_json(value: Any) -> bytes:
    """JSON with exact decimals, ISO times, durations in seconds, base64 bytes, and null for NaN."""
    return orjson.dumps(value, default=_plain, option=orjson.OPT_NON_STR_KEYS)


def write_csv(out: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    writer = csv.writer(out)
    writer.writerow(map(csv_cell, columns))
    writer.writerows(map(csv_cell, row) for row in rows)


def csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" \n").startswith(_FORMULA_STARTS) else value
    if isinstance(value, bytes | timedelta):
        return csv_cell(_plain(value))
    return to_json(value).decode() if isinstance(value, list | dict | bool) else value


def _plain(value: Any) -> Any:
    if isinstance(value, Decimal):
        return orjson.Fragment(format(value, "f")) if value.is_finite() else None
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if hasattr(value, "model_dump"):
        return value.model_dump()
    return list(value) if isinstance(value, tuple) else str(value)
