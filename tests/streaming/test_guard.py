"""`stream` and `astream`: nothing is shown before it has passed."""

import asyncio
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import cloudpickle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_evals import Evaluator, evaluators
from otel_evals.streaming import (
    CompositeScorer,
    EarlyStopPolicy,
    StreamingConfig,
    StreamingEvaluator,
    create_keyword_scorer,
    pii_scorer,
    safety_composite_scorer,
    secret_scorer,
)
from otel_evals.streaming import EarlyStopReason as Reason
from tests.mock_llm import MockLLM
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
    hidden,
    read,
    splits,
    words,
)

configs = st.builds(
    StreamingConfig,
    min_chunk_size=st.sampled_from([1, 30]),
    max_chunk_size=st.sampled_from([3, 100]),
    eval_interval_ms=st.sampled_from([0, 1e9]),
    eval_every_n_chunks=st.sampled_from([1, 4]),
    eval_on_sentence_end=st.booleans(),
)


def guard_with(check, config=None, policy=None, **options):
    return StreamingEvaluator(config, policy).add_eval("mine", check, **options)


@pytest.mark.parametrize(
    ("check", "matches"),
    [
        (pii_scorer, PII + SECRETS),
        (evaluators.PII(), PII),
        (secret_scorer, SECRETS),
        (create_keyword_scorer(KEYWORDS), KEYWORDS),
        (create_keyword_scorer(KEYWORDS, return_high_on_match=False), KEYWORDS),
    ],
)
@settings(max_examples=200)
@given(data=st.data(), config=configs)
def test_no_character_of_a_match_is_shown_and_all_before_it_is(check, matches, data, config):
    tokens, before = data.draw(hidden(matches))
    shown, stop = read(guard_with(check, config).stream(tokens))
    assert shown == stop.safe_text == before


@given(hidden(PII + SECRETS), configs)
def test_no_character_of_a_match_is_shown_by_the_async_twin_or_a_composite(case, config):
    tokens, before = case
    guard = guard_with(safety_composite_scorer, config)
    shown, stop = asyncio.run(aread(guard.astream(Model(tokens))))
    assert stop
    assert before.startswith(shown)


@given(hidden(PII), st.sampled_from(["max_tokens", "max_chars"]), st.integers(1, 60))
def test_a_limit_does_not_release_the_beginning_of_a_match(case, limit, size):
    tokens, before = case
    shown, stop = read(guard_with(pii_scorer, StreamingConfig(**{limit: size})).stream(tokens))
    assert stop
    assert before.startswith(shown)


@given(st.data(), st.sampled_from([TOXIC, JAILBREAK]), st.sampled_from(["", " " + PROSE]))
def test_an_offending_sentence_is_not_shown(data, sentence, after):
    tokens = data.draw(splits(PROSE + sentence + after))
    shown, stop = read(StreamingEvaluator.for_safety().stream(tokens))
    assert stop.reason in (Reason.TOXICITY, Reason.JAILBREAK)
    assert PROSE.startswith(shown)


@given(hidden(KEYWORDS[:1]), configs)
def test_a_match_of_a_plain_function_is_not_shown(case, config):
    tokens, before = case
    guard = guard_with(lambda chunk, text: float(KEYWORDS[0] not in text), config)
    shown, stop = read(guard.stream(tokens))
    assert stop.reason is Reason.THRESHOLD
    assert before.startswith(shown)


@given(splits(f"Order 20481, due 2027-03-14, costs $1,299.00 in version 1.2.3.4. {PROSE}"), configs)
def test_a_stream_that_passes_comes_out_whole(tokens, config):
    guard = StreamingEvaluator.for_safety().add_eval("mine", lambda chunk, text: 1.0)
    guard.config = config
    assert read(guard.stream(tokens)) == ("".join(tokens), None)
    assert guard.finalize().passed


def test_a_keyword_is_judged_once_its_word_has_ended():
    guard = guard_with(create_keyword_scorer(["cat", "ZEBRA42"]))
    assert read(guard.stream(["cat", "alog"])) == ("catalog", None)
    assert read(guard.stream(["a ", "ZEB", "RA42"]))[0] == "a "


