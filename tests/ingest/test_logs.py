"""Log records: message content that joins its span, and evaluation events that become scores."""

from itertools import permutations

import pytest

from tests.ingest.otlp import as_otlp, log, rows, send, send_logs, span, stored

CHAT = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o-mini"}
EVALUATION = "gen_ai.evaluation.result"


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
def test_message_events_join_their_span_in_any_order(collector, order):
    call = span(CHAT)
    asked = [
        log(call, "gen_ai.system.message", body={"content": "Be brief."}),
        log(call, "", {"event.name": "gen_ai.user.message"}, {"content": "Why?"}),
    ]
    answer = log(call, "gen_ai.choice", body={"index": 0, "message": {"content": "Because."}})
    steps = [(send, [call]), (send_logs, asked), (send_logs, [answer])]
    for place in order * 2:
        steps[place][0](collector, *steps[place][1])
        rows(collector, "traces", call.trace_id)
    row, [trace] = stored(collector, call), rows(collector, "traces", call.trace_id)
    assert [message["content"] for message in row["messages"]] == ["Be brief.", "Why?"]
    assert (row["input"], row["output"], row["attributes"]) == ("Why?", "Because.", CHAT)
    assert (trace["input"], trace["output"], trace["span_count"]) == ("Why?", "Because.", 1)
    assert len(rows(collector, "logs", call.trace_id)) == 3


def test_a_forwarded_span_carries_the_content_that_came_as_events(collector):
    call, tool = span(CHAT), {"id": "t", "function": {"name": "f", "arguments": '{"a": 1}'}}
    send_logs(
        collector,
        log(call, "gen_ai.user.message", body={"content": "Why?"}),
        log(call, "gen_ai.assistant.message", body={"tool_calls": [tool]}),
        log(call, "gen_ai.tool.message", body={"id": "t", "content": "7"}),
        log(call, "gen_ai.choice", body={"message": {"content": "So.", "tool_calls": [tool]}}),
    )
    send(collector, call)
    [forwarded] = as_otlp(collector, call).resource_spans[0].scope_spans[0].spans
    forwarded.trace_id = span().trace_id
    send(collector, forwarded)
    here, there = stored(collector, call), stored(collector, forwarded)
    assert (there["input"], there["output"]) == ("Why?", "So.")
    assert (there["messages"], there["tool_calls"]) == (here["messages"], here["tool_calls"])


def test_equal_messages_in_one_request_are_both_kept(collector):
    call = span(CHAT)
    again = log(call, "gen_ai.user.message", body={"content": "Again"})
    send_logs(collector, again, again)
    send(collector, call)
    assert len(stored(collector, call)["messages"]) == 2


def test_evaluation_events_become_scores_once(collector):
    judged = span()
    events = [
        log(judged, EVALUATION, {f"gen_ai.evaluation.{key}": value for key, value in said.items()})
        for said in (
            {"name": "relevance", "score.value": 0.5, "explanation": "Half of it."},
            {"name": "safe", "score.label": "pass"},
            {"name": "odd", "score.value": float("nan")},
        )
    ]
    events.append(log(judged, EVALUATION, {"gen_ai.evaluation.name": "x", "error.type": "timeout"}))
    send_logs(collector, *events)
    send_logs(collector, *events)
    found = rows(collector, "scores", judged.trace_id)
    assert sorted((s["name"], s["value"], s["passed"], s["status"]) for s in found) == [
        ("odd", None, None, "failed"),
        ("relevance", 0.5, None, "success"),
        ("safe", None, True, "success"),
        ("x", None, None, "failed"),
    ]
    assert {(s["source"], s["span_id"]) for s in found} == {("external", judged.span_id.hex())}


@pytest.mark.parametrize("step", [1, -1], ids=["span first", "score first"])
def test_a_score_without_ids_finds_its_span_by_the_response_id(collector, step):
    link = {"gen_ai.response.id": f"resp-{span().span_id.hex()}"}
    call = span(CHAT | link)
    score = log(None, EVALUATION, link | {"gen_ai.evaluation.name": "tone"})
    for export, record in [(send, call), (send_logs, score)][::step] * 2:
        export(collector, record)
    assert [s["span_id"] for s in rows(collector, "scores", call.trace_id)] == [call.span_id.hex()]


def test_openinference_evaluations_on_a_span_become_scores(collector):
    said = {"name": "correct", "score": 1, "label": "yes", "annotator_kind": "HUMAN"}
    judged = span({f"evaluations.0.evaluation.{key}": value for key, value in said.items()})
    send(collector, judged)
    send(collector, judged)
    [score] = rows(collector, "scores", judged.trace_id)
    assert (score["name"], score["value"], score["source"]) == ("correct", 1, "human")


def test_a_rule_scores_the_content_that_came_after_its_span(start_collector):
    collector = start_collector("""
        rules:
          - name: answers
            where: kind = 'llm'
            evaluators: [{type: regex_search, pattern: '\\d+', score_name: has_number}]
    """)
    send(collector, call := span(CHAT))
    collector.cli("rules", "--wait")
    send_logs(collector, log(call, "gen_ai.choice", body={"message": {"content": "It is 42."}}))
    collector.cli("rules", "--wait")
    assert collector.sql("SELECT name, value, status FROM scores") == [["has_number", 1, "success"]]
