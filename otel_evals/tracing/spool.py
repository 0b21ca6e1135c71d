"""Requests that wait on disk for their collector.

Processes share a spool without locks: a file appears whole, and sending one twice is harmless.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from otel_evals.connection import Connection
from otel_evals.tracing.wire import SIGNALS, Batch

DEFAULT_MAX_MB = 256
MAX_AGE_S = 7 * 24 * 3600

# Between two looks at the folder's size, a process writes at most this share of the limit.
_SHARE = 16
_BLOCK_BYTES = 4096
_NAME = re.compile(
    r"(?P<time_ns>\d+)-(?P<pid>\d+)-(?P<size>\d+)\.(?P<kind>traces|logs|journal|new)"
)


def folder_for(connection: Connection) -> Path:
    """The spool of this collector and no other: a URL and a token name one folder."""
    if connection.url is None:
        return connection.folder.spool
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    home = os.environ.get("OTEL_EVALS_SPOOL_DIR") or Path(cache, "otel-evals", "spool")
    identity = f"{connection.url}\n{connection.token or ''}"
    return Path(home, hashlib.sha256(identity.encode()).hexdigest()[:32]).absolute()


class Spool:
    def __init__(self, folder: Path, max_bytes: int) -> None:
        self.folder = folder
        self._max_bytes = max_bytes
        self._allowance = 0

    def put(self, batch: Batch) -> None:
        """Keep a batch, readable by this user alone. Raises OSError when it cannot."""
        cost = max(len(batch.body), _BLOCK_BYTES)
        if cost > self._allowance:
            free = self._max_bytes - self._used_bytes()
            if cost > free:
                raise OSError(f"it holds its limit of {self._max_bytes:,} bytes")
            self._allowance = min(free, max(cost, self._max_bytes // _SHARE))
        self._allowance -= cost
        path = self.new_path(batch.size, batch.signal)
        draft = path.with_suffix(".new")
        try:
            draft.touch(mode=0o600, exist_ok=False)
            draft.write_bytes(batch.body)
            draft.replace(path)
        except OSError:
            self._allowance = 0
            draft.unlink(missing_ok=True)
            raise

    def new_path(self, size: int, kind: str) -> Path:
        if not self.folder.is_dir():
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(mode=0o700, exist_ok=True)
        return self.folder / f"{time.time_ns()}-{os.getpid()}-{size}.{kind}"

    def waiting(self) -> list[Path]:
        """The batches to send, oldest first."""
        return sorted(path for path, name in _files(self.folder) if name["kind"] in SIGNALS)

    def journals(self) -> list[tuple[Path, bool]]:
        """Other processes' journals, each with whether its writer has ended."""
        return [
            (path, _has_ended(int(name["pid"])))
            for path, name in _files(self.folder)
            if name["kind"] == "journal" and int(name["pid"]) != os.getpid()
        ]

    def read(self, path: Path) -> Batch | None:
        """None if another process has sent it meanwhile."""
        name = _NAME.fullmatch(path.name)
        assert name
        try:
            return Batch(name["kind"], path.read_bytes(), int(name["size"]))
        except FileNotFoundError:
            return None

    def expire(self) -> int:
        """Delete what is too old, here and in the spools beside. Returns the records lost here."""
        oldest_ns = time.time_ns() - MAX_AGE_S * 10**9
        lost = 0
        with suppress(OSError):
            for folder in {self.folder, *self.folder.parent.glob("[0-9a-f]" * 32)}:
                for path, name in _files(folder):
                    if int(name["time_ns"]) < oldest_ns:
                        path.unlink(missing_ok=True)
                        lost += int(name["size"]) if folder == self.folder else 0
        return lost

    def _used_bytes(self) -> int:
        used = 0
        for path, _ in _files(self.folder):
            with suppress(FileNotFoundError):
                used += max(path.stat().st_size, _BLOCK_BYTES)
        return used


def _has_ended(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _files(folder: Path) -> Iterator[tuple[Path, re.Match[str]]]:
    with suppress(OSError):
        for path in folder.iterdir():
            if name := _NAME.fullmatch(path.name):
                yield path, name
