"""What the recordings do not show: other APIs, streams and shapes in the same dialects."""

import json

import pytest

from otel_evals_collector.ingest.to_otlp import fill_attributes
from tests.ingest.otlp import send, span, stored

START = 1_800_000_000 * 10**9
ASKED = [{"role": "user", "content": "Why?"}]
ANTHROPIC_REQUEST = {
    "model": "claude-sonnet-4-5",
    "system": [{"type": "text", "text": "Be brief."}],
    "messages": [
        {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Why?"}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "f"}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "7"}]},
    ],
}
ANTHROPIC_RESPONSE = {
    "type": "message",
    "role": "assistant",
    "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "So."}],
    "usage": {"input_tokens": 6, "cache_read_input_tokens": 4, "output_tokens": 2},
}
RESPONSES_RESPONSE = {
    "model": "gpt-4.1",
    "output": [
        {"type": "reasoning", "summary": []},
        {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "So."}],
        },
    ],
    "usage": {"input_tokens": 10, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}},
}
GEMINI_RESPONSE = {
    "candidates": [{"content": {"role": "model", "parts": [{"text": "So."}]}}],
    "usage_metadata": {
        "prompt_token_count": 10,
        "candidates_token_count": 2,
        "cached_content_token_count": 4,
    },
}
RAW = {
    "anthropic": (ANTHROPIC_REQUEST, ANTHROPIC_RESPONSE),
    "responses": ({"instructions": "Be brief.", "input": "Why?"}, RESPONSES_RESPONSE),
    "gemini": ({"contents": [{"role": "user", "parts": [{"text": "Why?"}]}]}, GEMINI_RESPONSE),
}
CARRIERS = {
    "mlflow": ({"mlflow.spanType": '"LLM"'}, "mlflow.spanInputs", "mlflow.spanOutputs"),
    "langsmith": ({"langsmith.span.kind": "llm"}, "gen_ai.prompt", "gen_ai.completion"),
    "openinference": ({"openinference.span.kind": "LLM"}, "input.value", "output.value"),
}
GENERATION = {"langfuse.observation.type": "generation"}


def answering(*messages):
    said = [[{"type": "text", "content": text} for text in texts] for texts in messages]
    return {"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": p} for p in said])}


