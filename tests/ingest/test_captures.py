"""Requests recorded from real instrumentation libraries, against what each must come to."""

import json
from pathlib import Path

import pytest

from tests.harness import Collector
from tests.ingest.otlp import rows

CAPTURES = sorted(
    path.parent for path in Path(__file__).parents[1].glob("captures/*/expected.json")
)
COLUMNS = {
    "name": "name",
    "model": "model",
    "provider": "provider",
    "input": "last_user_message",
    "output": "answer",
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cached_tokens": "cached_input_tokens",
    "reasoning_tokens": "reasoning_tokens",
}


@pytest.fixture(scope="module", params=["as recorded", "reversed"])
def filled(request, tmp_path_factory):
    """A collector that was sent every capture, twice."""
    with Collector(tmp_path_factory.mktemp("captures")) as collector:
        for capture in CAPTURES * 2:
            files = json.loads((capture / "expected.json").read_text())["files"]
            for file in files[:: 1 if request.param == "as recorded" else -1]:
                collector.http.post(
                    file["url_path"],
                    content=(capture / file["file"]).read_bytes(),
                    headers={"content-type": file["content_type"]},
                ).raise_for_status()
        yield collector


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda path: path.name)
def test_capture_fills_the_columns_and_counts_each_call_once(filled, capture):
    expected = json.loads((capture / "expected.json").read_text())
    calls = expected["llm_spans"]
    spans = {row["span_id"]: row for row in rows(filled, "spans", calls[0]["trace_id"])}
    [trace] = rows(filled, "traces", calls[0]["trace_id"])

    assert trace["span_count"] == len(spans) == expected["span_count"]
    assert (trace["session_id"], trace["user_id"]) == (expected["session_id"], expected["user_id"])
    for call in calls:
        row = spans[call["span_id"]]
        assert {c: row[c] for c in COLUMNS} == {c: call[key] for c, key in COLUMNS.items()}
        assert [tool["name"] for tool in row["tool_calls"] or []] == call["tool_calls"]
        assert row["status"] == ("error" if call["error"] else "ok")
        assert (row["cost_usd"] is None) == (call["input_tokens"] is None)
    allowed = {id for call in calls for id in (call["span_id"], *call["duplicate_span_ids"])}
    assert {id for id, row in spans.items() if row["kind"] == "llm"} == allowed
    for tokens in ("input_tokens", "output_tokens"):
        assert trace[tokens] == (sum(call[tokens] or 0 for call in calls) or None)
    cost = sum(spans[call["span_id"]]["cost_usd"] or 0 for call in calls)
    assert (trace["cost_usd"] or 0) == pytest.approx(cost)
    for retrieval in expected["retriever_spans"]:
        row = spans[retrieval["span_id"]]
        assert (row["kind"], row["input"]) == ("retriever", retrieval["query"])
        assert [document["content"] for document in row["documents"]] == retrieval["documents"]
