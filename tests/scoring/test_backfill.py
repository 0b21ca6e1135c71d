import os
import pty
import signal
import subprocess
import time

import pytest

from tests.harness import CLI, Collector, clean_env, eventually
from tests.ingest.otlp import send
from tests.scoring.traffic import GATE, backfilled, call, root, scored

CONFIG = """
rules:
  - name: answers
    where: kind = 'llm'
    evaluators: [{type: length, max_length: %d}, {type: "mine:flaky"}]
  - {name: whole, target: trace, evaluators: [{type: valid_json}]}
  - {name: talks, target: session, evaluators: [{type: valid_json}]}
  - name: slow
    where: kind = 'llm'
    timeout: 5m
    evaluators: [{type: "gate:held"}, {type: valid_json}]
"""
MINE = """
from pathlib import Path

def flaky(output):
    assert output != "answer 3" or Path("mended").exists()
    return 1
"""
TERM = {"TERM": "xterm"}
DAY_NS = 86_400 * 10**9


@pytest.fixture
def collector(tmp_path):
    """Ten traces, one from each of the last ten days, that came before the rules."""
    with Collector(tmp_path, files={"mine.py": MINE, "gate.py": GATE}) as running:
        for age in range(10):
            top = root(session=f"s{age % 2}")
            answer = call(f"answer {age}", top)
            for each in (top, answer):
                each.start_time_unix_nano = time.time_ns() - age * DAY_NS - DAY_NS // 2
            send(running, answer, *([top] if age else []))
        running.write_config(CONFIG % 99)
        eventually(lambda: running.http.get("/api/rules").json()["rules"])
        yield running


def backfill(collector, *words):
    return collector.cli("backfill", *words).stdout.splitlines()[-1]


def counts(collector, rule):
    """How many scores there are, how many have a value, and how many are distinct."""
    [found] = collector.sql(
        "SELECT count(*), count(value), count(DISTINCT (trace_id, span_id, session_id, name))"
        " FROM scores WHERE rule = ?",
        [rule],
    )
    return found


def test_a_backfill_scores_only_what_is_missing_failed_or_out_of_date(collector):
    assert backfill(collector, "answers", "--dry-run") == "Up to 20 evaluations."
    period = ("--since", "5d", "--until", "1d")
    assert backfill(collector, "answers", *period) == "Done: 7 scored, 1 failed, 0 already scored."
    assert counts(collector, "answers") == [8, 7, 8]

    (collector.folder / "mended").touch()
    assert backfilled(collector, "answers") == (13, 0, 7)
    assert counts(collector, "answers") == [20, 20, 20]

    collector.write_config(CONFIG % 3)
    eventually(lambda: collector.log.count("Reloaded the config") == 2)
    assert backfilled(collector, "answers") == (10, 0, 10)
    assert collector.sql("SELECT DISTINCT passed FROM scores WHERE name = 'length'") == [[False]]
    assert backfill(collector, "answers", "--force").startswith("Done: 20 scored")
    assert counts(collector, "answers") == [20, 20, 20]


def test_traces_and_sessions_are_backfilled_and_a_late_span_replaces_the_score(collector):
    assert backfilled(collector, "whole") == (10, 0, 0)
    assert backfilled(collector, "talks") == (2, 0, 0)
    (collector.folder / "open").touch()
    old = collector.value("SELECT trace_id FROM spans WHERE output = 'answer 4'")
    send(collector, call("late", trace_id=bytes.fromhex(old), parent_span_id=b"a parent"))
    scored(collector)
    assert counts(collector, "whole") == [10, 10, 10]
    assert counts(collector, "talks") == [2, 2, 2]


def test_a_backfill_goes_on_after_ctrl_c_and_a_crash_and_the_same_command_follows_it(collector):
    command, env = [CLI, "backfill", "slow", "--since", "30d"], clean_env(**collector.env)
    screen, terminal = pty.openpty()
    with subprocess.Popen(command, stdout=terminal, stderr=terminal, env=env | TERM) as following:
        shown = b""
        while b"10/20" not in shown:
            shown += os.read(screen, 4096)
        following.send_signal(signal.SIGINT)
        while b"It goes on" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert (following.returncode, b"/100" in shown) == (130, False)
    collector.kill()
    collector.start()
    assert backfill(collector, "slow", "--since", "30d", "--detach") == "Resuming 20 evaluations."
    assert collector.metric("otel_evals_scoring_backlog") == 10
    (collector.folder / "open").touch()
    assert backfilled(collector, "slow", since="30d")
    assert counts(collector, "slow") == [20, 20, 20]


def test_a_backfill_can_be_cancelled_and_mistakes_are_named(collector):
    started = collector.http.post("/api/backfills", json={"rule": "slow"}).json()
    assert backfill(collector, "slow", "--cancel") == "Cancelled."
    assert collector.http.get(f"/api/backfills/{started['id']}").json()["state"] == "cancelled"
    assert collector.metric("otel_evals_scoring_backlog") == 0
    done = collector.cli("backfill", "answer", check=False)
    assert (done.returncode, "Did you mean 'answers'?" in done.stderr) == (2, True)
    for period, said in (
        ({"since": "yesterday"}, "is not a time"),
        ({"since": "1d", "until": "2d"}, "must be earlier"),
    ):
        refusal = collector.http.post("/api/backfills", json={"rule": "answers", **period})
        assert (refusal.status_code, said in refusal.text) == (400, True)
