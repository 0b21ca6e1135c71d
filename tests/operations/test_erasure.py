import itertools
import json
import threading

import pyarrow.parquet

from tests.harness import eventually
from tests.operations.traffic import feedback, held, send, trace_id, traces

RELATIONS = ("spans", "traces", "chunks", "tokens", "streams", "scores")


def test_erasing_removes_everything_derived_down_to_the_bytes(start_collector):
    collector = start_collector(
        """
        archive: {path: archive, every: 100ms}
        rules:
          - {name: calls, target: span, evaluators: [{type: regex_search, pattern: '\\S+'}]}
          - {name: talks, target: session, evaluators: [{type: regex_search, pattern: '\\S+'}]}
        """
    )
    send(
        collector,
        traces([1], text="SECRET-a", user="SECRET-user", session="shared"),
        traces([2], text="SECRET-b", session="SECRET-session"),
        traces([3], text="SECRET-c"),
        traces([4], user="other", session="shared"),
        feedback([1, 2, 3], reasoning="SECRET-d"),
    )
    collector.script(
        """
        import otel_evals as oe
        dataset = oe.Dataset.create(name="from-traffic")
        dataset.insert_from_sql("SELECT trace_id, span_id, input FROM spans WHERE name = 'root'")
        oe.evaluate(dataset=dataset, task=lambda inputs: inputs, quiet=True)
        oe.wait_for_scores()
        """
    )
    eventually(lambda: held(collector, "scores", archive=True) == held(collector, "scores"))

    collector.cli(
        "erase", "--user", "SECRET-user", "--session", "SECRET-session", "--trace", trace_id(3)
    )

    [replay] = held(collector, "experiment_results")
    for relation, archive in itertools.product(RELATIONS, (False, True)):
        assert set(held(collector, relation, archive)) - {replay} == {4}, relation
    for relation in collector.http.get("/api/schema").json():
        assert "SECRET" not in json.dumps(collector.sql(f"FROM {relation['name']}")), relation
    for file in collector.folder.rglob("*.parquet"):
        assert "SECRET" not in str(pyarrow.parquet.read_table(file).to_pylist())
    for file in collector.data_dir.rglob("*"):
        assert not file.is_file() or b"SECRET" not in file.read_bytes(), file


def test_compacting_under_load_loses_nothing(start_collector):
    collector = start_collector()
    schema = collector.http.get("/api/schema").json()
    sent, done = [], threading.Event()

    def load():
        for first in itertools.count(1, 20):
            send(collector, traces(range(first, first + 20)))
            sent.extend(range(first, first + 20))
            if done.is_set():
                return

    loader = threading.Thread(target=load)
    loader.start()
    try:
        for _ in range(3):
            assert collector.http.post("/api/compact").status_code == 200
    finally:
        done.set()
        loader.join()
    send(collector, traces([10**9]))
    collector.kill()
    collector.start()
    assert held(collector, "traces") == [*sent, 10**9]
    assert collector.http.get("/api/schema").json() == schema
    assert '"error"' not in collector.log


def test_a_mistaken_request_erases_nothing(collector):
    assert "Name what to erase" in collector.cli("erase", check=False).stderr
    assert "trace_ids" in collector.cli("erase", "--trace", "%", check=False).stderr
    nobody = collector.cli("erase", "--user", "' OR true --", "--no-compact")
    assert nobody.stdout == "Nothing matched.\n"
