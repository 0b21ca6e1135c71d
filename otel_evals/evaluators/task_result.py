"""What a task made of one dataset row."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class TaskResult:
    """`output` is None, and `error` says why, when the task failed."""

    dataset_row: dict[str, Any] = field(default_factory=dict)
    output: Any = None
    metadata: dict[str, Any] | None = None
    error: str | None = None
