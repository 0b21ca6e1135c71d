"""Reading traces, their spans and their scores without scanning the wide columns."""

from collections import defaultdict
from collections.abc import Sequence

from otel_evals.errors import NotFound
from otel_evals_collector.web.visit import Row, Visit

# Enough for the JSON of most conversations to be whole, as their last message is the one shown.
PREVIEW_CHARS = 100_000
MAX_SCORES_OF_A_TRACE = 50_000


def trace(visit: Visit, trace_id: str) -> Row:
    found = visit.rows("FROM traces WHERE trace_id = $id", {"id": trace_id.lower()})
    if not found:
        raise NotFound(f"No trace has the id {trace_id}. A span arrives only once it has ended.")
    return found[0]


def within(trace: Row) -> str:
    """A condition on `spans` that leaves only the stretch in which this trace arrived."""
    return f"seq BETWEEN {trace['first_seq']} AND {trace['seq']}"


def spans(visit: Visit, of: Row, columns: str, span_id: str | None = None) -> list[Row]:
    """A trace's spans in the order of their starts, or one of them."""
    one = {} if span_id is None else {"span": span_id.lower()}
    return visit.rows(
        f"SELECT {columns} FROM spans WHERE {within(of)}"
        f" AND trace_id = $trace {'AND span_id = $span' if one else ''}"
        " ORDER BY start_time, end_time DESC, span_id",
        {"trace": of["trace_id"], **one},
    )


def widened(visit: Visit, found: Sequence[Row], chars: int = PREVIEW_CHARS) -> list[Row]:
    """The traces with these ids and `seq`s, in this order, each with its scores summed up."""
    if not found:
        return []
    ids, seqs = ([row[column] for row in found] for column in ("trace_id", "seq"))
    select = (
        f"SELECT * REPLACE (left(input, {chars}) AS input, left(output, {chars}) AS output),"
        f" greatest(length(input), length(output)) > {chars} AS is_cut FROM traces"
    )
    # As a join on numbers this skips the texts of other rows, which a list after IN would read.
    rows = visit.rows(f"{select} WHERE seq IN (SELECT unnest($seqs))", {"seqs": seqs})
    if len(rows) < len(found):  # a trace that has just grown has a later `seq`
        rows += visit.rows(f"{select} WHERE seq > {max(seqs)} AND trace_id IN $ids", {"ids": ids})
    by_id = {row["trace_id"]: row for row in rows}
    summed = summed_scores(visit, ids)
    return [by_id[one] | {"scores": summed[one]} for one in ids if one in by_id]


def summed_scores(visit: Visit, trace_ids: Sequence[str]) -> dict[str, list[Row]]:
    """For each trace one score of each name and source, those that did not pass first."""
    summed = defaultdict(list)
    for score in visit.rows(
        "SELECT trace_id, name, source, avg(value) AS value, min(label) AS label,"
        " bool_and(passed) AS passed, CASE WHEN bool_or(status = 'failed') THEN 'failed'"
        " WHEN bool_or(status = 'success') THEN 'success' ELSE 'skipped' END AS status"
        " FROM scores WHERE trace_id IN (SELECT unnest($ids))"
        " GROUP BY trace_id, name, source ORDER BY passed, name, source",
        {"ids": trace_ids},
    ):
        summed[score["trace_id"]].append(score)
    return summed


def scores(visit: Visit, trace_id: str, columns: str = "*", condition: str = "true") -> list[Row]:
    return visit.rows(
        f"SELECT {columns} FROM scores WHERE trace_id = $id AND {condition}"
        f" ORDER BY name, created_at LIMIT {MAX_SCORES_OF_A_TRACE}",
        {"id": trace_id},
    )
