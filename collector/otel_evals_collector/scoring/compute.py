"""Arrow's compute functions, loaded on first use: they are 8 MiB of a collector with no work."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    return getattr(import_module("pyarrow.compute"), name)
