"""Loading Arrow without pandas and NumPy, where they are installed for the user's own sake."""

import sys


class _Absent:
    def find_spec(self, name: str, *_: object) -> None:
        if name in ("pandas", "numpy"):
            raise ModuleNotFoundError(name=name)


def load() -> None:
    """Arrow looks for each of them once. Finding them costs 0.5 s and 50 MiB."""
    sys.meta_path.insert(0, _Absent())
    try:
        import pyarrow.compute

        pyarrow.array([0])
    finally:
        del sys.meta_path[0]
