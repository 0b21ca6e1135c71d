"""Labelling traces, one after another."""

from datetime import UTC, datetime
from typing import Annotated

from duckdb import DuckDBPyConnection
from pydantic import BaseModel, StringConstraints
from starlette.responses import Response

from otel_evals_collector.ingest.part import Ingest
from otel_evals_collector.store import scores
from otel_evals_collector.web import display, records, selection
from otel_evals_collector.web.visit import Visit

DEFAULT_NAME = "quality"
EVALUATOR = "review"
PASS_FAIL = {"pass": True, "fail": False}
MAX_CHOICES = 9  # one for each digit
_MINE = f"source = 'human' AND evaluator = '{EVALUATOR}'"

Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class Label(BaseModel):
    """No `label` takes the trace's label away."""

    trace_id: str
    name: Word
    label: Word | None
    note: Annotated[str, StringConstraints(max_length=10_000)] = ""


def review(visit: Visit) -> Response:
    name = visit.get("label", DEFAULT_NAME).strip()
    waiting = selection.of_traces(visit)
    labelled = f"FROM scores WHERE source = 'human' AND name = {waiting.bind(name)}"
    waiting.add(f"trace_id NOT IN (SELECT trace_id {labelled} AND trace_id IS NOT NULL)")
    context = {
        "label_name": name,
        "filters": [key for key in selection.TRACE_FILTERS if visit.get(key)],
        "done": visit.rows(
            "SELECT count(DISTINCT trace_id) AS n FROM scores"
            " WHERE source = 'human' AND name = $name AND project = coalesce($project, project)",
            {"name": name, "project": visit.params.get("project")},
        )[0]["n"],
    }
    if visit.get("trace"):
        trace = records.trace(visit, visit.get("trace"))
    else:
        found, _ = waiting.newest("traces", "trace_id", "seq")
        if not found:
            return visit.page("review.html", trace=None, **context)
        trace = records.trace(visit, found[0]["trace_id"])
    given = records.scores(visit, trace["trace_id"])
    of_tools = (f"if(kind = 'tool', {text}, NULL) AS {text}" for text in ("input", "output"))
    spans = records.spans(visit, trace, f"name, kind, error, documents, {', '.join(of_tools)}")
    choices = dict.fromkeys(filter(None, map(str.strip, visit.get("choices").split(","))))
    return visit.page(
        "review.html",
        **context,
        trace=trace,
        choices=list(choices or PASS_FAIL)[:MAX_CHOICES],
        documents=[document for span in spans for document in display.objects(span["documents"])],
        tools=[span for span in spans if span["kind"] == "tool"],
        scores=[score for score in given if score["source"] != "human"],
        label=next((s for s in given[::-1] if (s["source"], s["name"]) == ("human", name)), None),
        next=visit.here(trace=None, before=selection.place_of(trace, "trace_id")),
    )


def put_label(visit: Visit, label: Label) -> dict[str, str | None]:
    """A trace has one label of each name from this page: a new one replaces it."""
    trace = records.trace(visit, label.trace_id)
    passed = PASS_FAIL.get(label.label or "")
    row = {
        "project": trace["project"],
        "trace_id": trace["trace_id"],
        "session_id": trace["session_id"],
        "name": label.name,
        "evaluator": EVALUATOR,
        "value": None if passed is None else float(passed),
        "label": label.label,
        "passed": passed,
        "higher_is_better": True,
        "reasoning": label.note.strip() or None,
        "status": "success",
        "source": "human",
        "created_at": datetime.now(UTC),
    }
    rows = visit.collector.part(Ingest).masker.scores(scores.table([row] if label.label else []))
    visit.store.require_room()

    def replace(con: DuckDBPyConnection) -> None:
        con.execute(
            f"DELETE FROM stored.scores WHERE {_MINE} AND trace_id = ? AND name = ?",
            [trace["trace_id"], label.name],
        )
        visit.store.insert(con, "scores", rows)

    visit.store.write(replace).result()
    return {"label": label.label}
