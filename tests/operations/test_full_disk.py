import subprocess

import httpx
import psutil

from otel_evals.local import COLLECTOR_COMMAND
from tests.harness import clean_env, eventually, free_port
from tests.operations.traffic import held, noise, post, send, traces


def test_a_full_disk_refuses_keeps_what_it_has_and_recovers(start_collector):
    collector = start_collector()
    # A limit on file size fails writes just as a full disk does, and needs no privilege.
    process = psutil.Process(collector.process.pid)
    usual = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (3 << 20, usual[1]))

    acknowledged, refused = [], []
    for first in range(1, 2000, 50):
        numbers = range(first, first + 50)
        request = traces(numbers, text=noise(2000))
        answer = post(collector, request)
        if answer.status_code == 200:
            acknowledged += numbers
            continue
        assert (answer.status_code, answer.headers["retry-after"]) == (503, "1")
        refused.append(request)
        if len(refused) == 3:
            break
    assert acknowledged and len(refused) == 3
    assert sorted(set(held(collector, "spans"))) == acknowledged

    process.rlimit(psutil.RLIMIT_FSIZE, usual)
    eventually(lambda: post(collector, refused[0]).status_code == 200)
    send(collector, *refused)
    collector.kill()
    collector.start()
    assert held(collector, "traces") == list(range(1, len(acknowledged) + 151))
    assert len(held(collector, "spans")) == 2 * (len(acknowledged) + 150)


def test_a_server_starts_though_it_cannot_write_down_its_address(tmp_path):
    (obstacle := tmp_path / "owner.new").mkdir()
    port = free_port()
    flags = [f"--data-dir={tmp_path}", f"--http-port={port}", "--grpc-port=0"]
    with subprocess.Popen(
        [*COLLECTOR_COMMAND, *flags], cwd=tmp_path, env=clean_env(), stderr=subprocess.PIPE
    ) as server:
        try:
            assert b"Cannot write in the data folder" in server.stderr.readline()
            url = f"http://127.0.0.1:{port}/api/sql"
            assert httpx.post(
                url, json={"sql": "FROM spans"}, timeout=60, trust_env=False
            ).is_success
            obstacle.rmdir()
            eventually((tmp_path / "owner.json").exists)
        finally:
            server.terminate()
