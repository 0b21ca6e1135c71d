import json
import random
import time

import duckdb
import httpx
import pytest
from moto.server import ThreadedMotoServer

from otel_evals.attributes import PROJECT
from tests.harness import eventually
from tests.operations.traffic import DAY_S, feedback, held, send, trace_id, traces

SAME_IN_BOTH = ["spans", "traces", "sessions", "scores", "chunks", "tokens", "streams", "logs"]


def config(path):
    return f"archive: {{path: '{path}', every: 100ms}}"


def twice(numbers):
    return sorted([*numbers, *numbers])


def rows(collector, relation, archive):
    query = {"sql": f"FROM {relation} ORDER BY ALL", "archive": archive}
    answer = collector.http.post("/api/sql", json=query).json()
    return [dict(zip(answer["columns"], row, strict=True)) for row in answer["rows"]]


def test_the_archive_has_the_same_relations_in_files_by_day(start_collector):
    collector = start_collector(config("archive"))
    old, new = traces([1], age_s=2 * DAY_S, session="s"), traces([2], session="s")
    spans = new.resource_spans[0].scope_spans[0].spans
    late = type(new).FromString(new.SerializeToString())
    del spans[1:]
    send(collector, old, new, feedback([1, 2]))
    eventually(lambda: held(collector, "traces", archive=True) == [1, 2])
    send(collector, late)

    for relation in SAME_IN_BOTH:
        eventually(lambda r=relation: rows(collector, r, True) == rows(collector, r, False))
    assert held(collector, "spans", archive=True) == twice([1, 2])
    assert len(list(collector.folder.glob("archive/spans/day=*"))) == 2
    files = f"{collector.folder}/archive/spans/*/*.parquet"
    assert duckdb.sql(f"SELECT count(*) FROM '{files}'").fetchall() == [(4,)]
    printed = collector.cli("sql", "--archive", "-f", "json", "SELECT trace_count FROM sessions")
    assert json.loads(printed.stdout) == [{"trace_count": 2}]
    refused = collector.http.post("/api/sql", json={"sql": f"FROM '{files}'", "archive": True})
    assert refused.status_code == 400


def test_feedback_adds_up_in_the_archive_and_a_score_given_again_replaces(start_collector):
    collector = start_collector(
        config("archive")
        + """
rules:
  - {name: whole, target: trace, quiet: 0s, evaluators: [{type: regex_search, pattern: h}]}
  - {name: talks, target: session, quiet: 0s, evaluators: [{type: regex_search, pattern: h}]}
"""
    )
    early, late = traces([1], session="s"), traces([1], session="s")
    del early.resource_spans[0].scope_spans[0].spans[1:]
    elsewhere = traces([2], session="s")
    elsewhere.resource_spans[0].resource.attributes.add(key=PROJECT).value.string_value = "other"
    by_response = feedback([0], about={"gen_ai.response.id": "response-1"})
    for request in (early, feedback([1]), feedback([1]), by_response, late, elsewhere):
        send(collector, request)
        eventually(lambda: collector.metric("otel_evals_scoring_backlog") == 0)
        eventually(lambda: rows(collector, "scores", True) == rows(collector, "scores", False))
    eventually(lambda: len(rows(collector, "scores", True)) == 7)
    eventually(lambda: rows(collector, "scores", True) == rows(collector, "scores", False))


def test_crashes_neither_lose_nor_double_archived_rows(start_collector):
    collector, dice = start_collector(config("archive")), random.Random(8)
    for first in range(1, 3001, 500):
        for day in range(5):
            numbers = range(first + day * 100, first + day * 100 + 100)
            send(collector, traces(numbers, age_s=day * DAY_S))
        time.sleep(dice.uniform(0, 0.25))
        collector.kill()
        collector.start()
    assert collector.stop() == 0
    for relation, count in (("spans", 6000), ("chunks", 3000), ("traces", 3000)):
        files = f"{collector.folder}/archive/{relation}/*/*.parquet"
        counted = duckdb.sql(f"SELECT count(*), count(DISTINCT trace_id) FROM '{files}'")
        assert counted.fetchall() == [(count, 3000)]


@pytest.fixture
def bucket():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = f"127.0.0.1:{server.get_host_and_port()[1]}"
    httpx.put(f"http://{address}/evals", trust_env=False).raise_for_status()
    yield f"s3://evals/all?endpoint_override={address}&scheme=http&region=us-east-1"
    server.stop()


def test_two_collectors_write_one_archive_on_s3_and_one_query_covers_both(start_collector, bucket):
    keys = {
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    collectors = [start_collector(config(bucket), **keys) for _ in range(2)]
    for number in range(1, 11):  # as a load balancer that routes by trace id would
        send(collectors[number % 2], traces([number], user=f"user-{number % 3}"))
    for collector in collectors:
        eventually(lambda c=collector: held(c, "spans", archive=True) == twice(range(1, 11)))
        eventually(lambda c=collector: held(c, "traces", archive=True) == [*range(1, 11)])

    for collector in collectors:
        collector.cli("erase", "--user", "user-0", "--trace", trace_id(1))
    for relation in ("traces", "chunks"):
        assert held(collectors[0], relation, archive=True) == [2, 4, 5, 7, 8, 10]


def test_retention_waits_for_an_archive_that_cannot_be_written(start_collector, tmp_path):
    (blocked := tmp_path / "archive").write_text("a file is in the way")
    collector = start_collector(config(blocked) + "\nretention: {max_age: 1h, every: 100ms}")
    send(collector, traces([1], age_s=DAY_S))
    eventually(lambda: collector.log.count("The archive cannot be written") > 3)
    assert held(collector, "traces") == [1]
    blocked.unlink()
    eventually(lambda: not held(collector, "traces"))
    assert held(collector, "spans", archive=True) == [1, 1]
