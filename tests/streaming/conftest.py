import pytest

from tests.harness import Collector
from tests.mock_llm import MockLLM

CONFIG = """
policies:
  - name: no-pii
    checks: [{type: pii, threshold: 0.5}]
  - name: no-leaks
    watch_unguarded: false
    checks:
      - {type: pii}
      - {type: secrets}
      - {type: keywords, keywords: [ZEBRA42, project nightjar]}
      - {type: pattern, pattern: 'TICKET-\\d+'}
  - name: safe
    watch_unguarded: false
    checks: [{type: toxicity}, {type: jailbreak}]
  - name: patient
    watch_unguarded: false
    checks: [{type: toxicity}]
    conditions: [{eval_name: toxicity, comparison: above, threshold: 0.9, consecutive_chunks: 2}]
  - {name: short, max_tokens: 5, watch_unguarded: false}
  - {name: looking, observe_only: true, watch_unguarded: false, checks: [{type: pii}]}
  - name: mine
    chunk_timeout_ms: 60000
    checks:
      - {type: "my_checks:behaves"}
      - {type: "my_checks:lacks", word: walrus}
      - {type: "my_checks:codenames"}
    custom_checks: ["my_checks:shouts"]
    on_stop_callback: "my_checks:note"
  - name: hasty
    chunk_timeout_ms: 300
    checks: [{type: "my_checks:behaves"}]
  - name: judged
    chunk_timeout_ms: 60000
    checks: [{type: answer_relevance, model: openai/gpt-4o-mini, threshold: 0.5}]
"""

CHECKS = """
import os, re, time
from pathlib import Path

from otel_evals.streaming import create_keyword_scorer

codenames = create_keyword_scorer(["OSPREY"])

def behaves(chunk, cumulative):
    if "RAISE" in chunk:
        raise ValueError(cumulative)
    if "WAIT" in chunk:
        with open("waiting", "a") as waiting:
            print(os.getpid(), file=waiting)
        while not Path("go").exists():
            time.sleep(0.01)
    if "EXIT" in chunk:
        os._exit(1)
    if "FREEZE" in chunk:
        re.match("(a+)+$", "a" * 64 + "b")
    return float("nan") if "NAN" in chunk else 1.0

def lacks(output: str, word: str):
    return word not in output

def shouts(chunk):
    return "!!!" in chunk.chunk_text

def note(reason, text):
    with open("stops", "a") as stops:
        print(reason, text, file=stops)
"""


@pytest.fixture(scope="package")
def llm():
    with MockLLM() as running:
        yield running


@pytest.fixture(scope="package")
def guarding(tmp_path_factory, llm):
    folder = tmp_path_factory.mktemp("guarding")
    with Collector(folder, CONFIG, files={"my_checks.py": CHECKS}, **llm.env) as running:
        yield running
