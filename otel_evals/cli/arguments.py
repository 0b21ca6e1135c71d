"""What the commands for datasets and experiments share: options, their values, and output."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from otel_evals.errors import InvalidInput

if TYPE_CHECKING:
    from otel_evals.datasets.export import Writers

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Limit = Annotated[int, typer.Option(min=0, help="How many to show.")]
OutputFile = Annotated[
    Path | None, typer.Option("--output", "-o", help="A .csv or .jsonl file; else standard output.")
]
FileFormat = Annotated[
    Literal["csv", "jsonl"] | None,
    typer.Option("--format", "-f", help="By default that of the file's name, or jsonl."),
]
CELL_CHARS = 120


def repeatable(flag: str, metavar: str, help: str, *short: str) -> Any:
    return typer.Option(flag, *short, metavar=metavar, help=f"{help} Repeatable.")


def pairs(flag: str, given: Iterable[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for pair in given or ():
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise InvalidInput(f"{flag} takes NAME=VALUE, not {pair!r}.")
        if found.setdefault(key.strip(), value) != value:
            raise InvalidInput(f"{flag} gives {key.strip()!r} two values.")
    return found


def typed_pairs(flag: str, given: Iterable[str] | None) -> dict[str, Any]:
    """A value that is JSON is read as that, and any other is text."""
    from otel_evals.datasets.values import decoded

    def typed(text: str) -> Any:
        try:
            return decoded(text)
        except ValueError:
            return text

    return {key: typed(text) for key, text in pairs(flag, given).items()}


def print_json(value: Any) -> None:
    from otel_evals import terminal
    from otel_evals.datasets.values import encoded

    # The escapes that keep a terminal safe are JSON's own too.
    sys.stdout.flush()
    sys.stdout.buffer.write(terminal.printable(encoded(value).decode()).encode() + b"\n")


def say(text: str) -> None:
    from otel_evals import terminal

    print(terminal.printable(text))


def print_table(rows: Sequence[Mapping[str, Any]], if_none: str) -> None:
    from otel_evals import terminal
    from otel_evals.datasets.values import encoded

    def cell(value: Any) -> Any:
        text = encoded(value).decode() if isinstance(value, dict | list) else value
        is_long = isinstance(text, str) and len(text) > CELL_CHARS
        return f"{text[:CELL_CHARS]}…" if is_long else "" if text is None else text

    if not rows:
        return say(if_none)
    names = [*dict.fromkeys(name for row in rows for name in row)]
    cells = ([cell(row.get(name)) for name in names] for row in rows)
    return terminal.console().print(terminal.table(names, cells))


def export(rows: Iterable[Any], writers: "Writers", file: Path | None, format: str | None) -> None:
    import io

    from otel_evals import terminal
    from otel_evals.datasets.export import to_file

    if file:
        to_file(file, rows, writers, format)
    elif sys.stdout.isatty():
        writers[format or "jsonl"](rows, text := io.StringIO())
        sys.stdout.write(terminal.printable(text.getvalue().replace("\r\n", "\n")))
    else:
        with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as out:
            writers[format or "jsonl"](rows, out)


def confirm(question: str, yes: bool) -> None:
    """Only a person at a terminal is asked."""
    from otel_evals import terminal

    if not yes and sys.stdin.isatty():
        typer.confirm(terminal.printable(question), abort=True)
