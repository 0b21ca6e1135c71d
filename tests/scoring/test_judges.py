"""Judges in rules: outages, cost and the daily cap."""

import secrets

import pytest

from tests.harness import eventually
from tests.ingest.otlp import send
from tests.mock_llm import MockLLM, Reply, by_default
from tests.scoring.traffic import call, retrieval, root, scored, scores, status, wait

# The mock's every call reads 100 tokens, so it costs one cent.
CONFIG = """
prices: [{model: priced, input_mtok: 100}]
scoring: {retry_pause: 10ms%s}
rules:
  - name: judged
    %s
    evaluators:
      - {type: %s, model: openai/%s, max_retries: 0}
      - {type: length, max_length: 99}
"""
CLOCK = """
import os, time
time.time = lambda real=time.time: real() + 86_400 * os.path.exists("tomorrow")
"""
JUDGED = "SELECT count(*) FROM scores WHERE name <> 'length'"


def config(rule="", settings="", judge="conciseness", model="priced"):
    return CONFIG % (settings, rule, judge, model)


@pytest.fixture
def llm():
    with MockLLM() as mock:
        yield mock


def calls(count):
    return [call(secrets.token_hex()) for _ in range(count)]


def hindrance(collector):
    return eventually(lambda: status(collector, "judged")["evaluators"][0]["waiting_for"])


def test_a_rag_judge_on_a_trace_needs_no_mapping_and_its_cost_is_recorded(start_collector, llm):
    collector = start_collector(config("target: trace", judge="rag_faithfulness"), **llm.env)
    top = root("How long?", "Three days.")
    send(collector, retrieval(top, "Shipping takes 3 days."), top)
    found = scores(collector, top, "status, input_tokens, cost_usd", "name <> 'length'")
    assert found == [["success", 100, 0.01]]
    [request] = llm.requests
    assert "Shipping takes 3 days." in request.text
    assert "Three days." in request.text
    assert collector.sql("SELECT rule, cost_usd FROM judge_spend") == [["judged", 0.01]]
    assert collector.metric("otel_evals_judge_spend_usd_total") == 0.01


def test_while_the_provider_is_down_the_work_waits_in_sight(start_collector, llm):
    llm.answer = Reply(status=503)
    collector = start_collector(config(), **llm.env)
    send(collector, *calls(50))
    assert "503" in hindrance(collector)
    eventually(lambda: len(llm.requests) > 120)
    eventually(lambda: collector.value("SELECT count(*) FROM scores") == 50)
    assert collector.value(JUDGED) == 0
    assert collector.metric("otel_evals_scoring_backlog") == 50
    assert "503" in wait(collector, 0)["waiting"][0]
    collector.kill()
    llm.answer = by_default
    scored(collector.start())
    counts = "SELECT count(*), count(value), count(DISTINCT (span_id, name)) FROM scores"
    assert collector.sql(counts) == [[100, 100, 100]]


def test_a_sample_that_alone_makes_the_provider_fail_is_given_up_on(start_collector, llm):
    llm.answer = lambda asked: Reply(status=500) if "poison" in asked.text else by_default(asked)
    collector = start_collector(config(), **llm.env)
    send(collector, bad := call("poison"))

    def given_up():
        send(collector, *calls(1))
        return collector.sql("SELECT span_id, error FROM scores WHERE status = 'failed'")

    [[span_id, error]] = eventually(given_up)
    assert span_id == bad.span_id.hex()
    assert "500" in error
    scored(collector)
    assert collector.value(JUDGED) == collector.value("SELECT count(*) FROM spans")


@pytest.mark.parametrize("where", ["rule", "settings"])
def test_the_daily_cap_holds_across_a_restart_until_it_is_raised_or_the_day_ends(
    start_collector, llm, where, tmp_path
):
    def capped(usd):
        return config(**{where: f"{', ' if where == 'settings' else ''}daily_budget_usd: {usd}"})

    (tmp_path / "sitecustomize.py").write_text(CLOCK)
    collector = start_collector(capped(0.095), PYTHONPATH=tmp_path, **llm.env)
    send(collector, *calls(40))
    assert "budget of $0.095 is spent" in hindrance(collector)
    eventually(lambda: collector.value(JUDGED) == 10)
    collector.kill()
    collector.start()
    assert not wait(collector, 0.5)["scored"]
    assert len(llm.requests) == 10
    assert status(collector, "judged")["spent_today_usd"] == pytest.approx(0.1)
    (collector.folder / "tomorrow").touch()
    eventually(lambda: collector.value(JUDGED) == 20)
    assert "is spent" in hindrance(collector)
    assert collector.sql("SELECT round(cost_usd, 6) FROM judge_spend") == [[0.1], [0.1]]
    collector.write_config(capped(5))
    scored(collector)
    assert collector.value(JUDGED) == len(llm.requests) == 40


def test_a_cap_is_not_silently_void_for_a_model_with_no_price(start_collector, llm):
    collector = start_collector(config("daily_budget_usd: 1", model="unheard-of"), **llm.env)
    send(collector, *calls(5))
    assert "no known price" in hindrance(collector)
    assert len(llm.requests) == 1
