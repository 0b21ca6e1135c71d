"""The names of tasks, and building one from its options."""

import functools
import inspect
from collections.abc import Mapping
from typing import Any

from otel_evals.errors import InvalidInput
from otel_evals.registry import Registry, construct

TaskRegistry = Registry(
    "task",
    "otel_evals.tasks",
    {
        "call_chatbot_server": "otel_evals.tasks:CallChatbotServerTask",
        "classify_sentiment": "otel_evals.tasks:ClassifySentimentTask",
        "delegate": "otel_evals.tasks:DelegateTask",
        "echo": "otel_evals.tasks:EchoTask",
    },
)


def build(task: Any, options: Mapping[str, Any] | None = None) -> Any:
    """The task for a name, `module:attr`, `file.py:attr` or a class. Any other is itself.

    A class is constructed with the options; one that takes just a `config` gets them as that
    dict. A function gets them as keyword arguments.
    """
    options = dict(options or {})
    target = TaskRegistry.get(task) if isinstance(task, str) else task
    if inspect.isclass(target):
        if [*inspect.signature(target).parameters] == ["config"] and "config" not in options:
            options = {"config": options}
        return construct(target.__name__, target, options)
    if not options:
        return target
    try:
        inspect.signature(target).bind_partial(**options)
    except TypeError as error:
        raise InvalidInput(f"{task} does not take {', '.join(options)}: {error}.") from error
    return functools.partial(target, **options)
