"""Writing the batches that are waiting, as one piece of work on the store's writer."""

import time
from collections import defaultdict
from typing import Any

import orjson
import pyarrow as pa
from duckdb import DuckDBPyConnection

from otel_evals_collector.dialects import events
from otel_evals_collector.dialects.values import dumps, parsed, text
from otel_evals_collector.ingest.batch import CHUNKS, LOGS, SPANS, Batch, Row, rows_of, table
from otel_evals_collector.store import Store, scores
from otel_evals_collector.store.rows import SHAPES, near, registered

JOIN_WINDOW_S = 24 * 3600

_SUBJECTS = {"trace_id": pa.string(), "span_id": pa.string(), "span_key": pa.uint64()}
_LINKS = dict.fromkeys(["response_id", "project", "trace_id", "span_id"], pa.string())
_LINKED = "SELECT response_id FROM links"
_AWAITED = "(metadata->>'response_id')"

Ids = tuple[str, str]


class Committer:
    """`write` may run again after a failure, so it changes no batch."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # Whether a score may be waiting for a span with its response id. Mostly none ever is.
        self._scores_wait: bool | None = None

    def write(self, con: DuckDBPyConnection, batches: list[Batch]) -> None:
        insert = self._store.insert
        if logs := [row for batch in batches for row in batch.logs]:
            self._write_logs(con, logs)
        if any(batch.span_count for batch in batches):
            insert(con, "spans", _span_table(con, batches), once=True)
            self._link_waiting_scores(con, batches)
        if chunks := [row for batch in batches for row in batch.chunks]:
            new = insert(con, "chunks", table(chunks, CHUNKS), once=True)
            if new.num_rows < len(chunks):
                _replace_texts(con, [row for row in chunks if row.get("settled")])
        if rows := [row for batch in batches for row in batch.scores]:
            insert(con, "scores", scores.table(rows), once=True)

    def _write_logs(self, con: DuckDBPyConnection, logs: list[Row]) -> None:
        logs = _linked_to_responses(con, logs)
        stored = self._store.insert(con, "logs", table(logs, LOGS), once=True)
        by_digest = {row["digest"]: row for row in logs}
        new = [by_digest[digest] for digest in stored["digest"].to_pylist()]
        if found := [_score_of(row) for row in new if "score" in row]:
            self._store.insert(con, "scores", scores.table(found))
            if any(row.get("response_id") and not row["trace_id"] for row in new):
                self._scores_wait = True
        if subjects := {(row["trace_id"], row["span_id"]) for row in new if "span_key" in row}:
            self._rewrite_spans(con, subjects)

    def _rewrite_spans(self, con: DuckDBPyConnection, subjects: set[Ids]) -> None:
        """Give the spans that came before their log events the content of those."""
        theirs = (
            f"{_recent()} AND from_logs AND key IN (SELECT {SHAPES['spans'].key} FROM subjects)"
        )
        with registered(con, "subjects", _subjects(subjects)):
            old = con.sql(f"FROM stored.spans WHERE {theirs}").to_arrow_table()
            if not old.num_rows:
                return
            con.execute(f"DELETE FROM stored.spans WHERE {theirs}")
        rows = [row | {"first_seq": row["first_seq"] or row["seq"]} for row in rows_of(old)]
        self._store.insert(con, "spans", table(_with_logged_content(con, rows), SPANS), once=True)

    def _link_waiting_scores(self, con: DuckDBPyConnection, batches: list[Batch]) -> None:
        waiting = f"{_recent()} AND trace_id IS NULL AND response_id IS NOT NULL"
        if self._scores_wait is None:
            self._scores_wait = bool(
                con.sql(f"SELECT 1 FROM stored.logs WHERE {waiting} LIMIT 1").fetchall()
            )
        spans = (row for batch in batches for row in batch.span_rows(*_LINKS))
        links = self._scores_wait and {r["response_id"]: r for r in spans if r.get("response_id")}
        if not links:
            return
        with registered(con, "links", table(list(links.values()), _LINKS)):
            theirs = f"{_recent()} AND trace_id IS NULL AND {_AWAITED} IN ({_LINKED})"
            found = con.sql(
                f"SELECT *, {_AWAITED} AS response_id FROM stored.scores WHERE {theirs}"
            ).to_arrow_table()
            if not found.num_rows:
                return
            con.execute(f"DELETE FROM stored.scores WHERE {theirs}")
            con.execute(
                "UPDATE stored.logs SET trace_id = links.trace_id, span_id = links.span_id"
                " FROM links WHERE logs.response_id = links.response_id AND logs.trace_id IS NULL"
            )
        linked = [row | _subject_of(links[row["response_id"]]) for row in rows_of(found)]
        self._store.insert(con, "scores", scores.table(linked))
        self._scores_wait = None


def _span_table(con: DuckDBPyConnection, batches: list[Batch]) -> pa.Table:
    tables = [batch.span_table for batch in batches if batch.span_table is not None]
    if rest := [row for batch in batches for row in batch.spans]:
        tables.append(table(_with_logged_content(con, rest), SPANS))
    return pa.concat_tables(tables, promote_options="default")


def _replace_texts(con: DuckDBPyConnection, settled: list[Row]) -> None:
    """Give chunks that were stored with undecided text their last form."""
    if not settled:
        return
    times = [row["start_time"] for row in settled]
    with registered(con, "settled", table(settled, CHUNKS)):
        con.execute(
            "UPDATE stored.chunks old SET text = settled.text FROM settled"
            f" WHERE {near('old.start_time', min(times), max(times))}"
            " AND old.trace_id = settled.trace_id AND old.span_id = settled.span_id"
            " AND old.chunk_index = settled.chunk_index AND old.text <> settled.text"
            " AND length(old.text) = length(settled.text) AND contains(old.text, '*')"
        )


def _recent() -> str:
    """By arrival, so that no client's clock matters."""
    return f"seq > {int((time.time() - JOIN_WINDOW_S) * 1e6)}"