CASES = {
    "openinference parts, in numeric order": (
        {f"llm.input_messages.{n}.message.role": "user" for n in (10, 2)}
        | {
            "llm.input_messages.10.message.contents.0.message_content.text": "new",
            "llm.input_messages.2.message.content": "old",
            "llm.output_messages.0.message.role": "assistant",
            "llm.output_messages.0.message.contents.0.message_content.type": "text",
            "llm.output_messages.0.message.contents.0.message_content.text": "So.",
        },
        {"kind": "llm", "input": "new", "output": "So."},
    ),
    "openinference completion": (
        {"llm.prompts.0.prompt.text": "Once", "llm.choices.0.completion.text": "upon"},
        {"input": "Once", "output": "upon"},
    ),
    "openinference tool": (
        {"openinference.span.kind": "TOOL", "input.value": '{"a": 1}', "output.value": "2"},
        {"kind": "tool", "input": '{"a": 1}', "output": "2", "messages": None},
    ),
    "openllmetry parts as JSON text": (
        {
            "llm.request.type": "chat",
            "gen_ai.prompt.0.role": "user",
            "gen_ai.prompt.0.content": '[{"type": "text", "text": "Why?"}]',
            "gen_ai.completion.0.content": "So.",
        },
        {"input": "Why?", "output": "So."},
    ),
    "openllmetry agent": (
        {"traceloop.span.kind": "agent", "traceloop.entity.output": '"done"'},
        {"kind": "agent", "output": "done"},
    ),
    "vercel stream": (
        {"ai.operationId": "ai.streamText.doStream", "ai.response.msToFirstChunk": 12.5},
        {"kind": "llm", "ttft_ms": 12.5},
    ),
    "langfuse stream": (
        GENERATION | {"langfuse.observation.completion_start_time": '"2027-01-15T08:00:00.25Z"'},
        {"ttft_ms": 250},
    ),
    "langfuse buckets": (
        GENERATION
        | {"langfuse.observation.usage_details": '{"input":6,"input_cache_read":4,"output":2}'},
        {"input_tokens": 10, "cached_tokens": 4, "output_tokens": 2},
    ),
    "langfuse answer in JSON": (
        GENERATION | {"langfuse.observation.output": '{"role": "admin", "model": "T"}'},
        {"output": '{"role": "admin", "model": "T"}', "model": None},
    ),
    "langfuse answer that is a list": (
        GENERATION | {"langfuse.observation.output": '["a", "b"]'},
        {"output": '["a", "b"]'},
    ),
    "langfuse answer in quotes": (
        GENERATION | {"langfuse.observation.output": '"To be"'},
        {"output": '"To be"'},
    ),
    "langfuse error": (
        {"langfuse.observation.level": "ERROR", "langfuse.observation.status_message": "429"},
        {"status": "error", "error": "429"},
    ),
    "logfire stream of version 1": (
        {
            "logfire.span_type": "log",
            "duration": 0.5,
            "request_data": json.dumps({"model": "gpt-4o", "messages": ASKED}),
            "response_data": '{"combined_chunk_content": "So.", "chunk_count": 2}',
        },
        {"kind": "llm", "input": "Why?", "output": "So.", "duration_ms": 500},
    ),
    "genai retrieval": (
        {
            "gen_ai.operation.name": "retrieval",
            "gen_ai.retrieval.query.text": "Why?",
            "gen_ai.retrieval.documents": '[{"id": "d", "score": 0.5}]',
        },
        {"input": "Why?", "documents": [{"content": None, "id": "d", "score": 0.5}]},
    ),
    "our own retriever": (
        {"otel_evals.kind": "retriever", "otel_evals.output": '["a", {"page_content": "b"}]'},
        {"documents": [{"content": "a"}, {"content": "b"}]},
    ),
    "genai first token": ({"gen_ai.response.time_to_first_chunk": 0.25}, {"ttft_ms": 250}),
    "genai messages cut off by a length limit": (
        {"gen_ai.operation.name": "chat", "gen_ai.input.messages": '[{"role": "us'},
        {"kind": "llm", "input": '[{"role": "us'},
    ),
    "openllmetry completion": (
        {"llm.request.type": "completion", "gen_ai.prompt.0.user": "Once"},
        {"input": "Once"},
    ),
    "logfire completion of version 1": (
        {
            "request_data": '{"model": "gpt-4o", "prompt": "Once"}',
            "response_data": '{"finish_reason": "stop", "text": "upon", "usage": {}}',
        },
        {"input": "Once", "output": "upon"},
    ),
    "logfire responses of version 1": (
        {
            "logfire.span_type": "span",
            "request_data": '{"model": "gpt-4o"}',
            "events": json.dumps(
                [
                    {"event.name": "gen_ai.user.message", "role": "user", "content": "Why?"},
                    {
                        "event.name": "gen_ai.tool.message",
                        "role": "tool",
                        "id": "t",
                        "content": "7",
                    },
                    {"event.name": "gen_ai.unknown", "role": "assistant", "content": "reasoning"},
                    {
                        "event.name": "gen_ai.assistant.message",
                        "role": "assistant",
                        "content": "So.",
                    },
                ]
            ),
        },
        {
            "messages": [*ASKED, {"role": "tool", "content": "7", "tool_call_id": "t"}],
            "output": "So.",
        },
    ),
    "mlflow reasoning as a message": (
        answering(['{"type": "reasoning", "summary": []}'], ["So."]),
        {"output": "So."},
    ),
    "mlflow thinking as a part": (
        answering(['{"signature": "s", "thinking": "Hm.", "type": "thinking"}', "So."]),
        {"output": "So."},
    ),
    "an answer in JSON that looks like reasoning": (
        answering(['{"type": "reasoning"}']),
        {"output": '{"type": "reasoning"}'},
    ),
    "langsmith run without an output": (
        {"langsmith.span.kind": "llm", "gen_ai.completion": '{"output":null}'},
        {"output": None},
    ),
    "openinference embedding": (
        {
            "openinference.span.kind": "EMBEDDING",
            "input.value": '{"model": "text-embedding-3-small", "input": ["Why?"]}',
            "output.value": '{"data": [{"embedding": [0.1]}], "usage": {"prompt_tokens": 8}}',
        },
        {"input": "Why?", "output": None, "input_tokens": 8},
    ),
    "vercel embedding": (
        {"ai.operationId": "ai.embedMany.doEmbed", "ai.values": ['"a"', '"b"']},
        {"kind": "embedding", "input": '["a","b"]'},
    ),
    "JSON of too many values to read": (
        {"gen_ai.retrieval.documents": (MANY := json.dumps([1] * 1_100_000))},
        {"documents": [{"content": MANY}]},
    ),
    "a scrubbed session": ({"session.id": "[Scrubbed due to 'session']"}, {"session_id": None}),
    "no dialect": ({"http.method": "GET"}, {"kind": "task", "input": None}),
}


