"""The rows of `stored.scores`, whoever made them."""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

SCHEMA = pa.schema(
    {
        "project": pa.string(),
        "trace_id": pa.string(),
        "span_id": pa.string(),
        "session_id": pa.string(),
        "experiment_id": pa.string(),
        "item_id": pa.string(),
        "repetition": pa.int32(),
        "rule": pa.string(),
        "name": pa.string(),
        "evaluator": pa.string(),
        "evaluator_version": pa.string(),
        "evaluator_options": pa.string(),
        "value": pa.float64(),
        "label": pa.string(),
        "passed": pa.bool_(),
        "higher_is_better": pa.bool_(),
        "reasoning": pa.string(),
        "status": pa.string(),
        "error": pa.string(),
        "source": pa.string(),
        "metadata": pa.string(),
        "input_tokens": pa.int64(),
        "output_tokens": pa.int64(),
        "cost_usd": pa.float64(),
        "created_at": pa.timestamp("us", "UTC"),
    }
)


def table(rows: Sequence[Mapping[str, Any]]) -> pa.Table:
    """Rows by column name; a missing column is NULL, and JSON columns hold JSON text."""
    return pa.Table.from_struct_array(pa.array(rows, pa.struct(SCHEMA)))
