"""What evaluators see of a result. Its spans come from the collector, and only if they are read.

Only the collector knows every instrumentation's dialect, the prices, and a remote service's spans.
"""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from otel_evals.datasets.values import copied, decoded
from otel_evals.evaluators.sample import ItemSample, Sample
from otel_evals.experiments.results import ItemResult
from otel_evals.tasks.outputs import snapshot

_TOTALS = ("cost_usd", "input_tokens", "output_tokens")
_JSON_COLUMNS = ("messages", "tool_calls", "documents", "tags", "attributes", "events", "resource")
# The time lets DuckDB skip old spans, with a margin for the clocks of other machines.
_OF_TRACES = """trace_id IN (SELECT unnest($ids::VARCHAR[]))
    AND start_time > make_timestamptz($first::BIGINT) - INTERVAL 10 MINUTES"""
# The item's own root span counts only where the task has recorded something on it.
_SPANS = f"""FROM spans WHERE {_OF_TRACES} AND (parent_span_id IS NOT NULL
    OR coalesce(model, documents::VARCHAR, tool_calls::VARCHAR) IS NOT NULL) ORDER BY start_time"""


def samples_of(results: Sequence[ItemResult], may_read_spans: bool) -> list[Sample]:
    traces = _Traces(results) if may_read_spans else None
    samples: list[Sample] = []
    for result in results:
        item, run = result.dataset_item, result.experiment_item
        # Copies, since an evaluator may change what it is given, as by appending to a conversation.
        fields = {
            "inputs": copied(item.inputs),
            "output": snapshot(run.output),
            "expected_outputs": copied(item.expected_outputs) if item.expected_outputs else {},
            "metadata": copied(item.metadata) if item.metadata else {},
            "extras": copied(item.extras) if item.extras else {},
            "duration_ms": run.duration_ms,
            "stop_reason": run.stop_reason,
            "trace_id": run.trace_id,
        }
        samples.append(ItemSample(_Fields(fields, traces) if traces else fields))
        if isinstance(run.dataset_row, dict):
            samples[-1]["task_result"].dataset_row |= run.dataset_row
        if run.metadata is not None:
            samples[-1]["task_result"].metadata = run.metadata
    return samples


class _Traces:
    """The spans and totals of a batch's traces, each read once for all of them."""

    def __init__(self, results: Sequence[ItemResult]) -> None:
        self._runs = [result.experiment_item for result in results]
        self._lock = threading.Lock()  # guards `_read`
        self._read: dict[str, dict[str, list[dict[str, Any]]]] = {}

    def get(self, trace_id: str, name: str) -> Any:
        if name == "spans":
            return self._rows(_SPANS)[trace_id]
        totals = self._rows(f"SELECT trace_id, {', '.join(_TOTALS)} FROM traces WHERE {_OF_TRACES}")
        return next((row[name] for row in totals[trace_id]), None)

    def _rows(self, query: str) -> dict[str, list[dict[str, Any]]]:
        from otel_evals.query import sql

        with self._lock:
            if query not in self._read:
                ids = [run.trace_id for run in self._runs]
                first = min(run.start_us for run in self._runs)
                by_trace = defaultdict(list)
                for row in sql(query, {"ids": ids, "first": first}).dicts():
                    row |= {name: decoded(row[name]) for name in _JSON_COLUMNS if row.get(name)}
                    by_trace[row["trace_id"]].append(row)
                self._read[query] = by_trace
            return self._read[query]


class _Fields(dict[str, Any]):
    def __init__(self, fields: dict[str, Any], traces: _Traces) -> None:
        super().__init__(fields, spans=None)
        self._traces = traces

    def get(self, name: str, default: Any = None) -> Any:
        if name == "spans" or name in _TOTALS:
            return self._traces.get(self["trace_id"], name)
        return super().get(name, default)
