"""Reading one JSON object a line."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from otel_evals.datasets.columns import Columns, assembled, folded, json_cell, label
from otel_evals.datasets.items import Row, new_item
from otel_evals.datasets.text_files import opened
from otel_evals.datasets.values import decoded
from otel_evals.errors import InvalidInput
from otel_evals.suggestions import closest, suggestion


def jsonl_rows(path: Path, columns: Columns) -> Iterator[tuple[str, Row]]:
    """Every line needs every input key. Another key may be absent from some lines, not all."""
    keys = _Keys(columns)
    with opened(path) as file:
        for number, line in enumerate(file, start=1):
            if line.strip():
                place = f"{path}, line {number}"
                try:
                    yield place, keys.row(_parsed(line))
                except InvalidInput as error:
                    raise InvalidInput(f"{place}: {error}") from error
    for name in columns.named:
        if name not in keys.found:
            raise InvalidInput(
                f"{path}: No line has the key {name!r}.{suggestion(name, keys.seen)}"
            )


def _parsed(line: str) -> dict[str, Any]:
    try:
        record = decoded(line)
    except ValueError as error:
        reason = str(error).replace("at line 1 column", "at column").partition(" at line")[0]
        raise InvalidInput(f"This is not JSON: {reason}. Write one object a line.") from error
    if not isinstance(record, dict):
        raise InvalidInput("This is JSON, but not an object. Write one object a line.")
    return record


class _Keys:
    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._named = columns.named
        self.found: set[str] = set()
        self.seen: dict[str, None] = {}
        self._spellings = lru_cache(maxsize=1024)(self._spellings_among)

    def row(self, record: dict[str, Any]) -> Row:
        columns = self._columns
        if not self._named and isinstance(record.get("inputs"), dict):
            return new_item(record).row()  # as `export` writes it
        spelt = self._spellings(tuple(record))
        for name in columns.json:
            if name in spelt:
                record[spelt[name]] = json_cell(name, record[spelt[name]])
        parts = {
            part: {name: record[spelt[name]] for name in names if name in spelt}
            for part, names in columns.parts.items()
        }
        if not columns.parts["inputs"]:
            taken = {spelt.get(name) for names in columns.parts.values() for name in names}
            parts["inputs"] = {key: value for key, value in record.items() if key not in taken}
        labels = {
            own: label(record[spelt[name]]) for own, name in columns.labels.items() if name in spelt
        }
        return assembled(parts, labels)

    def _spellings_among(self, keys: tuple[str, ...]) -> dict[str, str]:
        """How a line with these keys spells each name that it has."""
        by_folded = {folded(key): key for key in keys}
        spelt = {
            name: name if name in keys else by_folded[folded(name)]
            for name in (*self._named, *filter(None, self._columns.labels.values()))
            if folded(name) in by_folded
        }
        unused = [key for key in keys if key not in spelt.values()]
        for name in self._named:
            required = name in self._columns.parts["inputs"]
            if name not in spelt and (required or closest(name, unused, likeness=0.8)):
                raise InvalidInput(f"There is no key {name!r}.{suggestion(name, unused)}")
        self.found.update(spelt)
        self.seen.update(dict.fromkeys(keys[:100]))
        return spelt
