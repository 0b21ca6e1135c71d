import itertools
import json
import threading

import pyarrow.parquet
import pytest

from tests.harness import CLI, eventually, run
from tests.operations.traffic import DAY_S, count, event, feedback, held, send, trace_id, traces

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
    assert_no_secret_is_left(collector)


def test_erasing_reaches_logs_and_scores_of_no_trace_and_rows_that_are_only_archived(
    start_collector,
):
    archive = "archive: {path: archive, every: 100ms}"
    collector = start_collector(archive + "\nretention: {max_age: 1d, every: 100ms}")
    send(
        collector,
        event("prompt", {"user.id": "SECRET-user"}),
        event("prompt", {"enduser.id": "SECRET-user"}, 2),
        event("prompt", {"session.id": "talk", "text": "SECRET-a"}),
        event("prompt", {"user.id": "other"}),
        feedback([0], "SECRET-b", {"session.id": "talk"}),
        feedback([0], "SECRET-c", {"gen_ai.response.id": "response-1"}),
        feedback([0], about={"session.id": "other"}),
    )
    eventually(lambda: count(collector, "scores", archive=True) == 3)
    eventually(lambda: count(collector, "logs", archive=True) == 7)
    send(
        collector,
        traces([1], age_s=2 * DAY_S, text="SECRET-d", user="SECRET-user", session="talk"),
        traces([2], text="SECRET-e"),
        traces([3]),
    )
    eventually(lambda: held(collector, "traces") == [2, 3])

    collector.cli("erase", "--user", "SECRET-user")

    assert_no_secret_is_left(collector)
    assert held(collector, "traces") == [3]
    for archived in (False, True):
        assert (count(collector, "logs", archived), count(collector, "scores", archived)) == (2, 1)
    collector.stop()
    collector.write_config("")
    assert "once archived" in collector.start().cli("erase", "--user", "x", "--no-compact").stderr


def assert_no_secret_is_left(collector):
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


@pytest.mark.parametrize("command", ["erase --user alice", "backup copy.duckdb", "compact"])
def test_the_wrong_folder_is_not_taken_for_an_empty_database(tmp_path, command):
    assert "no database" in run([CLI, *command.split()], tmp_path, check=False).stderr
    assert not list(tmp_path.iterdir())