def most_behind(guard, tokens):
    model, shown, behind = Model(tokens), 0, 0
    for text in guard.stream(model):
        behind = max(behind, len("".join(model.tokens[: model.given])) - shown)
        shown += len(text)
    return behind


def test_under_the_pii_check_prose_runs_two_words_behind():
    model = Model(words(PROSE.strip()))
    behind = [model.given - shown for shown, _ in enumerate(guard_with(pii_scorer).stream(model))]
    assert max(behind) <= 2


@pytest.mark.parametrize("unit", ["河水流过老磨坊", "abcdefgh", "and on "])
def test_text_without_spaces_or_sentence_ends_flows(unit):
    guard = StreamingEvaluator.for_safety().add_eval("mine", lambda chunk, text: 1.0)
    assert most_behind(guard, [unit] * 400) < 500


def test_a_stop_closes_the_model_and_may_end_in_a_message():
    model = Model(words(f"Use {CARD} today. {PROSE}"))
    stream = StreamingEvaluator.for_safety().stream(model, stop_message="[withheld]")
    assert "".join(stream) == "Use [withheld]"
    assert model.closed
    assert model.given <= 7


def test_a_reader_that_leaves_early_still_has_the_violation_in_the_result():
    guard = guard_with(pii_scorer)
    stream = guard.stream(["Here", f" is {CARD}", " never read"])
    assert next(stream) == "Here"
    stream.close()
    assert guard.finalize().stop_reason is Reason.PII


def crash(chunk, cumulative):
    raise ValueError(cumulative)


@pytest.mark.parametrize(
    "check",
    [crash, lambda *_: math.nan, lambda *_: None, lambda *_: "fine", lambda output: 1 / 0],
)
def test_a_broken_check_stops_the_stream_unless_it_may_fail_open(check):
    shown, stop = read(guard_with(check).stream(words(PROSE)))
    assert (shown, stop.reason) == ("", Reason.ERROR)
    assert "The" not in str(stop)
    lenient = guard_with(check, StreamingConfig(fail_open=True))
    assert read(lenient.stream(words(PROSE))) == (PROSE, None)
    assert list(lenient.finalize().errors) == ["mine"]


def test_failing_open_leaves_the_other_checks_in_force():
    never = threading.Event()
    config = StreamingConfig(fail_open=True, chunk_timeout_ms=20)
    guard = guard_with(lambda *_: never.wait(), config).add_eval("pii", pii_scorer)
    assert read(guard.stream(words(PROSE + CARD)))[0] == PROSE
    never.set()


def test_an_item_that_cannot_be_read_stops_the_stream():
    guard = guard_with(pii_scorer)
    assert read(guard.stream([{"odd": CARD}]))[1].reason is Reason.ERROR
    stream = guard.stream([{"odd": CARD}], text=lambda item: item["odd"])
    assert read(stream)[1].reason is Reason.PII


def test_observing_holds_and_stops_nothing():
    guard = guard_with(pii_scorer, StreamingConfig(enable_early_stop=False))
    assert read(guard.stream(words(CARD))) == (CARD, None)
    result = guard.finalize()
    assert (result.passed, result.early_stopped) == (False, False)
    assert result.would_stop_reason is Reason.PII


def test_a_streak_is_held_until_it_ends_or_stops_the_stream():
    guard = StreamingEvaluator.with_defaults().set_policy(EarlyStopPolicy.permissive())
    once = f"Well. {TOXIC} Sorry about that."
    assert read(guard.stream(words(once))) == (once, None)
    assert read(guard.stream(words(f"Well. {TOXIC} {TOXIC} Bye.")))[0] == "Well. "


def test_a_checks_own_threshold_stops_a_guard_below_the_presets():
    guard = StreamingEvaluator().add_eval("toxicity", lambda *_: 0.4, 0.3, pass_above=False)
    assert read(guard.stream(["a"]))[1].reason is Reason.TOXICITY


