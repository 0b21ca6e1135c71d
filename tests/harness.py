"""Real collector processes, scripts and commands, for tests and benchmarks."""

import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import httpx

from otel_evals.local import COLLECTOR_COMMAND

ROOT = Path(__file__).parent.parent
CLI = str(Path(sys.executable).with_name("otel-evals"))


def clean_env(**extra):
    """This process's environment without any OpenTelemetry or model provider setting."""
    ours = ("OTEL_", "OPENAI_", "ANTHROPIC_", "AZURE_", "GEMINI_", "OLLAMA_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return env | {name: str(value) for name, value in extra.items()}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def eventually(probe, timeout_s=60, every_s=0.05):
    """The first true value of `probe`."""
    deadline = time.monotonic() + timeout_s
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still {value!r} after {timeout_s} s"
        time.sleep(every_s)
    return value


def run(command, cwd, check=True, timeout_s=180, stdin=None, **env):
    done = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=clean_env(**env),
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout_s,
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def run_script(source, cwd, check=True, **env):
    """Run `source` as a user's program in `cwd`."""
    script = Path(cwd) / f"script_{time.monotonic_ns()}.py"
    script.write_text(textwrap.dedent(source))
    return run([sys.executable, script], cwd, check, **env)


class Collector:
    """A collector in `folder`. It keeps its ports, so that a client can outlive a restart."""

    def __init__(self, folder, config=None, files=None, args=(), token=None, **env):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = self.folder / "data"
        self.database = self.data_dir / "evals.duckdb"
        self.config = self.folder / "otel-evals.yaml"
        self.token = token
        self.process = None
        self._args = [str(arg) for arg in args]
        self._env = env | ({"OTEL_EVALS_TOKEN": token} if token else {})
        self._ports = ["--http-port", "0", "--grpc-port", "0"]
        for name, text in (files or {}).items():
            (self.folder / name).write_text(textwrap.dedent(text))
        self.write_config(config or "")

    def write_config(self, text):
        self.config.write_text(textwrap.dedent(text))

    def start(self):
        owner_file = self.data_dir / "owner.json"
        owner_file.unlink(missing_ok=True)
        with (self.folder / "serve.log").open("ab") as log:
            self.process = subprocess.Popen(
                [*COLLECTOR_COMMAND, "--data-dir", self.data_dir, *self._ports, *self._args],
                cwd=self.folder,
                env=clean_env(**self._env),
                stdout=log,
                stderr=log,
            )
        eventually(lambda: owner_file.exists() or self.process.poll() is not None, 120, 0.01)
        assert self.process.poll() is None, self.log
        owner = json.loads(owner_file.read_text())
        self.url, self.grpc = owner["url"], owner["grpc"]
        http_port, grpc_port = self.url.rpartition(":")[2], self.grpc.rpartition(":")[2]
        self._ports = ["--http-port", http_port, "--grpc-port", grpc_port]
        headers = {"authorization": f"Bearer {self.token}"} if self.token else {}
        self.http = httpx.Client(
            base_url=self.url, headers=headers, timeout=120, verify=False, trust_env=False
        )
        return self

    def stop(self, how=signal.SIGTERM):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.wait(60)
        return self.process and self.process.returncode

    def kill(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    @property
    def log(self):
        return (self.folder / "serve.log").read_text()

    @property
    def env(self):
        """What a client needs to reach this collector."""
        return {"OTEL_EVALS_URL": self.url} | (
            {"OTEL_EVALS_TOKEN": self.token} if self.token else {}
        )

    def sql(self, query, params=None):
        """The rows, as lists."""
        response = self.http.post("/api/sql", json={"sql": query, "params": params})
        assert response.status_code == 200, response.text
        return response.json()["rows"]

    def value(self, query, params=None):
        [[value]] = self.sql(query, params)
        return value

    def metric(self, name):
        """The sum of a metric's samples."""
        lines = self.http.get("/metrics").text.splitlines()
        mine = (line for line in lines if line.startswith((f"{name} ", f"{name}{{")))
        return sum(float(line.rpartition(" ")[2]) for line in mine)

    def cli(self, *args, check=True, **env):
        return run([CLI, *args], self.folder, check, **self.env, **env)

    def script(self, source, check=True, **env):
        return run_script(source, self.folder, check, **self.env, **env)
