"""Sending a change of any size. It takes effect whole, with its last request, or not at all."""

import itertools
import secrets
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any
from uuid import uuid4

from otel_evals.datasets import wire
from otel_evals.datasets.items import Row
from otel_evals.datasets.values import encoded
from otel_evals.errors import InvalidInput, OtelEvalsError, TooLarge

MAX_ID_CHARS = 256


def upload(dataset_id: str, rows: Iterable[tuple[str, Row]], change: wire.Change) -> list[str]:
    """Each row comes with its place in the source, for errors. Returns the items' ids."""
    path = f"/api/datasets/{dataset_id}/changes/{uuid4()}"
    ids: list[str] = []
    sending: Future[Any] | None = None
    try:
        with ThreadPoolExecutor(1) as sender:  # the next batch is read while one is being stored
            for number, batch in enumerate(_batches(rows)):
                ids += (row[0] for row in batch)
                body = encoded({"rows": batch})
                if sending:
                    sending.result()
                sending = sender.submit(wire.write, "PUT", f"{path}/{number}", body)
            if sending:
                sending.result()
        wire.write("POST", path, change.model_copy(update={"count": len(ids)}))
    except BaseException:
        if sending:
            with suppress(OtelEvalsError):  # else the collector drops them a day later
                wire.write("DELETE", path, patience_s=0)
        raise
    return ids


def _batches(rows: Iterable[tuple[str, Row]]) -> Iterator[list[Row]]:
    given: set[str] = set()
    batch: list[Row] = []
    batch_bytes = 0
    new_ids = itertools.count(secrets.randbits(63))
    for place, row in rows:
        item_id = row[0]
        if item_id is None:
            row = (f"{next(new_ids):016x}", *row[1:])
        elif item_id in given:
            raise InvalidInput(
                f"{place}: An earlier item has the id {item_id!r} too. If these are not the "
                "items' ids, import with no id column."
            )
        elif not 0 < len(item_id) <= MAX_ID_CHARS:
            raise InvalidInput(f"{place}: An id has 1 to {MAX_ID_CHARS} characters.")
        else:
            given.add(item_id)
        size = 100 + len(row[1]) + len(row[2]) + len(row[3]) + len(row[4])
        if size > wire.MAX_ROW_BYTES:
            raise TooLarge(
                f"{place}: The item is over the limit of {wire.MAX_ROW_BYTES >> 20} MiB."
            )
        batch.append(row)
        batch_bytes += size
        if batch_bytes >= wire.BATCH_BYTES:
            yield batch
            batch, batch_bytes = [], 0
    if batch:
        yield batch
