import socket
import stat

import pytest

import otel_evals as oe
from otel_evals.connection import Connection
from otel_evals.folder import DataFolder
from otel_evals.tracing.spool import folder_for
from tests.harness import eventually, free_port, run_script

ONE_CALL = "import otel_evals as oe; oe.init(); oe.observe(lambda api_key: 3)('hunter2')"


@oe.observe
def work(text):
    return len(text)


def spooled(folder):
    return [path for path in folder.rglob("*") if path.suffix in (".traces", ".logs")]


def test_burst_of_50000_calls_loses_nothing(traced):
    for n in range(50_000):
        work(str(n))
    assert traced.one("count(*), count(distinct input)") == (50_000, 50_000)


def test_spans_outlive_a_killed_collector_and_their_process_in_a_private_spool(
    project, start_collector, tmp_path, caplog
):
    collector = start_collector()
    oe.init(collector.url)
    work("before")
    assert oe.flush()
    collector.kill()
    spool = tmp_path / "spool"
    assert str(spool) in collector.script(ONE_CALL, OTEL_EVALS_SPOOL_DIR=spool).stderr
    [file] = spooled(spool)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    assert b"hunter2" not in file.read_bytes()
    assert not (collector.folder / ".otel-evals").exists()
    with oe.span("during"):
        oe.score("helpful", 1)
    assert not oe.flush(timeout_s=0.2)
    assert "not taking spans" in caplog.text
    collector.start()
    work("after")
    assert oe.flush()
    assert collector.sql("select (select count(*) from spans), count(*) from scores") == [[4, 1]]
    assert spooled(tmp_path) == []


def test_next_run_sends_what_a_silent_collector_did_not_take(project, tmp_path):
    impatient = "from otel_evals.tracing import exporter; exporter.EXIT_PATIENCE_S = 0.2"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        run_script(f"{impatient}; {ONE_CALL}", tmp_path, OTEL_EVALS_URL=url, **project.env)
    [file] = spooled(tmp_path)
    file.parent.rename(folder_for(Connection(project.collector.url)))
    project.init()
    eventually(lambda: not spooled(tmp_path))
    assert project.one("count(*)") == 1


def test_full_spool_stays_within_its_limit_and_counts_what_is_dropped(tmp_path):
    done = run_script(
        """
        import otel_evals as oe
        oe.init()
        for n in range(100):
            oe.observe(len)("x" * 500_000)
        """,
        tmp_path,
        OTEL_EVALS_URL=f"http://127.0.0.1:{free_port()}",
        OTEL_EVALS_SPOOL_DIR=tmp_path,
        OTEL_EVALS_SPOOL_MB=6,
    )
    files = spooled(tmp_path)
    assert 0 < sum(path.stat().st_size for path in files) <= 6 * 2**20
    kept = sum(int(path.stem.rpartition("-")[2]) for path in files)
    assert f"({100 - kept} in all)" in done.stderr


def test_wrong_token_is_logged_and_flush_is_false(project, locked, caplog):
    oe.init(locked.url, "wrong")
    work("lost")
    assert not oe.flush()
    assert "Dropped 1 " in caplog.text
    oe.init(f"{locked.url}/v1/traces", f"{locked.token}\n")  # as they are often pasted
    work("kept")
    assert oe.flush()
    assert locked.value("select count(*) from spans where name = 'work'") == 1


def test_damaged_spool_file_does_not_block_the_rest(traced, tmp_path):
    folder = oe.tracing.runtime.active.destination
    folder.mkdir(parents=True)
    (folder / "9000000000000000000-1-1.traces").write_bytes(b"\xff" * 20)
    work("kept")
    assert not oe.flush()
    assert traced.one("count(*)") == 1


def test_local_collector_that_cannot_start_is_logged_and_the_app_runs_on(tmp_path):
    (tmp_path / "otel-evals.yaml").write_text("rulez: []")
    script = "import otel_evals as oe; oe.init(); print(oe.observe(len)('abc'), oe.flush())"
    done = run_script(script, tmp_path)
    assert done.stdout == "3 False\n"
    assert "rulez" in done.stderr
    assert len(spooled(tmp_path)) == 1


def test_data_folder_is_made_private_only_if_it_holds_nothing_else(tmp_path):
    for name, inside in (("spooled", "spool"), ("shared", "notes")):
        (tmp_path / name / inside).mkdir(parents=True)
        (tmp_path / name).chmod(0o755)
        DataFolder(tmp_path / name).create()
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert modes == {"spooled": 0o700, "shared": 0o755}
    assert list(tmp_path.rglob(".gitignore")) == [tmp_path / "spooled" / ".gitignore"]


def test_collectors_own_worker_starts_no_other_collector(tmp_path, monkeypatch):
    monkeypatch.setenv("OTEL_EVALS_WORKER", "1")
    with pytest.raises(oe.OtelEvalsError, match="not ready"):
        Connection(data_dir=tmp_path).address()


@pytest.mark.parametrize(
    ("url", "token", "hint"),
    [
        ("localhost:4318", None, "http://"),
        ("http://ann:hunter2@localhost:4318", None, "OTEL_EVALS_TOKEN"),
        ("http://localhost:4318", "hunter2\nmore", "printable"),
    ],
)
def test_bad_address_fails_at_init_without_showing_a_secret(project, url, token, hint):
    with pytest.raises(oe.OtelEvalsError, match=hint) as refusal:
        oe.init(url, token)
    assert "hunter2" not in str(refusal.value)
