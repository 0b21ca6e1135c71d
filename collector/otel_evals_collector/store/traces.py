"""Keeping one row a trace in step with the spans.

Grouping every span at query time would make the newest 50 traces cost as much as all of them. So
the traces that new spans touch are worked out again from their spans, in one place, here.
"""

import pyarrow as pa
from duckdb import DuckDBPyConnection

from otel_evals_collector.store import cursors
from otel_evals_collector.store.rows import key_of, registered

SPANS_A_STEP = 50_000
TEXT_BYTES_A_STEP = 48 << 20
CURSOR = "traces"

# Reads a relation `part` that holds every span of the traces to be summed up.
SUMMARY = f"""
WITH RECURSIVE
tree AS MATERIALIZED (
    SELECT trace_id, span_id, parent_span_id, input_tokens, output_tokens, response_id,
           hash(otlp) AS sender, start_time, end_time,
           contains(otlp, '"com.anthropic.sdk.') AS is_native,
           kind IN ('llm', 'embedding') AS is_declared,
           -- An observed function of any kind may be the only witness of the reply it returns.
           is_declared OR (response_id IS NOT NULL AND contains(otlp, '"otel_evals"')) AS is_call,
           coalesce(input_tokens, output_tokens, cost_usd) IS NOT NULL AS has_usage
    FROM part
    WHERE trace_id IN (
        SELECT trace_id FROM part WHERE coalesce(input_tokens, output_tokens, cost_usd) IS NOT NULL
        GROUP BY trace_id HAVING count(*) > 1)
),
-- From each span with usage down to its nearest descendants with usage.
beneath(trace_id, owner, span_id, found, tokens_in, tokens_out, level) AS (
    SELECT tree.trace_id, above.span_id, tree.span_id, tree.has_usage,
           tree.input_tokens, tree.output_tokens, 1
    FROM tree JOIN tree above
        ON above.trace_id = tree.trace_id AND above.span_id = tree.parent_span_id
    WHERE above.has_usage
    UNION ALL
    SELECT tree.trace_id, owner, tree.span_id, has_usage, input_tokens, output_tokens, level + 1
    FROM beneath JOIN tree
        ON beneath.trace_id = tree.trace_id AND beneath.span_id = tree.parent_span_id
    WHERE NOT found AND level < 64
),
-- Usage is a repeat on a wrapper in a trace that has model calls, and on a model call whose
-- figures are those of a call beneath it, or their sum.
wrappers AS MATERIALIZED (
    SELECT tree.trace_id, tree.span_id
    FROM beneath JOIN tree ON beneath.trace_id = tree.trace_id AND owner = tree.span_id
    WHERE found AND owner <> beneath.span_id
    GROUP BY tree.trace_id, tree.span_id, is_call, input_tokens, output_tokens
    HAVING NOT is_call OR output_tokens IS NULL
        OR bool_or(tokens_out = output_tokens OR tokens_in = input_tokens)
        OR sum(tokens_out) = output_tokens
    UNION
    SELECT trace_id, span_id FROM tree
    WHERE has_usage AND NOT is_call
        AND trace_id IN (SELECT trace_id FROM tree WHERE is_call AND has_usage)
    UNION
    -- Anthropic's SDK records each call itself, and not always beneath another record of it.
    SELECT other.trace_id, other.span_id FROM tree other SEMI JOIN tree native
        ON native.is_native AND native.trace_id = other.trace_id
        AND native.output_tokens = other.output_tokens
        AND other.input_tokens IN (0, native.input_tokens)
        AND native.start_time BETWEEN other.start_time AND other.end_time
    WHERE NOT other.is_native
),
-- Two instrumentations may also record one response side by side, or a function pass it on.
repeats AS (
    FROM wrappers
    UNION ALL
    SELECT trace_id, span_id FROM tree ANTI JOIN wrappers USING (trace_id, span_id)
    WHERE has_usage AND response_id IS NOT NULL
    WINDOW response AS (PARTITION BY trace_id, response_id)
    QUALIFY sender <> arg_max(sender, (is_declared, start_time, span_id)) OVER response
        OR (is_call AND NOT is_declared
            AND span_id <> arg_max(span_id, (is_declared, start_time, span_id)) OVER response)
),
marked AS (
    SELECT part.*,
           coalesce(input_tokens, output_tokens, cost_usd) IS NOT NULL
               AND repeats.span_id IS NULL AS counted,
           -- Orders in which spans speak for the trace: the root first, then model calls.
           (parent_span_id IS NOT NULL)::BIGINT << 61 AS depth,
           depth + ((kind <> 'llm')::BIGINT << 60) AS rank,
           epoch_us(start_time) AS began
    FROM part LEFT JOIN repeats USING (trace_id, span_id)
)
SELECT
    max(seq) AS seq,
    {key_of("trace_id")} AS key,
    min(coalesce(first_seq, seq)) AS first_seq,
    arg_min(project, depth + began) AS project,
    arg_min(service, depth + began) AS service,
    trace_id,
    arg_min(span_id, began) FILTER (parent_span_id IS NULL) AS root_span_id,
    arg_min(name, depth + began) AS name,
    min(start_time) AS start_time,
    max(end_time) AS end_time,
    (epoch_us(max(end_time)) - min(began)) / 1000 AS duration_ms,
    CASE WHEN bool_or(status = 'error') THEN 'error' ELSE 'ok' END AS status,
    arg_min(error, depth + began) AS error,
    arg_min(input, rank + began) AS input,
    arg_min(output, rank - epoch_us(end_time)) AS output,
    count(*) AS span_count,
    arg_max(model, began - rank) AS model,
    count(*) FILTER (counted) AS model_calls,
    try_cast(sum(input_tokens) FILTER (counted) AS BIGINT) AS input_tokens,
    try_cast(sum(output_tokens) FILTER (counted) AS BIGINT) AS output_tokens,
    try_cast(sum(cached_tokens) FILTER (counted) AS BIGINT) AS cached_tokens,
    sum(cost_usd) FILTER (counted) AS cost_usd,
    count(*) FILTER (counted AND cost_usd IS NULL) AS unpriced_calls,
    arg_min(ttft_ms, depth + began) AS ttft_ms,
    arg_min(stop_reason, depth + began) AS stop_reason,
    arg_min(session_id, depth + began) AS session_id,
    arg_min(user_id, depth + began) AS user_id,
    arg_min(tags, depth + began) AS tags,
    max(experiment_id) AS experiment_id,
    coalesce(bool_and(is_judge), false) AS is_judge
FROM marked
GROUP BY trace_id
"""


