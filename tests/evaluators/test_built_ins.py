import itertools
import json
import re

import numpy as np
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

from otel_evals.evaluators import (
    Contains,
    CostBudget,
    ExactMatch,
    ExpectedToolCalls,
    FuzzyMatch,
    JSONSchema,
    LatencyBudget,
    Length,
    NumericCloseness,
    RegexMatch,
    RegexSearch,
    RetrievalPrecision,
    RetrievalRecall,
    Sentiment,
    TokenF1,
    ValidJSON,
    patterns,
)
from tests.evaluators.running import has_failed, item, score, span


class Person(pydantic.BaseModel):
    name: str


ANSWER_SCHEMA = {"type": "object", "required": ["answer"]}


@pytest.mark.parametrize(
    ("evaluator", "output", "expected", "value"),
    [
        (RegexSearch(r"\d+"), "room 12", None, 1),
        (RegexSearch(r"\d+"), "", None, 0),
        (RegexSearch(r"\d+", negate=True), "none", None, 1),
        (RegexSearch(re.compile(r"^\w$", re.A | re.M)), "x é\né", None, 0),
        (RegexSearch("^b", re.M | re.I), "a\nB", None, 1),
        (RegexMatch(r"\d+"), "room 12", None, 0),
        (RegexMatch("ROOM", ignore_case=True), "room 12", None, 1),
        (ExactMatch(), " Paris\n", "Paris", 1),
        (ExactMatch(strip=False), " Paris", "Paris", 0),
        (ExactMatch(), "paris", "Paris", 0),
        (ExactMatch(ignore_case=True), "STRASSE", "Straße", 1),
        (ExactMatch(), "cafe\u0301\r\nx", "café\nx", 1),
        (ExactMatch(), 4, "4", 1),
        (ExactMatch(), np.int64(4), 4.0, 1),
        (ExactMatch(), 123, "00123", 0),
        (ExactMatch(), "1.0", "1", 0),
        (ExactMatch(), True, 1, 0),
        (ExactMatch(), '{"b": 2, "a": 1}', {"a": 1, "b": 2}, 1),
        (ExactMatch(), {"a": 1, "b": 3}, {"a": 1, "b": 2}, 0),
        (ExactMatch(), {"answer": "x", "city": "Rome"}, {"answer": "x", "city": "Oslo"}, 0),
        (ExactMatch(), {"answer": "x", "confidence": 1}, {"answer": "x"}, 1),
        (ExactMatch(), {"answer": "x", "city": "Oslo"}, {"city": "Oslo"}, 1),
        (Contains(), "It is Paris.", "Paris", 1),
        (Contains(), "It is 42.", 42, 1),
        (Contains(["a", "z"]), "abc", None, 0),
        (Contains(["A", "z"], match="any", ignore_case=True), "abc", None, 1),
        (Contains("sorry", negate=True), "sorry", None, 0),
        (FuzzyMatch(), "Colour", "color", 5 / 6),
        (FuzzyMatch(), "", "color", 0),
        (FuzzyMatch(), "NYC", ["New York", "nyc"], 1),
        (TokenF1(), "The Eiffel Tower!", "eiffel tower", 1),
        (TokenF1(), "in Paris France", "Paris", 0.5),
        (TokenF1(), "1,000 in the U.S.", "1000 in US", 1),
        (TokenF1(), "-5", "5", 0),
        (TokenF1(), "A", "The", 0),
        (TokenF1(), "", "x", 0),
        (TokenF1(), "北京市", "北京", 0.8),
        (NumericCloseness(), "6 × 7 = 42.", 42, 1),
        (NumericCloseness(pick="first"), "42, since 6 × 7", 42, 1),
        (NumericCloseness(), "-$1,234.50", -1234.5, 1),
        (NumericCloseness(), "pages 3-5", 5, 1),
        (NumericCloseness(), "3/4", ".75", 1),
        (NumericCloseness(), 1e-7, "0.0000001", 1),
        (NumericCloseness(), 0.1 + 0.2, 0.3, 1),
        (NumericCloseness(), "12345678901", 12345678902, 0),
        (NumericCloseness(), "44 g of CO2", 44, 1),
        (NumericCloseness(), "5 per GPT4o21", 5, 1),
        (NumericCloseness(abs_tol=0.1), 1.1, 1, 1),
        (NumericCloseness(rel_tol="1e-2"), 102, 100, 0),
        (NumericCloseness(), "no idea", 0, 0),
        (ValidJSON(), '{"a": [1]}', None, 1),
        (ValidJSON(), "{'a': 1}", None, 0),
        (ValidJSON(), "NaN", None, 0),
        (ValidJSON(), "", None, 0),
        (ValidJSON(), {"answer": "{oops", "ms": 3}, None, 0),
        (ValidJSON(), "```json\n{}\n```", None, 0),
        (ValidJSON(allow_fence=True), "```json\n{}\n```", None, 1),
        (JSONSchema(Person), '{"name": "x"}', None, 1),
        (JSONSchema(Person), {"name": "x"}, None, 1),
        (JSONSchema(Person), {"answer": '{"name": 1}'}, None, 0),
        (JSONSchema(ANSWER_SCHEMA), {"answer": "Paris"}, None, 1),
        (JSONSchema({"format": "date"}), '"2027-02-30"', None, 0),
        (Length(max_length=3), "abc", None, 1),
        (Length(1, 2, unit="words"), "a b c", None, 0),
        (Length(), "abc", None, 3),
    ],
)
def test_an_output_scores_as_documented(evaluator, output, expected, value):
    assert score(evaluator, item(output, expected)).value == pytest.approx(value)


