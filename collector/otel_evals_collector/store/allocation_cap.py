"""Making a runaway allocation fail, rather than have the kernel end the process. Linux only."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

_lock = threading.Lock()  # guards the two below
_holders = 0
_usual = (-1, -1)


@contextmanager
def applied(growth_bytes: int) -> Iterator[None]:
    """Within the block, the whole process's heap cannot grow by more than this."""
    global _holders, _usual
    if sys.platform != "linux":
        yield
        return
    process = psutil.Process()
    with _lock:
        if not _holders:
            _usual = soft, hard = process.rlimit(psutil.RLIMIT_DATA)
            cap = process.memory_info().data + growth_bytes
            if soft == psutil.RLIM_INFINITY or cap < soft:
                process.rlimit(psutil.RLIMIT_DATA, (cap, hard))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                process.rlimit(psutil.RLIMIT_DATA, _usual)
                for child in process.children():  # one started meanwhile has inherited the cap
                    with suppress(psutil.Error):
                        child.rlimit(psutil.RLIMIT_DATA, _usual)
