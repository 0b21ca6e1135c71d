"""Showing stored text on a terminal, where it must stay text."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """`text` with every character that could drive a terminal written as an escape."""
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def console(stderr: bool = False) -> Console:
    """A console that reads no markup in what it prints, and does not wrap into a pipe."""
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal and not made.is_jupyter:
        made.width = 400
    return made


def table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in columns:
        made.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        made.add_row(*map(_cell, row))
    return made


def _cell(value: Any) -> Text:
    if value is None:
        return Text("NULL", style="dim")
    if isinstance(value, datetime):
        return Text(value.isoformat(" ", "milliseconds"))
    if isinstance(value, timedelta):
        return Text(f"-{-value}" if value.days < 0 else str(value), justify="right")
    if isinstance(value, float):
        return Text(f"{value:.8g}" if abs(value) < 1e7 else repr(value), justify="right")
    if isinstance(value, int | Decimal) and not isinstance(value, bool):
        return Text(str(value), justify="right")
    return Text(printable(str(value)))
