import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_evals import attributes
from tests.harness import Collector, eventually
from tests.ingest.otlp import log, send, send_logs, span
from tests.scoring.traffic import call, retrieval, root, scored, scores, status, tool

CONFIG = r"""
masking:
  - {type: pattern, pattern: 'tell-\w+'}
rules:
  - name: answers
    where: kind = 'llm' AND name = 'chat'
    evaluators:
      - {type: regex_search, pattern: '\d+', score_name: has_number}
      - {type: "mine:words", threshold: 3}
  - name: limits
    where: name = 'limits'
    thresholds: {words: {min: 2, max: 3}, risk: 2}
    evaluators: [{type: "mine:words"}, {type: "mine:Risk"}]
  - {name: half, where: "name = 'sampled'", sample: 0.5, evaluators: [{type: "mine:words"}]}
  - name: half-traces
    target: trace
    where: name = 'sampled'
    sample: 0.5
    evaluators: [{type: "mine:words"}]
  - name: replays
    where: name = 'chat'
    include_experiments: true
    evaluators: [{type: "mine:words", score_name: replayed}]
  - name: odd
    where: name = 'odd' AND (output::INT > (SELECT 1) OR (output->>'a') = 'b' OR output = 'ok')
    evaluators: [{type: "mine:words"}]
  - name: rag
    target: trace
    where: name = 'rag'
    quiet: 1h
    root_timeout: 1h
    evaluators: [{type: "mine:seen"}]
  - name: counted
    target: trace
    where: name = 'counted' AND status = 'ok'
    quiet: 50ms
    root_timeout: 200ms
    evaluators: [{type: "mine:span_total"}]
  - name: talks
    target: session
    where: session_id LIKE 'talk%'
    evaluators: [{type: "mine:turns"}]
  - name: twins
    where: name = 'twins'
    evaluators: [{type: "mine:shared"}, {type: "mine:also_shared"}]
  - {name: telling, where: "name = 'telling'", evaluators: [{type: "mine:telling"}]}
"""
MINE = """
import json
from otel_evals import Evaluator

def words(output):
    return len(output.split())

class Risk(Evaluator):
    higher_is_better = False

    def score(self, output):
        return words(output)

def seen(question, response, retrieved_documents, tool_calls):
    calls = [[call["name"], call["arguments"], call["result"]] for call in tool_calls]
    return True, json.dumps([question, response, retrieved_documents, calls])

def span_total(spans):
    return len(spans)

def turns(messages):
    return len(messages), " | ".join(message["content"] for message in messages)

def shared(output):
    return {"tone": 1}

def also_shared(output):
    return {"tone": 0}

def telling(output):
    return True, "It says tell" + "-tale."
"""


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("rules"), CONFIG, {"mine.py": MINE}) as running:
        yield running


def test_a_matching_span_gets_a_score_from_each_evaluator(collector):
    top = root()
    answer = call("It ships in 3 days", top)
    send(collector, answer, top)
    columns = "name, value, passed, span_id, source, status, project"
    same = [True, answer.span_id.hex(), "online", "success", "default"]
    assert scores(collector, top, columns, "rule = 'answers'") == [
        ["has_number", 1, *same],
        ["words", 5, *same],
    ]


def test_a_score_says_what_made_it(collector):
    send(collector, sent := call("7"))
    columns = "evaluator, evaluator_options->>'pattern', evaluator_version IS NOT NULL"
    assert scores(collector, sent, columns, "name = 'has_number'") == [
        ["regex_search", r"\d+", True]
    ]


def test_a_span_sent_twice_is_scored_once(collector):
    sent = call("twice")
    for _ in range(2):
        send(collector, sent)
        assert len(scores(collector, sent, where="rule = 'answers'")) == 2


@pytest.mark.parametrize(
    ("output", "in_range", "low_risk"),
    [("a", False, True), ("a b", True, True), ("a b c", True, False), ("a b c d", False, False)],
)
def test_thresholds_fill_passed_in_the_direction_of_the_score(
    collector, output, in_range, low_risk
):
    send(collector, sent := call(output, name="limits"))
    assert scores(collector, sent, "name, passed") == [["risk", low_risk], ["words", in_range]]


def test_sampling_takes_whole_traces_and_the_same_ones_in_every_rule(collector):
    tops = [root(name="sampled") for _ in range(600)]
    send(collector, *(call("a", top, "sampled") for top in tops), *tops)
    scored(collector)
    [[count, chosen]] = collector.sql(
        "SELECT n, count(*) FROM (SELECT count(*) AS n FROM scores WHERE rule LIKE 'half%'"
        " GROUP BY trace_id) GROUP BY n"
    )
    assert count == 3
    assert 220 < chosen < 380


def test_experiments_are_left_out_unless_a_rule_asks_for_them(collector):
    send(collector, sent := call("a", attributes={attributes.EXPERIMENT_ID: "e1"}))
    assert scores(collector, sent, "rule") == [["replays"]]


def test_the_calls_of_a_judge_are_never_scored(collector):
    send(collector, sent := call("a", attributes={attributes.JUDGE: True}))
    assert scores(collector, sent) == []


def test_a_row_that_the_condition_fails_on_costs_the_others_nothing(collector):
    top = root()
    send(collector, *(call(output, top, "odd") for output in ("5", "five", "0", "ok")))
    assert len(scores(collector, top)) == 2