@pytest.mark.parametrize(
    ("evaluator", "output", "expected"),
    [
        (ExactMatch(), "x", None),
        (ExactMatch(), None, {"answer": None}),
        (Contains(), "x", ""),
        (TokenF1(), "x", []),
        (NumericCloseness(), "1", "unknown"),
        (NumericCloseness(), [1, 2], 2),
        (FuzzyMatch(), "x" * 200_001, "x"),
        (ValidJSON(), None, None),
        (CostBudget(1), "x", None),
        (ExpectedToolCalls([]), "x", None),
    ],
    ids=lambda value: repr(value)[:20] if not hasattr(value, "name") else value.name,
)
def test_what_cannot_be_compared_fails(evaluator, output, expected):
    assert has_failed(score(evaluator, item(output, expected)))


def test_a_models_json_answer_is_checked_as_it_stands():
    answer = span(output='{"answer": "Paris"}')
    assert score(ValidJSON(), answer).passed
    assert score(JSONSchema(ANSWER_SCHEMA), answer).passed


def test_a_schema_fault_names_its_place():
    assert JSONSchema(Person).score('{"name": 1}').reasoning.startswith("$.name: 1 is not")


def test_a_schema_at_a_url_is_not_fetched(tmp_path):
    (file := tmp_path / "schema.json").write_text("{}")
    assert has_failed(score(JSONSchema({"$ref": file.as_uri()}), item("{}")), "Unresolvable")


def test_a_pattern_that_backtracks_without_end_fails(monkeypatch):
    monkeypatch.setattr(patterns, "_TIMEOUT_S", 0.05)
    assert has_failed(score(RegexSearch(r"(a|aa)+$"), item("a" * 100 + "!")), "Timeout")


def test_budgets_include_their_ends_and_an_unknown_cost_is_no_pass():
    assert score(LatencyBudget(100), span(duration_ms=100.0)).passed is True
    assert score(LatencyBudget(100), item(duration_ms=100.5)).passed is False
    spans = [{"cost_usd": 0.1}, {"cost_usd": None}, {"cost_usd": 0.2}]
    assert score(CostBudget(0.3), item(spans=spans)).passed is True
    assert score(CostBudget(0.29), item(spans=spans)).passed is False
    assert score(CostBudget(1), span()).status == "skipped"


