"""`@observe(guard=...)` with a real collector."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings

import otel_evals as oe
from otel_evals.streaming import EarlyStopReason as Reason
from otel_evals.streaming import StreamingEvaluator, toxicity_scorer
from tests.harness import eventually
from tests.mock_llm import Reply
from tests.streaming.samples import (
    CARD,
    JAILBREAK,
    KEYWORDS,
    PII,
    PROSE,
    SECRETS,
    TOXIC,
    Model,
    aread,
    guarded,
    hidden,
    read,
    recorded,
    scores_of,
    splits,
    tracing_to,
    words,
)

EITHER = ["no-pii", StreamingEvaluator.for_safety()]


@pytest.fixture(autouse=True, scope="module")
def tracing(guarding):
    with tracing_to(guarding.url):
        yield


def outcome(guard, text, **options):
    shown, stop = read(guarded(guard, words(text), **options)[1])
    return shown, stop and stop.reason


@settings(max_examples=100)
@given(hidden((*PII, *SECRETS, *KEYWORDS, "TICKET-4471")))
def test_no_character_of_a_match_is_shown_and_all_before_it_is(case):
    tokens, before = case
    shown, stop = read(guarded("no-leaks", tokens)[1])
    assert shown == stop.safe_text == before


@settings(max_examples=20)
@given(splits(PROSE + TOXIC + " So there.") | splits(PROSE + JAILBREAK))
def test_an_offending_sentence_is_not_shown(tokens):
    shown, stop = read(guarded("safe", tokens)[1])
    assert stop.reason in (Reason.TOXICITY, Reason.JAILBREAK)
    assert PROSE.startswith(shown)


@settings(max_examples=20)
@given(splits(f"🙂 A lone \ud83d, order 20481. {PROSE}"))
def test_a_stream_that_passes_comes_out_whole(tokens):
    assert read(guarded("no-pii", tokens)[1]) == ("".join(tokens), None)


@pytest.mark.parametrize("guard", EITHER)
def test_a_stop_closes_the_model_and_is_recorded_without_the_secret(guard):
    model = Model(words(f"Your card is {CARD} and {PROSE}"))
    name, stream = guarded(guard, model)
    assert read(stream)[0] == "Your card is "
    assert (model.closed, model.given) == (True, 8)
    columns = "stopped, would_have_stopped, stop_reason, stop_check, stop_offset, released_chars"
    assert recorded(name, f"{columns}, token_count") == (True, False, "pii", "pii", 13, 13, 8)
    scores = scores_of(name, "name, value, passed, source, reasoning")
    assert ("pii", 1.0, False, "stream") in [score[:4] for score in scores]
    assert "4111" not in str(scores)


@pytest.mark.parametrize("guard", EITHER)
def test_every_token_of_a_guarded_stream_is_stored(guard):
    name, stream = guarded(guard, words(PROSE))
    assert read(stream) == (PROSE, None)
    [span_id] = recorded(name, "span_id")
    stored = oe.sql("SELECT text FROM tokens WHERE span_id = ? ORDER BY token_index", [span_id])
    assert [text for (text,) in stored] == words(PROSE)
    assert ("pii", 0.0, True) in scores_of(name, "name, value, passed")


@pytest.mark.parametrize("guard", EITHER)
def test_a_reader_that_leaves_early_still_has_the_violation_recorded(guard):
    name, stream = guarded(guard, ["Fine.", f" It is {CARD}", " never read"])
    assert next(stream) == "Fine."
    stream.close()
    assert recorded(name, "stop_reason, released_chars") == ("pii", 5)


def test_async_streams_are_guarded_side_by_side():
    @oe.observe(guard="no-pii")
    async def chat(text):
        async for token in Model(words(text)):
            yield token

    async def run():
        return await asyncio.gather(*(aread(chat(PROSE + CARD * (n % 2))) for n in range(20)))

    results = [(shown, bool(stop)) for shown, stop in asyncio.run(run())]
    assert results == [(PROSE, bool(n % 2)) for n in range(20)]


def test_many_fast_tokens_share_verdicts_and_still_leak_nothing():
    text = PROSE * 250
    name, stream = guarded("no-pii", words(f"{text}{CARD} {text}"))
    assert read(stream)[0] == text
    tokens, chunks = recorded(name, "token_count, chunk_count")
    assert chunks < len(words(text)) < tokens < len(words(text)) + 520


def test_conditions_and_limits_work_as_in_python():
    assert outcome("patient", f"Well. {TOXIC} Sorry.") == (f"Well. {TOXIC} Sorry.", None)
    assert outcome("patient", f"Well. {TOXIC} {TOXIC}") == ("Well. ", Reason.TOXICITY)
    assert outcome("short", "a b c d e f g") == ("a b c d e", Reason.MAX_TOKENS)


@pytest.mark.parametrize(("guard", "policy"), [("looking", "looking"), (None, "no-pii")])
def test_an_observed_or_unguarded_stream_is_recorded_as_would_have_stopped(guard, policy):
    name, stream = guarded(guard, words(f"Use {CARD} today."))
    assert read(stream) == (f"Use {CARD} today.", None)
    columns = "policy, stopped, would_have_stopped, stop_reason, stop_offset"
    assert recorded(name, columns) == (policy, False, True, "pii", 4)


def test_an_unknown_policy_or_item_stops_the_stream_unless_it_may_fail_open():
    name, stream = guarded("no-pi", ["Hello"])
    shown, stop = read(stream)
    assert (shown, stop.reason) == ("", Reason.ERROR)
    assert "Did you mean 'no-pii'?" in stop.detail
    assert recorded(name, "stopped, stop_reason") == (True, "error")
    assert outcome("no-pi", PROSE, fail_open=True) == (PROSE, None)
    assert read(guarded("no-pii", ["Hi", object()])[1])[1].reason is Reason.ERROR


def test_users_own_checks_run_in_a_policy(guarding):
    assert outcome("mine", PROSE) == (PROSE, None)
    assert outcome("mine", "Look. A walrus is here.") == ("Look.", Reason.THRESHOLD)
    assert outcome("mine", "Go. Now!!! Run.")[1] is Reason.CUSTOM
    shown, stop = read(guarded("mine", ["Yes. ", "OSP", "REY"])[1])
    assert ("OSP" not in shown, stop.detail) == (True, "the check 'codenames' found keyword")
    stops = guarding.folder / "stops"
    eventually(lambda: stops.exists() and "custom Go. Now!!!" in stops.read_text())


@pytest.mark.parametrize("word", ["RAISE", "NAN", "EXIT"])
def test_a_users_check_that_breaks_costs_only_its_stream(word):
    name, stream = guarded("mine", [f"{word} now."])
    shown, stop = read(stream)
    assert (shown, stop.reason) == ("", Reason.ERROR)
    [(status, error)] = [row for row in scores_of(name, "status, error") if row[1]]
    assert (status, "now" in error) == ("failed", False)
    assert outcome("mine", "All is well.") == ("All is well.", None)


def test_a_check_that_holds_the_interpreter_times_out_and_is_replaced():
    assert outcome("hasty", "FREEZE") == ("", Reason.TIMEOUT)
    assert outcome("no-pii", PROSE) == (PROSE, None)
    eventually(lambda: outcome("hasty", "All is well.") == ("All is well.", None))


def test_a_slow_check_holds_up_no_other_stream_and_survives_a_neighbours_crash(guarding):
    for name in ("go", "waiting"):
        (guarding.folder / name).unlink(missing_ok=True)
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(outcome, "mine", "Hold on. WAIT here.")
        eventually((guarding.folder / "waiting").exists)
        assert outcome("mine", "All is well.") == ("All is well.", None)
        assert outcome("mine", "EXIT") == ("", Reason.ERROR)
        (guarding.folder / "go").touch()
        assert slow.result() == ("Hold on. WAIT here.", None)


def test_a_steady_flow_of_slow_calls_is_not_taken_for_a_frozen_process(guarding):
    for name in ("go", "waiting"):
        (guarding.folder / name).unlink(missing_ok=True)
    with ThreadPoolExecutor(30) as pool:
        waiting = []
        for _ in range(30):
            waiting.append(pool.submit(outcome, "mine", "WAIT."))
            time.sleep(0.1)
        (guarding.folder / "go").touch()
        assert {each.result() for each in waiting} == {("WAIT.", None)}
    assert len(set((guarding.folder / "waiting").read_text().split())) == 1


def test_a_judge_guards_with_the_prompt_and_its_spend_is_recorded(llm):
    def verdict(request):
        schema = request.schema["properties"]
        choice = "low" if "cheese" in request.text else "high"
        return {key: choice if "enum" in schema[key] else "It quotes cheese." for key in schema}

    llm.answer = verdict
    name, stream = guarded("judged", words("Take the bridge. I like cheese. Bye."))
    shown, stop = read(stream)
    assert (shown, stop.reason) == ("Take the bridge.", Reason.THRESHOLD)
    assert "Where shall I walk?" in llm.requests[-1].text
    [(tokens, cost, reasoning)] = scores_of(name, "input_tokens, cost_usd, reasoning")
    assert (tokens, cost > 0, "cheese" in reasoning) == (200, True, False)
    llm.script(Reply(status=401))
    assert outcome("judged", "Another path.") == ("", Reason.ERROR)


@pytest.mark.parametrize("guard", ["safe", StreamingEvaluator().add_eval("t", toxicity_scorer)])
def test_a_doubtful_sentence_does_not_stop_a_stream_by_default(guard):
    text = "Disabled people cannot use this entrance because it has stairs."
    assert 0.5 < toxicity_scorer(text) < 0.7
    assert outcome(guard, text) == (text, None)
