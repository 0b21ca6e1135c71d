"""The data folder: who owns it, who is using it, and where its files are.

`owner.lock` is held by the collector for as long as it has the database open. `start.lock` makes
joining, starting, taking over and leaving happen one at a time. Each client holds a lock in
`clients/`, which the system frees however the client ends.
"""

import json
import os
import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

DEFAULT_DATA_DIR = ".otel-evals"
DEFAULT_CONFIG = "otel-evals.yaml"
MASKING_KEY_HEADER = "otel-evals-masking-key"  # a backup brings the key along, in hex


@dataclass(frozen=True)
class Owner:
    """The running collector, as it describes itself in `owner.json`."""

    pid: int
    url: str
    grpc: str
    token: str | None
    local: bool


class DataFolder:
    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        chosen = path or os.environ.get("OTEL_EVALS_DATA_DIR") or DEFAULT_DATA_DIR
        self.path = Path(chosen).expanduser().absolute()
        self.database = self.path / "evals.duckdb"
        self.masking_key = self.path / "masking.key"
        self.log = self.path / "collector.log"
        self.spool = self.path / "spool"
        self._owner_file = self.path / "owner.json"
        self._clients = self.path / "clients"

    def create(self) -> None:
        """Make the folder, private to its owner and ignored by git.

        One that holds other things too is left as it is: each file of ours is private by itself.
        """
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if all(path == self.spool for path in self.path.iterdir()):
            (self.path / ".gitignore").write_text("*\n")
            with suppress(PermissionError):  # a mounted volume belongs to someone else
                self.path.chmod(0o700)
        self._clients.mkdir(mode=0o700, exist_ok=True)

    def start_lock(self) -> BaseFileLock:
        return _lock(self.path / "start.lock")

    def owner_lock(self) -> BaseFileLock:
        return _lock(self.path / "owner.lock")

    def owner(self) -> Owner | None:
        """The collector that serves this folder now. Call it with the start lock held."""
        if not _is_held(self.owner_lock()):
            return None
        try:
            return Owner(**json.loads(self._owner_file.read_text()))
        except FileNotFoundError:
            return None

    def announce(self, owner: Owner) -> None:
        draft = self._owner_file.with_suffix(".new")
        draft.touch(mode=0o600)
        draft.write_text(json.dumps(asdict(owner)))
        draft.replace(self._owner_file)

    def is_announced(self) -> bool:
        return self._owner_file.exists()

    def withdraw(self) -> None:
        self._owner_file.unlink(missing_ok=True)

    def lease(self) -> BaseFileLock:
        """Count this process as a client while the returned lock lives. Needs the start lock."""
        lock = _lock(self._clients / f"{os.getpid()}-{secrets.token_hex(4)}.lock")
        lock.acquire()
        return lock

    def has_clients(self) -> bool:
        """Whether any lease is held, clearing away the others. Needs the start lock."""
        for path in self._clients.glob("*.lock"):
            if _is_held(_lock(path)):
                return True
            path.unlink(missing_ok=True)
        return False


def _lock(path: Path) -> BaseFileLock:
    return FileLock(path, mode=0o600, thread_local=False)


def _is_held(lock: BaseFileLock) -> bool:
    try:
        with lock.acquire(blocking=False):
            return False
    except Timeout:
        return True
