"""`otel-evals sql`."""

import io
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO, Literal

import typer

from otel_evals.errors import InvalidInput

if TYPE_CHECKING:
    from otel_evals.query import QueryResult

app = typer.Typer()

Format = Literal["table", "json", "jsonl", "csv", "parquet"]
# Laying out a table is slow, and nobody reads one this long.
MAX_TABLE_ROWS = 2000


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="One SELECT, or - to read it from standard input.")],
    format: Annotated[Format, typer.Option("--format", "-f")] = "table",
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write to a file.")] = None,
    param: Annotated[list[str] | None, typer.Option(help="The value of the next ?.")] = None,
    archive: Annotated[bool, typer.Option("--archive", help="Query the Parquet archive.")] = False,
) -> None:
    """Run a read-only query."""
    from otel_evals import terminal
    from otel_evals.query import sql as run

    to_terminal = output is None and sys.stdout.isatty()
    if format == "parquet" and to_terminal:
        raise InvalidInput("Parquet is not text. Name a file with --output.")
    result = run(
        sys.stdin.read().removeprefix("\ufeff") if query == "-" else query, param, archive=archive
    )
    if output:
        with output.open("wb") as file:
            _write(result, format, file)
    elif not to_terminal:
        _write(result, format, sys.stdout.buffer)
    elif format == "table" and len(result) <= MAX_TABLE_ROWS:
        terminal.console().print(terminal.table(result.columns, result.rows))
    else:
        _write(result, format, written := io.BytesIO())
        sys.stdout.write(terminal.printable(written.getvalue().decode().replace("\r\n", "\n")))


def _write(result: "QueryResult", format: Format, out: BinaryIO) -> None:
    from otel_evals import formats, terminal

    if format == "parquet":
        import pyarrow.parquet

        try:
            pyarrow.parquet.write_table(result.arrow(), out, compression="zstd")
        except NotImplementedError as error:
            raise InvalidInput(f"{error}. Cast that column to VARCHAR.") from error
    elif format == "json":
        out.write(formats.to_json(result.dicts()) + b"\n")
    elif format == "jsonl":
        out.writelines(formats.to_json(row) + b"\n" for row in result.dicts())
    else:
        text = io.TextIOWrapper(out, encoding="utf-8", newline="")
        if format == "csv":
            formats.write_csv(text, result.columns, result.rows)
        elif len(result) > MAX_TABLE_ROWS:
            for row in (result.columns, *result.rows):
                cells = ("NULL" if value is None else str(value) for value in row)
                print(terminal.printable("\t".join(cells)), file=text)
        else:
            console = terminal.console()
            console.file = text
            console.print(terminal.table(result.columns, result.rows))
        text.detach()
