"""Installing outside the checkout: from a wheel, from git, and as the image does."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.harness import ROOT, clean_env, eventually, free_port, run

pytestmark = pytest.mark.full

DOCKERFILE = (ROOT / "collector/Dockerfile").read_text().replace("\\\n", "")


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


def pip(venv, *args):
    run([venv / "bin/python", "-m", "pip", "-q", *args], venv, timeout_s=900)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """A clean environment, after the Dockerfile's own COPY and pip commands."""
    root = tmp_path_factory.mktemp("image")
    run([sys.executable, "-m", "venv", root / "venv"], root)
    for copy in instructions("COPY"):
        *sources, target = copy.split()
        target = root / (target[1:] if target.startswith("/") else f"src/{target}")
        (target if copy.endswith("/") else target.parent).mkdir(parents=True, exist_ok=True)
        for source in (ROOT / name for name in sources):
            (shutil.copytree if source.is_dir() else shutil.copy)(source, target)
    [install] = [command for command in instructions("RUN") if command.startswith("pip ")]
    arguments = dict(argument.split("=") for argument in instructions("ARG"))
    path = f"{root}/venv/bin{os.pathsep}{os.environ['PATH']}"
    run(["sh", "-c", install], root / "src", timeout_s=900, PATH=path, **arguments)
    shutil.rmtree(root / "src")
    return root


@pytest.mark.timeout(1000)
def test_the_images_commands_start_a_healthy_collector_that_needs_a_token(image):
    port = str(free_port())

    def here(command):
        program, *words = json.loads(command)
        moved = (re.sub("^/", f"{image}/", word).replace("4318", port) for word in words)
        return [image / "venv/bin" / program, *moved]

    [start] = map(here, instructions("CMD"))
    [health] = (here(check.partition("CMD ")[2]) for check in instructions("HEALTHCHECK"))
    assert "Set OTEL_EVALS_TOKEN" in run(start, image, check=False).stderr

    loopback = shlex.split(f"--host 127.0.0.1 --http-port {port} --grpc-port 0")
    server = subprocess.Popen([*start, *loopback], cwd=image, env=clean_env(OTEL_EVALS_TOKEN="t"))
    try:
        eventually(lambda: run(health, image, check=False).returncode == 0)
    finally:
        server.terminate()
    assert server.wait() == 0
    run([image / "venv/bin/dask", "worker", "--help"], image)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_works_installed(image, tmp_path, source):
    venv = image / "venv"
    if source == "wheel":
        run([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT], tmp_path)
        [package] = tmp_path.glob("*.whl")
    else:  # a repository of its own, so that what is tested is the tree and not the last commit
        git = ["git", "--git-dir", tmp_path / "repository.git"]
        run([*git, "init", "-q", "--bare"], tmp_path)
        git += ["--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test@localhost"]
        run([*git, "add", "."], ROOT)
        run([*git, "commit", "-qm", "Everything"], ROOT)
        package = f"git+file://{tmp_path}/repository.git"
    pip(venv, "install", "--force-reinstall", "--no-deps", package)
    printed = run([venv / "bin/otel-evals", "demo"], tmp_path).stdout
    assert "Stream stopped (pii)" in printed and "5. Query" in printed


def test_compose_publishes_on_loopback_and_requires_a_token():
    compose = shutil.which("docker-compose") or ROOT / ".cache/compose/bin/docker-compose"
    command = [compose, "--profile", "dask", "--profile", "upstream", "config", "--format", "json"]
    assert "OTEL_EVALS_TOKEN" in run(command, ROOT, check=False).stderr
    services = json.loads(run(command, ROOT, OTEL_EVALS_TOKEN="t").stdout)["services"]
    assert services.keys() == {"collector", "scheduler", "worker", "upstream"}
    published = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in published} == {"127.0.0.1"}
    collector = services["collector"]
    assert collector["user"] != "0" and collector["healthcheck"]["test"]
    assert {volume["target"] for volume in collector["volumes"]} == {"/data", "/config"}
