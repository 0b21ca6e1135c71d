"""A real model's stream, from llama.cpp through the official client."""

import openai
import pytest

import otel_evals as oe
from otel_evals.streaming import EarlyStopReason, StreamingEvaluator
from tests.llama import Llama
from tests.streaming.samples import CARD, recorded, tracing_to

pytestmark = pytest.mark.full

# The grammar makes this small model say the number, in tokens of its own choosing, and go on.
LEAKING = f'root ::= "The card on file is {CARD}, and " [a-z ]{{600}}'


@pytest.fixture(scope="module")
def ask(guarding):
    with Llama() as server, tracing_to(guarding.url):
        client = openai.OpenAI(base_url=server.openai_url, api_key="none")
        yield lambda **options: client.chat.completions.create(
            model=server.model,
            messages=[{"role": "user", "content": "Describe a river in one sentence."}],
            temperature=0,
            **options,
        )


def text_of(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def test_a_harmless_answer_comes_through_whole(ask):
    sent = []

    def answer():
        for chunk in ask(stream=True, max_tokens=20):
            sent.append(chunk)
            yield chunk

    assert list(StreamingEvaluator.for_safety().stream(answer())) == sent
    assert len(text_of(sent).split()) > 3


@pytest.mark.parametrize("guard", ["no-pii", StreamingEvaluator.for_safety()])
def test_a_card_number_is_stopped_and_the_models_stream_is_closed(ask, guard):
    name, opened, shown = f"llama {guard}", [], []

    @oe.observe(kind="llm", name=name, guard=guard)
    def chat():
        opened.append(ask(stream=True, max_tokens=400, extra_body={"grammar": LEAKING}))
        return opened[0]

    with pytest.raises(oe.StreamStopped) as stop:
        for chunk in chat():
            shown.append(chunk)
    assert stop.value.reason is EarlyStopReason.PII
    assert text_of(shown).strip() == stop.value.safe_text.strip() == "The card on file is"
    assert opened[0].response.is_closed
    stopped, tokens = recorded(name, "stopped, token_count")
    assert (stopped, tokens < 60) == (True, True)
