"""Under sustained load, requests are decoded in other processes, with the same results."""

import itertools

import psutil

from tests.harness import eventually
from tests.operations.traffic import PROTOBUF, send, traces


def test_decoding_elsewhere_follows_the_config_and_survives_a_dead_process(start_collector):
    collector = start_collector("masking: [{type: pii}, {type: keywords, keywords: [first]}]")
    parent, firsts, sent = psutil.Process(collector.process.pid), itertools.count(1, 200), []

    def more():
        """Returns the stored form of what it sends."""
        numbers = range(first := next(firsts), first + 200)
        request = traces(numbers, text=lambda n: f"first second {n} " + "and 12 more words " * 30)
        spans = request.resource_spans[0].scope_spans[0].spans
        del spans[2::3]  # the chunks, which are masked later
        send(collector, request)
        sent.extend(numbers)
        newest = "SELECT output FROM spans WHERE kind = 'llm' ORDER BY seq DESC LIMIT 1"
        return collector.value(newest).split()[:2]

    def working_decoder():
        more()
        return next((p for p in parent.children() if p.io_counters().write_chars > 10**6), None)

    decoder = eventually(working_decoder, every_s=0)
    assert more() == ["[KEYWORD]", "second"]

    malformed = collector.http.post("/v1/traces", content=b"\xff" * 50_000, headers=PROTOBUF)
    assert malformed.status_code == 400 and b"not a protobuf" in malformed.content

    collector.write_config("masking: [{type: keywords, keywords: [second]}]")
    eventually(lambda: "Reloaded" in collector.log)
    assert more() == ["first", "[KEYWORD]"]

    decoder.kill()
    assert more() == ["first", "[KEYWORD]"]
    assert collector.sql("SELECT count(*), sum(span_count) FROM traces") == [
        [len(sent), 2 * len(sent)]
    ]
