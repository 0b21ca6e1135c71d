"""`kill -9` at random moments under load."""

import random
import threading
import time
from contextlib import suppress

import httpx

from benchmarks import workload
from tests.harness import eventually
from tests.ingest.otlp import PROTOBUF
from tests.scoring.traffic import scored

KILLS = 20
# Requests of 250 spans end in the middle of traces, so that traces are scored again.
REQUEST_SPANS = 250
CONFIG = r"""
rules:
  - name: answers
    where: kind = 'llm'
    evaluators: [{type: regex_search, pattern: '\d'}, {type: length, max_length: 999}]
  - {name: whole, target: trace, quiet: 0s, root_timeout: 0s, evaluators: [{type: "mine:size"}]}
  - {name: talks, target: session, quiet: 0s, evaluators: [{type: "mine:turns"}]}
"""
MINE = """
def size(span_count):
    return span_count

def turns(trace_count):
    return trace_count
"""
EXPECTED = """
SELECT trace_id, span_id, NULL, unnest(['regex_search', 'length']), NULL
FROM spans WHERE kind = 'llm'
UNION ALL SELECT trace_id, NULL, NULL, 'size', count(*) FROM spans GROUP BY trace_id
UNION ALL SELECT NULL, NULL, session_id, 'turns', trace_count FROM sessions
"""
FOUND = """
SELECT trace_id, span_id, if(rule = 'talks', session_id, NULL), name,
       if(rule = 'answers', NULL, value)
FROM scores WHERE status = 'success'
"""


class Load:
    """Two exporters, which send a request again only if it was not acknowledged."""

    def __init__(self, url):
        self.acknowledged = []
        self.backups = []  # the statuses of those that ended before the kill
        self._client = httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False)
        self._ended = threading.Event()
        self._abandoned = False
        self._threads = [threading.Thread(target=self._export, args=(seed,)) for seed in (1, 2)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, error, *_):
        self._abandoned = error is not None
        self._ended.set()
        for thread in self._threads:
            thread.join()

    def checkpoint(self):
        """A backup begins with one. It runs beside the caller."""
        self._threads.append(threading.Thread(target=self._back_up))
        self._threads[-1].start()

    def _back_up(self):
        with suppress(httpx.TransportError), self._client.stream("GET", "/api/backup") as response:
            self.backups.append(response.status_code)

    def _export(self, seed):
        for body in workload.stream(10**7, REQUEST_SPANS, seed, prompt_chars=300):
            while not self._is_taken(body):
                if self._ended.wait(0.02) and self._abandoned:
                    return
            self.acknowledged.append(body)
            if self._ended.wait(0.02):
                return

    def _is_taken(self, body):
        try:
            return self._client.post("/v1/traces", content=body, headers=PROTOBUF).is_success
        except httpx.TransportError:
            return False


def test_twenty_kills_lose_no_span_double_none_and_leave_every_score_once(start_collector):
    draw = random.Random(0)
    collector = start_collector(CONFIG, files={"mine.py": MINE})
    with Load(collector.url) as load:
        for kill in range(KILLS):
            sent = len(load.acknowledged)
            if kill % 5:  # otherwise while it may still be recovering from the last
                eventually(lambda n=sent: len(load.acknowledged) > n, every_s=0.005)
            time.sleep(draw.uniform(0, 0.4))
            if kill % 2:
                load.checkpoint()
                time.sleep(draw.uniform(0, 0.25))
            collector.kill()
            collector.start()
        load.checkpoint()
    scored(collector)
    assert 200 in load.backups

    sent = REQUEST_SPANS * len(load.acknowledged)
    assert collector.sql("SELECT count(*), count(DISTINCT span_id) FROM spans") == [[sent, sent]]
    assert collector.value("SELECT sum(span_count) FROM traces") == sent
    assert collector.sql(f"({EXPECTED}) EXCEPT ALL ({FOUND}) LIMIT 5") == []
    assert collector.value("SELECT count(*) FROM scores") == collector.value(
        f"SELECT count(*) FROM ({EXPECTED})"
    )