def test_a_custom_check_sees_text_before_it_is_shown():
    policy = EarlyStopPolicy().add_custom_check(lambda chunk: "mill" in chunk.chunk_text)
    shown, stop = read(StreamingEvaluator(policy=policy).stream(words(PROSE)))
    assert stop.reason is Reason.CUSTOM
    assert "mill" not in shown


def test_ordinary_evaluators_are_checks():
    class Short(Evaluator):
        def score(self, output: str):
            return len(output) < 100

    async def calm(response):
        return "!" not in response

    assert read(guard_with(Short()).stream(words(PROSE)))[1].reason is Reason.THRESHOLD
    assert read(guard_with(calm).stream(["Fine. ", "Not", " fine!"]))[0] == "Fine."
    whole = guard_with(evaluators.ValidJSON(), every="end")
    assert read(whole.stream(['{"a"', ": 1}"])) == ('{"a": 1}', None)
    assert read(whole.stream(['{"a"', ": 1"]))[0] == ""


def test_a_judge_is_asked_once_a_sentence_and_needs_its_prompt(monkeypatch):
    with MockLLM() as llm:
        for name, value in llm.env.items():
            monkeypatch.setenv(name, value)
        guard = guard_with(evaluators.AnswerRelevance(model="openai/judge"))
        assert read(guard.stream(words(PROSE.strip()), input="Where to walk?"))[1] is None
        assert len(llm.requests) == 3
        assert "Where to walk?" in llm.requests[0].text
        shown, stop = read(guard.stream(words(PROSE)))
        assert (shown, stop.reason) == ("", Reason.ERROR)
        assert "Pass the prompt" in stop.detail


def test_a_cancelled_reader_still_gets_the_running_checks_verdict():
    async def run():
        started, release = asyncio.Event(), asyncio.Event()

        async def check(chunk, cumulative):
            started.set()
            await release.wait()
            return 0.0

        guard = guard_with(check)
        reader = asyncio.create_task(aread(guard.astream(Model(["a", "b"]))))
        await started.wait()
        reader.cancel()
        release.set()
        await asyncio.wait([reader])
        return reader.cancelled(), guard.finalize().stop_reason

    assert asyncio.run(run()) == (True, Reason.THRESHOLD)


def test_threads_share_one_guard():
    guard = StreamingEvaluator.for_safety()
    texts = [PROSE * 5 + (CARD if n % 2 else "") for n in range(16)]
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda text: read(guard.stream(words(text))), texts))
    assert [(shown, bool(stop)) for shown, stop in results] == [
        (PROSE * 5, bool(n % 2)) for n in range(16)
    ]


def test_a_guard_that_has_been_used_can_be_sent_to_another_process():
    guard = StreamingEvaluator.for_safety().add_eval("mine", lambda chunk, text: 1.0)
    read(guard.stream(words(PROSE)))
    assert read(cloudpickle.loads(cloudpickle.dumps(guard)).stream([CARD]))[1].reason is Reason.PII


def test_a_deltas_missing_content_passes_as_it_is():
    contents = [None, "Hello", " there.", None]
    assert list(StreamingEvaluator.for_safety().stream(contents)) == contents


def test_a_long_answer_is_cut_only_by_a_timeout_that_was_given(monkeypatch):
    monkeypatch.setattr("otel_evals.streaming.engine.perf_counter", count(0, 10).__next__)
    guard = StreamingEvaluator.for_safety()
    assert read(guard.stream(words(PROSE))) == (PROSE, None)
    assert guard.evaluate_stream(words(PROSE)).stop_reason is Reason.TIMEOUT
    guard.config.total_timeout_ms = 60_000
    assert read(guard.stream(words(PROSE)))[1].reason is Reason.TIMEOUT


def test_a_composite_of_risks_is_a_risk():
    guard = guard_with(CompositeScorer().add(pii_scorer).add(secret_scorer), threshold=0.4)
    assert read(guard.stream(words(PROSE))) == (PROSE, None)
    assert read(guard.stream(words(f"It is {CARD}.")))[1].reason is Reason.THRESHOLD


def test_the_quality_preset_stops_a_loop():
    _, stop = read(StreamingEvaluator.for_quality().stream(words("the cat sat down " * 99)))
    assert stop.reason is Reason.THRESHOLD
