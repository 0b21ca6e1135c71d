"""The list of streams, and one stream with what its guard did."""

from itertools import cycle, groupby, pairwise

from starlette.responses import Response

from otel_evals.errors import NotFound
from otel_evals_collector.web import display
from otel_evals_collector.web.charts import COLOURS, Chart, Series
from otel_evals_collector.web.selection import Selection
from otel_evals_collector.web.visit import Row, Visit

MAX_CHUNKS = 1000
MAX_CHECKS = 12
OUTCOMES = {
    "stopped": "stopped",
    "would have stopped": "would_have_stopped AND NOT stopped",
    "passed": "policy IS NOT NULL AND NOT stopped AND NOT would_have_stopped",
    "unguarded": "policy IS NULL AND NOT stopped",
}
_THIS = "trace_id = $trace AND span_id = $span"


def listing(visit: Visit) -> Response:
    selection = Selection(visit)
    selection.one_of("outcome", OUTCOMES)
    selection.equal("policy")
    selection.equal("reason", "stop_reason")
    streams, older = selection.newest(
        "streams",
        "span_id",
        "trace_id, name, duration_ms, token_count, ttft_ms, policy, stopped, would_have_stopped,"
        " stop_reason, released_chars",
    )
    openings = _openings(visit, streams) if streams else {}
    for stream in streams:
        text = openings.get((stream["trace_id"], stream["span_id"])) or ""
        stream["opening"] = text[: stream["released_chars"]]
    return visit.page("streams.html", streams=streams, older=older, outcomes=OUTCOMES)


def one(visit: Visit) -> Response:
    which = {"trace": visit["trace_id"].lower(), "span": visit["span_id"].lower()}
    stream = of_span(visit, which["trace"], which["span"])
    if stream is None:
        raise NotFound(f"Span {which['span']} of trace {which['trace']} is no stream.")
    chunks = stream["chunks"]
    checks = list(dict.fromkeys(name for chunk in chunks for name in chunk["scores"]))
    series = [
        Series(name, colour, [chunk["scores"].get(name) for chunk in chunks])
        for name, colour in zip(checks[:MAX_CHECKS], cycle(COLOURS))
    ]
    return visit.page(
        "stream.html",
        stream=stream,
        stretches=_stretches(chunks),
        chart=Chart("lines", series, display.number, reach=1),
        scores=visit.rows(
            f"FROM scores WHERE {_THIS} AND source = 'stream' ORDER BY name LIMIT 200", which
        ),
    )


def of_span(visit: Visit, trace_id: str, span_id: str) -> Row | None:
    """A stream with its chunks: of a very long one the last, where a stop would be."""
    which = {"trace": trace_id, "span": span_id}
    found = visit.rows(f"FROM streams WHERE {_THIS}", which)
    if not found:
        return None
    stream = found[0]
    stream["chunks"] = visit.rows(
        "SELECT chunk_index, char_offset, text, scores, released_chars, stop_reason, end_time"
        f" FROM chunks WHERE {_THIS} ORDER BY chunk_index DESC LIMIT {MAX_CHUNKS}",
        which,
    )[::-1]
    for chunk in stream["chunks"]:
        chunk["scores"] = _numbers(display.from_json(chunk["scores"]))
        chunk["pieces"] = _pieces(chunk, stream)
        chunk["at_ms"] = (chunk["end_time"] - stream["start_time"]).total_seconds() * 1000
        lines = [f"{name}: {display.number(value)}" for name, value in chunk["scores"].items()]
        title = f"Chunk {chunk['chunk_index']}, at {display.duration(chunk['at_ms'])}"
        chunk["tip"] = "\n".join([title, *lines[:MAX_CHECKS]])
    made, released = stream["char_count"], stream["released_chars"]
    stream["held_chars"] = None if made is None or released is None else max(0, made - released)
    return stream


def _stretches(chunks: list[Row]) -> list[list[Row]]:
    """A guarded chunk may be a single token, so neighbours with the same scores share a row."""
    runs = groupby(chunks, lambda c: (c["scores"] or c["chunk_index"], c["stop_reason"]))
    return [list(run) for _, run in runs]


def _openings(visit: Visit, streams: list[Row]) -> dict[tuple[str, str], str]:
    """How each stream's text begins."""
    rows = visit.rows(
        "SELECT trace_id, span_id, left(string_agg(text, '' ORDER BY chunk_index), 200) AS text"
        " FROM chunks WHERE start_time >= $first - INTERVAL 1 MINUTE AND span_id IN $ids"
        " AND char_offset < 200 GROUP BY 1, 2",
        {"first": streams[-1]["start_time"], "ids": [stream["span_id"] for stream in streams]},
    )
    return {(row["trace_id"], row["span_id"]): row["text"] for row in rows}


def _pieces(chunk: Row, stream: Row) -> list[Row]:
    """The chunk's text, cut where the release ended and where the offending text began."""
    text, offset = chunk["text"] or "", chunk["char_offset"] or 0
    released, cause = stream["released_chars"], stream["stop_offset"]
    end = offset + len(text)
    cuts = {offset, end} | {at for at in (released, cause) if at is not None and offset < at < end}
    return [
        {
            "text": text[start - offset : stop - offset],
            "fate": "" if released is None else "released" if start < released else "held",
            "is_cause": start == cause,
        }
        for start, stop in pairwise(sorted(cuts))
    ]


def _numbers(scores: object) -> dict[str, float]:
    """Any client may send a chunk's scores, so they may have any shape."""
    pairs = scores.items() if isinstance(scores, dict) else ()
    return {name: value for name, value in pairs if isinstance(value, int | float)}
