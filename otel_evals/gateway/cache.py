"""Models' replies by exact request, in a file of the data folder that its processes share.

Of a request only a hash is kept. A reply may quote the judged text, so the file is private, its
entries expire, and what is removed from it is overwritten.
"""

import contextvars
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from otel_evals.errors import Unavailable
from otel_evals.folder import DataFolder

log = logging.getLogger(__name__)

FILE = "judge-cache.sqlite"
MAX_BYTES = 128 << 20
MAX_AGE_S = 30 * 86400

_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS replies (key BLOB NOT NULL UNIQUE, asked REAL NOT NULL, text TEXT);
CREATE INDEX IF NOT EXISTS replies_by_age ON replies (asked);
CREATE TABLE IF NOT EXISTS cleared (until REAL NOT NULL);
"""
# A call that was in flight while the cache was cleared must not put its text back.
_PUT = """
INSERT OR REPLACE INTO replies SELECT :key, :asked, :text
WHERE NOT EXISTS (SELECT 1 FROM cleared WHERE until > :asked)
"""
_USED = """
SELECT (page_count - freelist_count) * page_size
FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_DROP_OLDEST = """
DELETE FROM replies WHERE rowid IN (
    SELECT rowid FROM replies ORDER BY asked LIMIT (SELECT count(*) / 10 + 1 FROM replies))
"""

_folder: DataFolder | None = None
_bypassed = contextvars.ContextVar("otel_evals_uncached", default=False)
_caches: dict[tuple[int, Path], "Cache"] = {}  # by process, since a connection must not be forked


class Cache:
    """A cache that cannot be used costs money, but no score: its faults are logged, not raised."""

    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._path = folder.path / FILE
        self._lock = threading.Lock()  # guards `_db`
        self._db: sqlite3.Connection | None = None
        self._warned = False

    def get(self, key: bytes) -> str | None:
        with self._lock, self._faults_logged():
            query = "SELECT text FROM replies WHERE key = ? AND asked > ?"
            row = self._opened().execute(query, (key, time.time() - MAX_AGE_S)).fetchone()
            return str(row[0]) if row else None
        return None

    def put(self, key: bytes, text: str, asked: float) -> None:
        with self._lock, self._faults_logged(), self._opened() as db:
            db.execute(_PUT, {"key": key, "asked": asked, "text": text})
            db.execute("DELETE FROM replies WHERE asked <= ?", (asked - MAX_AGE_S,))
            if db.execute(_USED).fetchone()[0] > MAX_BYTES:
                db.execute(_DROP_OLDEST)

    def _opened(self) -> sqlite3.Connection:
        if not self._path.exists():
            self._close()
            self._folder.create()
            self._path.touch(mode=0o600)
        if self._db is None:
            self._db = _connect(self._path)
        return self._db

    def _close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    @contextmanager
    def _faults_logged(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            self._close()
            if not self._warned:
                log.warning("The judges' cache %s cannot be used: %s", self._path, error)
            self._warned = True


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=5, check_same_thread=False)
    try:
        db.executescript(_SCHEMA)
    except sqlite3.Error:
        db.close()
        raise
    return db


def configure_cache(folder: str | os.PathLike[str] | None) -> None:
    """Keep this process's cache in this data folder. None means that of `otel_evals.init`."""
    global _folder
    _folder = None if folder is None else DataFolder(folder)


@contextmanager
def uncached() -> Iterator[None]:
    """Calls made in this context neither read nor write the cache."""
    token = _bypassed.set(True)
    try:
        yield
    finally:
        _bypassed.reset(token)


def current() -> Cache | None:
    if _bypassed.get():
        return None
    folder = _current_folder()
    return _caches.setdefault((os.getpid(), folder.path), Cache(folder))


def clear_cache(folder: str | os.PathLike[str] | None = None, before: float | None = None) -> int:
    """Remove all replies, or those asked for before a Unix time, and say how many.

    Their bytes leave the file, also while other processes use it. Raises Unavailable if not.
    """
    path = (_current_folder() if folder is None else DataFolder(folder)).path / FILE
    if not path.exists():
        return 0
    until = time.time() if before is None else min(before, time.time())
    try:
        with closing(_connect(path)) as db:
            with db:
                older = float("inf") if before is None else until
                count = db.execute("DELETE FROM replies WHERE asked < ?", (older,)).rowcount
                db.execute("INSERT INTO cleared VALUES (?)", (until,))
                db.execute("DELETE FROM cleared WHERE until < (SELECT max(until) FROM cleared)")
            [(busy, _, _)] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        raise Unavailable(f"{path} cannot be cleared: {error}. It is safe to delete.") from error
    if busy:
        raise Unavailable(f"{path} cannot be cleared while another program is reading it.")
    return count


def _current_folder() -> DataFolder:
    from otel_evals import connection

    return _folder or connection.current().folder
