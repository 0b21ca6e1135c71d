"""`GET /api/backup`: a consistent copy of the database, taken while it is in use."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import BinaryIO

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import BaseRoute

from otel_evals.errors import Conflict, Unavailable
from otel_evals.folder import MASKING_KEY_HEADER
from otel_evals_collector.collector import Part
from otel_evals_collector.server.http import route

BLOCK = 4 << 20
SPARE_BYTES = 256 << 20
LAST_TRIES_S = 10


class Backup(Part):
    def routes(self) -> list[BaseRoute]:
        return [route("GET", "/api/backup", self._backup, "full")]

    def _backup(self, request: Request) -> Response:
        # Checkpoints wait while the file is read, so it is read at the disk's pace, into a copy,
        # and not at the pace of the client.
        folder = self.collector.options.folder.path
        with ExitStack() as held:
            descriptor, size = self._snapshot(held)
            if shutil.disk_usage(folder).free < size + SPARE_BYTES:
                raise Conflict(
                    f"A backup needs {(size + SPARE_BYTES) >> 20} MiB free beside the database. "
                    "Make room, or stop the collector and copy its data folder."
                )
            copy = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (the response closes it)
            for offset in range(0, size, BLOCK):
                copy.write(os.pread(descriptor, min(BLOCK, size - offset), offset))
        headers = {"content-length": str(copy.tell())}
        if (key := self.collector.options.folder.masking_key).exists():
            headers[MASKING_KEY_HEADER] = key.read_bytes().hex()
        return StreamingResponse(_blocks(copy), 200, headers, "application/octet-stream")

    def _snapshot(self, held: ExitStack) -> tuple[int, int]:
        """A running query holds off the checkpoint. It may finish, but a stream of them may not."""
        queries = self.store.queries
        deadline = time.monotonic() + queries.limits.seconds
        while True:
            try:
                return held.enter_context(self.store.snapshot())
            except Unavailable:
                overdue_s = time.monotonic() - deadline
                if overdue_s > LAST_TRIES_S or not self.store.healthy:
                    raise
                self.store.require_room()
                if overdue_s > 0:
                    queries.cancel_all("a backup is waiting")
                time.sleep(0.05)


def _blocks(copy: BinaryIO) -> Iterator[bytes]:
    with copy:
        copy.seek(0)
        while block := copy.read(BLOCK):
            yield block
