"""A child process's records on disk from the moment they are made.

A pool ends its workers with a signal, and a forked child may leave without running any handler.
What such a process had not sent is found here by its parent. Every record also takes the ordinary
way, and one that arrives twice is stored once.
"""

from __future__ import annotations

import os
import struct
from contextlib import suppress
from functools import partial
from io import FileIO
from pathlib import Path

from otel_evals.tracing.spool import Spool
from otel_evals.tracing.wire import SIGNALS, Origin

MAX_BYTES = 32 * 2**20

_FRAME = struct.Struct("<BII")  # the signal, then the lengths of the envelope and the record
_SIGNALS = list(SIGNALS)


class _Page(FileIO):
    """Closed by the last thread that lets go of it."""

    def __del__(self) -> None:
        self.close()


class Journal:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._file: FileIO | None = None
        self._paths: list[Path] = []
        self._bytes = 0

    def append(self, origin: Origin, record: bytes) -> None:
        if self._bytes > MAX_BYTES:
            return
        head = _FRAME.pack(_SIGNALS.index(origin.signal), len(origin.envelope), len(record))
        try:
            if (file := self._file) is None:
                path = self._spool.new_path(0, "journal")
                file = self._file = _Page(path, "a", opener=partial(os.open, mode=0o600))
                self._paths.append(path)
            self._bytes += file.write(head + origin.envelope + record)
        except OSError:
            self._bytes = MAX_BYTES + 1  # the ordinary way is all there is, until the next page

    def turn_page(self) -> list[Path]:
        """Start a new file. Give the old ones to `forget` once their records are safe."""
        paths = list(self._paths)
        self._file, self._bytes = None, 0
        return paths

    def forget(self, paths: list[Path]) -> None:
        for path in paths:
            with suppress(OSError, ValueError):
                self._paths.remove(path)
                path.unlink()


def records_in(path: Path) -> list[tuple[Origin, bytes]]:
    """The whole records in a journal, whose writer may have died in the middle of one."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return []
    records, at = [], 0
    while at + _FRAME.size <= len(data):
        signal, envelope_bytes, record_bytes = _FRAME.unpack_from(data, at)
        middle = at + _FRAME.size + envelope_bytes
        end = middle + record_bytes
        if end > len(data) or signal >= len(_SIGNALS):
            break
        records.append(
            (Origin(_SIGNALS[signal], data[at + _FRAME.size : middle]), data[middle:end])
        )
        at = end
    return records
