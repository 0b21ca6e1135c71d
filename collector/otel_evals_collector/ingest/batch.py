"""The rows that one request comes to, and their Arrow tables.

A row is a dict by column name. A missing column is NULL, a time is microseconds since 1970, and a
JSON column holds JSON text.
"""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from otel_evals_collector.ingest import limits

Row = dict[str, Any]

# Building an array holds the interpreter, so other threads get their turn between slices.
_ROWS_A_SLICE = 512
_WORTH_A_TABLE = 64


@dataclass(slots=True)
class Batch:
    spans: list[Row] = field(default_factory=list)
    chunks: list[Row] = field(default_factory=list)
    logs: list[Row] = field(default_factory=list)
    scores: list[Row] = field(default_factory=list)
    span_table: pa.Table | None = None  # in place of `spans`, once they are tabulated
    rejected: int = 0
    rejection: str = ""  # why the first one was
    repeated_bytes: int = 0  # of resources and scopes, which are stored with each row

    def tabulate_spans(self) -> None:
        """Convert the spans now, while they are in this core's cache: it costs half as much.

        A few are better converted with other requests', and some await their log events.
        """
        if len(self.spans) >= _WORTH_A_TABLE:
            made = table(self.spans, SPANS)
            if "from_logs" not in made.schema.names:
                self.spans, self.span_table = [], made

    @property
    def span_count(self) -> int:
        return len(self.spans if self.span_table is None else self.span_table)

    def span_rows(self, *columns: str) -> list[Row]:
        """Rows that have at least these columns, where a span has them."""
        if self.span_table is None:
            return self.spans
        present = [name for name in columns if name in self.span_table.schema.names]
        return list(self.span_table.select(present).to_pylist())

    def reject(self, reason: str) -> None:
        self.rejected += 1
        self.rejection = self.rejection or reason

    def repeat(self, size: int) -> None:
        self.repeated_bytes += size
        limits.require_little_repeated(self.repeated_bytes)


Columns = dict[str, pa.DataType]


def _columns(texts: str, json: str, times: str, integers: str, **others: pa.DataType) -> Columns:
    return (
        dict.fromkeys(texts.split(), pa.string())
        | dict.fromkeys(json.split(), pa.json_())
        | dict.fromkeys(times.split(), pa.timestamp("us", "UTC"))
        | dict.fromkeys(integers.split(), pa.int64())
        | others
    )


SPANS = _columns(
    "project service trace_id span_id parent_span_id name kind status error input output model"
    " provider response_id session_id user_id experiment_id policy stop_reason packed_messages"
    " packed_attributes",
    "tool_calls documents tags events resource otlp",
    "start_time end_time",
    "input_tokens output_tokens cached_tokens reasoning_tokens token_count released_chars"
    " first_seq",
    duration_ms=pa.float64(),
    cost_usd=pa.float64(),
    ttft_ms=pa.float64(),
    is_judge=pa.bool_(),
    from_logs=pa.bool_(),
)
CHUNKS = _columns(
    "project trace_id span_id text policy stop_reason",
    "token_offsets token_times_us scores",
    "start_time end_time",
    "chunk_index char_offset released_chars",
    is_final=pa.bool_(),
)
LOGS = _columns(
    "digest project service trace_id span_id response_id event_name severity",
    "body attributes resource",
    "time",
    "",
    span_key=pa.uint64(),
)


def table(rows: list[Row], columns: Columns) -> pa.Table:
    """Only the columns that some row has. JSON is marked as such, so DuckDB does not check it."""
    present = set().union(*rows)
    schema = pa.schema(item for item in columns.items() if item[0] in present)
    plain = pa.struct((f.name, getattr(f.type, "storage_type", f.type)) for f in schema)
    batches = []
    for at in range(0, len(rows), _ROWS_A_SLICE):
        arrays = pa.array(rows[at : at + _ROWS_A_SLICE], plain).flatten()
        marked = [
            kind.wrap_array(array) if isinstance(kind, pa.JsonType) else array
            for kind, array in zip(schema.types, arrays, strict=True)
        ]
        batches.append(pa.RecordBatch.from_arrays(marked, schema=schema))
    return pa.Table.from_batches(batches, schema)


def rows_of(found: pa.Table) -> list[Row]:
    """With times as numbers, since a client's may be past what `datetime` holds."""
    times = (f.with_type(pa.int64()) if pa.types.is_timestamp(f.type) else f for f in found.schema)
    return list(found.cast(pa.schema(times)).to_pylist())
