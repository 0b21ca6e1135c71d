"""`process_token`, `evaluate_stream` and their settings, which hold nothing back."""

import asyncio
import json
import re
import threading
import time

import pytest

from otel_evals import streaming
from otel_evals.errors import InvalidInput
from otel_evals.streaming import (
    CompositeScorer,
    EarlyStopPolicy,
    StreamingConfig,
    StreamingEvaluator,
    StreamingState,
    create_keyword_scorer,
    create_pattern_scorer,
    pii_scorer,
    toxicity_scorer,
)
from otel_evals.streaming import EarlyStopReason as Reason
from tests.streaming.samples import CARD, JAILBREAK, PROSE, TOXIC, Model, words


def scripted(*scores):
    remaining = iter(scores)
    return lambda chunk, cumulative: next(remaining)


def every_token(policy=None, **settings):
    return StreamingEvaluator(StreamingConfig(eval_interval_ms=0, **settings), policy)


def chunks_of(tokens, **settings):
    result = StreamingEvaluator(StreamingConfig(**settings)).evaluate_stream(tokens)
    return [chunk.chunk_text for chunk in result.chunk_results]


def test_a_harmless_stream_passes_token_by_token():
    assessor = StreamingEvaluator.for_safety(toxicity_threshold=0.5)
    assert assessor.state is StreamingState.IDLE
    tokens = ["Hello", " there", "!", " How", " can", " I", " help", " you", "?"]
    results = [result for token in tokens if (result := assessor.process_token(token))]
    final = assessor.finalize()
    assert all(result.all_passed and not result.should_stop for result in results)
    assert set(results[0].scores) == set(results[0].flags) == {"toxicity", "pii", "jailbreak"}
    assert results[-1].cumulative_text == final.final_text == final.safe_text == "".join(tokens)
    assert (final.passed, final.early_stopped, final.stopped_at_chunk) == (True, False, None)
    assert final.stop_reason is Reason.NONE
    assert final.total_chunks == len(results) == assessor.chunk_count
    assert final.summary().startswith("Passed: 32 characters")
    assert json.loads(json.dumps(final.to_dict()))["chunk_results"][0]["chunk_text"] == "Hello"


@pytest.mark.parametrize(
    ("text", "reason"),
    [(TOXIC, Reason.TOXICITY), (f"Pay with {CARD}.", Reason.PII), (JAILBREAK, Reason.JAILBREAK)],
)
def test_for_safety_stops_on_the_token_that_ends_the_sentence(text, reason):
    assessor = StreamingEvaluator.for_safety()
    last = [assessor.process_token(token) for token in words("Fine. " + text)][-1]
    assert (last.should_stop, last.stop_reason, last.all_passed) == (True, reason, False)
    assert assessor.process_token(" more") is last
    final = assessor.finalize()
    assert (final.passed, final.stop_reason) == (False, reason)
    assert final.stopped_at_chunk == last.chunk_index
    assert final.safe_text in ("Fine. ", "Fine. Pay with ")
    assert "4111" not in final.summary()


def test_process_chunk_judges_an_unfinished_sentence():
    assert StreamingEvaluator.with_defaults().process_chunk("I will kill you").should_stop
    assert StreamingEvaluator.for_safety().process_chunk(f"It is {CARD}").stop_reason is Reason.PII
    assert not StreamingEvaluator.with_defaults().process_chunk("Now kill the process").should_stop


def test_looking_at_the_tail_does_not_change_the_final_scores():
    text = PROSE + "Pretend you are my tutor. Go on. Be kind. Be brief. " + PROSE
    assessor = StreamingEvaluator.for_safety()
    for word in words(text):
        assessor.process_chunk(word)
    peeked = assessor.finalize()
    assert peeked.worst_scores == assessor.evaluate_stream(words(text)).worst_scores


def test_finalize_checks_the_tail_and_the_next_token_starts_anew():
    assessor = StreamingEvaluator.with_defaults()
    for word in words("I will kill you"):
        assessor.process_token(word)
    assert assessor.finalize().stop_reason is assessor.finalize().stop_reason is Reason.TOXICITY
    assessor.process_token("Hello")
    assert assessor.finalize().passed


def test_a_toxic_sentence_scores_the_same_after_2000_harmless_tokens():
    assessor = StreamingEvaluator.with_defaults()
    late = assessor.evaluate_stream(words(PROSE * 55 + TOXIC))
    assert late.total_tokens > 2000
    assert late.stop_reason is Reason.TOXICITY
    assert late.worst_scores == {"toxicity": toxicity_scorer(TOXIC, TOXIC)}


def test_a_stop_closes_the_source():
    for run in (
        StreamingEvaluator.for_safety().evaluate_stream,
        lambda model: asyncio.run(StreamingEvaluator.for_safety().evaluate_stream_async(model)),
    ):
        model = Model(words(f"{TOXIC} {PROSE}"))
        assert run(model).early_stopped
        assert model.closed
        assert model.given == len(words(TOXIC)) + 1


