"""Evaluators in a user's program, with a real collector: in experiments and in rules."""

import json

from tests.harness import run_script
from tests.mock_llm import KEY, Reply


def test_classes_functions_and_judges_share_an_experiment(llm, collector, tmp_path):
    source = """
        import json
        import otel_evals as oe
        from otel_evals.evaluators import (
            AnswerRelevance, BaseEvaluator, EvaluationResult, EvaluatorRegistry, RegexSearch,
            Score, Sentiment,
        )
        from otel_evals.evaluators.base import Evaluator
        from otel_evals.evaluators.custom_judge import CustomJudge, Message, OutputFieldTransform

        class Thanks(Evaluator):
            def score(self, output: str) -> Score:
                name = f"{self.score_name_prefix}thanks"
                return Score(name=name, evaluator_name=self.name, value=output.count("Thanks"))

        @EvaluatorRegistry.register("echoes")
        class Echoes(BaseEvaluator):
            @property
            def name(self):
                return "echoes"

            def evaluate(self, task_result):
                echoed = task_result.dataset_row["question"] in task_result.output["answer"]
                return EvaluationResult(score=float(echoed), passed=echoed, explanation="Checked.")

        def words(output: str) -> float:
            return len(output.split())

        tone = CustomJudge(
            model="anthropic/claude-haiku-4-5",
            prompt_template=[Message(role="user", content="Tone of {{ text }}?")],
            llm_response_fields={"tone": {"type": "string", "choices": ["warm", "cold"]}},
            output_fields={"warmth": {
                "type": "number",
                "transform": OutputFieldTransform("tone", {"warm": 0.9, "cold": 0.1}),
            }},
        )
        dataset = oe.Dataset.create(name="evaluators-everywhere")
        dataset.insert([oe.NewDatasetItem(inputs={"question": "Where is order 7?"})])
        result = oe.evaluate(
            dataset=dataset,
            task=lambda inputs, extras, metadata: {"answer": "Thanks, it ships today."},
            evaluators=[
                AnswerRelevance(model="openai/gpt-4o", credential="a-team", score_name_prefix="a"),
                Sentiment(), Thanks(score_name_prefix="b"), "echoes", words, tone,
                *(
                    RegexSearch(r"\\d", score_name_prefix=key, score_name="digit",
                                score_fn_kwargs_mapping={"output": key})
                    for key in ("question", "answer")
                ),
            ],
            score_fn_kwargs_mapping={
                "prompt": lambda x: x["inputs"]["question"], "response": "answer", "text": "answer",
            },
        )
        query = "select name, round(value, 1), cost_usd > 0 from scores where experiment_id = ?"
        print(json.dumps(oe.sql(query, [str(result.experiment.id)]).rows))
    """
    env = llm.env | {"OTEL_EVALS_URL": collector.url, "OTEL_EVALS_CREDENTIAL_A_TEAM": "team-key"}
    rows = json.loads(run_script(source, tmp_path, **env).stdout.splitlines()[-1])
    assert {name: value for name, value, _ in rows} == {
        "a_answer_relevance": 1,
        "sentiment": 0.4,
        "sentiment_prob": 0.7,
        "b_thanks": 1,
        "echoes": 0,
        "words": 4,
        "warmth": 0.9,
        "question_digit": 1,
        "answer_digit": 0,
    }
    assert {name for name, _, billed in rows if billed} == {"a_answer_relevance", "warmth"}
    assert {r.headers.get("authorization") for r in llm.requests} == {"Bearer team-key", None}


def test_a_rule_judges_an_apps_span_but_not_a_judges_own_call(llm, start_collector, tmp_path):
    judge = {"type": "conciseness", "model": "openai/gpt-4o"}
    rule = {"name": "all", "where": "kind = 'llm'", "evaluators": [judge]}
    collector = start_collector(json.dumps({"rules": [rule]}), **llm.env)
    llm.script(Reply(status=429), Reply(status=429))
    source = """
        import otel_evals as oe
        from otel_evals.evaluators import Evaluator, Runner, Sample

        oe.init()

        @oe.observe(kind="llm")
        def ask(prompt):
            return f"An answer to {prompt}"

        class OwnJudge(Evaluator):
            is_judge = True

            def score(self, output):
                return bool(ask("the judge"))

        Runner([OwnJudge()]).run([Sample.of_item({}, ask("the user"))])
        oe.wait_for_scores(timeout_s=120)
        query = "select output, value from spans left join scores using (span_id) order by 1"
        print(oe.sql(query).rows)
    """
    printed = run_script(source, tmp_path, OTEL_EVALS_URL=collector.url).stdout
    assert printed == "[('An answer to the judge', None), ('An answer to the user', 1.0)]\n"
    assert len(llm.requests) == 3
    assert KEY not in collector.log
