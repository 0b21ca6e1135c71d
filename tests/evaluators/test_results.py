import asyncio
import json
import sys
import threading
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_evals.errors import InvalidInput
from otel_evals.evaluators import (
    EvalFn,
    EvaluationResult,
    Evaluator,
    RegexSearch,
    Runner,
    Score,
    Sentiment,
    SkipEval,
)
from tests.evaluators.running import has_failed, item, score, scores


def returning(result, **options):
    def check(output):
        return result

    return EvalFn(check, **options)


@pytest.mark.parametrize(
    ("result", "read"),
    [
        (True, [("check", 1, None, True)]),
        (False, [("check", 0, None, False)]),
        (0, [("check", 0, None, None)]),
        (Decimal("0.5"), [("check", 0.5, None, None)]),
        (np.float32(0.25), [("check", 0.25, None, None)]),
        (np.int64(3), [("check", 3, None, None)]),
        (np.bool_(False), [("check", 0, None, False)]),
        ("good", [("check", None, "good", None)]),
        ((0.5, "half of it"), [("check", 0.5, None, None)]),
        ({"score": 0.5, "label": "so-so"}, [("check", 0.5, "so-so", None)]),
        ({"passed": np.bool_(True)}, [("check", 1, None, True)]),
        ({"passed": False, "details": "too long"}, [("check", 0, None, False)]),
        ({"a": 1.0, "reason": "Why."}, [("a", 1, None, None)]),
        ({"a": 1.0, "b": "x"}, [("a", 1, None, None), ("b", None, "x", None)]),
        (Score(name="mine", value=2), [("mine", 2, None, None)]),
        (EvaluationResult(score=0.2, passed=False), [("check", 0.2, None, False)]),
        ([0.1, True], [("check_1", 0.1, None, None), ("check_2", 1, None, True)]),
        (
            [Score(name="a", value=1), {"name": "b", "value": 0}],
            [("a", 1, None, None), ("b", 0, None, None)],
        ),
    ],
)
def test_each_form_of_result_becomes_scores(result, read):
    made = scores(returning(result))
    assert [(s.name, s.value, s.label, s.passed) for s in made] == read
    assert all(s.value is None or type(s.value) is float for s in made)


@pytest.mark.parametrize(
    "result",
    [
        float("nan"),
        float("inf"),
        np.float64("nan"),
        10**400,
        1j,
        object(),
        b"1",
        {"score": float("nan"), "passed": True},
        {"score": [1]},
        {"score": None},
        Score(value=float("nan"), label="x"),
        Score(value=0, status="failed", error_message="no luck"),
        EvaluationResult(score=0, error="no luck"),
        [Score(name="a", value=1), Score(name="a", value=0)],
    ],
    ids=lambda result: type(result).__name__,
)
def test_an_unusable_result_is_a_failure_and_never_a_zero(result):
    assert has_failed(score(returning(result)))


@pytest.mark.parametrize("error", [KeyError("k"), SystemExit(3), asyncio.CancelledError()])
def test_a_crash_fails_only_its_own_score(error):
    def crashes(output):
        raise error

    async def crashes_later(output):
        raise error

    [made] = Runner([crashes, crashes_later, returning(1)]).run([item()])
    assert [has_failed(s, type(error).__name__) for s in made[:2]] == [True, True]
    assert made[2].value == 1


def test_none_and_skip_eval_skip():
    def declines(output):
        raise SkipEval("not English")

    assert score(returning(None)).status == "skipped"
    skipped = score(declines)
    assert (skipped.status, skipped.value, skipped.reasoning) == ("skipped", None, "not English")


def test_a_call_that_hangs_times_out_and_the_others_are_scored():
    released = threading.Event()

    def blocks(output):
        return output == "fine" or released.wait()

    async def sleeps(output):
        return output == "fine" or await asyncio.sleep(600)

    made = Runner([blocks, sleeps], timeout_s=1).run([item("stuck"), item("fine")])
    released.set()
    assert all(has_failed(s, "timed out") for s in made[0])
    assert [s.value for s in made[1]] == [1, 1]


def test_async_evaluators_work_on_samples_together_and_inside_a_running_loop():
    everyone = asyncio.Barrier(5)

    async def meets(output):
        await everyone.wait()
        return len(output)

    async def main():
        return Runner([meets]).run([item("x" * size) for size in range(5)])

    assert [made[0].value for made in asyncio.run(main())] == [0, 1, 2, 3, 4]


