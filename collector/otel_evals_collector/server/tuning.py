"""Setting up the interpreter for a process that handles spans in bulk."""

import ctypes
import gc
import os
import platform
import sys

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


class _Absent:
    """Arrow loads pandas and NumPy if the user has them, for 0.5 s and 50 MiB. Nothing here needs
    them: users' code and hub models run in other processes."""

    def find_spec(self, name: str, *_: object) -> None:
        if name in ("pandas", "numpy"):
            raise ModuleNotFoundError(name=name)


def apply() -> None:
    """Call it before anything else imports Arrow."""
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Decoding holds the interpreter; a commit or a verdict should not wait 5 ms for each turn.
    sys.setswitchinterval(0.0001)
    gc.set_threshold(50_000)
    _keep_freed_memory()
    sys.meta_path.insert(0, _Absent())


def _keep_freed_memory() -> None:
    """glibc would hand each request's buffers back to the kernel, and fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        for option, mib in ((_M_TRIM_THRESHOLD, 16), (_M_TOP_PAD, 2), (_M_MMAP_THRESHOLD, 4)):
            ctypes.CDLL(None).mallopt(option, mib << 20)
