"""`GET /api/backup`: a consistent copy of the database, taken while it is in use."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import BaseRoute

from otel_evals.errors import Conflict
from otel_evals_collector.collector import Part
from otel_evals_collector.server.http import route

BLOCK = 4 << 20
SPARE_BYTES = 256 << 20


class Backup(Part):
    def routes(self) -> list[BaseRoute]:
        return [route("GET", "/api/backup", self._backup, "full")]

    def _backup(self, request: Request) -> Response:
        # Checkpoints wait while the file is read, so it is read at the disk's pace, into a copy,
        # and not at the pace of the client.
        folder = self.collector.options.folder.path
        with self.store.snapshot() as (descriptor, size):
            if shutil.disk_usage(folder).free < size + SPARE_BYTES:
                raise Conflict(
                    f"A backup needs {(size + SPARE_BYTES) >> 20} MiB free beside the database. "
                    "Make room, or stop the collector and copy evals.duckdb."
                )
            copy = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115 (the response closes it)
            for offset in range(0, size, BLOCK):
                copy.write(os.pread(descriptor, min(BLOCK, size - offset), offset))
        return StreamingResponse(
            _blocks(copy),
            headers={"content-length": str(copy.tell())},
            media_type="application/octet-stream",
        )


def _blocks(copy: BinaryIO) -> Iterator[bytes]:
    with copy:
        copy.seek(0)
        while block := copy.read(BLOCK):
            yield block
