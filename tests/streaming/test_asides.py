"""Reasoning, tool calls and whatever else a model writes beside its answer."""

import asyncio
import json

import pytest
from anthropic.types import RawContentBlockDeltaEvent
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion, ChatCompletionChunk

import otel_evals as oe
from otel_evals.streaming import EarlyStopReason as Reason
from otel_evals.streaming import StreamingConfig, StreamingEvaluator
from tests.mock_llm import Reply
from tests.streaming.samples import (
    CARD,
    PROSE,
    TOXIC,
    Model,
    guarded,
    recorded,
    scores_of,
    splits,
    tracing_to,
    words,
)
from tests.tracing import clients

SAFETY = StreamingEvaluator.for_safety()


@pytest.fixture(autouse=True, scope="module")
def tracing(guarding):
    with tracing_to(guarding.url):
        yield


def chunk(finish=None, index=0, **delta):
    choices = [{"index": index, "delta": delta, "finish_reason": finish}]
    return ChatCompletionChunk.construct(id="c", object="chat.completion.chunk", choices=choices)


def call(piece, index=0):
    return chunk(tool_calls=[{"index": index, "function": {"arguments": piece}}])


def block(**delta):
    return RawContentBlockDeltaEvent.construct(type="content_block_delta", index=0, delta=delta)


def event(kind, **fields):
    return {"type": f"response.{kind}", "output_index": 0, **fields}


FORMS = {
    "reasoning_content": lambda piece: chunk(reasoning_content=piece),
    "reasoning": lambda piece: chunk(reasoning=piece),
    "reasoning_details": lambda piece: chunk(reasoning_details=[{"text": piece}]),
    "transcript": lambda piece: chunk(audio={"transcript": piece}),
    "refusal": lambda piece: chunk(refusal=piece),
    "tool_calls": call,
    "function_call": lambda piece: chunk(function_call={"arguments": piece}),
    "thinking": lambda piece: block(type="thinking_delta", thinking=piece),
    "tool_use": lambda piece: block(type="input_json_delta", partial_json=piece),
    "summary": lambda piece: event("reasoning_summary_text.delta", delta=piece),
    "arguments": lambda piece: event("function_call_arguments.delta", delta=piece),
    "code": lambda piece: event("code_interpreter_call_code.delta", delta=piece),
}


def through(stream):
    shown = []
    try:
        shown.extend(stream)
    except oe.StreamStopped as stop:
        return shown, stop
    return shown, None


@pytest.mark.parametrize("guard", [SAFETY, "no-pii"])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@settings(max_examples=4)
@given(data=st.data())
def test_no_character_of_a_match_is_shown_in_any_form(form, guard, data):
    before = data.draw(st.sampled_from(["", PROSE]))
    pieces = data.draw(splits(before + CARD + data.draw(st.sampled_from(["", f". {PROSE}"]))))
    items = [form(piece) for piece in pieces]
    shown, stop = through(guarded(guard, items)[1])
    assert stop.reason is Reason.PII
    assert shown == items[: len(shown)]
    assert len("".join(pieces[: len(shown)])) <= len(before)


@pytest.mark.parametrize("guard", [SAFETY, "no-pii"])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_harmless_asides_come_out_whole_and_in_order(form, guard):
    items = [*map(form, words(PROSE)), chunk("stop"), *(chunk(content=w) for w in words(PROSE))]
    assert through(guarded(guard, items)[1]) == (items, None)


@pytest.mark.parametrize("guard", [SAFETY, "no-pii"])
def test_reasoning_flows_and_is_no_part_of_the_answer(guard):
    thoughts = [chunk(reasoning_content=word) for word in words(PROSE * 3 + "So")]
    model = Model([*thoughts, *(chunk(content=word) for word in words(PROSE))])
    name, stream = guarded(guard, model)
    given = [model.given for _ in stream]
    assert max(count - place for place, count in enumerate(given)) < 25
    assert recorded(name, "char_count, released_chars") == (len(PROSE), len(PROSE))


@pytest.mark.parametrize("guard", [SAFETY, "no-pii"])
def test_interleaved_and_escaped_calls_are_stopped_whole_and_recorded(guard):
    pieces = ['{"to": "Hi\\n\\u00', '{"q": ', "34111 1111 ", '"rivers"}', '1111 1111"}']
    calls = [call(piece, place % 2) for place, piece in enumerate(pieces)]
    model = Model([chunk(content="Sending it. "), *calls, chunk("tool_calls"), chunk(content="x")])
    name, stream = guarded(guard, model)
    shown, stop = through(stream)
    assert (shown, stop.safe_text) == (model.tokens[:1], "Sending it. ")
    assert (model.closed, model.given) == (True, 7)
    assert recorded(name, "stop_check, stop_detail") == ("pii", stop.detail)
    assert "tool call" in stop.detail
    assert ("pii", 1.0, False) in scores_of(name, "name, value, passed")


