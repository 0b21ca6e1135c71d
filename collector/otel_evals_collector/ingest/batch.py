"""The rows that one request comes to, and their Arrow tables.

A row is a dict by column name. A missing column is NULL, a time is microseconds since 1970, and a
JSON column holds JSON text.
"""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

Row = dict[str, Any]

# Building an array holds the interpreter, so other threads get their turn between slices.
_ROWS_A_SLICE = 512


@dataclass(slots=True)
class Batch:
    spans: list[Row] = field(default_factory=list)
    chunks: list[Row] = field(default_factory=list)
    logs: list[Row] = field(default_factory=list)
    scores: list[Row] = field(default_factory=list)
    rejected: int = 0
    rejection: str = ""  # why the first one was


def _columns(texts: str, times: str, integers: str, **others: pa.DataType) -> pa.StructType:
    return pa.struct(
        dict.fromkeys(texts.split(), pa.string())
        | dict.fromkeys(times.split(), pa.timestamp("us", "UTC"))
        | dict.fromkeys(integers.split(), pa.int64())
        | others
    )


SPANS = _columns(
    "project service trace_id span_id parent_span_id name kind status error input output messages"
    " model provider response_id tool_calls documents session_id user_id tags experiment_id policy"
    " stop_reason attributes events resource otlp",
    "start_time end_time",
    "input_tokens output_tokens cached_tokens reasoning_tokens token_count released_chars first_seq",
    duration_ms=pa.float64(),
    cost_usd=pa.float64(),
    ttft_ms=pa.float64(),
    is_judge=pa.bool_(),
    from_logs=pa.bool_(),
)
CHUNKS = _columns(
    "project trace_id span_id text token_offsets token_times_us policy scores stop_reason",
    "start_time end_time",
    "chunk_index char_offset released_chars",
    is_final=pa.bool_(),
)
LOGS = _columns(
    "digest project service trace_id span_id response_id event_name severity body attributes",
    "time",
    "",
    span_key=pa.uint64(),
)


def table(rows: list[Row], columns: pa.StructType) -> pa.Table:
    slices = range(0, len(rows), _ROWS_A_SLICE)
    arrays = [pa.array(rows[at : at + _ROWS_A_SLICE], columns) for at in slices]
    return pa.Table.from_struct_array(pa.chunked_array(arrays, columns))


def rows_of(found: pa.Table) -> list[Row]:
    """With times as numbers, since a client's may be past what `datetime` holds."""
    times = (f.with_type(pa.int64()) if pa.types.is_timestamp(f.type) else f for f in found.schema)
    return list(found.cast(pa.schema(times)).to_pylist())
