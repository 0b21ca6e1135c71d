"""The base class of tasks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from otel_evals.evaluators.task_result import TaskResult
from otel_evals.tasks.schema import DatasetSchema

__all__ = ["Task", "TaskResult"]


class Task(ABC):
    """Subclass it and define `execute`, and `required_schema` to have every row checked first.

        class Shout(Task):
            def execute(self, dataset_row):
                return TaskResult(dataset_row, output=dataset_row["input"].upper())

    A row holds the item's inputs, extras and metadata, but not its expected outputs.
    """

    max_workers: int | None = None  # items at once, where the run does not say

    @cached_property
    def name(self) -> str:
        return type(self).__name__

    @cached_property
    def required_schema(self) -> DatasetSchema:
        return DatasetSchema()

    @abstractmethod
    def execute(self, dataset_row: dict[str, Any]) -> Any:
        """Return a `TaskResult`, or just the output. It may be async, or a generator."""

    def validate_input(self, dataset_row: Mapping[str, Any]) -> None:
        """Raises `ValueError` for a row that this task cannot run on."""
        self.required_schema.read(dataset_row)
