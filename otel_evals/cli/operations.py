"""`otel-evals backup`, `restore`, `erase` and `compact`."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from otel_evals.errors import Conflict, InvalidInput, NotFound

if TYPE_CHECKING:
    from otel_evals.connection import Connection

app = typer.Typer()


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(help="The DuckDB file to write.")],
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
) -> None:
    """Copy the whole database while the collector runs."""
    from otel_evals.folder import MASKING_KEY_HEADER

    collector = _existing_collector()
    if file.exists() and not force:
        raise Conflict(f"{file} exists. Choose another name, or pass --force.")
    if file.resolve() == collector.folder.database.resolve():
        raise InvalidInput(f"{file} is the database itself. Choose another name.")
    with _written_whole(file) as out, collector.translating_errors():
        response = collector.request("GET", "/api/backup", timeout_s=None, stream=True)
        out.writelines(response.iter_raw())
    print(f"Wrote {file} ({file.stat().st_size / 2**20:,.1f} MiB).")
    if key := response.headers.get(MASKING_KEY_HEADER):
        with _written_whole(_beside(file, ".key")) as out:
            out.write(bytes.fromhex(key))
        print(f"Wrote {file}.key, the key to its pseudonyms. `restore` needs both files.")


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
        if _beside(file, ".wal").exists():
            raise InvalidInput(
                f"Part of the data is in {file}.wal. Open and close {file} with DuckDB first."
            )
        source.seek(0)
        folder.create()
        with folder.start_lock():
            if any(folder.path.glob(f"{folder.database.name}*")):
                raise Conflict(
                    f"{folder.path} already holds a database. Move the folder away, or name "
                    "another with --data-dir."
                )
            if (key := _beside(file, ".key")).exists():
                with _written_whole(folder.masking_key) as out:
                    out.write(key.read_bytes())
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
    if not (trace or session or user):
        raise InvalidInput("Name what to erase with --trace, --session or --user.")
    asked = {
        "trace_ids": trace or [],
        "session_ids": session or [],
        "user_ids": user or [],
        "compact": compact,
    }
    answer = _existing_collector().call("POST", "/api/erase", asked, timeout_s=None)
    counts = ", ".join(f"{name}: {count:,}" for name, count in answer["erased"].items())
    print(f"Erased {counts}." if counts else "Nothing matched.")
    if answer["archive_missed"]:
        print(
            "This data was once archived, and the collector's config now has no `archive:`. "
            "If those files still exist, put the section back and erase again.",
            file=sys.stderr,
        )


@app.command()
def compact() -> None:
    """Write the database anew, without what was deleted. Ingest waits meanwhile."""
    _existing_collector().call("POST", "/api/compact", timeout_s=None)
    print("Compacted.")


def _existing_collector() -> "Connection":
    """In the wrong folder a new, empty database would be backed up or searched, with success."""
    from otel_evals import connection

    collector = connection.current()
    if not collector.url and not collector.folder.database.exists():
        raise NotFound(
            f"There is no database in {collector.folder.path}. Name the collector with "
            "OTEL_EVALS_URL, or its folder with OTEL_EVALS_DATA_DIR."
        )
    return collector


def _beside(file: Path, suffix: str) -> Path:
    return file.with_name(file.name + suffix)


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