@pytest.mark.parametrize("case", CASES)
def test_attributes_fill_the_columns_and_are_kept(collector, case):
    attributes, expected = CASES[case]
    sent = span(attributes, start_time_unix_nano=START, end_time_unix_nano=START + 10**9)
    send(collector, sent)
    row = stored(collector, sent)
    assert {column: row[column] for column in expected} == expected
    assert row["attributes"] == attributes


@pytest.mark.parametrize("api", RAW)
@pytest.mark.parametrize("dialect", CARRIERS)
def test_a_raw_request_and_response_of_any_api_are_read(collector, dialect, api):
    marks, *keys = CARRIERS[dialect]
    send(collector, sent := span(marks | dict(zip(keys, map(json.dumps, RAW[api]), strict=True))))
    row = stored(collector, sent)
    assert (row["kind"], row["input"], row["output"]) == ("llm", "Why?", "So.")
    assert (row["input_tokens"], row["cached_tokens"], row["output_tokens"]) == (10, 4, 2)


@pytest.mark.parametrize("name", ["First Token Stream Event", "gen_ai.content.completion.chunk"])
def test_a_span_event_may_mark_the_first_token(collector, name):
    events = [{"name": name, "time_unix_nano": START + n * 10**6} for n in (40, 90)]
    send(collector, sent := span(start_time_unix_nano=START, events=events))
    assert stored(collector, sent)["ttft_ms"] == 40


def test_an_old_turn_is_not_taken_for_the_question_when_the_rest_was_dropped(collector):
    turns = {f"llm.input_messages.{n}.message.content": "old" for n in range(60)}
    send(collector, sent := span(turns, dropped_attributes_count=78))
    row = stored(collector, sent)
    assert (row["input"], len(row["messages"])) == (None, 60)


def test_a_langsmith_run_that_failed_after_its_status_was_set_is_an_error(collector):
    sent = span({"langsmith.span.kind": "llm"}, status={"code": 1})
    fill_attributes(sent.events.add(name="exception").attributes, {"exception.message": "429"})
    send(collector, sent)
    row = stored(collector, sent)
    assert (row["status"], row["error"]) == ("error", "429")


def test_messages_may_be_span_events(collector):
    sent = span({"gen_ai.operation.name": "chat"})
    for name, key, text in (("user.message", "content", "Why?"), ("choice", "message", "So.")):
        sent.events.add(name=f"gen_ai.{name}").attributes.add(key=key, value={"string_value": text})
    send(collector, sent)
    row = stored(collector, sent)
    assert (row["input"], row["output"]) == ("Why?", "So.")
