"""Traces, chunks, logs and scores for the tests of what operators do with them."""

import random
import time

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_evals import attributes as names
from otel_evals_collector.ingest.to_otlp import fill_attributes

DAY_S = 86400
PROTOBUF = {"content-type": "application/x-protobuf"}


def trace_id(number):
    return f"{number:032x}"


def _fill(pairs, attributes):
    fill_attributes(pairs, {key: value for key, value in attributes.items() if value is not None})


def traces(numbers, age_s=0, text="hello", user=None, session=None, now_ns=None):
    """For each number a root span, and under it a streamed model call with one chunk."""
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    start = (now_ns or time.time_ns()) - int(age_s * 1e9)
    for number in numbers:
        said = text(number) if callable(text) else text
        for span_id, parent, name, attributes in (
            (1, 0, "root", {names.INPUT: said, names.USER_ID: user, names.SESSION_ID: session}),
            (
                2,
                1,
                "call",
                {
                    names.KIND: "llm",
                    names.OUTPUT: said,
                    names.MODEL: "gpt-4o-mini",
                    names.INPUT_TOKENS: 10,
                    "gen_ai.response.id": f"response-{number}",
                    names.STREAM_TOKEN_COUNT: 1,
                },
            ),
            (
                3,
                2,
                names.CHUNK_SPAN_NAME,
                {
                    names.CHUNK_INDEX: 0,
                    names.CHUNK_OFFSET: 0,
                    names.CHUNK_TEXT: said,
                    names.CHUNK_TOKEN_OFFSETS: "[0]",
                    names.CHUNK_TOKEN_TIMES_US: "[0]",
                },
            ),
        ):
            span = spans.add(
                trace_id=number.to_bytes(16),
                span_id=span_id.to_bytes(8),
                parent_span_id=parent.to_bytes(8) if parent else b"",
                name=name,
                start_time_unix_nano=start,
                end_time_unix_nano=start + 1_000_000,
            )
            _fill(span.attributes, attributes)
    return request


def event(name, attributes, number=0):
    """A log record, of the trace with that number or of none."""
    request = ExportLogsServiceRequest()
    records = request.resource_logs.add().scope_logs.add().log_records
    record = records.add(
        event_name=name,
        trace_id=number.to_bytes(16) if number else b"",
        time_unix_nano=time.time_ns(),
    )
    fill_attributes(record.attributes, attributes)
    return request


def feedback(numbers, reasoning="fine", about=None):
    request = ExportLogsServiceRequest()
    score = {names.SCORE_NAME: "thumbs", names.SCORE_VALUE: 1.0, names.SCORE_REASONING: reasoning}
    for number in numbers:
        request.MergeFrom(event(names.SCORE_EVENT, score | (about or {}), number))
    return request


def post(collector, request):
    path = "/v1/logs" if isinstance(request, ExportLogsServiceRequest) else "/v1/traces"
    return collector.http.post(path, content=request.SerializeToString(), headers=PROTOBUF)


def send(collector, *requests):
    for request in requests:
        answer = post(collector, request)
        assert answer.status_code == 200, answer.content


def noise(size):
    """Text for each number that does not compress below half its size."""
    return lambda number: random.Random(number).randbytes(size // 2).hex()


def held(collector, relation, archive=False):
    """The numbers of the traces that a relation has rows of, one for each row."""
    query = f"SELECT trace_id FROM {relation} WHERE trace_id IS NOT NULL ORDER BY 1"
    return [int(found, 16) for found in _column(collector, query, archive)]


def count(collector, relation, archive=False):
    return _column(collector, f"SELECT count(*) FROM {relation}", archive)[0]


def _column(collector, query, archive):
    answer = collector.http.post("/api/sql", json={"sql": query, "archive": archive})
    assert answer.status_code == 200, answer.text
    return [value for [value] in answer.json()["rows"]]
