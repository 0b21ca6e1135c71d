"""Evaluators that hang, leak, crash or return nonsense."""

import json

import psutil
import pytest

from tests.harness import Collector, eventually
from tests.ingest.otlp import send, span
from tests.scoring.traffic import GATE, call, root, scored, scores, status, wait

CONFIG = """
scoring: {worker_memory_mb: 200}
rules:
  - name: risky
    where: name = 'risky'
    evaluators: [{type: "mine:risky"}, {type: length, max_length: 99}]
  - name: hanging
    where: name = 'hanging'
    timeout: 2s
    evaluators: [{type: "mine:risky"}, {type: "mine:awaiting"}]
  - {name: together, where: "name = 'together'", evaluators: [{type: "mine:Together"}]}
  - name: slow
    where: name = 'slow'
    timeout: 5m
    evaluators: [{type: "gate:held"}, {type: length, max_length: 99}]
"""
MINE = """
import asyncio, ctypes, os, re, sys
from otel_evals import Evaluator, Score

kept = []

def risky(output):
    match output:
        case "raise": raise ValueError("no good")
        case "exit": sys.exit(3)
        case "die": os._exit(9)
        case "segfault": ctypes.string_at(0)
        case "hang": re.match("(a+)+$", "a" * 99 + "b")
        case "nan": return float("nan")
        case "huge": return Score(value=1, input_tokens=10**30)
        case "leak": kept.append(b"x" * (40 << 20))
        case "swell":
            while True:
                kept.append(b"x" * (1 << 20))
    return 1

async def awaiting(output):
    await asyncio.sleep(600 if output == "hang" else 0)
    return 1

class Together(Evaluator):
    def score_batch(self, output):
        return [risky(each) for each in output]
"""
FILES = {"mine.py": MINE, "gate.py": GATE}


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("bad"), CONFIG, FILES) as running:
        yield running


def among_good_ones(collector, output, rule):
    """The failed scores, after checking that every other score of the batch is sound."""
    top = root()
    bad = call(output, top, rule)
    send(collector, *(call("fine", top, rule) for _ in range(5)), bad, call("fine", top, rule))
    others = f"span_id <> '{bad.span_id.hex()}'"
    for _, count, sound in scores(collector, top, "name, count(*), count(value)", others):
        assert count == sound == 6
    return scores(collector, top, "name, value, error", f"NOT {others} AND status = 'failed'")


@pytest.mark.parametrize(
    ("output", "error"),
    [
        ("raise", "ValueError: no good"),
        ("exit", "SystemExit"),
        ("die", "exit code 9"),
        ("segfault", "Segmentation fault"),
        ("nan", "nan"),
        ("huge", "UnreadableResult"),
        ("swell", "more than 200 MiB"),
    ],
)
def test_a_bad_sample_fails_only_its_own_score(collector, output, error):
    [[name, value, said]] = among_good_ones(collector, output, "risky")
    assert (name, value) == ("risky", None)
    assert error in said


def test_code_that_hangs_is_ended_even_inside_c(collector):
    failed = among_good_ones(collector, "hang", "hanging")
    assert [name for name, _, error in failed if "timed out" in error] == ["awaiting", "risky"]


def test_a_crash_in_a_batch_evaluator_is_traced_to_its_sample(collector):
    [[_, _, error]] = among_good_ones(collector, "die", "together")
    assert "exit code 9" in error


def test_a_slow_batch_evaluator_is_handed_no_more_than_fits_in_its_timeout(start_collector):
    rule = "rules: [{name: r, timeout: 4s, evaluators: [{type: 'heavy:sizes', batch: true}]}]"
    heavy = """
    import time

    def sizes(output):
        with open("sizes", "a") as log:
            print(len(output), file=log)
        time.sleep(0.1 * len(output))
        return [1] * len(output)
    """
    collector = start_collector(rule, files={"heavy.py": heavy})
    send(collector, *(call("a") for _ in range(16)))
    scored(collector)
    sizes = list(map(int, (collector.folder / "sizes").read_text().split()))
    assert (sum(sizes), 1 < max(sizes) <= 10) == (16, True)


