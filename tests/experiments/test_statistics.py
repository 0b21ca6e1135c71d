import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from otel_evals.experiments.statistics import agreement, holm, mean_interval, paired_difference

SIZES = st.integers(3, 400)
SEEDS = st.integers(0, 10**6).map(random.Random)


@given(SIZES, SEEDS)
def test_a_mean_and_a_difference_agree_with_scipy(count, chance):
    a = [chance.gauss(5, 2) for _ in range(count)]
    b = [value + chance.gauss(0.2, 1) for value in a]
    assert mean_interval(a)[1:] == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    theirs = stats.ttest_rel(b, a)
    ours = paired_difference(a, b)
    assert ours[1:] == pytest.approx((*theirs.confidence_interval(), theirs.pvalue), abs=1e-9)


@given(SIZES, SEEDS)
def test_yes_or_no_scores_agree_with_scipy(count, chance):
    a, b = ([float(chance.random() < share) for _ in range(count)] for share in (0.8, 0.7))
    wilson = stats.binomtest(int(sum(a)), count).proportion_ci(method="wilson")
    assert mean_interval(a)[1:] == pytest.approx(wilson, abs=1e-9)
    changes = [y - x for x, y in zip(a, b, strict=True) if x != y]
    exact = stats.binomtest(changes.count(1), len(changes)).pvalue if changes else 1
    assert paired_difference(a, b).p_value == pytest.approx(exact)


DRAWS = {
    "yes or no": lambda chance, ease: float(chance.random() < ease),
    "five steps": lambda chance, ease: sum(chance.random() < ease for _ in range(4)) / 4,
    "skewed": lambda chance, ease: ease * chance.expovariate(1),
}


@pytest.mark.parametrize("kind", DRAWS)
@pytest.mark.parametrize(("items", "repetitions"), [(5, 1), (10, 3), (40, 1)])
def test_two_runs_of_one_task_are_seldom_called_different(kind, items, repetitions):
    chance, draw, trials = random.Random(1), DRAWS[kind], 600

    def run(eases):
        return [sum(draw(chance, e) for _ in range(repetitions)) / repetitions for e in eases]

    def is_called_different():
        eases = [chance.random() for _ in range(items)]
        three_scores = [paired_difference(run(eases), run(eases)).p_value for _ in range(3)]
        return min(holm(three_scores)) < 0.05

    assert sum(is_called_different() for _ in range(trials)) / trials <= 0.065


def test_repetitions_do_not_make_an_interval_overconfident():
    chance, covered = random.Random(2), 0
    for _ in range(1000):
        eases = [chance.betavariate(0.6, 0.4) for _ in range(15)]
        means = [sum(chance.random() < ease for _ in range(10)) / 10 for ease in eases]
        _, low, high = mean_interval(means, trials=150)
        covered += low <= 0.6 <= high
    assert covered >= 930


def test_small_cases_by_hand():
    assert mean_interval([]) == (None, None, None)
    assert mean_interval([0.7]) == (0.7, None, None)
    assert holm([0.01, None, 0.04, 0.03]) == pytest.approx([0.03, None, 0.06, 0.06])
    pairs = [(1, 1)] * 20 + [(1, 0)] * 5 + [(0, 1)] * 10 + [(0, 0)] * 15
    assert agreement(pairs) == pytest.approx((50, 0.7, 0.4))
