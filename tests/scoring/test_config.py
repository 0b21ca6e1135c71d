"""Bad rules, and changing the rules of a running collector."""

import textwrap

from otel_evals.local import COLLECTOR_COMMAND
from tests.harness import eventually, run
from tests.ingest.otlp import send
from tests.scoring.traffic import GATE, call, scores

BAD = """\
rules:
  - name: first
    where: kidn = 'llm'
    evaluators:
      - {type: regex_serch, pattern: a}
      - {type: regex_search, patern: a}
      - {type: "missing_module:check"}
      - {type: "broken:check"}
      - {type: "dying:check"}
      - {pattern: a}
  - name: second
    where: kind = = 'llm'
    thresholds: {lenght: 1}
    evaluators:
      - {type: length, max_length: 5}
      - {type: length, max_length: 9, threshold: high}
  - {name: second, where: "true) OR (true", evaluators: [{type: valid_json}]}
  - {name: third, where: duration_ms, evaluators: [{type: valid_json}]}
  - {name: fourth, target: traces, sample: 2, evaluators: []}
  - name: fifth
    where: name IN (FROM read_csv('names.csv'))
    evaluators: [{type: valid_json}]
"""
FAULTS = [
    ("line 3, rules[0].where", "kidn"),
    ("line 5, rules[0].evaluators[0]", "Did you mean 'regex_search'"),
    ("line 6, rules[0].evaluators[1]", "'pattern'"),
    ("line 7, rules[0].evaluators[2]", "No module named 'missing_module'"),
    ("line 8, rules[0].evaluators[3]", "ZeroDivisionError"),
    ("line 9, rules[0].evaluators[4]", "exit code 4"),
    ("line 10, rules[0].evaluators[5]", "needs a `type`"),
    ("line 12, rules[1].where", "syntax error"),
    ("line 13, rules[1].thresholds.lenght", "Did you mean 'length'"),
    ("line 16, rules[1].evaluators[1]", "writes the score 'length'"),
    ("line 16, rules[1].evaluators[1].threshold", "give a number"),
    ("line 17, rules[2].name", "also named 'second'"),
    ("line 17, rules[2].where", "syntax error"),
    ("line 18, rules[3].where", "not a condition"),
    ("line 19, rules[4].evaluators", "at least 1"),
    ("line 19, rules[4].sample", "less than or equal to 1"),
    ("line 19, rules[4].target", "'span', 'trace' or 'session'"),
    ("line 21, rules[5].where", "read_csv"),
]


def rule(*evaluators, name="r"):
    return f"rules: [{{name: {name}, timeout: 5m, evaluators: [{', '.join(evaluators)}]}}]"


def reload(collector, config):
    done = collector.log.count("Reloaded the config")
    collector.write_config(config)
    eventually(lambda: collector.log.count("Reloaded the config") > done)


def test_bad_rules_stop_the_start_with_every_fault_and_its_place(tmp_path):
    (tmp_path / "otel-evals.yaml").write_text(BAD)
    (tmp_path / "broken.py").write_text("1 / 0")
    (tmp_path / "dying.py").write_text("import os; os._exit(4)")
    ports = ["--http-port", "0", "--grpc-port", "0"]
    done = run([*COLLECTOR_COMMAND, "--data-dir", "data", *ports], tmp_path, check=False)
    assert done.returncode != 0
    listed = dict(line.strip().split(": ", 1) for line in done.stderr.splitlines()[1:])
    assert list(listed) == [place for place, _ in FAULTS], done.stderr
    for place, words in FAULTS:
        assert words in listed[place]


def test_a_reload_takes_new_rules_and_code_and_a_bad_edit_keeps_the_last_good(start_collector):
    collector = start_collector(files={"mine.py": "def grade(output): return 1"})
    send(collector, before := call("a"))
    reload(collector, rule("{type: 'mine:grade'}"))
    send(collector, first := call("a"))
    assert scores(collector, first) == [["grade", 1]]
    assert scores(collector, before) == []

    collector.write_config(rule("{type: nonsense}"))
    assert "nonsense" in eventually(lambda: collector.http.get("/api/rules").json()["config_error"])
    send(collector, second := call("a"))
    assert scores(collector, second) == [["grade", 1]]

    (collector.folder / "mine.py").write_text("def grade(output): return 2")
    reload(collector, rule("{type: 'mine:grade'}", "{type: valid_json}"))
    send(collector, third := call("a"))
    assert scores(collector, third) == [["grade", 2], ["valid_json", 0]]
    assert scores(collector, first) == [["grade", 1]]


def test_work_in_hand_survives_reloads_and_is_scored_once(start_collector):
    held = "{type: 'gate:held'}"
    collector = start_collector(rule(held), files={"gate.py": textwrap.dedent(GATE)})
    send(collector, sent := call("a"))
    eventually((collector.folder / "entered").exists)
    reload(collector, "")
    reload(collector, rule(held))
    reload(collector, rule("{type: 'gate:held', score_name: renamed}"))
    (collector.folder / "open").touch()
    assert scores(collector, sent) == [["renamed", 1]]
