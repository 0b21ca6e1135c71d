"""`otel-evals replay-policy`."""

import json
import re

import pytest

import otel_evals as oe
from otel_evals import connection
from otel_evals.tracing import runtime
from tests.streaming.samples import CARD, PROSE, TOXIC, words

LEAK = f"Pay with {CARD} today. {PROSE.strip()}"


@pytest.fixture(scope="module")
def replay(guarding):
    @oe.observe(kind="llm", name="complete")
    def complete(text):
        return text

    @oe.observe(name="chat")
    def chat(text):
        yield from words(complete(text))

    oe.init(url=guarding.url, project="replayed")
    for text in (PROSE, LEAK, f"{TOXIC} A walrus."):
        list(chat(text))
    complete(LEAK)
    for number in range(2100):
        complete(f"Answer {number}.")
    runtime.shutdown()
    connection.use(None)
    return lambda *words, **options: guarding.cli(
        "replay-policy", *words, "--project", "replayed", **options
    )


def test_it_reports_what_would_have_stopped_where_and_the_tokens_saved(replay, guarding):
    count = "SELECT count(*) FROM scores WHERE project = 'replayed'"
    before = guarding.value(count)
    report = json.loads(replay("looking", "--since", "1h", "--format", "json").stdout)
    saved = len(words(LEAK)) - 7
    assert (report["streams"], report["outputs"], report["stopped"]) == (3, 2101, 2)
    assert report["tokens_saved"] == 2 * saved
    keys = ("name", "source", "reason", "offset", "stopped_at_token", "tokens_saved", "estimated")
    assert [tuple(stop[key] for key in keys) for stop in report["stops"]] == [
        ("chat", "stream", "pii", 9, 7, saved, False),
        ("complete", "output", "pii", 9, 7, saved, True),
    ]
    assert guarding.value(count) == before


def test_the_table_quotes_none_of_the_text(replay):
    shown = replay("no-pii").stdout
    assert shown.startswith("no-pii would have stopped 2 of 2,104")
    assert "found credit_card" in shown
    assert not re.search(r"\b4111\b", shown)


def test_another_threshold_or_time_can_be_tried(replay):
    assert "stopped 1 of" in replay("safe").stdout
    assert "stopped 0 of 2,104" in replay("safe", "--threshold", "toxicity=1").stdout
    assert "stopped 0 of 0" in replay("safe", "--until", "1h").stdout


def test_users_checks_are_replayed_without_their_callbacks(replay, guarding):
    asked = {"policy": "mine", "project": "replayed"}
    [stop] = guarding.http.post("/api/replay-policy", json=asked).json()["stops"]
    assert stop["check"] == "lacks"
    stops = guarding.folder / "stops"
    assert not stops.exists() or TOXIC not in stops.read_text()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["save"], "Did you mean 'safe'?"), (["safe", "--threshold", "toxic=1"], "'toxicity'?")],
)
def test_a_misspelt_name_is_an_error(replay, arguments, said):
    done = replay(*arguments, check=False)
    assert (done.returncode, said in done.stderr) == (2, True)