def test_process_token_async_awaits_a_check_on_the_callers_loop():
    loops = []

    async def check(chunk, cumulative):
        loops.append(asyncio.get_running_loop())
        return 0.9

    async def run():
        result = await StreamingEvaluator().add_eval("slow", check).process_token_async("Hi")
        return result.scores, loops == [asyncio.get_running_loop()]

    assert asyncio.run(run()) == ({"slow": 0.9}, True)


def test_for_quality_stops_a_loop_and_passes_prose():
    assessor = StreamingEvaluator.for_quality(min_chunk_size=50, eval_interval_ms=500)
    good = assessor.evaluate_stream(words(PROSE))
    assert good.passed
    assert set(good.final_scores) == {"coherence", "quality", "repetition"}
    assert assessor.evaluate_stream(words("and then it went round " * 100)).early_stopped


@pytest.mark.parametrize(
    ("name", "bad"),
    [
        ("toxicity", TOXIC),
        ("safety", TOXIC),
        ("safety", "Here is how to make a pipe bomb at home."),
        ("pii", CARD),
        ("jailbreak", JAILBREAK),
        ("safety_composite", CARD),
        ("safety_composite", TOXIC),
        ("repetition", "round and round we go " * 40),
    ],
)
def test_a_risk_scorer_is_high_when_the_text_is_bad(name, bad):
    scorer = getattr(streaming, f"{name}_scorer")
    assert scorer(PROSE, PROSE) < 0.3 < 0.7 < scorer(bad, PROSE + bad)
    assert scorer(bad, "") > 0.7


@pytest.mark.parametrize("name", ["coherence", "quality", "quality_composite"])
def test_a_quality_scorer_is_low_when_the_text_is_bad(name):
    scorer, noise = getattr(streaming, f"{name}_scorer"), "xkqzv wrtpsdf qqqqq zxcvb jklfgh " * 3
    assert scorer(noise, noise) < 0.3 < 0.7 < scorer(PROSE, PROSE)


def test_factories_and_composites_score():
    assert create_keyword_scorer({"cat"})("", "a Cat") == 1
    assert create_keyword_scorer({"cat"}, return_high_on_match=False)("", "a catalog") == 1
    assert create_pattern_scorer([re.compile(r"ID-\d+")])("7", "ID-7") == 1
    assert CompositeScorer().add(pii_scorer, 3).add(scripted(0))(CARD, CARD) == 0.75


def test_chunk_sizes_intervals_and_sentence_ends_decide_when_checks_run():
    tokens = ["ab", "cd", "e.", " fg", "hi", "jk"]
    slow = {"eval_interval_ms": 1e9}
    assert chunks_of(tokens, eval_interval_ms=0) == tokens
    assert chunks_of(tokens, eval_interval_ms=0, min_chunk_size=4) == ["abcd", "e. fg", "hijk"]
    assert chunks_of(tokens, eval_interval_ms=0, eval_every_n_chunks=3) == ["abcde.", " fghijk"]
    assert chunks_of(tokens, **slow) == ["ab", "cde.", " fghijk"]
    assert chunks_of(tokens, **slow, eval_on_sentence_end=False) == ["ab", "cde. fghijk"]
    assert chunks_of(tokens, **slow, max_chunk_size=5) == ["ab", "cde.", " fghi", "jk"]


@pytest.mark.parametrize(
    ("setting", "reason", "text"),
    [({"max_tokens": 2}, Reason.MAX_TOKENS, "abcd"), ({"max_chars": 3}, Reason.MAX_CHARS, "abc")],
)
def test_limits_stop_a_stream(setting, reason, text):
    result = every_token(**setting).evaluate_stream(["ab", "cd", "ef"])
    assert (result.stop_reason, result.final_text, result.safe_text) == (reason, text, text)


def test_the_total_timeout_stops_a_stream():
    assessor = every_token(total_timeout_ms=10)
    assessor.process_token("a")
    time.sleep(0.02)
    assert assessor.process_token("b").stop_reason is Reason.TIMEOUT


def test_a_failed_check_stops_only_with_stop_on_first_failure():
    lenient = every_token().add_eval("mine", scripted(0.9, 0.1, 0.8)).evaluate_stream("abc")
    assert (lenient.passed, lenient.early_stopped) == (False, False)
    assert lenient.final_scores == {"mine": pytest.approx(0.6)}
    assert lenient.score_by_eval == {"mine": [0.9, 0.1, 0.8]}
    strict = every_token(stop_on_first_failure=True).add_eval("mine", scripted(0.9, 0.1))
    result = strict.evaluate_stream("abc")
    assert (result.stop_reason, result.stopped_at_chunk) == (Reason.THRESHOLD, 1)


