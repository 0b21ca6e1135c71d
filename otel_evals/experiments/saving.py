"""Sending results to the collector as they finish."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import orjson

from otel_evals.datasets import wire
from otel_evals.experiments.progress import progress
from otel_evals.experiments.results import ItemResult, ItemStatus
from otel_evals.experiments.stage import Stage
from otel_evals.experiments.workers import Deliver
from otel_evals.tracing import runtime

BATCH = 4000
# A collector that restarts in this time costs the run nothing.
PATIENCE_S = 60.0
LAST_SAVE_S = 10.0


@contextmanager
def saving(
    path: Callable[[int], str], title: str, done: int, total: int, quiet: bool
) -> Iterator[Deliver]:
    """Yields where to deliver results. `path` gives the place of each numbered request."""
    numbers = itertools.count(1)

    with progress(title, done, total, quiet) as advance:

        def save(batch: list[tuple[bytes, bool]]) -> None:
            runtime.flush()  # so that a saved result has its trace
            for body in _bodies([sent for sent, _ in batch]):
                wire.write("PUT", path(next(numbers)), body, patience_s=PATIENCE_S)
            advance(len(batch), sum(failed for _, failed in batch))

        def deliver(result: ItemResult) -> None:
            failed = result.experiment_item.status is ItemStatus.FAILED
            stage.put((_encoded(result.sent()), failed))

        stage = Stage(save, threads=1, least=BATCH, most=BATCH, gathers=True)
        try:
            yield deliver
            stage.close()
        finally:
            stage.close(LAST_SAVE_S)


def _encoded(sent: dict[str, Any]) -> bytes:
    # orjson leaves kilobytes of room in each result, which a copy gives back.
    return bytes(memoryview(orjson.dumps(sent, default=str)))


def _bodies(results: list[bytes]) -> Iterator[bytes]:
    first = size = 0
    for last, result in enumerate(results, start=1):
        size += len(result)
        if size >= wire.BATCH_BYTES or last == len(results):
            yield b"[%b]" % b",".join(results[first:last])
            first, size = last, 0
