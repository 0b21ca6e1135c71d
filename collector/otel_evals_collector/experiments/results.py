"""An experiment's results and their scores, which are stored together."""

import time
from collections import defaultdict
from typing import Any, NamedTuple

import orjson
import pyarrow as pa
from duckdb import DuckDBPyConnection

from otel_evals.errors import InvalidInput
from otel_evals.experiments.messages import RESULT_COLUMNS, SCORE_COLUMNS
from otel_evals_collector.experiments import runs, tables
from otel_evals_collector.experiments.tables import Record, value
from otel_evals_collector.ingest.masking import Masker
from otel_evals_collector.store import Store, scores
from otel_evals_collector.store.rows import registered

_KEYS = ("item_id", "repetition", "trace_id", "span_id")
_TYPES = {
    "repetition": pa.int32(),
    "attempts": pa.int32(),
    "start_time": pa.timestamp("us", "UTC"),
    "duration_ms": pa.float64(),
}
_RESULT = pa.struct({name: _TYPES.get(name, pa.string()) for name in RESULT_COLUMNS})
_OWN = "stored.experiment_results WHERE experiment_id = $1"


class Batch(NamedTuple):
    results: pa.Table
    scores: pa.Table


def batch_of(body: bytes, masker: Masker) -> Batch:
    """The body is a list of results, each an object with a list of `scores`."""
    try:
        sent = orjson.loads(body)
        owners = [place for place, result in enumerate(sent) for _ in result["scores"]]
        flat = [score for result in sent for score in result["scores"]]
        if masker.active:
            masker = masker.remembering()
            sent = [_masked(result, masker) for result in sent]
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InvalidInput(f"The body is not a list of results with scores: {error!r}") from error
    with tables.refusing_bad_rows():
        results = pa.Table.from_struct_array(pa.array(sent, _RESULT))
        made = masker.scores(scores.table(flat)).select(SCORE_COLUMNS)
    if any(results[key].null_count for key in _KEYS) or made["name"].null_count:
        raise InvalidInput(f"Each result needs {', '.join(_KEYS)}, and each score a name.")
    for key in _KEYS:
        made = made.append_column(key, results[key].take(pa.array(owners, pa.int64())))
    return Batch(results, made)


def save(
    con: DuckDBPyConnection,
    store: Store,
    batch: Batch,
    experiment_id: str,
    runner: str,
    number: int,
) -> None:
    found = con.execute(
        "SELECT project, batch FROM stored.experiments WHERE experiment_id = ? AND runner = ?",
        [experiment_id, runner],
    ).fetchall()
    if not found:
        raise runs.taken_over(con, experiment_id)
    [(project, last)] = found
    if number <= last:
        return
    con.execute(
        "UPDATE stored.experiments SET batch = ?, heartbeat_at = now() WHERE experiment_id = ?",
        [number, experiment_id],
    )
    first = 1 + value(con, "SELECT coalesce(max(position), 0) FROM stored.experiment_results")
    rows = batch.results.append_column("position", pa.arange(first, first + len(batch.results)))
    with tables.refusing_bad_rows(), registered(con, "batch", rows):
        con.execute(
            "INSERT INTO stored.experiment_results BY NAME SELECT *, ? AS experiment_id FROM batch",
            [experiment_id],
        )
    _add_scores(con, store, batch.scores, experiment_id, project)


def rescore(con: DuckDBPyConnection, store: Store, batch: Batch, experiment_id: str) -> None:
    """Each score takes the place of its result's score of that name, or its evaluator's failure."""
    project = value(
        con, "SELECT project FROM stored.experiments WHERE experiment_id = ?", experiment_id
    )
    if project is None:
        raise runs.missing(experiment_id)
    with registered(con, "batch", batch.scores):
        con.execute(
            f"DELETE FROM {runs.OWN_SCORES} AND ((trace_id, name) IN (SELECT (trace_id, name) FROM"
            " batch) OR status <> 'success' AND (trace_id, evaluator, evaluator_options::VARCHAR)"
            " IN (SELECT (trace_id, evaluator, evaluator_options) FROM batch))",
            [experiment_id],
        )
    _add_scores(con, store, batch.scores, experiment_id, project)


def page(con: DuckDBPyConnection, experiment_id: str, after: int = 0) -> Record:
    """Rows of `RESULT_COLUMNS`, each followed by a list of its scores."""
    rest = f"{_OWN} AND position > $2"
    sizes = f"SELECT position, 500 + coalesce(strlen(output), 0) AS size FROM {rest}"
    last, following = tables.page_end(con, sizes, experiment_id, after)
    chosen, params = f"{rest} AND position <= $3", [experiment_id, after, last]
    columns = ", ".join(RESULT_COLUMNS).replace("start_time", "epoch_us(start_time)")
    rows = tables.arrow(con, f"SELECT {columns} FROM {chosen} ORDER BY position", *params)
    # DuckDB writes the scores' JSON many times faster than Python can gather their values.
    values = ", ".join(SCORE_COLUMNS).replace("_options", "_options::VARCHAR")
    found = con.execute(
        f"SELECT trace_id, json_array({values})::VARCHAR FROM {runs.OWN_SCORES}"
        f" AND trace_id IN (SELECT trace_id FROM {chosen}) ORDER BY seq",
        params,
    ).fetchall()
    by_trace = defaultdict(list)
    for trace_id, score in found:
        by_trace[trace_id].append(orjson.Fragment(score))
    results = tables.json_rows(rows, ("output", "metadata"))
    return {"rows": [(*row, by_trace[row[2]]) for row in results], "next": following}


def _add_scores(
    con: DuckDBPyConnection, store: Store, rows: pa.Table, experiment_id: str, project: str
) -> None:
    now = time.time_ns() // 1000
    shared = {"experiment_id": experiment_id, "project": project, "source": "experiment"}
    for name, constant in (shared | {"created_at": now}).items():
        column = pa.repeat(pa.scalar(constant, scores.SCHEMA.field(name).type), rows.num_rows)
        rows = rows.append_column(name, column)
    with tables.refusing_bad_rows():
        store.insert(con, "scores", rows)


def _masked(result: dict[str, Any], masker: Masker) -> dict[str, Any]:
    texts = {name: masker.text(result[name]) for name in ("error",) if result.get(name)}
    jsons = {name: masker.json(result[name]) for name in ("output", "metadata") if result.get(name)}
    return result | texts | jsons
