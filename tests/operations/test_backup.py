import itertools
import threading

import duckdb

from tests.harness import CLI, Collector, run
from tests.operations.traffic import feedback, held, send, trace_id, traces

ENDLESS = "SELECT count(*) FROM spans, range(1000000000000) WHERE hash(range, name) = 0"


def test_a_backup_under_load_opens_in_duckdb_and_restores(start_collector, tmp_path):
    collector = start_collector()
    send(collector, traces(range(1, 101)), feedback([1]))
    done = threading.Event()

    def load():
        for first in itertools.count(101, 10):
            if done.is_set():
                return
            send(collector, traces(range(first, first + 10)))

    loader = threading.Thread(target=load)
    loader.start()
    try:
        collector.cli("backup", backup := tmp_path / "copy.duckdb")
    finally:
        done.set()
        loader.join()

    with duckdb.connect(backup, read_only=True) as con:
        [(spans, chunks, scores)] = con.sql(
            "SELECT (SELECT count(*) FROM spans), (SELECT count(*) FROM chunks),"
            " (SELECT count(*) FROM scores)"
        ).fetchall()
    assert chunks >= 100 and chunks % 10 == 0, "whole requests only"
    assert (spans, scores) == (2 * chunks, 1)

    restored = Collector(tmp_path / "restored")
    run([CLI, "restore", backup, "--data-dir", restored.data_dir], tmp_path)
    with restored:
        send(restored, traces([10**9]))
        assert held(restored, "traces") == [*range(1, chunks + 1), 10**9]


def test_a_backup_gets_its_turn_among_endless_queries(start_collector, tmp_path):
    collector = start_collector("limits: {query_seconds: 1}")
    send(collector, traces([1]))
    done = threading.Event()

    def query():
        while not done.is_set():
            collector.http.post("/api/sql", json={"sql": ENDLESS})

    askers = [threading.Timer(delay, query) for delay in (0, 0.5)]
    for asker in askers:
        asker.start()
    try:
        send(collector, traces([2]))
        collector.cli("erase", "--trace", trace_id(1), "--no-compact")
        collector.cli("backup", backup := tmp_path / "copy.duckdb")
    finally:
        done.set()
        for asker in askers:
            asker.join()
    with duckdb.connect(backup, read_only=True) as con:
        assert con.sql("SELECT trace_id FROM traces").fetchall() == [(trace_id(2),)]


def test_a_pseudonym_is_erased_after_a_restore_and_without_its_rule(start_collector, tmp_path):
    collector = start_collector("masking: [{type: pattern, pattern: '\\w+@\\w+'}]")
    send(collector, traces([1], user="ann@home"), traces([2], user="bob@home"))
    assert collector.value("SELECT bool_and(user_id LIKE 'masked-%') FROM traces")
    collector.cli("backup", backup := tmp_path / "copy.duckdb")
    assert (collector.data_dir / "masking.key").read_bytes() not in backup.read_bytes()

    restored = Collector(tmp_path / "restored")
    run([CLI, "restore", backup, "--data-dir", restored.data_dir], tmp_path)
    with restored:
        restored.cli("erase", "--user", "ann@home", "--no-compact")
        assert held(restored, "traces") == [2]


def test_neither_command_overwrites_what_is_there(collector, tmp_path):
    (mine := tmp_path / "mine.duckdb").write_text("precious")
    assert "--force" in collector.cli("backup", mine, check=False).stderr
    assert mine.read_text() == "precious"
    assert "not a DuckDB file" in run([CLI, "restore", mine], tmp_path, check=False).stderr
    collector.cli("backup", mine, "--force")
    refused = run([CLI, "restore", mine, "--data-dir", collector.data_dir], tmp_path, check=False)
    assert "already holds a database" in refused.stderr
    (tmp_path / "mine.duckdb.wal").write_text("later rows")
    assert "mine.duckdb.wal" in run([CLI, "restore", mine], tmp_path, check=False).stderr
