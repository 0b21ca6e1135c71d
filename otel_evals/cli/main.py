"""The entry point. Command modules import what they need only when run, to keep `--help` quick."""

import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from otel_evals.cli import (
    backfill,
    datasets,
    demo,
    experiments,
    operations,
    plugins,
    policies,
    run,
    serve,
    sql,
    ui,
)
from otel_evals.errors import OtelEvalsError

app = typer.Typer(
    help="Trace, guard, score and query LLM applications.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    *(demo, serve, ui, sql),
    *(datasets, run, experiments, plugins),
    *(backfill, policies, operations),
):
    app.add_typer(module.app)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("otel-evals"))
        raise typer.Exit


@app.callback()
def _common(
    url: Annotated[
        str | None, typer.Option(help="A collector's URL. Or set OTEL_EVALS_URL.")
    ] = None,
    data_dir: Annotated[
        Path | None, typer.Option(help="The local data folder. Or set OTEL_EVALS_DATA_DIR.")
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    from dotenv import load_dotenv

    try:
        load_dotenv(".env", encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise OtelEvalsError(".env is not UTF-8. Save it again as UTF-8.") from error
    if data_dir:
        os.environ["OTEL_EVALS_DATA_DIR"] = str(data_dir)
        os.environ.pop("OTEL_EVALS_URL", None)
    if url:
        os.environ["OTEL_EVALS_URL"] = url


def main() -> None:
    """Exit 0 on success, 1 on a failed run or gate, and 2 on a mistake or a fault."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may lack a character
    try:
        app(prog_name="otel-evals")
    except (OtelEvalsError, OSError) as error:
        from otel_evals.terminal import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
