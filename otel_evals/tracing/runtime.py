"""The process's one tracing set-up, and the few things that other packages ask of it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otel_evals.tracing.chunks import Chunk
    from otel_evals.tracing.pipeline import Pipeline

# None until `init`, which is also what loads the SDK and protobuf.
active: Pipeline | None = None
importer_pid = os.getpid()  # any other process that sees this is a fork


def ensure_active() -> None:
    """Start tracing to the current connection, unless `init` has been called."""
    if active is None:
        from otel_evals import connection
        from otel_evals.tracing.setup import Settings, activate

        activate(connection.current(), Settings())


def send_chunk(chunk: Chunk) -> None:
    if pipeline := active:
        pipeline.send_chunk(chunk)


def send_score(trace_id: str | None, span_id: str | None, row: Mapping[str, Any]) -> None:
    """Queue a score, given as columns of the `scores` table."""
    if pipeline := active:
        pipeline.send_score(trace_id, span_id, row)


def flush() -> bool:
    """Whether all that was sent is committed. A collector that is down is not waited for."""
    return active is None or active.exporter.flush(down_s=0)


def shutdown() -> None:
    """Get every record out of the process, and stop tracing."""
    global active
    pipeline, active = active, None
    if pipeline:
        pipeline.exporter.close()
