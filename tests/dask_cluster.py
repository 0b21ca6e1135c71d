"""A real Dask scheduler and worker processes, all on loopback."""

import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

from tests.harness import clean_env, eventually, free_port


@contextmanager
def dask_cluster(folder, workers=2, **env):
    """Yields `.address` and `.workers`, the processes, which run in `folder`."""
    from distributed import Client

    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    started = []

    def start(*command):
        with (folder / "dask.log").open("ab") as log:
            command = [sys.executable, "-m", *command, *loopback]
            started.append(
                subprocess.Popen(command, cwd=folder, env=clean_env(**env), stdout=log, stderr=log)
            )

    try:
        start("distributed.cli.dask_scheduler", "--port", str(port))
        for _ in range(workers):
            start("distributed.cli.dask_worker", address, "--no-nanny", "--nthreads", "1")
        with Client(address, timeout=120, set_as_default=False) as client:
            eventually(lambda: len(client.nthreads()) == workers, timeout_s=120)
        yield SimpleNamespace(address=address, workers=started[1:])
    finally:
        for process in started:
            process.kill()
            process.wait()
