"""Odd and generated input: no span fails its batch, and nothing that arrived is lost."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_evals.errors import InvalidInput
from otel_evals_collector.dialects import reading
from otel_evals_collector.dialects.dialect import Flat, Read
from otel_evals_collector.ingest import from_protobuf
from tests.ingest.otlp import JSON, as_otlp, field, post, rows, send, span, stored, traces_body

WORDS = (
    *("role", "content", "parts", "type", "text", "user", "assistant", "tool", "tool_calls"),
    *("function", "messages", "choices", "message", "usage", "kwargs", "args", "input", "output"),
    *("id", "score", "name", "tool_use", "tool_result", "generations", "llm", "LLM", "retriever"),
)
OTLP_WORDS = (
    *("traceId", "spanId", "name", "attributes", "key", "value", "events", "links", "status"),
    *("stringValue", "intValue", "doubleValue", "bytesValue", "arrayValue", "kvlistValue"),
    *("values", "body", "kind", "startTimeUnixNano"),
)
ADJUSTED = (
    *("langfuse.observation.usage_details", "langfuse.observation.completion_start_time"),
    *("mlflow.chat.tokenUsage", "langsmith.metadata.usage_metadata", "pydantic_ai.all_messages"),
)


def nested(words):
    texts = st.sampled_from(words) | st.text(max_size=8)
    numbers = st.integers(-(2**63), 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False)
    return st.recursive(
        st.none() | st.booleans() | numbers | texts,
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=4),
        max_leaves=10,
    )


def keys_of(source):
    if isinstance(source, Flat):
        return [f"{source.prefix}.0{tail}" for tail in ("", ".role", ".content", ".name")]
    return [source.key if isinstance(source, Read) else source]


KEYS = sorted(
    {k for d in reading.DIALECTS for row in d.fields.values() for s in row for k in keys_of(s)}
    | set(ADJUSTED)
)
ATTRIBUTES = st.dictionaries(
    st.sampled_from(KEYS), nested(WORDS) | nested(WORDS).map(json.dumps), max_size=12
)


def decoded(body):
    return [record for _, records in from_protobuf.spans(body) for record in records]


@settings(max_examples=40)
@given(st.lists(ATTRIBUTES, min_size=8, max_size=8))
def test_any_values_under_known_names_are_understood_and_kept(collector, several):
    root = span()
    kinds = [{}, {"openinference.span.kind": "LLM"}, {"openinference.span.kind": "RETRIEVER"}]
    spans = {
        (made := span(kind | one, root)).span_id.hex(): (made, kind | one)
        for one in several
        for kind in kinds
    }
    body = traces_body(*(made for made, _ in spans.values()))
    for record in decoded(body):
        reading.read(record)
    assert post(collector, body).status_code == 200
    query = "SELECT span_id, attributes::VARCHAR FROM spans WHERE trace_id = ?"
    found = {id: json.loads(text) for id, text in collector.sql(query, [root.trace_id.hex()])}
    assert found == {id: attributes for id, (_, attributes) in spans.items()}


@settings(max_examples=30)
@given(st.text(), st.text())
def test_text_that_is_stored_once_comes_back_in_every_place(collector, asked, told):
    attributes = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": f"?{asked}\x01",
        "output.value": f"!{told}\x02",
        "again": f"?{asked}\x01",
    }
    send(collector, sent := span(attributes | {"openinference.span.kind": "LLM"}))
    row = stored(collector, sent)
    assert row["attributes"].items() >= attributes.items()
    assert row["messages"] == [{"role": "user", "content": row["input"]}]


@given(st.data())
def test_damaged_protobuf_is_read_or_refused_with_a_reason(data):
    attributes = {"a": "text", "b": [1, {"c": 2.5}]}
    ids = {"trace_id": b"t" * 16, "span_id": b"s" * 8}
    times = {"start_time_unix_nano": 1, "end_time_unix_nano": 2}
    body = bytearray(traces_body(span(attributes, events=[{"name": "e"}], **ids, **times)))
    for _ in range(data.draw(st.integers(1, 4))):
        body[data.draw(st.integers(0, len(body) - 1))] = data.draw(st.integers(0, 255))
    try:
        assert all(isinstance(record.attributes, dict) for record in decoded(bytes(body)))
    except InvalidInput as refusal:
        assert "not a protobuf" in str(refusal)


@given(st.dictionaries(st.sampled_from(OTLP_WORDS), nested(OTLP_WORDS)))
def test_json_of_any_shape_is_stored_or_refused_with_a_reason(collector, record):
    ids = {"traceId": span().trace_id.hex(), "spanId": "1" * 16}
    for signal, of, listed in (("traces", "Spans", "spans"), ("logs", "Logs", "logRecords")):
        request = {f"resource{of}": [{f"scope{of}": [{listed: [ids | record]}]}]}
        reply = post(collector, json.dumps(request), signal, JSON)
        assert reply.status_code == 200 or "not an OTLP request" in reply.json()["message"]


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [("12", 12), (12.0, 12), ("many", None), (-1, None), (2**63 - 1, None), (float("nan"), None)],
)
def test_an_odd_token_count_is_null(collector, tokens, expected):
    sent = span({"gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": tokens})
    send(collector, sent)
    assert rows(collector, "traces", sent.trace_id)[0]["input_tokens"] == expected


def test_odd_protobuf_spans_are_stored_with_their_batch(collector):
    root = span({"input.value": "a\x00b", "inf": float("inf"), "text": "BROKEN"})
    root.attributes.add(key="bytes", value={"bytes_value": b"\x00\xff"})
    deep, value = span({}, root), b""
    for _ in range(150):
        value = field(5, field(1, value))
    too_deep = deep.SerializeToString() + field(9, field(1, b"deep") + field(2, value))
    late = span({"llm.model_name": "gpt-4o", "llm.token_count.prompt": 1}, root)
    late.start_time_unix_nano = 2**64 - 1
    timeless = span({"gen_ai.input.messages": "[" * 5000 + "]" * 5000}, root)
    timeless.start_time_unix_nano = timeless.end_time_unix_nano = 0
    body = traces_body(root, late, timeless).replace(b"BROKEN", b"\xff\xfeOKEN")
    body += field(1, field(2, field(2, too_deep)))
    assert post(collector, body).status_code == 200
    row = stored(collector, root)
    assert row["input"] == "a\x00b"
    assert row["attributes"].items() >= {"inf": "inf", "bytes": "AP8=", "text": "��OKEN"}.items()
    assert "[cut: nested too deeply]" in str(stored(collector, deep)["attributes"])
    assert rows(collector, "traces", root.trace_id)[0]["span_count"] == 4


def test_odd_json_spans_are_stored_with_their_batch(collector):
    trace_id = span().trace_id.hex()
    values = [
        '{"stringValue": "x\\ud83d"}',
        '{"doubleValue": NaN}',
        '{"intValue": "99999999999999999999"}',
        '{"arrayValue": {"values": [' * 2000 + "]}}" * 2000,
    ]
    spans = ",".join(
        f'{{"traceId": "{trace_id}", "spanId": "{n:016x}", "startTimeUnixNano": "-1e99",'
        f' "attributes": [{{"key": "odd", "value": {value}}}]}}'
        for n, value in enumerate(values, 1)
    )
    body = f'{{"resourceSpans": [{{"scopeSpans": [{{"spans": [{spans}]}}]}}]}}'
    assert post(collector, body, headers=JSON).json() == {}
    found = [row["attributes"]["odd"] for row in rows(collector, "spans", trace_id)]
    assert found[:3] == ["x�", "nan", "9" * 20] and "cut" in str(found[3])


def test_a_stored_span_turns_back_into_the_span_that_was_sent(collector):
    sent = span(
        {"input.value": "Why?", "list": [1, 2.5, True], "map": {"empty": []}},
        span(),
        kind=3,
        flags=256,
        trace_state="a=b",
        dropped_events_count=2,
        start_time_unix_nano=10**18,
        end_time_unix_nano=10**18 + 5000,
        status={"code": 2, "message": "boom"},
        events=[{"name": "retry", "time_unix_nano": 10**18 + 1}],
        links=[{"trace_id": b"t" * 16, "span_id": b"s" * 8}],
    )
    send(collector, sent, resource={"service.name": "shop"})
    [resource] = as_otlp(collector, sent).resource_spans
    assert list(resource.scope_spans[0].spans) == [sent]
    assert resource.resource.attributes[0].value.string_value == "shop"
