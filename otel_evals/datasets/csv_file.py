"""Reading CSV as people save it: finding the delimiter, and the header below any title."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from otel_evals.datasets.columns import Columns, Layout, folded, table_rows
from otel_evals.datasets.items import Row
from otel_evals.datasets.text_files import opened
from otel_evals.datasets.wire import MAX_ROW_BYTES
from otel_evals.errors import InvalidInput

DELIMITERS = ",;\t|"
SAMPLE_LINES = 200
_NO_DELIMITER = "\x1f"
_WORD = re.compile(r"\s*[^\W\d][\w.-]{0,63}\s*")
_NAME = re.compile(r"\s*[^\W\d][^\n]{0,63}(?<![.?!:\s])\s*")

Record = tuple[int, list[str]]  # the line on which a row starts, and its cells


@dataclass(frozen=True)
class _Header:
    delimiter: str
    line: int
    cells: list[str]
    fitting_rows: int  # sampled rows below it that have its width
    other_rows: int

    @property
    def merit(self) -> tuple[int, int, int]:
        return self.fitting_rows, -self.line, len(self.cells)


class _Ambiguous(InvalidInput):
    lower: _Header


def csv_rows(path: Path, columns: Columns) -> Iterator[tuple[str, Row]]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
    with opened(path) as file:
        sample = list(islice(file, SAMPLE_LINES))
        header = _find_header(path, sample, columns.named)
        try:
            layout = Layout(columns, header.cells)
        except InvalidInput as error:
            raise InvalidInput(f"{path}, line {header.line}: {error}") from error
        records = _records(path, chain(sample, file), header.delimiter, _is_spaced(sample, header))
        yield from table_rows(layout, _body(path, records, header), f"{path}, line")


def _records(
    path: Path, lines: Iterable[str], delimiter: str, spaced: bool = False
) -> Iterator[Record]:
    """The rows that are not blank."""
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    line = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        advice = (
            f"A cell is over the limit of {MAX_ROW_BYTES >> 20} MiB, or a quote is never closed."
            if "field limit" in str(error)
            else 'A quote is out of place. Close each quoted cell, and write a quote in it as "".'
        )
        raise InvalidInput(f"{path}, line {line}: {advice}") from error


def _is_spaced(sample: list[str], header: _Header) -> bool:
    """Whether a space follows every delimiter, in the header and in the rows below it alike."""
    rows = csv.reader(sample[header.line - 1 :], delimiter=header.delimiter)
    later_cells = [cell for cells in rows for cell in cells[1:] if cell]
    return len(header.cells) > 1 and all(cell[0] == " " for cell in later_cells)


def _body(path: Path, records: Iterator[Record], header: _Header) -> Iterator[Record]:
    width, needed = len(header.cells), _filled_width(header.cells)
    for line, cells in records:
        if line <= header.line:
            continue
        if len(cells) != width:
            if len(cells) < needed or _filled_width(cells) > width:
                raise InvalidInput(
                    f"{path}, line {line}: The row has {len(cells)} cells, and the header on line "
                    f"{header.line} has {needed}. Put a cell that holds {header.delimiter!r} or a "
                    "line break in quotes."
                )
            cells += [""] * (width - len(cells))
        yield line, cells


def _find_header(path: Path, sample: list[str], named: list[str]) -> _Header:
    readings: dict[str, list[Record]] = {}
    for delimiter in (*DELIMITERS, _NO_DELIMITER):
        readings[delimiter] = []
        with suppress(InvalidInput):  # a wrong delimiter, or a cell that the sample cuts short
            for record in _records(path, sample, delimiter):
                readings[delimiter].append(record)
    if not any(readings.values()):
        list(_records(path, sample, ","))  # raises if a stray quote is the cause
        raise InvalidInput(f"{path} is empty.")
    if "\0" in sample[0]:
        raise InvalidInput(f"{path} is not UTF-8 text. Save it again as CSV in UTF-8.")
    try:
        return _header_naming(readings, named) or _header_by_shape(path, readings)
    except _Ambiguous as doubt:
        if named:  # either line lacks a column, which is the more useful thing to say
            return doubt.lower
        raise


def _header_naming(readings: dict[str, list[Record]], named: list[str]) -> _Header | None:
    """The first row that holds every named column."""
    wanted = set(map(folded, named))
    found = [
        _header(delimiter, records, place)
        for delimiter, records in readings.items()
        for place, (_, cells) in enumerate(records)
        if wanted and wanted <= set(map(folded, cells))
    ]
    return min(found, key=lambda h: (h.line, len(h.cells) == 1, h.other_rows), default=None)


def _header_by_shape(path: Path, readings: dict[str, list[Record]]) -> _Header:
    """With no names to go by, a title is told from the header by being narrower than the table."""
    wide = [
        _header(delimiter, readings[delimiter], place)
        for delimiter in DELIMITERS
        if (place := _first_wide_row(readings[delimiter])) is not None
    ]
    table = max(wide, key=lambda header: header.merit, default=None)
    # Read as one column, under whichever delimiter leaves the fewest rows out.
    lone = min(
        (_header(d, records, 0) for d, records in readings.items() if _is_lone(records)),
        key=lambda header: (header.other_rows, -len(header.cells), -header.fitting_rows),
        default=None,
    )
    if table and (not lone or table.line == lone.line):
        return _unless_a_phrase(path, readings[table.delimiter], table)
    assert lone  # a first row has one filled cell or several
    if table and table.fitting_rows > table.other_rows and all(map(_is_name, table.cells)):
        if _WORD.fullmatch(lone.cells[0]) and len(lone.cells) == 1 and table.line == lone.line + 1:
            raise _ambiguous(path, lone, table)
        return table
    return lone if _WORD.fullmatch(lone.cells[0]) else _below_title(path, readings, lone)


def _unless_a_phrase(path: Path, records: list[Record], top: _Header) -> _Header:
    """`Refunds, March 2026` right above `question,answer` may be the header or a title."""
    below = [record for record in records if record[0] > top.line]
    if len(below) > 1 and not _is_words(top.cells) and top.cells[1].startswith(" "):
        other = _header(top.delimiter, below, 0)
        if all(_WORD.fullmatch(cell) and cell[0] != " " for cell in other.cells):
            raise _ambiguous(path, top, other)
    return top


def _below_title(path: Path, readings: dict[str, list[Record]], first: _Header) -> _Header:
    """In a file of one column, a phrase on top is a title if a single word follows a gap."""
    records = readings[first.delimiter]
    for place, (line, cells) in enumerate(records[1:4], start=1):
        if _WORD.fullmatch(cells[0]):
            header = _header(first.delimiter, records, place)
            if line == records[place - 1][0] + 1:
                raise _ambiguous(path, first, header)
            return header
    return first


def _first_wide_row(records: list[Record]) -> int | None:
    widths = Counter(_filled_width(cells) for _, cells in records)
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    for place, (_, cells) in enumerate(records):
        width = _filled_width(cells)
        is_table = width > 1 and (width >= usual or all(map(_is_name, cells)))
        if is_table and not any(
            _is_title(records[place], below) for below in records[place + 1 :][:1]
        ):
            return place
    return None


def _is_title(record: Record, below: Record) -> bool:
    """A phrase that holds a delimiter, above a row of single words that is wider or set apart."""
    (line, cells), (next_line, next_cells) = record, below
    growth = _filled_width(next_cells) - _filled_width(cells)
    is_apart = growth == 0 and next_line > line + 1 and cells[1].startswith(" ")
    return not _is_words(cells) and _is_words(next_cells) and (growth > 0 or is_apart)


def _header(delimiter: str, records: list[Record], place: int) -> _Header:
    line, cells = records[place]
    width = _filled_width(cells)
    below = records[place + 1 :]
    fitting = sum(_filled_width(row) <= width <= len(row) for _, row in below)
    return _Header(delimiter, line, cells, fitting, len(below) - fitting)


def _is_lone(records: list[Record]) -> bool:
    return bool(records) and _filled_width(records[0][1]) == 1


def _is_words(cells: list[str]) -> bool:
    return all(_WORD.fullmatch(cell) for cell in cells if cell.strip())


def _is_name(cell: str) -> bool:
    return not cell.strip() or bool(_NAME.fullmatch(cell))


def _filled_width(cells: list[str]) -> int:
    return max((place for place, cell in enumerate(cells, start=1) if cell.strip()), default=0)


def _ambiguous(path: Path, upper: _Header, lower: _Header) -> _Ambiguous:
    doubt = _Ambiguous(
        f"{path}: The header could be line {upper.line} ({upper.cells[0][:60]!r}) or line "
        f"{lower.line} ({lower.cells[0][:60]!r}). Name the input columns, or remove the title."
    )
    doubt.lower = lower
    return doubt
