"""Joining the collector that owns a data folder, or starting one."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

from filelock import BaseFileLock, Timeout

from otel_evals.errors import ConfigError, Unavailable
from otel_evals.folder import DataFolder, Owner

COLLECTOR_COMMAND = (sys.executable, "-P", "-m", "otel_evals_collector")
START_TIMEOUT_S = 120

_leases: dict[tuple[int, Path], BaseFileLock] = {}


def join(folder: DataFolder, config: Path) -> Owner:
    """Return the folder's collector, which from now on stays for as long as this process does."""
    if os.environ.get("OTEL_EVALS_WORKER"):  # its collector's child, which must not keep it alive
        if owner := folder.owner():
            return owner
        raise Unavailable(
            "The collector is not ready: query it from the evaluator, not as its module loads."
        )
    try:
        folder.create()
        with folder.start_lock().acquire(timeout=START_TIMEOUT_S, poll_interval=0.01):
            if (os.getpid(), folder.path) not in _leases:
                _leases[os.getpid(), folder.path] = folder.lease()
            return folder.owner() or _start(folder, config)
    except Timeout as error:
        raise Unavailable(f"Another process is still starting in {folder.path}.") from error
    except OSError as error:
        raise ConfigError(
            f"Cannot use the data folder {folder.path}: {error.strerror}. "
            "Set OTEL_EVALS_DATA_DIR to another, or OTEL_EVALS_URL to a collector."
        ) from error


def _start(folder: DataFolder, config: Path) -> Owner:
    command = [*COLLECTOR_COMMAND, "--local", "--data-dir", str(folder.path)]
    if config.is_file():
        command += ["--config", str(config)]
    folder.withdraw()
    folder.log.touch(mode=0o600)
    with folder.log.open("wb") as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    threading.Thread(target=process.wait, name="otel-evals-reaper", daemon=True).start()
    deadline = time.monotonic() + START_TIMEOUT_S
    while process.returncode is None:
        # Asking for the owner tries its lock, so wait for the announcement first.
        if folder.is_announced() and (owner := folder.owner()):
            return owner
        if time.monotonic() > deadline:
            process.terminate()
            raise Unavailable(f"The local collector did not start in time. See {folder.log}.")
        time.sleep(0.01)
    reason = folder.log.read_text(errors="replace").strip()[-4000:]
    raise ConfigError(f"The local collector did not start.\n{reason}")
