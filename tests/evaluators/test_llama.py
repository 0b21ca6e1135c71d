"""The protocol, against a real server. Its model is too small for the verdicts to count."""

import pytest

from otel_evals.evaluators import Conciseness, CustomJudge
from otel_evals.gateway import ChatModel, GatewayError
from tests.evaluators.running import has_failed
from tests.llama import Llama

pytestmark = [pytest.mark.full, pytest.mark.usefixtures("data_dir")]


@pytest.fixture(scope="module")
def options():
    with Llama() as server:
        yield {"base_url": server.openai_url, "temperature": 0, "max_tokens": 300}


@pytest.mark.parametrize("model", ["openai/smollm2", "llamacpp/smollm2"])
def test_the_server_enforces_each_type_of_field(options, model):
    judge = CustomJudge(
        model=model,
        prompt_template="Rate this review: {{ review }}",
        output_fields={
            "mood": {"type": "string", "choices": ["glad", "sad"]},
            "stars": {"type": "integer", "minimum": 1, "maximum": 5},
            "recommends": {"type": "boolean"},
        },
        **options,
    )
    mood, stars, recommends = judge.score(inputs={"review": "I love it!"})
    assert (mood.label in ("glad", "sad"), stars.value in range(1, 6)) == (True, True), mood.error
    assert recommends.passed is not None
    assert mood.input_tokens > mood.output_tokens > 0


def test_a_built_in_judge_gives_a_verdict_and_a_reason(options):
    made = Conciseness("llamacpp/smollm2", **options).score("Paris.")
    assert made.label in ("yes", "no"), made.error
    assert made.reasoning


def test_a_reply_cut_off_by_the_cap_fails(options):
    made = Conciseness("llamacpp/smollm2", **options | {"max_tokens": 3}).score("Paris.")
    assert has_failed(made, "CutOff")
    assert made.output_tokens == 3


def test_a_prompt_past_the_context_is_a_failure_and_no_outage(options):
    with pytest.raises(GatewayError, match="context") as refusal:
        ChatModel("llamacpp/m", **options).complete([{"role": "user", "content": "word " * 5000}])
    assert type(refusal.value) is GatewayError


def test_anthropics_protocol_is_understood(options):
    model = ChatModel("anthropic/smollm2", base_url=options["base_url"], extra_body={"top_k": 1})
    system = {"role": "system", "content": "Answer in one short sentence."}
    said = model.complete([system, {"role": "user", "content": "What is the capital of France?"}])
    assert "Paris" in said.text
    assert said.usage.input_tokens > 0
