"""Masking: no stored byte holds a masked value, wherever and however it was sent."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_evals_collector.ingest.to_otlp import fill_attributes
from tests.harness import Collector
from tests.ingest.otlp import log, rows, send, send_logs, span, stored

CONFIG = r"""
masking:
  - {type: pii}
  - {type: secrets}
  - {type: pattern, pattern: 'ACCT-\d{6}', replacement: '[ACCOUNT]'}
  - {type: pattern, pattern: '(?<="pin": ")\d+'}
  - {type: keywords, keywords: [Project Heron]}
  - {type: attributes, keys: ['*.cookie']}
policies:
  - {name: lenient, checks: [{type: keywords, keywords: [forbidden]}]}
"""
EMAIL, CARD = "ada.byron@example.com", "4111 1111 1111 1111"
STREAM = f"Write to {EMAIL}, or pay {CARD} into ACCT-123456. Thanks"
STARRED = f"Write to {'*' * len(EMAIL)}, or pay {'*' * len(CARD)} into {'*' * 11}. Thanks"


@pytest.fixture(scope="module")
def masking(tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("masking"), CONFIG) as running:
        yield running


def on_disk(collector):
    """New rows lie uncompressed in the database's log."""
    return b"".join(path.read_bytes() for path in collector.data_dir.glob("evals.duckdb*"))


def chunks_of(text, cuts):
    stream, edges = span(), [0, *sorted(cuts), len(text)]
    pieces = [
        {"index": n, "offset": start, "text": text[start : edges[n + 1]], "final": n == len(cuts)}
        for n, start in enumerate(edges[:-1])
    ]
    return [
        span({f"otel_evals.chunk.{k}": v for k, v in piece.items()}, stream) for piece in pieces
    ]


def text_of(collector, chunks):
    query = "SELECT string_agg(text, '' ORDER BY chunk_index) FROM chunks WHERE trace_id = ?"
    return collector.value(query, [chunks[0].trace_id.hex()])


def test_a_value_is_masked_in_every_place_of_a_span_a_log_and_a_score(masking):
    said = f"mail {EMAIL}"
    escaped = json.dumps([{"role": "user", "content": f"to\n{EMAIL}"}]).replace("@", "\\u0040")
    everywhere = {
        "gen_ai.input.messages": escaped,
        "gen_ai.output.messages": json.dumps([{"tool_calls": [{"arguments": json.dumps([said])}]}]),
        "retrieval.documents.0.document.content": said,
        "nested": {"list": [said], said: 1},
        said: "as a key",
    }
    for key in ("model_name", "provider"):
        everywhere[f"llm.{key}"] = said
    for key in ("project", "kind", "tags", "stream.stop_reason", "experiment.id"):
        everywhere[f"otel_evals.{key}"] = said
    for key in ("session.id", "user.id", "gen_ai.response.id", "evaluations.0.evaluation.name"):
        everywhere[key] = EMAIL
    sent = span(everywhere, name=said, status={"code": 2, "message": said}, trace_state=said)
    sent.attributes.add(key="bytes", value={"bytes_value": said.encode()})
    fill_attributes(sent.events.add(name=said).attributes, {"exception.message": said})
    fill_attributes(sent.links.add().attributes, {"why": said})
    send(masking, sent, resource={"service.name": said, "owner": said})
    score = {f"gen_ai.evaluation.{key}": said for key in ("name", "score.label", "explanation")}
    score |= {f"otel_evals.score.{key}": said for key in ("metadata", "evaluator_version")}
    send_logs(
        masking,
        log(sent, said, {"who": said}, {"content": said}),
        log(sent, "gen_ai.evaluation.result", score | {"session.id": EMAIL}),
    )
    row = stored(masking, sent)
    assert (row["input"], row["attributes"]["bytes"]) == ("to\n[EMAIL]", "mail [EMAIL]")
    assert len(rows(masking, "scores", sent.trace_id)) == 2
    assert b"mail [EMAIL]" in on_disk(masking) and b"ada.byron" not in on_disk(masking)


@pytest.mark.parametrize(
    ("value", "masked"),
    [
        (f"Pay {CARD} into ACCT-123456", "Pay [CREDIT_CARD] into [ACCOUNT]"),
        ("on project\nheron", "on [KEYWORD]"),
        (4111111111111111, "[CREDIT_CARD]"),
        ('{"card": 4111111111111111, "n": 1}', '{"card":"[CREDIT_CARD]","n":1}'),
        ('{"password": "hunter2hunter2"}', '{"password":"[API_KEY]"}'),
        ('{"pin":"1234"}', '{"pin":"[MASKED]"}'),
        ({"pin": 1234}, {"pin": "[MASKED]"}),
        ({"http.cookie": "a=b"}, {"http.cookie": "[MASKED]"}),
        ('["cut off\\n4111111111111111 and', '["cut off\\n[CREDIT_CARD] and'),
        (f'{{"to": "{EMAIL}", "to": "x"}}', '{"to": "[EMAIL]", "to": "x"}'),
        ({"x-api-key": ["f3a9c2d47b1e8a60c5d2"]}, {"x-api-key": ["[API_KEY]"]}),
        (["Pay 4111 11", "11 1111 ", "1111 now"], ["Pay [CREDIT_CARD]", "", " now"]),
        ('["to ada", "@example", ".com"]', '["to [EMAIL]","",""]'),
        (["hello", EMAIL, "a@b.cc"], ["hello", "[EMAIL]", "[EMAIL]"]),
        ('{"kept":  "as it came"}', '{"kept":  "as it came"}'),
    ],
)
def test_each_kind_of_rule_masks_and_json_stays_json(masking, value, masked):
    send(masking, sent := span({"value": value}))
    assert stored(masking, sent)["attributes"]["value"] == masked


