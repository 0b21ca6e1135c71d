"""The real OpenAI and Anthropic clients, against a mock server."""

import asyncio
import contextlib
import json
from functools import partial

import anthropic
import openai
import pytest
from openinference.instrumentation.openai import OpenAIInstrumentor

import otel_evals as oe
from otel_evals.streaming import StreamingEvaluator
from tests.mock_llm import HELLO, Reply
from tests.tracing.clients import MESSAGES, STREAMS, ask_anthropic, ask_openai, read


@pytest.mark.parametrize("way", STREAMS)
def test_streams_give_their_text_usage_and_tokens(traced, llm, way):
    llm.script(Reply(tokens=["Hel", "lo ", "there"]))
    assert "".join(read(way, llm, oe.observe(kind="llm"))) == "Hello there"
    columns = "output, input_tokens, output_tokens, model is not null, status"
    assert traced.root(columns) == ("Hello there", 100, 20, True, "ok")
    assert traced.rows("text", "tokens", "token_index") == [("Hel",), ("lo ",), ("there",)]


def test_returned_stream_is_still_the_clients_stream_with_the_same_chunks(traced, llm):
    with oe.observe(ask_openai)(llm, stream=True) as stream:
        assert isinstance(stream, openai.Stream)
        assert stream.response.status_code == 200
        chunks = list(stream)
    untraced = list(ask_openai(llm, stream=True))
    assert [(type(c), c.choices) for c in chunks] == [(type(c), c.choices) for c in untraced]


def test_leaving_a_with_block_early_ends_the_span(traced, llm):
    llm.script(Reply(tokens=["a", "b", "c"]))
    with oe.observe(ask_openai)(llm, stream=True) as stream:
        next(chunk for chunk in stream if chunk.choices[0].delta.content)
    assert stream.response.is_closed
    assert traced.root("output") == "a"


def test_closing_an_unread_stream_closes_its_connection(traced, llm):
    async def main():
        client = openai.AsyncOpenAI(base_url=llm.openai_url, api_key="k")
        create = oe.observe(client.chat.completions.create)
        stream = await create(model="m", messages=MESSAGES, stream=True)
        await stream.close()
        return stream.response.is_closed

    assert asyncio.run(main())
    assert traced.root("status") == "ok"


def test_helpers_final_message_is_recorded_without_iterating(traced, llm):
    client = anthropic.Anthropic(base_url=llm.anthropic_url, api_key="k")
    with oe.observe(client.messages.stream)(model="m", max_tokens=9, messages=MESSAGES) as stream:
        assert stream.get_final_text() == HELLO
    assert traced.root("output") == HELLO


def test_refused_request_of_a_helper_is_the_spans_error(traced, llm):
    llm.script(Reply(status=400))
    client = anthropic.Anthropic(base_url=llm.anthropic_url, api_key="k")
    manager = oe.observe(client.messages.stream)(model="m", max_tokens=9, messages=MESSAGES)
    with pytest.raises(anthropic.BadRequestError), manager:
        pass
    assert traced.root("status") == "error"


@pytest.mark.parametrize("ask", [ask_openai, ask_anthropic])
@pytest.mark.parametrize("stream", [False, True])
def test_replies_give_their_tool_calls_and_cost(traced, llm, ask, stream):
    llm.script(Reply("Looking.", tool_calls=[("find_order", {"id": 12})]))
    list(oe.observe(kind="llm")(ask)(llm, stream=stream))
    output, calls, priced = traced.root("output, tool_calls::json::varchar, cost_usd > 0")
    assert (output, priced) == ("Looking.", True)
    [call] = json.loads(calls)
    assert call["name"] == "find_order"
    assert "12" in str(call["arguments"])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", ["task", "llm"])
def test_each_reply_counts_once_whichever_functions_return_it(traced, llm, kind, stream):
    llm.script(*(Reply("Hi", usage=(n, n)) for n in (1, 10, 100)))
    passed_on = oe.observe(lambda reply: reply)

    @oe.observe
    def answer():
        list(passed_on(oe.observe(kind=kind)(ask_openai)(llm, stream)))
        list(ask_anthropic(llm, stream))
        return ask_openai(llm, stream)

    list(oe.observe(lambda: answer())())
    totals = traced.one("model_calls, input_tokens, output_tokens", "traces")
    assert totals == (3, 111, 111)


@pytest.mark.parametrize("way", [way for way in STREAMS if way.startswith("openai")])
def test_stream_that_another_instrumentation_has_wrapped_is_read_and_counted_once(traced, llm, way):
    instrumentor = OpenAIInstrumentor()
    instrumentor.instrument()
    try:
        assert "".join(read(way, llm, oe.observe(kind="llm"))) == HELLO
    finally:
        instrumentor.uninstrument()
    assert traced.root("output") == HELLO
    assert traced.one("span_count, input_tokens", "traces") == (2, 100)


def responses_api(asked):
    """What the Responses API sends: an answer, and a call of a tool."""
    part = {"type": "output_text", "text": "ab", "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "content": [part]}
    call = {"type": "function_call", "call_id": "c", "name": "find", "arguments": '{"id": 12}'}
    usage = {"input_tokens": 5, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 3}}
    begun = {"id": "r", "object": "response", "model": "gpt-4o", "output": []}
    whole = begun | {"output": [message, call], "usage": usage, "status": "completed"}
    if not asked.body.get("stream"):
        return Reply(body=whole)
    place = {"output_index": 0, "content_index": 0, "item_id": "m", "logprobs": []}
    events = [
        ("created", {"response": begun}),
        ("output_item.added", {"output_index": 0, "item": message | {"content": []}}),
        ("content_part.added", place | {"part": part | {"text": ""}}),
        *(("output_text.delta", place | {"delta": letter}) for letter in "ab"),
        ("output_text.done", place | {"text": "ab"}),
        ("output_item.done", {"output_index": 0, "item": message}),
        ("completed", {"response": whole}),
    ]
    lines = (
        json.dumps({"type": f"response.{kind}", "sequence_number": n, **fields})
        for n, (kind, fields) in enumerate(events)
    )
    return Reply(body="".join(f"data: {line}\n\n" for line in lines).encode())


@pytest.mark.parametrize("style", ["whole", "stream", "helper"])
def test_responses_api_is_read_once(traced, llm, style):
    llm.answer = responses_api
    api = openai.OpenAI(base_url=llm.openai_url, api_key="k").responses
    method = api.stream if style == "helper" else partial(api.create, stream=style == "stream")
    result = oe.observe(kind="llm")(method)(model="gpt-4o", input=MESSAGES)
    if style != "whole":
        with result as events:
            assert [event.delta for event in events if hasattr(event, "delta")] == ["a", "b"]
    columns = "output, input_tokens, cached_tokens, model, tool_calls::json->>'$[0].name'"
    assert traced.root(columns) == ("ab", 5, 3, "gpt-4o", "find")
    assert "Hi" in traced.root("messages::varchar")


def test_helper_of_an_unknown_make_passes_untouched_but_never_past_a_guard(traced):
    class NewStreamManager(contextlib.nullcontext):
        __module__ = "openai.future"

    def opened():
        return NewStreamManager(range(2))

    with oe.observe(opened)() as events:
        assert events == range(2)
    guarded = oe.observe(guard=StreamingEvaluator.for_safety())(opened)
    with pytest.raises(oe.StreamStopped), guarded():
        pass
    assert traced.one("count(*)") == 2