@pytest.mark.parametrize("way", clients.STREAMS)
def test_the_official_clients_tool_calls_are_guarded(llm, way):
    llm.script(*(Reply("Looking.", tool_calls=[("pay", {"with": x})]) for x in ("cash", CARD)))
    assert "".join(clients.read(way, llm, oe.observe(guard=SAFETY))) == "Looking."
    with pytest.raises(oe.StreamStopped, match="tool call"):
        clients.read(way, llm, oe.observe(guard=SAFETY))


@pytest.mark.parametrize("ask", [clients.ask_openai, clients.ask_anthropic])
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("text", ["Looking.", None])
def test_a_stop_message_carries_nothing_of_the_call(llm, ask, stream, text):
    llm.script(Reply(text or "", tool_calls=[("pay", {"with": CARD})]))
    got = oe.observe(guard=SAFETY, stop_message="[withheld]")(ask)(llm, stream)
    said = json.dumps([item.model_dump(warnings=False) for item in (got if stream else [got])])
    assert ("[withheld]" in said, "4111" in said) == (True, False)


def test_a_stop_message_carries_none_of_the_reasoning():
    message = {"role": "assistant", "content": "Hello.", "reasoning_content": TOXIC}
    reply = ChatCompletion.construct(choices=[{"index": 0, "message": message}])
    [said] = SAFETY.stream([reply], stop_message="No.")
    assert (said.choices[0].message.content, "idiot" in said.to_json()) == ("No.", False)


@pytest.mark.parametrize(
    "last",
    [
        event("output_text.done", text=f"Hi. {CARD}"),
        event("content_part.done", part={"type": "output_text", "text": CARD}),
        event("output_item.done", item={"type": "reasoning", "summary": [{"text": CARD}]}),
        event("completed", response={"output": [{"type": "function_call", "arguments": CARD}]}),
        {"type": "message_stop", "message": {"content": [{"type": "text", "text": CARD}]}},
        {"type": "content_block_delta", "delta": {"citation": {"cited_text": CARD}}},
    ],
)
def test_a_closing_event_that_says_more_than_the_deltas_is_checked(last):
    shown, stop = through(SAFETY.stream([event("output_text.delta", delta="Hi. "), last]))
    assert (last in shown, stop.reason) == (False, Reason.PII)


def test_checks_of_the_answer_and_limits_do_not_read_asides_and_repeats_are_read_once():
    read = {"answer": [], "toxicity": []}
    guard = StreamingEvaluator(StreamingConfig(max_chars=20))
    for name, texts in read.items():
        scorer = lambda chunk, text, texts=texts: texts.append(text.strip()) or 0.0  # noqa: E731
        guard.add_eval(name, scorer, 0.5, pass_above=False, every="end")
    items = [
        event("reasoning_text.delta", delta=PROSE),
        event("reasoning_text.done", text=PROSE),
        event("output_text.delta", delta="Yes."),
        event("output_text.done", text="Yes."),
    ]

    async def run():
        return [item async for item in guard.astream(Model(items))]

    assert asyncio.run(run()) == items
    assert read == {"answer": ["Yes."], "toxicity": [PROSE.strip(), "Yes."]}


@pytest.mark.parametrize("guard", [SAFETY, "no-pii"])
def test_a_reader_that_leaves_during_reasoning_has_its_tail_recorded(guard):
    thoughts = [f"{PROSE}Fine", f". {PROSE}{CARD}", " never read"]
    name, stream = guarded(guard, [chunk(reasoning=text) for text in thoughts])
    next(stream)
    stream.close()
    assert ("pii", False) in scores_of(name, "name, passed")


def test_a_text_function_reads_in_place_of_all_this():
    items = [call(CARD), chunk("tool_calls")]
    assert list(SAFETY.stream(items, text=lambda item: item.choices[0].delta.content)) == items


def test_several_choices_stop_the_stream():
    shown, stop = through(SAFETY.stream([chunk(content=CARD, index=1)]))
    assert (shown, stop.reason, "one choice" in stop.detail) == ([], Reason.ERROR, True)