def test_a_slow_leak_fails_no_score(collector):
    top = root()
    send(collector, *(call("leak", top, "risky") for _ in range(12)))
    assert scores(collector, top, "count(*), count(value)", "name = 'risky'") == [[12, 12]]


def test_a_slow_evaluator_holds_up_no_other(collector):
    count = "SELECT count(*) FROM scores WHERE trace_id = ?"
    top = root()
    for expected in (3, 6):
        send(collector, call("a", top, "slow"), call("fine", top, "risky"))
        eventually(lambda n=expected: collector.value(count, [top.trace_id.hex()]) == n)
    assert [each["backlog"] for each in status(collector, "slow")["evaluators"]] == [2, 0]
    assert collector.metric("otel_evals_scoring_backlog") == 2
    (collector.folder / "open").touch()
    assert len(scores(collector, top)) == 8


def test_a_trace_too_large_to_read_fails_alone(start_collector):
    config = """
    limits: {database_memory_mb: 256, query_seconds: 2}
    scoring: {retry_pause: 50ms}
    rules: [{name: r, target: trace, quiet: 1h, evaluators: [{type: "whole:size"}]}]
    """
    collector = start_collector(config, files={"whole.py": "def size(spans): return len(spans)"})
    send(collector, before := root())
    giant = root()
    for _ in range(30):
        bulk = {"bulk": "x" * 100_000}
        send(collector, *(span(bulk, giant) for _ in range(100)))
    send(collector, giant)
    send(collector, after := root())
    [[error]] = scores(collector, giant, "error")
    assert "does not fit" in error
    assert scores(collector, before) == scores(collector, after) == [["size", 1]]


def test_no_worker_outlives_the_collector_and_its_work_is_resumed(start_collector):
    rule = "rules: [{name: slow, timeout: 5m, evaluators: [{type: 'gate:held'}]}]"
    collector = start_collector(rule, files=FILES)
    send(collector, sent := call("a"))
    entered = collector.folder / "entered"
    for end in (collector.stop, collector.kill):
        eventually(entered.exists)
        workers = psutil.Process(collector.process.pid).children(recursive=True)
        assert workers
        end()
        eventually(lambda left=workers: not any(map(is_running, left)))
        entered.unlink()
        collector.start()
    (collector.folder / "open").touch()
    assert scores(collector, sent, "status") == [["success"]]


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_what_is_erased_while_it_is_being_scored_leaves_no_score(start_collector):
    rules = [
        {"name": target, "target": target, "quiet": "0s", "timeout": "5m", "concurrency": 1}
        | {"evaluators": [{"type": "gate:held", "sign": target}]}
        for target in ("span", "trace", "session")
    ]
    collector = start_collector(json.dumps({"rules": rules}), files=FILES)
    send(collector, gone := root(session="a"), root(session="a"), root(session="b"))
    eventually(lambda: all((collector.folder / rule["name"]).exists() for rule in rules))
    erased = collector.http.post("/api/erase", json={"trace_ids": [gone.trace_id.hex()]})
    assert erased.status_code == 200
    (collector.folder / "open").touch()
    scored(collector)
    left = collector.sql("SELECT rule, list(session_id ORDER BY session_id) FROM scores GROUP BY 1")
    assert dict(left) == {"span": ["a", "b"], "trace": ["a", "b"], "session": ["b"]}


def test_scoring_waits_out_a_full_disk_and_a_compaction_and_says_why(start_collector):
    rule = "rules: [{name: r, timeout: 5m, evaluators: [{type: 'gate:held'}]}]"
    collector = start_collector(rule, files=FILES)
    send(collector, sent := call("a"))
    eventually((collector.folder / "entered").exists)
    collector.cli("compact")
    process = psutil.Process(collector.process.pid)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (1, usual[1]))
    (collector.folder / "open").touch()
    eventually(lambda: "cannot write" in str(wait(collector, 0)))
    process.rlimit(psutil.RLIMIT_FSIZE, usual)
    assert scores(collector, sent) == [["held", 1]]
