import json
from dataclasses import dataclass

import pytest

from otel_evals.errors import InvalidInput
from otel_evals.evaluators import BaseEvaluator, EvalFn, Runner, Sample
from tests.evaluators.running import has_failed, item, score, span


def given_to(signature, sample, own=None, run=None):
    """The arguments that a function with this signature gets, or else its score."""
    seen, scope = [], {}
    exec(f"def probe({signature}): return seen.append(locals()) or 1", {"seen": seen}, scope)
    made = score(EvalFn(scope["probe"], score_fn_kwargs_mapping=own), sample, run)
    return tuple(seen[0].values()) if seen else made


@dataclass
class Answer:
    answer: str
    confidence: float


@pytest.mark.parametrize(
    "sample",
    [
        item("A", inputs={"question": "Q"}),
        item({"answer": "A"}, inputs={"q": "Q"}),
        item({"summary": "A"}, inputs={"input": "Q"}),
        item({"answer": "A", "sources": ["s"]}, inputs={"question": "Q", "lang": "en"}),
        item(Answer("A", 0.5), inputs={"messages": [{"role": "user", "content": "Q"}]}),
        span(input="Q", output="A"),
        span(kind="task", input='{"question": "Q", "k": 3}', output="A"),
        Sample.of_stream("A", input="Q"),
    ],
)
@pytest.mark.parametrize("signature", ["question: str, output: str", "prompt, response"])
def test_the_common_case_needs_no_mapping(signature, sample):
    assert given_to(signature, sample) == ("Q", "A")


def test_the_evaluators_mapping_wins_over_the_runs_and_that_over_the_defaults():
    sample = item({"answer": "default", "a": "own", "b": "run"})
    assert given_to("response", sample) == ("default",)
    assert given_to("response", sample, run={"response": "b"}) == ("run",)
    assert given_to("response", sample, {"response": "a"}, {"response": "b"}) == ("own",)


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("lang", "en"),
        ("metadata.lang", "en"),
        ("outputs.hits.0.id", "d1"),
        ("hits.-1.id", "d2"),
        ("expected_outputs.answer", "right"),
        (lambda x: x["inputs"]["question"], "a question"),
        (lambda x: x.extras["context"], "ctx"),
        ({"l": "lang"}, {"l": "en"}),
    ],
)
def test_a_mapping_takes_keys_paths_and_functions(source, value):
    output = {"answer": "said", "hits": [{"id": "d1"}, {"id": "d2"}]}
    sample = item(output, "right", metadata={"lang": "en"}, extras={"context": "ctx"})
    assert given_to("thing", sample, {"thing": source}) == (value,)


def test_a_path_reaches_span_attributes_whose_names_hold_dots():
    sample = span(attributes=json.dumps({"app.tier": "gold"}))
    assert given_to("tier", sample, {"tier": "attributes.app.tier"}) == ("gold",)


def test_the_expected_answer_never_stands_in_for_the_output():
    sample = item({"a": 1, "b": 2}, "right")
    assert has_failed(given_to("answer: str", sample))
    assert has_failed(given_to("output: str", sample, {"output": "answer"}))
    rag = item({"response": "said", "context": "found", "question": "Q"}, "right")
    assert given_to("question, answer, context", rag)[1] == "said"
    both = item({"answer": "said"}, "right")
    assert given_to("output, expected", both) == ("said", "right")
    assert given_to("output, expected", both, {"expected": "answer"}) == ("said", "right")


def test_a_parameter_that_cannot_be_filled_lists_what_is_there():
    failure = given_to("rubric", item({"answer": "x"}, metadata={"lang": "en"}))
    for told in ("needs 'rubric'", "'answer'", "'question'", "'lang'", "score_fn_kwargs_mapping"):
        assert has_failed(failure, told)


def test_a_misspelt_mapping_fails_even_for_an_optional_parameter():
    assert has_failed(given_to("output='x'", item({"answer": "a"}), {"output": "anwser"}), "anwser")


def test_a_mapping_that_raises_says_so():
    assert has_failed(given_to("x", item(), {"x": lambda s: s["inputs"]["no"]}), "KeyError")


def test_two_candidates_are_not_guessed_between():
    failure = given_to("output: str", item({"answer": "a", "response": "b"}))
    assert has_failed(failure, "outputs.response or outputs.answer")


def test_empty_and_false_outputs_are_scored():
    assert given_to("output: str", item("")) == ("",)
    assert given_to("output, expected", item({"answer": 0}, {"answer": False})) == (0, False)


def test_a_dict_annotation_asks_for_the_whole_output():
    output = {"answer": "a", "n": 1}
    assert given_to("output: dict", item(output)) == (output,)
    assert given_to("output: dict", span(output=json.dumps(output))) == (output,)


def test_a_span_with_nothing_recorded_is_skipped():
    assert given_to("output", span()).status == "skipped"
    assert given_to("context", span(output="A")).status == "skipped"


def test_documents_come_from_the_task_before_the_dataset():
    retriever = {"documents": [{"id": "1", "content": "found"}]}
    stored = {"extras": {"context": "stored"}}
    assert given_to("context: str", item(**stored)) == ("stored",)
    assert given_to("context: str", item(spans=[retriever], **stored)) == ("found",)
    assert given_to("retrieved_documents", item(spans=[retriever])) == (["found"],)


def test_a_session_is_its_turns():
    turns = [{"input": '{"question": "Hi"}', "output": "Hello"}, {"input": "Bye", "output": None}]
    said = given_to("conversation: str", Sample.of_session({}, turns))
    assert said == ("user: Hi\n\nassistant: Hello\n\nuser: Bye",)


def test_a_stream_scorer_runs_on_a_whole_answer_too():
    assert given_to("chunk, cumulative", Sample.of_stream("ab", "b")) == ("b", "ab")
    assert given_to("chunk, cumulative", item("ab")) == ("ab", "ab")


def test_a_task_result_evaluator_runs_on_a_span():
    class Echoes(BaseEvaluator):
        def evaluate(self, result):
            return result.output == result.dataset_row["input"]

    assert score(Echoes(), span(input="same", output="same")).passed


def test_spans_are_collected_only_for_evaluators_that_ask():
    assert not Runner([lambda output, expected: 1]).needs_spans
    assert Runner([lambda spans: 1]).needs_spans


@pytest.mark.parametrize("mapping", [{"output": 3}, {"output": ""}, ["output"]])
def test_a_bad_mapping_is_refused_at_once(mapping):
    with pytest.raises(InvalidInput, match="score_fn_kwargs_mapping"):
        EvalFn(len, score_fn_kwargs_mapping=mapping)


def test_code_that_takes_the_answer_for_its_dict_is_told_how_to_get_that():
    def whole(output: dict):
        return output["answer"] == "Yes."

    sample = item({"answer": "Yes."})
    for mistaken in (lambda output: output["answer"], lambda output: output.get("answer")):
        assert has_failed(score(mistaken, sample), "annotate the parameter `dict`")
    assert score(whole, sample).passed
