"""The collector that the library starts by itself."""

import json
import subprocess
import sys
import textwrap

import duckdb
import httpx
import psutil

from tests.harness import CLI, clean_env, eventually, free_port, run_script

TRACED = """
import sys
import otel_evals as oe

oe.init()

@oe.observe
def answer(question):
    return question.upper()
"""
# Makes one call for each line that it is sent, and says how many spans it then sees.
WAITING = TRACED + textwrap.dedent(
    """
    for line in sys.stdin:
        answer(line.strip())
        print(oe.sql("SELECT count(*) FROM spans").rows[0][0], flush=True)
    """
)


class Script:
    def __init__(self, folder):
        self.process = subprocess.Popen(
            [sys.executable, "-c", WAITING],
            cwd=folder,
            env=clean_env(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def call(self):
        print("hello", file=self.process.stdin, flush=True)
        return int(self.process.stdout.readline())

    def end(self):
        self.process.communicate()
        assert self.process.returncode == 0


def owner(folder):
    return json.loads((folder / ".otel-evals/owner.json").read_text())


def wait_until_gone(pid):
    def gone():
        try:
            return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    eventually(gone)


def test_two_scripts_share_it_and_plain_duckdb_opens_what_it_leaves(tmp_path):
    first, second = Script(tmp_path), Script(tmp_path)
    assert [first.call(), second.call()] == [1, 2]
    pid = owner(tmp_path)["pid"]
    first.end()
    assert second.call() == 3
    assert owner(tmp_path)["pid"] == pid
    second.end()
    wait_until_gone(pid)
    with duckdb.connect(tmp_path / ".otel-evals/evals.duckdb") as con:
        assert con.sql("SELECT output, count(*) FROM traces GROUP BY 1").fetchall() == [
            ("HELLO", 3)
        ]
        for (view,) in con.sql("SELECT view_name FROM duckdb_views WHERE NOT internal").fetchall():
            con.sql(f"SELECT count(*) FROM {view}").fetchall()


def test_it_needs_a_token_and_leaves_when_its_client_is_killed(tmp_path):

    script = Script(tmp_path)
    script.call()
    running = owner(tmp_path)
    answer = httpx.post(f"{running['url']}/api/sql", json={"sql": "SELECT 1"}, trust_env=False)
    assert answer.status_code == 401
    script.process.kill()
    script.process.communicate()
    wait_until_gone(running["pid"])


def test_a_script_outlives_its_collector(tmp_path):
    script = Script(tmp_path)
    assert script.call() == 1
    psutil.Process(pid := owner(tmp_path)["pid"]).kill()
    wait_until_gone(pid)
    assert script.call() == 2
    script.end()


def test_serve_takes_over_and_the_script_goes_on(tmp_path):
    script = Script(tmp_path)
    assert script.call() == 1
    serve = subprocess.Popen(
        [CLI, "serve", "--http-port", "0", "--grpc-port", "0"],
        cwd=tmp_path,
        env=clean_env(),
        stderr=subprocess.PIPE,
        text=True,
    )
    try:
        assert "Ready" in serve.stderr.readline()
        assert script.call() == 2
        assert owner(tmp_path)["pid"] == serve.pid
        script.end()
    finally:
        serve.terminate()
        serve.communicate()


def test_a_configured_url_is_never_replaced_by_a_local_collector(tmp_path):
    url = f"http://127.0.0.1:{free_port()}"
    done = run_script(
        "import otel_evals as oe; oe.sql('SELECT 1')", tmp_path, False, OTEL_EVALS_URL=url
    )
    assert f"The collector at {url} does not answer" in done.stderr
    assert not list(tmp_path.rglob("evals.duckdb"))


def test_a_bad_config_reaches_the_script(tmp_path):
    (tmp_path / "otel-evals.yaml").write_text("rule: []\n")
    done = run_script("import otel_evals as oe; oe.sql('SELECT 1')", tmp_path, False)
    assert "did you mean 'rules'?" in done.stderr
