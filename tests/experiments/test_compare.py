import random
from xml.etree import ElementTree

import pytest
from scipy import stats

import otel_evals as oe
from otel_evals.evaluators import EvalFn, Length


def quality(output):
    return output


BOTH = [quality, EvalFn(quality, score_name="harm", higher_is_better=False)]


def evaluate(dataset, task, evaluators=(quality,), **options):
    return oe.evaluate(dataset, task, evaluators, quiet=True, **options)


def test_items_are_paired_and_repetitions_clustered(numbers):
    dataset, chance = numbers(20), random.Random(3)
    a = evaluate(dataset, lambda n: n + chance.random(), BOTH, repetitions=3)
    b = evaluate(dataset, lambda n: n + chance.random() + 0.3, BOTH, repetitions=2)
    before, after = (
        run.df().groupby("item_id")["scores.quality"].mean().sort_index() for run in (a, b)
    )
    theirs, comparison = stats.ttest_rel(after, before), oe.compare(a, b)
    ours, harm = comparison["quality"], comparison["harm"]
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval())
    assert (ours.raw_p_value, ours.p_value) == pytest.approx((theirs.pvalue, 2 * theirs.pvalue))
    assert (ours.count, ours.wins, ours.losses) == (20, sum(after > before), sum(after < before))
    assert (ours.verdict, harm.verdict, harm.losses) == ("better", "worse", ours.wins)
    assert harm.worse_items[0].item_id == (after - before).idxmax()
    assert (comparison.regressions, comparison.notes) == ([harm], [])
    assert [gate.passed for gate in b.check(baseline=a).gates] == [True, True, False]


def test_an_item_that_now_fails_is_listed_and_fails_the_gate(numbers):
    dataset = numbers(4)
    a, b = evaluate(dataset, lambda n: 1.0), evaluate(dataset, lambda n: n / n)
    score = oe.compare(a, b)["quality"]
    assert (score.count, score.newly_failed, score.verdict) == (3, 1, "no clear difference")
    assert [(item.item_id, item.b) for item in score.worse_items] == [("item-0", None)]
    assert not b.check(baseline=a)
    assert b.check({"quality": 1}, baseline=a, max_failures=1)


def test_differences_in_the_datasets_and_evaluators_are_noted(numbers):
    dataset = numbers(4)
    a = evaluate(dataset, lambda n: n, [quality, Length(max_length=5)])
    kept = [{"inputs": {"n": n}, "expected_outputs": {"expected": n}} for n in (3, 2, 7)]
    dataset.insert(kept, replace=True)
    b = evaluate(dataset, lambda n: n, [*BOTH, Length(max_length=9)])
    comparison = oe.compare(a, b)
    assert (comparison.paired_items, comparison["quality"].ties) == (2, 2)
    for note in ("datasets differ", "only B has harm", "length has changed its options"):
        assert note in str(comparison)


def test_a_baseline_with_nothing_in_common_does_not_pass(numbers, dataset):
    dataset.insert([{"inputs": {"n": 50}}])
    verdict = evaluate(dataset, lambda n: n).check(baseline=evaluate(numbers(2), lambda n: n))
    assert "nothing was compared" in verdict.reason


def test_a_shared_name_compares_its_two_newest_runs(numbers):
    dataset = numbers(2)

    def costing(tokens):
        def task(n):
            with oe.span("ask", kind="llm", model="gpt-4o", input_tokens=tokens):
                return n

        return evaluate(dataset, task, name="nightly").experiment.id

    _, *newest = map(costing, (1, 100, 200))
    comparison = oe.compare("nightly", "nightly")
    assert [comparison.a.experiment.id, comparison.b.experiment.id] == newest
    assert comparison.cost_usd.mean_b == pytest.approx(2 * comparison.cost_usd.mean_a)
    assert comparison.latency_ms.count == 2


def test_bounds_hold_at_their_edge_and_an_unknown_score_fails(numbers):
    result = evaluate(numbers(3), lambda n: [0.7, 0.8, 0.9][n])
    assert result.check({"quality": 0.8}, fail_over={"quality": 0.8})
    assert not result.check({"quality": 0.8001})
    assert not result.check(fail_over={"quality": 0.7999})
    assert "Did you mean 'quality'" in result.check({"qualty": 0}).reason


def test_stored_text_stays_text_in_every_report(numbers):
    def task(n):
        raise ValueError("\x1b[2J <img src=x> | [link](y) [bold]\n# z")

    verdict = evaluate(numbers(1), task, name="a\x00<b>").check({"quality": 0.5})
    assert "\x1b" not in str(verdict)
    assert "[bold]" in str(verdict)
    assert r"&lt;img src=x&gt; \| \[link\](y) \[bold\] \# z |" in verdict.markdown()
    assert "<img" not in verdict._repr_html_()
    cases = ElementTree.fromstring(verdict.junit()).findall("testsuite/testcase[failure]")
    assert [case.get("name") for case in cases] == ["results", "quality >= 0.5"]
