"""Keeping pandas out of the collector, where it is installed for the user's own sake."""

import sys


class _NoPandas:
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def hide_from_arrow() -> None:
    """Arrow looks for pandas once, on its first array. Finding it costs 0.4 s and 40 MiB."""
    import pyarrow

    sys.meta_path.insert(0, _NoPandas())
    try:
        pyarrow.array([0])
    finally:
        del sys.meta_path[0]