def catch_up(con: DuckDBPyConnection) -> int | None:
    """Take in the next spans. Returns the `seq` reached, or None when none was left."""
    done = cursors.get(con, CURSOR)
    last = _end_of_step(con, done)
    if last is None:
        return None
    fresh = f"SELECT * FROM stored.spans WHERE seq > {done} AND seq <= {last}"
    known = _known(con, fresh)
    part = fresh
    with registered(con, "known", known):
        if known.num_rows:
            first, newest = min(known["first_seq"].to_pylist()), max(known["seq"].to_pylist())
            con.execute(
                f"DELETE FROM stored.traces WHERE seq >= {first}"
                " AND rowid IN (SELECT place FROM known)"
            )
            part += (
                f" UNION ALL SELECT * FROM stored.spans WHERE seq BETWEEN {first} AND {newest}"
                " AND trace_id IN (SELECT trace_id FROM known)"
            )
        con.execute(
            f"INSERT INTO stored.traces BY NAME WITH part AS NOT MATERIALIZED ({part})"
            f" SELECT * FROM ({SUMMARY}) ORDER BY seq"
        )
    cursors.put(con, CURSOR, last)
    return last


def _known(con: DuckDBPyConnection, fresh: str) -> pa.Table:
    """The traces that the fresh spans add to. Of all the others, only the keys are read."""
    theirs = f"key IN (SELECT {key_of('trace_id')} FROM ({fresh}))"
    [(first,)] = con.execute(f"SELECT min(rowid) FROM stored.traces WHERE {theirs}").fetchall()
    return con.sql(
        "SELECT rowid AS place, trace_id, first_seq, seq FROM stored.traces WHERE "
        + ("false" if first is None else f"rowid >= {first} AND {theirs}")
    ).to_arrow_table()


def _end_of_step(con: DuckDBPyConnection, done: int) -> int | None:
    """A step's inputs and outputs are held in memory, so long prompts make for short steps."""
    last, held = None, 0
    with con.sql(
        "SELECT seq, coalesce(strlen(input), 0) + coalesce(strlen(output), 0) AS size"
        f" FROM stored.spans WHERE seq > {done} LIMIT {SPANS_A_STEP}"
    ).to_arrow_reader(2048) as reader:
        for rows in reader:
            for last, size in zip(*rows.to_pydict().values(), strict=True):
                held += size
                if held > TEXT_BYTES_A_STEP:
                    return int(last)
    return last