def test_a_stream_that_mlflow_records_as_events_keeps_no_piece_of_a_value(masking):
    sent = span({"mlflow.spanOutputs": '"grace.hopper@example.com"'})
    for n, piece in enumerate(["grace.hopper", "@example", ".com"]):
        chunk = {"mlflow.chunk.value": json.dumps({"choices": [{"delta": {"content": piece}}]})}
        fill_attributes(sent.events.add(name=f"mlflow.chunk.item.{n}").attributes, chunk)
    send(masking, sent)
    row = stored(masking, sent)
    assert (row["output"], len(row["events"])) == ("[EMAIL]", 3)
    assert b"grace.hopper" not in on_disk(masking)


def test_masked_users_stay_apart_and_usage_stays_whole(masking):
    usage = {"llm.model_name": "gpt-4o-mini-2024-07-18", "llm.token_count.prompt": 100}
    spans = [span(usage | {"user.id": user}) for user in (EMAIL, "bob@example.com", EMAIL)]
    send(masking, *spans)
    found = [stored(masking, sent) for sent in spans]
    first, second, third = (row["user_id"] for row in found)
    assert first == third != second and "@" not in first + second
    assert (found[0]["model"], found[0]["input_tokens"]) == ("gpt-4o-mini-2024-07-18", 100)


@settings(max_examples=15)
@given(st.lists(st.integers(0, len(STREAM)), max_size=6), st.randoms(use_true_random=False))
def test_a_value_split_over_requests_is_never_stored_in_any_order(masking, cuts, random):
    chunks = chunks_of(STREAM, cuts)
    arrivals = chunks + random.sample(chunks, len(chunks) // 2)
    random.shuffle(arrivals)
    for chunk in arrivals:
        send(masking, chunk)
        query = "SELECT char_offset, text FROM chunks WHERE trace_id = ?"
        for offset, text in masking.sql(query, [chunk.trace_id.hex()]):
            assert all(char in ("*", STARRED[at]) for at, char in enumerate(text, offset))
    assert text_of(masking, chunks) == STARRED


def test_a_restart_in_mid_value_leaks_neither_half(start_collector):
    collector = start_collector(CONFIG)
    chunks = chunks_of(STREAM, [STREAM.index(CARD) + 9])
    send(collector, chunks[0], user := span({"user.id": EMAIL}))
    collector.kill()
    collector.start()
    send(collector, chunks[1], same_user := span({"user.id": EMAIL}))
    assert "1111" not in text_of(collector, chunks)
    assert stored(collector, user)["user_id"] == stored(collector, same_user)["user_id"]
    send(collector, *chunks)
    assert text_of(collector, chunks) == STARRED


def test_hiding_the_output_attribute_hides_a_streams_chunks_too(start_collector):
    collector = start_collector("masking: [{type: attributes, keys: [otel_evals.output]}]")
    chunks = chunks_of(STREAM, [5])
    send(collector, *chunks, call := span({"otel_evals.output": STREAM}))
    assert (text_of(collector, chunks), stored(collector, call)["output"]) == (None, "[MASKED]")


def test_a_rule_for_every_attribute_leaves_the_shape_of_events(start_collector):
    collector = start_collector("masking: [{type: attributes, keys: ['*']}]")
    sent = span({"input.value": "Why?"}, events=[{"name": "retry", "time_unix_nano": 7}])
    fill_attributes(sent.events[0].attributes, {"reason": "busy"})
    send(collector, sent)
    row = stored(collector, sent)
    assert row["input"] == "[MASKED]"
    assert row["events"] == [
        {"name": "retry", "time_unix_nano": 7, "attributes": {"reason": "[MASKED]"}}
    ]


def test_a_bad_rule_stops_the_start_with_its_place(start_collector):
    with pytest.raises(AssertionError, match=r"(?s)masking.*not valid.*masking.*no kind of PII"):
        start_collector("masking: [{type: pattern, pattern: '('}, {type: pii, kinds: [mail]}]")


@pytest.mark.parametrize("guard", [None, "lenient"])
def test_an_observed_stream_is_masked_in_its_span_and_its_tokens(masking, guard):
    shown = masking.script(f"""
        import time
        import otel_evals as oe

        oe.init()

        @oe.observe(guard={guard!r})
        def speak():
            print(oe.current_trace_id())
            for character in {STREAM!r}:
                time.sleep(0.002)
                yield character

        print("".join(speak()))
        oe.flush()
    """)
    trace_id, text = shown.stdout.splitlines()
    assert text == STREAM
    tokens = "SELECT string_agg(text, '' ORDER BY token_index) FROM tokens WHERE trace_id = ?"
    assert masking.value(tokens, [trace_id]) == STARRED
    [row] = rows(masking, "spans", trace_id)
    assert row["output"] == "Write to [EMAIL], or pay [CREDIT_CARD] into [ACCOUNT]. Thanks"
