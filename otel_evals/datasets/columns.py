"""Which column of a table fills which key of an item."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from otel_evals.datasets.items import Row
from otel_evals.datasets.values import decoded, encoded
from otel_evals.datasets.wire import PARTS, SOURCES
from otel_evals.errors import InvalidInput
from otel_evals.suggestions import suggestion

Names = Sequence[str] | str | None

JSON_SUFFIX = ":json"  # marks an exported column whose cells hold JSON
_CAMEL_CASE = re.compile("[a-z][A-Z]")


def folded(name: str) -> str:
    """Two spellings of a header that fold alike are the same column."""
    return " ".join(name.split()).casefold()


@dataclass(frozen=True)
class Columns:
    """The user's choice. With no `inputs`, every column that is not named is an input."""

    parts: dict[str, list[str]]
    json: list[str] = field(default_factory=list)
    # By the item's field. A column called just as the field is may be absent.
    labels: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def of(cls, *parts: Names, json: Names = None, **labels: str | None) -> "Columns":
        """`parts` are the columns of inputs, expected outputs, metadata and extras."""
        named = {part: _listed(names) for part, names in zip(PARTS, parts, strict=True)}
        return cls(named, _listed(json), {name: name for name in ("id", *SOURCES)} | labels)

    @property
    def named(self) -> list[str]:
        """The columns that must be there."""
        labels = [name for own, name in self.labels.items() if name and name != own]
        parts = (name for names in self.parts.values() for name in names)
        return list(dict.fromkeys([*parts, *self.json, *labels]))


class Layout:
    """A choice of columns laid over one header."""

    def __init__(self, columns: Columns, header: Sequence[str]) -> None:
        self._header = [name.strip() for name in header]
        self._folded = [folded(name) for name in header]
        self._json = {self._place(name) for name in columns.json}
        self._parts = {
            part: {name: self._place(name) for name in names}
            for part, names in columns.parts.items()
        }
        self._labels = {
            own: self._place(name)
            for own, name in columns.labels.items()
            if name and (name != own or name in self._folded)
        }
        self._omit_blank: list[tuple[str, str, int]] = []
        self._unnamed: list[int] = []
        if not columns.parts["inputs"]:
            self._take_the_rest()

    def row(self, cells: Sequence[Any]) -> Row:
        for place in self._unnamed:
            is_row_number = place == 0 and str(cells[0]).isdecimal()  # as pandas and R write it
            if cells[place] and not is_row_number:
                raise InvalidInput(
                    f"Column {place + 1} has a value but no header. Give it one, or name the "
                    "columns to import."
                )
        values = self._with_json_read(cells) if self._json else cells
        parts = {
            part: {key: values[place] for key, place in keys.items()}
            for part, keys in self._parts.items()
        }
        for part, key, place in self._omit_blank:
            if cells[place] == "":
                del parts[part][key]
        labels = {own: label(values[place]) for own, place in self._labels.items()}
        return assembled(parts, labels)

    def _with_json_read(self, cells: Sequence[Any]) -> list[Any]:
        values = list(cells)
        for place in self._json:
            values[place] = json_cell(self._header[place], cells[place])
        return values

    def _place(self, name: str) -> int:
        places = [i for i, known in enumerate(self._header) if known == name] or [
            i for i, known in enumerate(self._folded) if known == folded(name)
        ]
        if not places:
            known = filter(None, self._header)
            raise InvalidInput(f"There is no column {name!r}.{suggestion(name, known)}")
        if len(places) > 1:
            raise InvalidInput(f"{len(places)} columns are called {name!r}. Rename all but one.")
        return places[0]

    def _take_the_rest(self) -> None:
        taken = {place for keys in self._parts.values() for place in keys.values()}
        exported = any(name.startswith("inputs.") for name in self._folded)
        # A plain file's id is also an input, since a task may ask for any column.
        taken |= {place for own, place in self._labels.items() if exported or own != "id"}
        for place, name in enumerate(self._header):
            if not name:
                self._unnamed.append(place)
            elif place not in taken and not (exported and self._take_exported(place, name)):
                self._take("inputs", default_key(name), place)
        if not self._parts["inputs"]:
            raise InvalidInput("No column is left for the inputs.")

    def _take_exported(self, place: int, name: str) -> bool:
        """Read a header that `export` writes: `inputs.question`, `extras.n:json` or `id:json`."""
        bare = name.removesuffix(JSON_SUFFIX)
        part, dot, key = bare.partition(".")
        if dot and part.lower() in PARTS:
            self._take(part.lower(), key, place)
            if bare != name:
                self._omit_blank.append((part.lower(), key, place))
        elif bare in ("id", *SOURCES):
            self._labels[bare] = place
        else:
            return False
        if bare != name:
            self._json.add(place)
        return True

    def _take(self, part: str, key: str, place: int) -> None:
        if self._parts[part].setdefault(key, place) != place:
            raise InvalidInput(f"Two columns are called {key!r}. Rename one.")


def table_rows(
    layout: Layout, rows: Iterable[tuple[int, Sequence[Any]]], where: str
) -> Iterator[tuple[str, Row]]:
    """Each numbered row as an item, with its place: `where` and its number."""
    for number, cells in rows:
        place = f"{where} {number}"
        try:
            yield place, layout.row(cells)
        except InvalidInput as error:
            raise InvalidInput(f"{place}: {error}") from error


def assembled(parts: dict[str, Any], labels: dict[str, str | None]) -> Row:
    texts = [encoded(parts[part]) if parts.get(part) else b"{}" for part in PARTS]
    return (labels.get("id"), *texts, *map(labels.get, SOURCES))


def default_key(name: str) -> str:
    """The key for a column that the user did not spell out: lower case, unless it is camelCase."""
    name = " ".join(name.split())
    return name if _CAMEL_CASE.search(name) else name.lower()


def label(value: Any) -> str | None:
    return None if value is None or value == "" else str(value)


def json_cell(column: str, cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    try:
        return decoded(cell) if cell.strip() else None
    except ValueError as error:
        raise InvalidInput(f"{column!r} does not hold JSON: {error}.") from error


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names or ()]