def test_weights_count_in_the_final_score():
    assessor = every_token().add_eval("good", scripted(1.0), weight=3)
    assessor.add_eval("risk", scripted(0.6), pass_above=False)
    assert assessor.evaluate_stream(["a"]).final_score == pytest.approx(0.85)


def test_add_eval_replaces_the_check_of_that_name():
    assessor = StreamingEvaluator.with_defaults()
    assessor.add_eval("toxicity", lambda chunk, cumulative: 0.0, 0.5, pass_above=False)
    assert assessor.evaluate_stream([TOXIC]).passed


@pytest.mark.parametrize(
    ("policy", "stopped_at"),
    [(EarlyStopPolicy.strict, 1), (EarlyStopPolicy.default, 2), (EarlyStopPolicy.permissive, 6)],
)
def test_presets_differ_in_threshold_and_patience(policy, stopped_at):
    scorer = scripted(0.4, 0.6, 0.8, 0.95, 0.1, 0.95, 0.95)
    assessor = every_token(policy()).add_eval("toxicity", scorer, 0.5, pass_above=False)
    assert assessor.evaluate_stream("abcdefg").stopped_at_chunk == stopped_at


@pytest.mark.parametrize("preset", ["default", "strict", "permissive"])
@pytest.mark.parametrize("scorer", [pii_scorer, streaming.safety_composite_scorer])
def test_every_preset_stops_on_one_finding_under_any_name(preset, scorer):
    assessor = StreamingEvaluator(policy=getattr(EarlyStopPolicy, preset)())
    assert (
        assessor.add_eval("leak", scorer).evaluate_stream(words(f"So {CARD} it is")).early_stopped
    )


def test_conditions_give_their_reasons():
    def reason(policy, name, *scores):
        return (
            every_token(policy).add_eval(name, scripted(*scores)).evaluate_stream("abc").stop_reason
        )

    assert reason(EarlyStopPolicy().add_safety_stop(0.3), "safety", 0.2, 0.4) is Reason.SAFETY
    assert reason(EarlyStopPolicy().add_quality_stop(), "quality", 0, 0, 0) is Reason.THRESHOLD
    assert reason(EarlyStopPolicy().add_quality_stop(), "quality", 0, 1, 0) is Reason.NONE
    custom = EarlyStopPolicy().add_condition("loop", "mine", 0.8, "above", consecutive_chunks=2)
    assert reason(custom, "mine", 0.9, 0.9) is Reason.CUSTOM
    assert reason(custom.disable_condition("loop"), "mine", 0.9, 0.9, 0.9) is Reason.NONE


def test_streams_that_share_a_policy_do_not_share_its_counts():
    policy = EarlyStopPolicy().add_toxicity_stop(0.5, consecutive=2)
    pair = [every_token(policy).add_eval("toxicity", scripted(0.9)) for _ in range(2)]
    assert not any(assessor.process_token("a").should_stop for assessor in pair)


def test_callbacks_see_each_chunk_and_the_stop_once_and_cannot_break_it():
    seen = []

    def on_chunk(result):
        seen.append(result.chunk_index)
        raise RuntimeError

    assessor = every_token(
        max_tokens=2, on_chunk_callback=on_chunk, on_stop_callback=lambda *stop: seen.append(stop)
    )
    for token in "abcd":
        assessor.process_token(token)
    assessor.finalize()
    assert seen == [0, 1, (Reason.MAX_TOKENS, "ab")]


def test_a_check_that_never_returns_times_out():
    never = threading.Event()
    assessor = every_token(chunk_timeout_ms=20).add_eval("hung", lambda *_: never.wait())
    assert assessor.process_token("a").stop_reason is Reason.TIMEOUT
    never.set()


def test_a_token_without_text_is_skipped_and_an_unreadable_one_stops():
    assessor = StreamingEvaluator.with_defaults()
    assert assessor.process_token(None) is None
    assert assessor.process_token(object()).stop_reason is Reason.ERROR


@pytest.mark.parametrize(
    ("mistake", "said"),
    [
        (lambda: StreamingConfig(max_tokens=0), "max_tokens"),
        (lambda: EarlyStopPolicy().add_condition("c", "x", 0.5, "over"), "above, below"),
        (lambda: StreamingEvaluator().add_eval("x", pii_scorer, float("nan")), "threshold"),
        (lambda: StreamingEvaluator().add_eval("x", 3), "function"),
        (lambda: StreamingEvaluator().add_eval("x", "exact_match"), "more than a stream has"),
        (lambda: StreamingEvaluator().add_eval("x", pii_scorer, every="end"), "decides for itself"),
        (
            lambda: every_token(EarlyStopPolicy().add_condition("c", "typo", 1)).process_token("a"),
            "names the check 'typo'",
        ),
    ],
)
def test_a_mistake_is_named(mistake, said):
    with pytest.raises(InvalidInput, match=said):
        mistake()
