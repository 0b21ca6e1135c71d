"""Spans to score, and waiting for their scores."""

import json

from tests.harness import eventually
from tests.ingest.otlp import span

# An evaluator that says when it has begun, and then waits until the test lets it go on.
GATE = """
import time
from pathlib import Path

def held(output, sign="entered"):
    Path(sign).touch()
    while not Path("open").exists():
        time.sleep(0.01)
    return 1
"""


def call(output, parent=None, name="chat", attributes=None, **fields):
    """A model call."""
    said = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Where is my order?",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": output,
    }
    return span(said | (attributes or {}), parent, name, **fields)


def root(question="Where is my order?", answer="On its way.", name="answer", session=None):
    said = {"openinference.span.kind": "CHAIN", "input.value": question, "output.value": answer}
    return span(said | ({"session.id": session} if session else {}), name=name)


def retrieval(parent, *texts):
    found = {f"retrieval.documents.{n}.document.content": text for n, text in enumerate(texts)}
    return span({"openinference.span.kind": "RETRIEVER", **found}, parent, "search")


def tool(parent, name, arguments, result):
    said = {"tool.name": name, "input.value": json.dumps(arguments), "output.value": result}
    return span({"openinference.span.kind": "TOOL", **said}, parent, name)


def wait(collector, timeout_s=110):
    return collector.http.post("/api/rules/wait", json={"timeout_s": timeout_s}).json()


def scored(collector):
    assert wait(collector) == {"scored": True, "waiting": []}, collector.log


def scores(collector, of, columns="name, value", where="true"):
    """The scores in a span's trace, once the rules have caught up."""
    scored(collector)
    grouping = "GROUP BY ALL" if "count(" in columns else ""
    return collector.sql(
        f"SELECT {columns} FROM scores WHERE trace_id = ? AND {where} {grouping} ORDER BY ALL",
        [of.trace_id.hex()],
    )


def status(collector, rule):
    return next(r for r in collector.http.get("/api/rules").json()["rules"] if r["name"] == rule)


def backfilled(collector, rule, **asked):
    """How many evaluations a backfill scored, failed and left alone."""
    started = collector.http.post("/api/backfills", json={"rule": rule, **asked}).json()

    def ended():
        state = collector.http.get(f"/api/backfills/{started['id']}").json()
        return state["state"] == "done" and (state["scored"], state["failed"], state["kept"])

    return eventually(ended)