OSLO = {"name": "weather", "arguments": {"city": "Oslo"}}
CALLS = [
    {"type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}},
    {"type": "tool_use", "name": "weather", "input": {"city": "Rome", "days": 2}},
    {"name": "send"},
]


@pytest.mark.parametrize(
    ("expected", "options", "reasoning"),
    [
        (["send", "weather", OSLO], {}, None),
        (["weather", "send"], {}, "Not expected: weather."),
        ([OSLO, OSLO, "send"], {}, "Called with other arguments: weather."),
        (["search"], {"allow_extra": True}, "Not called: search."),
        ([OSLO, OSLO, "send"], {"arguments": "ignore"}, None),
        ([OSLO, "send"], {"allow_extra": True, "ordered": True}, None),
        (
            ["send", OSLO],
            {"allow_extra": True, "ordered": True},
            "Called in another order: weather, weather, send.",
        ),
        (
            [{"name": "weather", "args": {"days": 2}}],
            {"arguments": "subset", "allow_extra": True},
            None,
        ),
    ],
)
def test_tool_calls(expected, options, reasoning):
    fixed = score(ExpectedToolCalls(expected, **options), span(tool_calls=json.dumps(CALLS)))
    sample = item({"tool_calls": CALLS}, {"expected_tool_calls": json.dumps(expected)})
    for made in (fixed, score(ExpectedToolCalls(**options), sample)):
        assert (made.passed, made.reasoning) == (reasoning is None, reasoning)


def test_a_span_that_called_no_tool_is_scored():
    assert score(ExpectedToolCalls([]), span()).passed is True
    assert score(ExpectedToolCalls(["search"]), span()).passed is False


CALL = st.dictionaries(st.sampled_from("xy"), st.integers(0, 1))


@given(st.lists(CALL, max_size=4), st.lists(CALL, max_size=4))
def test_tool_calls_pass_exactly_if_some_pairing_fits(made, wanted):
    fits = any(
        all(want.items() <= call.items() for want, call in zip(wanted, order, strict=True))
        for order in itertools.permutations(made, len(wanted))
    )
    calls = [[{"name": "t", "arguments": each} for each in side] for side in (made, wanted)]
    assert ExpectedToolCalls(arguments="subset", allow_extra=True).score(*calls).passed is fits


@pytest.mark.parametrize(
    ("retrieved", "relevant", "k", "values"),
    [
        (["a", "b", "c", "d"], ["a", "z"], None, (0.25, 0.5)),
        (["x", "a"], ["a"], 1, (0, 0)),
        (["a", "a", "b"], ["a"], None, (0.5, 1)),
        ([{"id": 1, "content": "one"}, {"id": 2, "content": "two"}], ["1", "two"], None, (1, 1)),
        ([{"id": 1, "content": "same"}], [{"id": 2, "content": "same"}], None, (0, 0)),
        ([7, 8], '["7"]', None, (0.5, 1)),
        ([], ["a"], None, (0, 0)),
        (["a"], [], None, (0, None)),
    ],
)
def test_retrieval(retrieved, relevant, k, values):
    sample = item({"answer": "x", "documents": retrieved}, {"relevant_documents": relevant})
    assert tuple(score(e(k), sample).value for e in (RetrievalPrecision, RetrievalRecall)) == values


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("This is a wonderful, helpful answer!", "positive"),
        ("I don't like it at all.", "negative"),
        ("The train leaves at noon.", "neutral"),
        ("", "neutral"),
    ],
)
def test_sentiment_of_short_text_is_vaders(text, label):
    sentiment, confidence = Sentiment().score(text=text.replace("'", "’"))
    assert (sentiment.name, sentiment.label, confidence.name) == (
        "sentiment",
        label,
        "sentiment_prob",
    )
    assert sentiment.value == SentimentIntensityAnalyzer().polarity_scores(text)["compound"]
    assert 0.5 <= confidence.value <= 1


def test_sentiment_reads_all_of_a_long_text():
    text = "The train leaves at noon. " * 4000 + "What a horrible day."
    assert Sentiment().score(text)[0].label == "negative"


@given(st.text(), st.text())
def test_text_measures_lie_from_zero_to_one_and_are_one_for_equal_texts(first, second):
    for evaluator in (ExactMatch(), FuzzyMatch(), TokenF1()):
        assert evaluator.score(first, first).value == 1
        assert (
            0 <= evaluator.score(first, second).value == evaluator.score(second, first).value <= 1
        )


@given(st.integers() | st.floats(allow_nan=False, allow_infinity=False))
def test_a_number_is_found_however_python_prints_it(number):
    assert NumericCloseness().score(f"The result is {number:,}.", number).passed