def test_arun_uses_the_callers_loop():
    async def main():
        loop = asyncio.get_running_loop()

        async def same_loop(output):
            return asyncio.get_running_loop() is loop

        return await Runner([returning(2), same_loop]).arun([item()])

    assert [s.value for s in asyncio.run(main())[0]] == [2, 1]


class Inverse(Evaluator):
    def __init__(self):
        self.sizes = []

    def score_batch(self, output: list[str]):
        self.sizes.append(len(output))
        return np.array([1 / len(text) for text in output])


def test_a_batch_evaluator_is_called_once_for_many_samples():
    inverse = Inverse()
    made = Runner([inverse]).run([item("a"), item(None), item("ab")])
    assert [s[0].value for s in made] == [1, None, 0.5]
    assert inverse.sizes == [2]


def test_a_batch_that_crashes_fails_only_the_bad_sample():
    made = Runner([Inverse()]).run([item("a"), item(""), item("ab")])
    assert [s[0].status for s in made] == ["success", "failed", "success"]


def test_a_batch_of_the_wrong_length_is_not_spread_over_samples():
    made = Runner([EvalFn(lambda output: [1, 1, 1], batch=True)]).run([item(), item()])
    assert all(has_failed(s[0], "a result for each sample") for s in made)


def test_an_async_batch_function():
    async def sizes(output):
        return [len(output)] * len(output)

    assert [s[0].value for s in Runner([EvalFn(sizes, batch=True)]).run([item()] * 3)] == [3] * 3


@pytest.mark.parametrize("prefix", ["qa", "qa_"])
@pytest.mark.parametrize("name", ["tone", "qa_tone"])
def test_a_prefix_is_joined_once_by_one_underscore(prefix, name):
    assert score(returning(Score(name=name, value=1), score_name_prefix=prefix)).name == "qa_tone"


def test_another_evaluators_scores_take_the_identity_of_the_one_that_returns_them():
    def mood(output):
        return Sentiment().score(output)

    assert {s.evaluator_name for s in scores(mood)} == {"mood"}


def test_two_evaluators_with_one_score_name_are_refused():
    with pytest.raises(InvalidInput, match="both write the score 'regex_search'"):
        Runner([RegexSearch("a"), RegexSearch("b")])


def test_a_name_chosen_while_running_cannot_overwrite_another_score():
    [made] = Runner([RegexSearch("a"), returning({"regex_search": 0})]).run([item()])
    assert (made[0].name, made[0].value) == ("regex_search", 1)
    assert has_failed(made[1], "both write")


def test_a_lone_evaluator_is_refused_with_advice():
    with pytest.raises(InvalidInput, match="must be a list"):
        Runner("exact_match")


def test_a_score_says_which_evaluator_options_and_version_made_it():
    class Tuned(Evaluator):
        def __init__(self, limit, api_key=None, client=None):
            self.limit = limit

        def score(self, output):
            return len(output) < self.limit

    row = score(Tuned(5, api_key="hunter2", client=sys.stdout)).row()
    options = json.loads(row["evaluator_options"])
    assert (row["evaluator"], options["limit"], options["api_key"]) == ("tuned", 5, "<hidden>")
    assert row["evaluator_version"] not in (None, "unknown", score(returning(1)).evaluator_version)
    assert score(returning(1, version="2")).evaluator_version == "2"


def test_a_reason_beside_several_values_is_the_reasoning_of_each():
    made = scores(returning({"precision": 0.5, "recall": 1, "explanation": "One is stray."}))
    assert {s.name: s.reasoning for s in made} == dict.fromkeys(
        ["precision", "recall"], "One is stray."
    )


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["score", "name", "label", "passed", "metadata", "error", "x"]), inner
        )
    ),
    max_leaves=6,
)


@given(ANYTHING)
def test_whatever_is_returned_can_be_stored(result):
    rows = [s.row() for s in scores(returning(result))]
    assert len({row["name"] for row in rows}) == len(rows) > 0
    json.dumps(rows, allow_nan=False, ensure_ascii=False).encode()
    assert all(row["value"] is None for row in rows if row["status"] != "success")
