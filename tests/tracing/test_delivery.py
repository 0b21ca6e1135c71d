import socket
import stat

import pytest

import otel_evals as oe
from tests.harness import free_port, run_script


@oe.observe
def work(text):
    return len(text)


def spooled(folder):
    return [path for path in folder.rglob("*") if path.suffix in (".traces", ".logs")]


def test_burst_of_50000_calls_loses_nothing(traced):
    for n in range(50_000):
        work(str(n))
    assert traced.one("count(*), count(distinct input)") == (50_000, 50_000)


def test_spans_outlive_a_killed_collector_and_flush_tells_the_truth(
    project, start_collector, tmp_path, caplog
):
    collector = start_collector()
    oe.init(collector.url)
    work("before")
    assert oe.flush()
    collector.kill()
    with oe.span("during"):
        oe.score("helpful", 1)
    assert not oe.flush(timeout_s=0.5)
    assert "not taking spans" in caplog.text
    collector.start()
    work("after")
    assert oe.flush()
    assert collector.sql("select (select count(*) from spans), count(*) from scores") == [[3, 1]]
    assert spooled(tmp_path) == []


def test_next_run_sends_what_the_last_one_spooled_privately(start_collector, tmp_path):
    collector = start_collector()
    collector.stop()
    spool = tmp_path / "spool"
    script = "import otel_evals as oe; oe.init(); oe.observe(len)('abc')"
    assert str(spool) in collector.script(script, OTEL_EVALS_SPOOL_DIR=spool).stderr
    [file] = spooled(spool)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]
    collector.start().script(script, OTEL_EVALS_SPOOL_DIR=spool)
    assert collector.value("select count(*) from spans") == 2
    assert not (collector.folder / ".otel-evals").exists()


def test_collector_that_never_answers_does_not_hold_up_the_exit(tmp_path):
    script = "import otel_evals as oe; oe.init(); oe.observe(len)('abc')"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        run_script(script, tmp_path, OTEL_EVALS_URL=url, OTEL_EVALS_SPOOL_DIR=tmp_path)
    assert len(spooled(tmp_path)) == 1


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


def test_wrong_token_is_logged_and_flush_is_false(project, start_collector, caplog):
    collector = start_collector(token="right-token-0123456789")
    oe.init(collector.url, "wrong")
    work("lost")
    assert not oe.flush()
    assert "Dropped 1 " in caplog.text
    oe.init(collector.url, collector.token)
    work("kept")
    assert oe.flush()
    assert collector.value("select count(*) from spans") == 1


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


def test_bad_url_fails_at_init(project):
    with pytest.raises(oe.OtelEvalsError, match="http://"):
        oe.init("localhost:4318")
