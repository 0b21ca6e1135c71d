"""Under sustained load, requests are decoded in other processes, with the same results."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.harness import eventually
from tests.operations.traffic import PROTOBUF, post, traces


def test_decoding_elsewhere_follows_the_config_and_survives_a_dead_process(start_collector):
    collector = start_collector("masking: [{type: pii}, {type: keywords, keywords: [first]}]")
    parent, firsts = psutil.Process(collector.process.pid), itertools.count(1, 200)

    def request(first):
        made = traces(range(first, first + 200), text=lambda n: f"first second {n} " + "a 12 " * 99)
        del made.resource_spans[0].scope_spans[0].spans[2::3]  # the chunks
        return made

    def burst():
        """Send requests at once, one of them malformed. Returns how their texts were stored."""
        requests = [request(next(firsts)) for _ in range(4)]
        with ThreadPoolExecutor(5) as clients:
            answers = clients.map(lambda each: post(collector, each), requests)
            bad = collector.http.post("/v1/traces", content=b"\xff" * 50_000, headers=PROTOBUF)
        assert [answer.status_code for answer in answers] == [200] * 4
        assert bad.status_code == 400 and b"not a protobuf" in bad.content
        newest = "SELECT output FROM spans WHERE kind = 'llm' ORDER BY seq DESC LIMIT 800"
        return {tuple(text.split()[:2]) for [text] in collector.sql(newest)}

    def working_decoder():
        assert burst() == {("[KEYWORD]", "second")}
        return next((p for p in parent.children() if p.io_counters().write_chars > 10**6), None)

    decoder = eventually(working_decoder, every_s=0)
    collector.write_config("masking: [{type: keywords, keywords: [second]}]")
    eventually(lambda: "Reloaded" in collector.log)
    assert burst() == {("first", "[KEYWORD]")}

    decoder.kill()
    assert burst() == {("first", "[KEYWORD]")}
    sent = next(firsts) - 1
    assert collector.sql("SELECT count(*), sum(span_count) FROM traces") == [[sent, 2 * sent]]
