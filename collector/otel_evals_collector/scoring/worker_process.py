"""The inside of a worker process, the only place where users' evaluators are imported and run.

It answers calls one at a time, and notes in shared memory which sample it is on. So the parent
knows whom to blame even if the process hangs in C code or dies without a word.
"""

import ctypes
import gc
import mmap
import os
import pkgutil
import signal
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

MARK_BYTES = 8
NO_SAMPLE = -1
_PR_SET_PDEATHSIG = 1

mark = memoryview(bytearray(MARK_BYTES)).cast("q")


def main() -> None:
    global mark
    parent, channel, shared = map(int, sys.argv[1:])
    end_with(parent)
    with suppress(OSError):  # a machine short of memory should end this, not the collector
        Path("/proc/self/oom_score_adj").write_text("1000")
    os.set_inheritable(channel, False)
    mark = memoryview(mmap.mmap(shared, MARK_BYTES)).cast("q")
    gc.set_threshold(50_000)
    connection = Connection(channel)
    try:
        while True:
            function, arguments = connection.recv()
            connection.send(pkgutil.resolve_name(function)(*arguments))
    except (EOFError, ConnectionError):
        os._exit(0)  # threads that users' code left running must not keep the process


def end_with(parent: int) -> None:
    """End this process when `parent` ends, however that happens."""
    if sys.platform == "linux":  # the kernel's signal ends even code that holds the interpreter
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
