"""Tasks: what an experiment runs on each item. Any function is one; a class can state a schema."""

from typing import TYPE_CHECKING

from otel_evals.lazy import exports

if TYPE_CHECKING:
    from otel_evals.evaluators.task_result import TaskResult as TaskResult
    from otel_evals.tasks.base import Task as Task
    from otel_evals.tasks.built_in import CallChatbotServerTask as CallChatbotServerTask
    from otel_evals.tasks.built_in import ClassifySentimentTask as ClassifySentimentTask
    from otel_evals.tasks.built_in import DelegateTask as DelegateTask
    from otel_evals.tasks.built_in import EchoTask as EchoTask
    from otel_evals.tasks.registry import TaskRegistry as TaskRegistry
    from otel_evals.tasks.schema import ColumnSchema as ColumnSchema
    from otel_evals.tasks.schema import DatasetSchema as DatasetSchema
    from otel_evals.tasks.schema import DataType as DataType

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        "base": ["Task", "TaskResult"],
        "built_in": ["CallChatbotServerTask", "ClassifySentimentTask", "DelegateTask", "EchoTask"],
        "registry": ["TaskRegistry"],
        "schema": ["ColumnSchema", "DataType", "DatasetSchema"],
    },
)
