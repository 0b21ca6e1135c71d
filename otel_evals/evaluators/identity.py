"""What is stored with each score about the evaluator that made it: its options and version."""

import dataclasses
import hashlib
import inspect
import math
import re
from collections.abc import Mapping
from enum import Enum
from pathlib import PurePath
from typing import Any

from otel_evals.evaluators.text import json_text, record_of, storable

_SECRET = re.compile(
    r"(?i)(^|[_-])((api|access|private|secret)[_-]?key|secret|passw(or)?d|token|authorization"
    r"|headers|query_params)$"
)
_URL_LOGIN = re.compile(r"(?<=://)[^/@\s]+@")
_LONGEST_OPTION = 2000
_DEEPEST_OPTION = 8


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def version_of(code: Any) -> str:
    """A hash of the source of a class or function."""
    try:
        return digest(inspect.getsource(code))
    except (OSError, TypeError, SyntaxError):
        return "unknown"


def options_text(options: Mapping[str, Any]) -> str:
    """Options as JSON that is the same in every process, with nothing that looks like a key."""
    described = {}
    for name, value in _described(options, 0).items():
        text = value if isinstance(value, str) else json_text(value)
        described[name] = (
            value if len(text) <= _LONGEST_OPTION else f"{text[:200]}… #{digest(text)}"
        )
    return storable(json_text(described))


def _described(value: Any, depth: int) -> Any:
    if isinstance(value, Enum):
        value = value.value
    if isinstance(value, str):
        return _URL_LOGIN.sub("", value)
    if isinstance(value, PurePath) or (isinstance(value, float) and not math.isfinite(value)):
        return str(value)
    if value is None or isinstance(value, int | float):
        return value
    if hasattr(value, "__qualname__") or depth > _DEEPEST_OPTION:
        return f"<{getattr(value, '__qualname__', '…')}>"
    if isinstance(getattr(value, "pattern", None), str) and not dataclasses.is_dataclass(value):
        return value.pattern
    if (record := record_of(value)) is not None:
        return {
            str(key): "<hidden>" if _SECRET.search(str(key)) else _described(record[key], depth + 1)
            for key in sorted(record, key=str)
        }
    if isinstance(value, list | tuple | set | frozenset):
        items = value if isinstance(value, list | tuple) else sorted(value, key=str)
        return [_described(item, depth + 1) for item in items]
    # Never its repr, which may show a client's key, and differs from run to run.
    return f"<{type(value).__qualname__}>"
