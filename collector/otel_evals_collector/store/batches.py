"""Reading a long result in pieces of bounded size."""

from collections.abc import Iterator

import pyarrow as pa


def tables_of(reader: pa.RecordBatchReader, size_bytes: int) -> Iterator[pa.Table]:
    """Tables that each end with the batch that takes them past `size_bytes`."""
    batches, size = [], 0
    for batch in reader:
        batches.append(batch)
        size += batch.nbytes
        if size >= size_bytes:
            yield pa.Table.from_batches(batches)
            batches, size = [], 0
    if batches:
        yield pa.Table.from_batches(batches)
