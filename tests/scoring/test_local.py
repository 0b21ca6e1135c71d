"""Rules in the collector that the library starts by itself."""

import duckdb

from otel_evals.folder import DataFolder
from tests.harness import eventually, run_script
from tests.scoring.traffic import GATE

CONFIG = """
rules:
  - {name: spans, evaluators: [{type: regex_search, pattern: 'days'}]}
  - {name: traces, target: trace, quiet: 1h, evaluators: [{type: length, max_length: 99}]}
  - {name: sessions, target: session, evaluators: [{type: valid_json}]}
"""
APP = """
import otel_evals as oe

oe.init()

@oe.observe
def answer(question):
    return "Three days."

for _ in range(3):
    with oe.span("turn", session_id="s") as turn:
        turn.annotate(output=answer("How long?"))
"""
COUNTS = "SELECT rule, count(value) FROM scores GROUP BY rule ORDER BY rule"


def left_in_the_file(folder, query):
    data = DataFolder(folder / ".otel-evals")
    eventually(lambda: not data.is_announced())
    with data.owner_lock().acquire(timeout=60), duckdb.connect(data.database) as con:
        return con.execute(query).fetchall()


def test_a_short_script_finds_its_scores_in_the_file_afterwards(tmp_path):
    (tmp_path / "otel-evals.yaml").write_text(CONFIG)
    run_script(APP, tmp_path)
    assert left_in_the_file(tmp_path, COUNTS) == [("sessions", 1), ("spans", 6), ("traces", 3)]


def test_slow_work_is_left_pending_and_a_later_script_can_wait_for_it(tmp_path):
    rule = "rules: [{name: slow, target: trace, timeout: 5m, evaluators: [{type: 'gate:held'}]}]"
    (tmp_path / "otel-evals.yaml").write_text(rule)
    (tmp_path / "gate.py").write_text(GATE)
    impatient = run_script(APP + "oe.wait_for_scores(timeout_s=0.1)", tmp_path, check=False)
    assert "Scores are still due after 0.1 s. Rule 'slow', held" in impatient.stderr
    assert left_in_the_file(tmp_path, COUNTS) == []
    (tmp_path / "open").touch()
    done = run_script(APP + f"oe.wait_for_scores()\nprint(oe.sql({COUNTS!r}).rows)", tmp_path)
    assert done.stdout == "[('slow', 6)]\n"
    left_in_the_file(tmp_path, COUNTS)


def test_an_evaluator_can_query_the_collector_that_runs_it(tmp_path):
    (tmp_path / "otel-evals.yaml").write_text("rules: [{name: r, evaluators: [{type: 'asks:n'}]}]")
    (tmp_path / "asks.py").write_text(
        "import otel_evals as oe\n"
        "def n(trace_id):\n"
        "    return len(oe.sql('from spans where trace_id = ?', [trace_id]).rows) > 0\n"
    )
    run_script(APP + "oe.wait_for_scores()", tmp_path)
    assert left_in_the_file(tmp_path, "SELECT count(*) FROM scores WHERE passed") == [(6,)]
