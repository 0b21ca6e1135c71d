"""`otel-evals backup`, `restore` and `erase`."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO

import typer

from otel_evals.errors import Conflict, InvalidInput

app = typer.Typer()


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The DuckDB file to write.")],
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
) -> None:
    """Copy the whole database while the collector runs."""
    from otel_evals import connection

    collector = connection.current()
    if file.exists() and not force:
        raise Conflict(f"{file} exists. Choose another name, or pass --force.")
    if file.resolve() == collector.folder.database.resolve():
        raise InvalidInput(f"{file} is the database itself. Choose another name.")
    with _written_whole(file) as out, collector.translating_errors():
        response = collector.request("GET", "/api/backup", timeout_s=None, stream=True)
        out.writelines(response.iter_raw())
    print(f"Wrote {file} ({file.stat().st_size / 2**20:,.1f} MiB).")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(help="A file that `backup` wrote.")],
    data_dir: Annotated[Path | None, typer.Option(help="A folder with no database yet.")] = None,
) -> None:
    """Make a data folder from a backup."""
    from otel_evals.folder import DataFolder

    folder = DataFolder(data_dir)
    with file.open("rb") as source:
        if source.read(12)[8:] != b"DUCK":
            raise InvalidInput(f"{file} is not a DuckDB file.")
        source.seek(0)
        folder.create()
        with folder.start_lock():
            if any(folder.path.glob(f"{folder.database.name}*")):
                raise Conflict(
                    f"{folder.path} already holds a database. Move the folder away, or name "
                    "another with --data-dir."
                )
            with _written_whole(folder.database) as out:
                shutil.copyfileobj(source, out)
    print(f"Restored into {folder.path}.")


@app.command()
def erase(
    trace: Annotated[list[str] | None, typer.Option(help="A trace id.")] = None,
    session: Annotated[list[str] | None, typer.Option(help="A session id.")] = None,
    user: Annotated[list[str] | None, typer.Option(help="A user id.")] = None,
    compact: Annotated[
        bool, typer.Option(help="Write the file anew, so that their bytes go too.")
    ] = True,
) -> None:
    """Delete traces, sessions or users for good, with everything derived from them."""
    from otel_evals import connection

    if not (trace or session or user):
        raise InvalidInput("Name what to erase with --trace, --session or --user.")
    asked = {
        "trace_ids": trace or [],
        "session_ids": session or [],
        "user_ids": user or [],
        "compact": compact,
    }
    erased = connection.current().call("POST", "/api/erase", asked, timeout_s=None)["erased"]
    counts = ", ".join(f"{name}: {count:,}" for name, count in erased.items() if count)
    print(f"Erased {counts}." if counts else "Nothing matched.")


@app.command()
def compact() -> None:
    """Write the database anew, without what was deleted. Ingest waits meanwhile."""
    from otel_evals import connection

    connection.current().call("POST", "/api/compact", timeout_s=None)
    print("Compacted.")


@contextmanager
def _written_whole(path: Path) -> Iterator[BinaryIO]:
    """A private file that takes its name only once it is complete and on disk."""
    if not path.parent.is_dir():
        raise InvalidInput(f"There is no folder {path.parent}.")
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".otel-evals-")
    try:
        with os.fdopen(descriptor, "wb") as out:
            yield out
            out.flush()
            os.fsync(descriptor)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