def _subjects(ids: set[Ids]) -> pa.Table:
    rows = [{"trace_id": t, "span_id": s, "span_key": int(s, 16)} for t, s in ids]
    return table(rows, _SUBJECTS)


def _subject_of(row: Row) -> Row:
    return {column: row[column] for column in ("project", "trace_id", "span_id")}


def _score_of(log: Row) -> Row:
    score = {**log["score"], **_subject_of(log)}
    if response_id := log.get("response_id"):
        said = parsed(score["metadata"])
        score["metadata"] = dumps(
            (said if isinstance(said, dict) else {}) | {"response_id": response_id}
        )
    return score


def _linked_to_responses(con: DuckDBPyConnection, logs: list[Row]) -> list[Row]:
    asking = [row for row in logs if row.get("response_id")]
    if not asking:
        return logs
    with registered(con, "links", table(asking, _LINKS)):
        found = con.sql(
            "SELECT response_id, project, trace_id, span_id FROM stored.spans"
            " WHERE response_id IN (SELECT response_id FROM links) ORDER BY kind = 'llm', seq"
        ).to_arrow_table()
    links = {row["response_id"]: row for row in found.to_pylist()}
    return [row | links.get(row.get("response_id"), {}) for row in logs]


def _with_logged_content(con: DuckDBPyConnection, spans: list[Row]) -> list[Row]:
    wanting = {(row["trace_id"], row["span_id"]) for row in spans if row.get("from_logs")}
    if not wanting:
        return spans
    with registered(con, "subjects", _subjects(wanting)):
        found = con.sql(
            "SELECT trace_id, span_id, event_name, body, attributes FROM stored.logs"
            f" WHERE {_recent()} AND span_key IN (SELECT span_key FROM subjects) ORDER BY time, seq"
        ).fetchall()
    logged: dict[Ids, list[tuple[str, Any, Any]]] = defaultdict(list)
    for trace_id, span_id, name, body, attributes in found:
        if (trace_id, span_id) in wanting and name in events.NAMES:
            logged[trace_id, span_id].append(
                (name, body and orjson.loads(body), orjson.loads(attributes))
            )
    return [
        row | _content(said) if (said := logged.get((row["trace_id"], row["span_id"]))) else row
        for row in spans
    ]


def _content(said: list[tuple[str, Any, Any]]) -> Row:
    found = {key: text(value) for key, value in events.content_of(said).items()}
    return found | {"packed_messages": found.get("messages")}
