"""Running a policy over recorded streams and LLM outputs, a page at a time. Nothing is stored."""

import re
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Literal

import orjson
from pydantic import AwareDatetime, FiniteFloat

from otel_evals.streaming.plan import Plan
from otel_evals_collector.guard.session import Session, counts_tokens
from otel_evals_collector.ingest.batch import Row
from otel_evals_collector.section import Section
from otel_evals_collector.store import Store

if TYPE_CHECKING:
    from otel_evals_collector.guard.policies import BuiltPolicy

Source = Literal["stream", "output"]

QUICK_PAGE = 2000
SLOW_PAGE = 64
SLOW_AT_ONCE = 8

_WORD = re.compile(r"\s*\S{1,16}|\s+")
_CHOSEN = """seq > $after AND ($project IS NULL OR project = $project)
    AND start_time >= coalesce($since, '-infinity'::TIMESTAMPTZ)
    AND start_time < coalesce($until, 'infinity'::TIMESTAMPTZ)"""
# What belongs to a page began near it, which spares reading the rest of each table.
_NEAR = """start_time BETWEEN (SELECT min(start_time) FROM page) - INTERVAL 6 HOUR
    AND (SELECT max(start_time) FROM page) + INTERVAL 6 HOUR"""
_PAGES: dict[Source, str] = {
    # Each stream becomes one long chunk.
    "stream": f"""
        WITH page AS MATERIALIZED (
            SELECT seq, trace_id, span_id, start_time FROM stored.chunks
            WHERE chunk_index = 0 AND {_CHOSEN} ORDER BY seq LIMIT $size
        ), pieces AS (
            SELECT *,
                sum(length(text)) OVER stream - length(text) AS chars_before,
                epoch_us(start_time) - min(epoch_us(start_time)) OVER stream AS us_before
            FROM stored.chunks SEMI JOIN page USING (trace_id, span_id)
            WHERE {_NEAR}
            WINDOW stream AS (PARTITION BY trace_id, span_id ORDER BY chunk_index)
        ), texts AS (
            SELECT trace_id, span_id, string_agg(text, '' ORDER BY chunk_index) AS text,
                to_json(flatten(list(
                    [(n + chars_before)::BIGINT FOR n IN token_offsets::BIGINT[]]
                    ORDER BY chunk_index
                )))::VARCHAR AS token_offsets,
                to_json(flatten(list(
                    [n + us_before FOR n IN token_times_us::BIGINT[]] ORDER BY chunk_index
                )))::VARCHAR AS token_times_us
            FROM pieces GROUP BY ALL
        ), calls AS (
            SELECT trace_id, span_id, name, input, output_tokens
            FROM stored.spans SEMI JOIN page USING (trace_id, span_id) WHERE {_NEAR}
        )
        SELECT * REPLACE (epoch_us(start_time) AS start_time), false AS repeats
        FROM page
        LEFT JOIN texts USING (trace_id, span_id)
        LEFT JOIN calls USING (trace_id, span_id)
        ORDER BY seq""",
    # A call that is a recorded stream, or lies right inside one, says the same text.
    "output": f"""
        WITH page AS MATERIALIZED (
            SELECT seq, trace_id, span_id, parent_span_id, start_time, name, input, output AS text,
                output_tokens
            FROM stored.spans
            WHERE kind = 'llm' AND NOT is_judge AND output <> '' AND {_CHOSEN}
            ORDER BY seq LIMIT $size
        ), streamed AS MATERIALIZED (
            SELECT trace_id || span_id FROM stored.chunks
            WHERE chunk_index = 0 AND {_NEAR} AND trace_id IN (SELECT trace_id FROM page)
        )
        SELECT * REPLACE (epoch_us(start_time) AS start_time),
            NULL AS token_offsets, NULL AS token_times_us,
            trace_id || span_id IN (FROM streamed)
                OR concat(trace_id, parent_span_id) IN (FROM streamed) AS repeats
        FROM page ORDER BY seq""",
}


class Replay(Section):
    policy: str
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None
    project: str | None = None
    thresholds: dict[str, FiniteFloat] = {}  # by check
    cursor: tuple[Source, int] = ("stream", 0)


def page(store: Store, policy: "BuiltPolicy", asked: Replay) -> dict[str, Any]:
    """What the policy makes of the next page, and the cursor after it, or None at the end."""
    plan = policy.plan.on_trial(asked.thresholds)
    source, after = asked.cursor
    size = SLOW_PAGE if policy.host else QUICK_PAGE
    params = asked.model_dump(include={"since", "until", "project"})
    found = store.read(_PAGES[source], params | {"after": after, "size": size}).to_pylist()
    rows = [row for row in found if not row["repeats"]]
    readable = [row for row in rows if row["text"] is not None]
    with ThreadPoolExecutor(SLOW_AT_ONCE if policy.host else 1) as pool:
        stops = list(pool.map(lambda row: _stop_in(row, policy, plan), readable))
    cursor: tuple[Source, int] | None = ("output", 0) if source == "stream" else None
    return {
        "source": source,
        "checked": len(readable),
        "without_text": len(rows) - len(readable),
        "stops": [stop | {"source": source} for stop in stops if stop],
        "cursor": (source, found[-1]["seq"]) if len(found) == size else cursor,
    }


def _stop_in(row: Row, policy: "BuiltPolicy", plan: Plan) -> dict[str, Any] | None:
    text = row["text"]
    chunk = row | {"chunk_index": 0, "is_final": True}
    if not counts_tokens(plan):  # most texts pass, and reading one whole is quicker
        whole = Session(policy, row["input"], plan)
        whole.feed(chunk | {"token_offsets": None, "token_times_us": None})
        if not whole.engine.stop:
            return None
    offsets = orjson.loads(row["token_offsets"] or "[]")
    counted = len(offsets) > 1
    if not counted:
        offsets = _likely_tokens(text, row["output_tokens"])
        chunk |= {"token_offsets": orjson.dumps(offsets), "token_times_us": None}
    session = Session(policy, row["input"], plan, by_token=True)
    session.feed(chunk)
    engine = session.engine
    if not engine.stop:
        return None
    return {
        **{column: row[column] for column in ("trace_id", "span_id", "name")},
        "reason": engine.stop.reason,
        "check": engine.stop.check,
        "detail": engine.stop.detail,
        "offset": engine.stop.offset,
        "stopped_at_token": engine.tokens,
        "tokens": len(offsets),
        "tokens_saved": len(offsets) - engine.tokens,
        "estimated": not counted,
    }


def _likely_tokens(text: str, count: int | None) -> list[int]:
    """Where tokens begin: evenly, if the provider has told their number, or else at each word."""
    if count and count <= len(text):
        return [place * len(text) // count for place in range(count)]
    return [word.start() for word in _WORD.finditer(text)]
