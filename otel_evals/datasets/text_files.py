"""Opening a user's text file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from otel_evals.errors import InvalidInput


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    """UTF-8, with or without a BOM. Every kind of line end reads as a line feed."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise InvalidInput(
            f"{path}, line {_first_undecodable_line(path)}: The file is not UTF-8. Save it again "
            'as UTF-8; spreadsheets call that "CSV UTF-8".'
        ) from error


def _first_undecodable_line(path: Path) -> int:
    # The decoder works on blocks, so its error does not know the line.
    with path.open("rb") as file:
        lines = enumerate(file, start=1)
        return next((n for n, line in lines if line.decode(errors="ignore").encode() != line), 1)
