import pytest

from tests.harness import eventually
from tests.operations.traffic import feedback, held, noise, send, traces

SPANS = """
SELECT project, trace_id, span_id, parent_span_id, name, kind, start_time, input, output, model,
    input_tokens, cost_usd, user_id
FROM spans ORDER BY trace_id, span_id
"""
SCORES = "SELECT trace_id, span_id, name, value, passed, reasoning FROM scores ORDER BY ALL"


@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_masked_spans_and_their_scores_reach_another_backend_across_outages(
    start_collector, protocol
):
    backend = start_collector(token="backend-token")
    url = backend.url if protocol == "http" else f"http://{backend.grpc}"
    collector = start_collector(
        f"""
        masking: [{{type: pattern, pattern: 'SECRET-\\w+'}}]
        rules:
          - {{name: calls, where: kind = 'llm', evaluators: [{{type: regex_search, pattern: a}}]}}
        forward:
          - name: other
            url: {url}
            protocol: {protocol}
            headers: {{Authorization: "Bearer ${{BACKEND_TOKEN}}"}}
        """,
        BACKEND_TOKEN="backend-token",
    )
    send(collector, traces([1], text="a SECRET-word", user="u"), feedback([1], "SECRET-why"))
    eventually(lambda: held(backend, "scores") == [1, 1])

    backend.stop()
    send(collector, traces(range(2, 52), text=noise(60_000)))
    eventually(lambda: "Forwarding to other waits" in collector.log)
    collector.kill()
    backend.start()
    collector.start()

    eventually(lambda: len(held(backend, "scores")) == 52 and len(held(backend, "spans")) == 102)
    for query in (SPANS, SCORES):
        assert backend.sql(query) == collector.sql(query)
    assert "SECRET" not in str(backend.sql("FROM spans") + backend.sql("FROM scores"))
    assert "backend-token" not in collector.log