def test_a_span_whose_content_comes_later_in_a_log_is_scored_again(collector):
    sent = span({"gen_ai.operation.name": "chat", "gen_ai.system": "openai"}, name="chat")
    send(collector, sent)
    assert scores(collector, sent, "status", "name = 'words'") == [["skipped"]]
    body = {"index": 0, "message": {"role": "assistant", "content": "one two"}}
    send_logs(collector, log(sent, "gen_ai.choice", body=body))
    assert scores(collector, sent, "status, value", "name = 'words'") == [["success", 2]]


def test_a_trace_evaluator_gets_the_documents_and_tool_calls(collector):
    top = root("Where?", "Here.", "rag")
    send(collector, retrieval(top, "First.", "Second."), tool(top, "find", {"id": 7}, "sent"), top)
    [[span_id, reasoning]] = scores(collector, top, "span_id, reasoning")
    assert span_id is None
    assert json.loads(reasoning) == [
        *("Where?", "Here."),
        ["First.", "Second."],
        [["find", {"id": 7}, "sent"]],
    ]


def test_a_tool_call_that_a_model_asked_for_is_listed_once_with_its_result(collector):
    top, asked = root(name="rag"), "llm.output_messages.0.message.tool_calls.0.tool_call"
    request = {
        f"{asked}.id": "call_1",
        f"{asked}.function.name": "find",
        f"{asked}.function.arguments": '{"id": 7}',
    }
    wrapper, inner = call("", top, "rag", request), call("", top, "rag", request)
    send(collector, retrieval(top, "A"), wrapper, inner, tool(top, "find", {"id": 7}, "sent"), top)
    [[reasoning]] = scores(collector, top, "reasoning")
    assert json.loads(reasoning)[3] == [["find", {"id": 7}, "sent"]]


def test_a_trace_waits_for_its_root_and_then_for_quiet(collector):
    top = root(name="rag")
    send(collector, call("early", top, "rag"))
    assert scores(collector, top) == []
    send(collector, top, later := call("a"))
    eventually(lambda: collector.sql("FROM scores WHERE trace_id = ?", [later.trace_id.hex()]))
    assert collector.sql("FROM scores WHERE trace_id = ?", [top.trace_id.hex()]) == []
    assert status(collector, "rag")["backlog"] == 1
    assert len(scores(collector, top)) == 1


def totals(collector, top):
    return collector.sql("SELECT value FROM scores WHERE trace_id = ?", [top.trace_id.hex()])


def test_a_trace_with_no_root_is_scored_after_the_timeout_and_again_with_its_root(collector):
    top = root(name="counted")
    send(collector, call("a", top, "counted"))
    eventually(lambda: totals(collector, top) == [[1]])
    send(collector, top)
    eventually(lambda: totals(collector, top) == [[2]])


@settings(max_examples=8)
@given(st.permutations(range(4)), st.lists(st.booleans(), min_size=4, max_size=4))
def test_in_any_order_of_arrival_a_trace_ends_with_one_score_of_all_its_spans(
    collector, order, pauses
):
    top = root(name="counted")
    spans = [top, *(call("a", top, "counted") for _ in range(3))]
    for place, pause in zip(order, pauses, strict=True):
        send(collector, spans[place])
        if pause:
            scored(collector)
    assert scores(collector, top) == [["span_total", 4]]


def test_a_trace_that_no_longer_matches_loses_its_score(collector):
    send(collector, top := root(name="counted"))
    assert scores(collector, top) == [["span_total", 1]]
    send(collector, span(parent=top, status={"code": 2}))
    assert scores(collector, top) == []


def test_a_session_has_one_score_for_its_whole_conversation(collector):
    def talk():
        scored(collector)
        return collector.sql(
            "SELECT session_id, trace_id, value, reasoning FROM scores WHERE rule = 'talks'"
            " ORDER BY ALL"
        )

    send(collector, root("Hi", "Hello", session="talk1"), root("Yo", "Hey", session="talk2"))
    assert talk() == [["talk1", None, 2, "Hi | Hello"], ["talk2", None, 2, "Yo | Hey"]]
    send(collector, root("Bye", "So long", session="talk1"))
    assert talk() == [
        ["talk1", None, 4, "Hi | Hello | Bye | So long"],
        ["talk2", None, 2, "Yo | Hey"],
    ]


def test_two_evaluators_that_choose_one_name_as_they_run_do_not_both_write_it(collector):
    send(collector, sent := call("a", name="twins"))
    [failed, kept] = scores(collector, sent, "status, name, error")
    assert kept == ["success", "tone", None]
    assert failed[0] == "failed"
    assert "writes the score 'tone'" in failed[2]


def test_what_an_evaluator_says_is_masked(collector):
    send(collector, sent := call("a", name="telling"))
    assert scores(collector, sent, "reasoning") == [["It says [MASKED]."]]


def test_rows_too_large_for_one_batch_are_all_scored(collector):
    top = root()
    send(collector, *(call(f"{'long ' * 30_000}{n}", top, "limits") for n in range(300)))
    columns = "count(*), count(DISTINCT span_id), min(value)"
    assert scores(collector, top, columns, "name = 'words'") == [[300, 300, 30_001]]


def test_the_command_lists_the_rules_and_can_wait(collector):
    send(collector, top := root(name="rag"))
    listed = collector.cli("rules", "--wait").stdout
    assert "has_number" in listed
    assert len(totals(collector, top)) == 1
