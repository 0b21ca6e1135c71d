"""Starting, refusing to start, reloading and stopping."""

import json
import socket
import stat

import duckdb
import pytest

from tests.harness import CLI, eventually, run
from tests.operations.traffic import PROTOBUF, traces

ANY_PORTS = ("--http-port", "0", "--grpc-port", "0")


def refusal(folder, *args, config=None, **env):
    if config is not None:
        (folder / "otel-evals.yaml").write_bytes(config.encode())
    done = run([CLI, "serve", *ANY_PORTS, *args], folder, check=False, **env)
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    return done.stderr


def test_a_bad_config_lists_every_fault_with_its_place(tmp_path):
    message = refusal(
        tmp_path,
        config="""\
rules:
  - name: a
    wher: kind = 'llm'
    evaluators: [{type: contains, text: x}]
  - name: b
    where: no_such_column = 1
    evaluators: [{type: no_such_evaluator}]
policies:
  - name: p
    checks: [{type: no_such_check}]
retention: {max_age: soon}
alerts:
  - {name: x, sql: FROM nowhere, webhook: "http://127.0.0.1:1"}
""",
    )
    for place in (
        "line 3, rules[0].wher: unknown key; did you mean 'where'?",
        "line 6, rules[1].where",
        "line 7, rules[1].evaluators[0]",
        "line 10, policies[0].checks[0]",
        "line 11, retention.max_age",
        "line 13, alerts[0].sql",
    ):
        assert place in message


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ("rules:\n\t- name: a\n", "line 2"),
        ("limits: {}\nlimits: {}\n", "given twice"),
        ("- a list\n", "must hold sections"),
    ],
)
def test_a_config_that_cannot_be_read_names_the_cause(tmp_path, config, cause):
    assert cause in refusal(tmp_path, config=config)


def test_a_missing_config_is_not_taken_for_an_empty_one(tmp_path):
    assert "Cannot read nothing.yaml" in refusal(tmp_path, "--config", "nothing.yaml")


def test_a_config_saved_on_windows_reloads_and_a_bad_edit_keeps_it(start_collector):
    collector = start_collector()

    def status():
        return collector.http.post("/api/sql", json={"sql": "FROM range(6)"}).status_code

    collector.config.write_bytes(b"\xef\xbb\xbflimits:\r\n  query_rows: 5\r\n")
    eventually(lambda: status() == 413)
    collector.write_config("limits: {query_rows: many}")
    eventually(lambda: collector.metric("otel_evals_config_ok") == 0)
    assert status() == 413
    assert "limits.query_rows" in collector.log


@pytest.mark.parametrize("flag", ["--http-port", "--grpc-port"])
def test_a_taken_port_gets_a_plain_message(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        message = refusal(tmp_path, flag, port)
    assert f"port {port}" in message and flag in message


def test_a_folder_in_use_gets_a_plain_message(collector, tmp_path):
    assert f"in use by the collector at {collector.url}" in refusal(
        tmp_path, "--data-dir", collector.data_dir
    )


def test_a_database_that_another_program_holds_gets_a_plain_message(tmp_path):
    with duckdb.connect(tmp_path / "evals.duckdb"):
        assert "Another program has" in refusal(tmp_path, "--data-dir", tmp_path)


def test_a_database_from_a_newer_version_is_refused_untouched(start_collector, tmp_path):
    collector = start_collector()
    collector.stop()
    with duckdb.connect(collector.database) as con:
        con.execute("INSERT INTO stored.migrations VALUES (999, 'future', now())")
    before = collector.database.read_bytes()
    assert "newer otel-evals" in refusal(tmp_path, "--data-dir", collector.data_dir)
    assert collector.database.read_bytes() == before


def test_someone_elses_database_is_left_alone(tmp_path):
    with duckdb.connect(tmp_path / "evals.duckdb") as con:
        con.execute("CREATE TABLE mine AS SELECT 1")
    assert "did not make" in refusal(tmp_path, "--data-dir", tmp_path)


def test_a_clean_stop_leaves_a_private_folder_and_json_logs(start_collector):
    collector = start_collector()
    assert collector.http.get("/healthz").status_code == 200
    assert collector.http.get("/readyz").status_code == 200
    for path in [collector.data_dir, *collector.data_dir.rglob("*")]:
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path
    assert collector.stop() == 0
    assert not list(collector.data_dir.glob("*.wal"))
    lines = [json.loads(line) for line in collector.log.splitlines()]
    assert [line["level"] for line in lines] == ["info", "info"]


def test_sigterm_lets_a_request_under_way_finish(start_collector):
    collector = start_collector()
    body = traces([1]).SerializeToString()

    def slowly():
        yield body[:10]
        collector.sql("SELECT 1")  # by its answer, the first bytes have been read too
        collector.process.terminate()
        eventually(lambda: "Stopping" in collector.log)
        yield body[10:]

    assert collector.http.post("/v1/traces", content=slowly(), headers=PROTOBUF).status_code == 200
    assert collector.process.wait() == 0
    with duckdb.connect(collector.database) as con:
        assert con.sql("SELECT span_count FROM traces").fetchall() == [(2,)]
