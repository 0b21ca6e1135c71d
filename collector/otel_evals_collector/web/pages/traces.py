"""The list of traces, one trace, and one of its spans."""

import re
from collections.abc import Callable
from typing import Any

import orjson
from starlette.responses import Response

from otel_evals.errors import InvalidInput, NotFound
from otel_evals_collector.server.http import json_response
from otel_evals_collector.web import display, records, rendering, selection, waterfall
from otel_evals_collector.web.pages import streams
from otel_evals_collector.web.visit import Row, Visit

ROWS_A_PAGE = 5000
_TRACE_ID = re.compile("[0-9a-fA-F]{32}")
_JSON_COLUMNS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("messages", "tool_calls", "documents", "events"), display.objects),
    **dict.fromkeys(("tags", "attributes", "resource", "otlp"), display.from_json),
}


def listing(visit: Visit) -> Response:
    sought = visit.get("q").strip()
    if _TRACE_ID.fullmatch(sought) and visit.rows(
        "SELECT 1 FROM traces WHERE trace_id = lower($id)", {"id": sought}
    ):
        return rendering.redirect(rendering.link("/traces", sought.lower()))
    try:
        found, older = selection.of_traces(visit).newest("traces", "trace_id", "seq")
    except InvalidInput as error:
        # The form stays, so that the mistake can be put right.
        return visit.page("traces.html", 400, traces=[], older=None, problem=str(error))
    return visit.page(
        "traces.html", traces=records.widened(visit, found), older=older, problem=None
    )


def one(visit: Visit) -> Response:
    trace = records.trace(visit, visit["trace_id"])
    spans = waterfall.in_tree_order(
        records.spans(
            visit,
            trace,
            "span_id, parent_span_id, left(name, 200) AS name, kind, status, duration_ms,"
            " epoch_us(start_time) AS start_us",
        )
    )
    if not spans:
        raise NotFound("This trace is changing, or has just been deleted. Try again.")
    places = {span["span_id"]: place for place, span in enumerate(spans)}
    chosen = visit.get("span").lower() or spans[0]["span_id"]
    first = places.get(chosen, 0) // ROWS_A_PAGE * ROWS_A_PAGE
    after = first + ROWS_A_PAGE
    failing = records.scores(visit, trace["trace_id"], "span_id", "NOT passed")
    return visit.page(
        "trace.html",
        **_detail(visit, trace, chosen),
        summed_up=records.summed_scores(visit, [trace["trace_id"]])[trace["trace_id"]],
        spans=waterfall.drawn(
            spans[first:after], min(span["start_us"] for span in spans), trace["duration_ms"]
        ),
        failing={score["span_id"] for score in failing},
        earlier=spans[first - ROWS_A_PAGE]["span_id"] if first else None,
        later=spans[after]["span_id"] if after < len(spans) else None,
        datasets=visit.rows(
            "SELECT dataset_id, name, dataset_id IN (SELECT dataset_id FROM dataset_items"
            " WHERE source_trace_id = $trace) AS has_it FROM datasets WHERE project = $project"
            " ORDER BY updated_at DESC LIMIT 100",
            {"trace": trace["trace_id"], "project": trace["project"]},
        ),
    )


def span_panel(visit: Visit) -> Response:
    """What the page of a trace fetches when another span is chosen."""
    trace = records.trace(visit, visit["trace_id"])
    return visit.page("span.html", **_detail(visit, trace, visit["span_id"]))


def span_json(visit: Visit) -> Response:
    """The whole of a span whose texts are too long to show."""
    span = _span(visit, records.trace(visit, visit["trace_id"]), visit["span_id"])
    nested = {name: orjson.Fragment(span[name]) for name in _JSON_COLUMNS if span[name]}
    response = json_response(span | nested)
    response.headers.update(rendering.HEADERS)
    return response


def _span(visit: Visit, trace: Row, span_id: str) -> Row:
    found = records.spans(visit, trace, "*", span_id)
    if not found:
        raise NotFound(f"This trace has no span {span_id}.")
    return found[0]


def _detail(visit: Visit, trace: Row, span_id: str) -> dict[str, Any]:
    span = _span(visit, trace, span_id)
    span |= {name: read(span[name]) for name, read in _JSON_COLUMNS.items()}
    # The root speaks for the trace, so it also shows the scores that are of no one span.
    speaks = span["span_id"] == (trace["root_span_id"] or span["span_id"])
    scores = visit.rows(
        "FROM scores LEFT JOIN (SELECT span_id, left(name, 40) AS span_name FROM spans"
        f" WHERE {records.within(trace)} AND trace_id = $trace) USING (span_id)"
        " WHERE trace_id = $trace AND (span_id = $span OR $speaks)"
        " ORDER BY passed, name, created_at LIMIT 200",
        {"trace": trace["trace_id"], "span": span["span_id"], "speaks": speaks},
    )
    is_stream = visit.rows(
        f"SELECT 1 FROM stored.spans WHERE seq = {span['seq']} AND token_count IS NOT NULL"
    )
    stream = streams.of_span(visit, trace["trace_id"], span["span_id"]) if is_stream else None
    return {"trace": trace, "span": span, "scores": scores, "stream": stream}
