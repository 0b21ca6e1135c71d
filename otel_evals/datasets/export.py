"""Writing items to files that import again as the same items."""

import os
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

from otel_evals import formats
from otel_evals.datasets.columns import JSON_SUFFIX
from otel_evals.datasets.items import DatasetItem
from otel_evals.datasets.values import encoded, without_collection
from otel_evals.datasets.wire import PARTS, SOURCES
from otel_evals.errors import InvalidInput

Writers = Mapping[str, Callable[[Any, TextIO], None]]


def to_file(
    file: str | os.PathLike[str], rows: Iterable[Any], writers: Writers, format: str | None = None
) -> None:
    """With no `format`, the file's name says which."""
    path = Path(file)
    if not (write := writers.get(format or path.suffix.lower()[1:])):
        raise InvalidInput(f"Cannot tell the format of {path}. End it in .csv or .jsonl.")
    rest = iter(rows)
    first = [*islice(rest, 1)]  # if there is nothing to be had, an older file stays
    with path.open("w", encoding="utf-8", newline="") as out:
        write(chain(first, rest), out)


def write_jsonl(items: Iterable[DatasetItem], out: TextIO) -> None:
    for item in items:
        out.write(encoded(record(item)).decode() + "\n")


@without_collection()
def write_csv(items: Iterable[DatasetItem], out: TextIO) -> None:
    """A column a key. Where plain cells would not read back the same, the column holds JSON."""
    rows = [flattened(item) for item in items]
    names = list(dict.fromkeys(name for row in rows for name in row)) or ["id"]
    plain = {
        name: name == name.strip()
        and not name.endswith(JSON_SUFFIX)
        and all(_is_plain(row.get(name, "" if name in SOURCES else None)) for row in rows)
        for name in names
    }
    formats.write_csv(
        out,
        [name if plain[name] else name + JSON_SUFFIX for name in names],
        ([_cell(row[name], plain[name]) if name in row else "" for name in names] for row in rows),
    )


def record(item: DatasetItem) -> dict[str, Any]:
    """The fields of a `NewDatasetItem` that has this one's content."""
    optional = {name: value for name in (*PARTS[1:], *SOURCES) if (value := getattr(item, name))}
    return {"id": item.id, "inputs": item.inputs, **optional}


def flattened(item: DatasetItem) -> dict[str, Any]:
    """One flat row, with names such as `inputs.question`."""
    row: dict[str, Any] = {}
    for name, value in record(item).items():
        if name in PARTS:
            row.update((f"{name}.{key}", inner) for key, inner in value.items())
        else:
            row[name] = value
    return row


def _is_plain(value: Any) -> bool:
    return isinstance(value, str) and "\r" not in value and formats.csv_cell(value) == value


def _cell(value: Any, plain: bool) -> Any:
    # A number goes as a number, so that a minus sign is not taken for a formula.
    return value if plain or type(value) in (int, float) else encoded(value).decode()


WRITERS = {"csv": write_csv, "jsonl": write_jsonl}
