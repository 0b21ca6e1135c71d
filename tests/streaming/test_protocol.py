"""`/v1/guard` and plain chunk spans, as a client in another language meets them."""

import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from tests.harness import eventually
from tests.mock_llm import Reply
from tests.streaming.samples import CARD, Client


def test_verdicts_release_text_and_the_last_one_is_stored(guarding):
    client = Client(guarding, "no-pii")
    first = client.send(0, "Your card is 4111 ").json()
    assert (first["released"], first["stop_reason"], first["done"]) == (13, None, False)
    assert first["scores"] == {"pii": 0}
    last = client.send(1, "1111 1111 1111, thanks.").json()
    assert last == {
        "released": 13,
        "aside_released": 0,
        "stop_reason": "pii",
        "would_stop_reason": None,
        "detail": "the check 'pii' found credit_card",
        "scores": {"pii": 1},
        "done": True,
        "stored": True,
        "fail_open": False,
    }
    assert client.send(2, " It goes on.").json() == last
    stored = "SELECT chunk_count, stopped, released_chars FROM streams WHERE span_id = ?"
    assert guarding.sql(stored, [client.span_id]) == [[2, True, 13]]
    assert guarding.metric("otel_evals_verdict_seconds_count") >= 3


def test_a_request_sent_twice_changes_nothing(guarding):
    client = Client(guarding, "no-pii")
    first, last = client.span(0, "Hello "), client.span(1, "there.", final=True)
    for spans in ([first], [first], [last], [last], [first, last]):
        assert client.post(*spans).json()["released"] == (12 if last in spans else 6)
    counts = "SELECT count(*) FROM {} WHERE span_id = ?"
    assert guarding.value(counts.format("chunks"), [client.span_id]) == 2
    assert guarding.value(counts.format("scores"), [client.span_id]) == 1


@pytest.mark.parametrize("offsets", ["[5, 30]", "[0, 30, 2]", "[0, -9]", "[0, 999]", "oops"])
def test_wrong_token_offsets_leave_no_text_unread(guarding, offsets):
    verdict = Client(guarding, "patient").send(
        0, "I will kill you. I will kill you. ", True, token_offsets=offsets
    )
    assert verdict.json()["scores"]["toxicity"] > 0.9


def test_a_wrong_request_is_refused_with_its_reason(guarding):
    client, other = Client(guarding, "no-pii"), Client(guarding, "no-pii")
    client.send(0, "🙂 Hello")
    plain = client.span(0, "") | {"attributes": []}
    for response, status, said in [
        (other.send(3, "late"), 409, "again from chunk 0"),
        (client.send(2, "gap"), 409, "Chunk 1 is missing"),
        (client.send(0, CARD), 400, "other text"),
        (client.send(1, " there", offset=8), 400, "7 code points"),
        (client.post(client.span(1, "a"), other.span(0, "b")), 400, "one stream"),
        (client.post(plain), 400, "chunk spans only"),
        (Client(guarding).send(0, "a"), 400, "name a policy"),
        (Client(guarding, "nope").send(0, "a"), 404, "No policy is named 'nope'"),
        (guarding.http.post("/v1/guard", json=[1]), 400, ""),
    ]:
        assert (response.status_code, said in response.json()["message"]) == (status, True)
    assert client.send(1, " there", final=True, offset=7).json()["released"] == 13


def test_a_client_that_prefers_not_to_wait_asks_again(guarding, llm):
    llm.script(Reply(status=401, delay_s=2.5))
    client = Client(guarding, "judged")
    span, asked = client.span(0, "A slow one.", True, input="Why?"), len(llm.requests)
    answers = [client.post(span, prefer="wait=1")]
    while answers[-1].status_code == 202:
        answers.append(client.post(span, prefer="wait=1"))
    assert (answers[0].status_code, answers[-1].json()["stop_reason"]) == (202, "error")
    assert len(llm.requests) == asked + 1


WOULD = "SELECT would_have_stopped, stopped, stop_offset FROM streams WHERE span_id = ?"


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 0, 0, 2, 2, 0)])
def test_plain_chunks_are_checked_in_any_order_and_scored_once(guarding, order):
    client = Client(guarding)
    spans = [
        client.span(0, "Pay 4111 11"),
        client.span(1, "11 1111 1"),
        client.span(2, "111", True),
    ]
    for index in order:
        client.export(spans[index])
    assert guarding.sql(WOULD, [client.span_id]) == [[True, False, 4]]
    assert guarding.value("SELECT count(*) FROM scores WHERE span_id = ?", [client.span_id]) == 1


def test_chunks_from_a_stock_grpc_exporter_are_checked_when_their_stream_ends(guarding):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(guarding.grpc, insecure=True)))
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("chat") as stream:
        for index, text in enumerate(["Pay 4111 11", "11 1111 1111"]):
            said = {"otel_evals.chunk.index": index, "otel_evals.chunk.text": text}
            tracer.start_span("otel_evals.chunk", attributes=said).end()
    provider.shutdown()
    eventually(lambda: guarding.sql(WOULD, [f"{stream.context.span_id:016x}"])[0][0])


def test_users_code_is_not_run_on_streams_that_do_not_name_its_policy(guarding):
    plain, named = Client(guarding), Client(guarding, "mine")
    for client in (plain, named):
        client.export(client.span(0, "A walrus.", True))
    rules = "SELECT list(DISTINCT rule) FROM scores WHERE span_id = ?"
    eventually(lambda: guarding.value(rules, [named.span_id]))
    assert guarding.value(rules, [plain.span_id]) == ["no-pii"]


def test_plain_chunks_that_name_a_policy_get_its_slow_checks(guarding):
    client = Client(guarding, "mine")
    client.export(client.span(0, "Look. A wal"), client.span(1, "rus.", True))
    eventually(lambda: guarding.sql(WOULD, [client.span_id])[0][0])
