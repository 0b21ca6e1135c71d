import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from tests.harness import CLI, ROOT, Collector, clean_env, eventually, free_port, run
from tests.mock_llm import MockLLM


@pytest.fixture
def llm():
    with MockLLM() as running:
        yield running


def copy_of(example, tmp_path):
    return shutil.copytree(ROOT / "examples" / example, tmp_path / example)


def test_the_chat_withholds_a_card_number(tmp_path, llm):
    llm.script("Hello, how can I help?", "Use the card 4111 1111 1111 1111 for that.")
    folder, port = copy_of("guarded_chat", tmp_path), free_port()
    command = [sys.executable, "-m", "uvicorn", "app:app", "--port", str(port)]
    server = subprocess.Popen(command, cwd=folder, env=clean_env(**llm.env))

    def ask():
        with suppress(httpx.ConnectError):
            question = {"message": "Hi", "session_id": "s"}
            return httpx.post(f"http://127.0.0.1:{port}/chat", json=question, timeout=60).text

    try:
        assert eventually(ask) == "Hello, how can I help?"
        assert ask() == "Use the card  [The rest was withheld.]"
        query = [CLI, "sql", "-f", "csv", "SELECT stop_reason FROM traces WHERE session_id = 's'"]
        eventually(lambda: "pii" in run(query, folder).stdout)
    finally:
        server.terminate()
        server.wait()


def test_the_rag_app_is_judged_on_what_it_retrieved(tmp_path, llm):
    llm.script("Ten years.")
    folder = copy_of("instrumented_rag", tmp_path)
    with Collector(folder, (folder / "otel-evals.yaml").read_text(), **llm.env) as collector:
        command = [sys.executable, "rag.py", "How long is the warranty?"]
        run(command, folder, OTEL_EXPORTER_OTLP_ENDPOINT=collector.url, **llm.env)
        collector.cli("rules", "--wait")
        assert collector.sql("SELECT name, status FROM scores ORDER BY name") == [
            ["latency_budget", "success"],
            ["rag_faithfulness", "success"],
        ]
        assert collector.sql("SELECT span_count, input_tokens FROM traces") == [[3, 100]]
    for shown in ("How long is the warranty?", "warranty on frames is 10 years", "Ten years."):
        assert shown in llm.requests[-1].text


def test_the_gate_passes_and_then_fails_on_a_worse_router(tmp_path):
    folder = copy_of("ci_gate", tmp_path)
    path = f"{Path(CLI).parent}{os.pathsep}{os.environ['PATH']}"
    run(["./gate.sh"], folder, PATH=path)
    assert "0.9" in (folder / "report.md").read_text()
    router = folder / "router.py"
    router.write_text(router.read_text().replace('"billing":', '"sales":'))
    assert run(["./gate.sh"], folder, check=False, PATH=path).returncode == 1
    assert "<failure" in (folder / "report.xml").read_text()
