"""Any kind of task behind one face: an item's arguments, and a call with them."""

import functools
import inspect
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

from otel_evals.datasets.items import DatasetItem
from otel_evals.datasets.values import copied
from otel_evals.errors import InvalidInput
from otel_evals.suggestions import suggestion
from otel_evals.tasks.base import Task
from otel_evals.tasks.registry import build
from otel_evals.tasks.schema import TYPES, ColumnSchema, DataType

GROUPS = ("inputs", "extras", "metadata")
FAULTS_SHOWN = 5

Arguments = dict[str, Any]


class Callee:
    """A task, ready to be called on items."""

    def __init__(self, task: Any) -> None:
        task = build(task)
        self.source = task
        self._binder: _Parameters | _Row
        if isinstance(task, Task):
            self._binder, self._function, self.name = _Row(task), task.execute, str(task.name)
        elif callable(task):
            self._binder, self._function, self.name = _Parameters(task), task, _name_of(task)
        else:
            raise InvalidInput(f"A task is a function, a Task or a name, not {task!r:.80}.")
        self.is_async = _is_async(self._function)
        self.max_workers = task.max_workers if isinstance(task, Task) else None

    def bind_all(self, items: Sequence[DatasetItem]) -> list[Arguments]:
        """Each item's arguments. Raises `InvalidInput` if the task cannot take every one."""
        bound, faults = [], []
        for number, item in enumerate(items, start=1):
            try:
                bound.append(self._binder.bind(item))
            except Exception as error:
                faults.append(f"\n  Item {number} (id {item.id}): {error}")
                if len(faults) == 1000:  # a suggestion for each of a million rows would take long
                    break
        if faults:
            count = f"{len(faults)}{' or more' if len(faults) == 1000 else ''}"
            raise InvalidInput(
                f"The task {self.name} cannot take {count} of the {len(items)} items, so none was "
                f"run.{''.join(faults[:FAULTS_SHOWN])}"
            )
        return bound

    def __call__(self, arguments: Arguments) -> Any:
        # A task may change what it is given, as by appending to a conversation.
        given = copied(arguments)
        if isinstance(self._binder, _Row):
            return self._function(given)
        if leading := self._binder.leading:
            return self._function(*[given.pop(n) for n in leading if n in given], **given)
        return self._function(**given)


class _Row:
    def __init__(self, task: Task) -> None:
        self._schema = task.required_schema
        self._check = task.validate_input
        self._has_own_check = type(task).validate_input is not Task.validate_input

    def bind(self, item: DatasetItem) -> Arguments:
        row = self._schema.read(item.metadata | item.extras | item.inputs)
        if self._has_own_check:
            self._check(row)
        return row


class _Parameters:
    """A parameter is filled by the input of its name, or is one of the item's `GROUPS`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        try:
            parameters = [*_signature(function).parameters.values()]
        except ValueError as error:
            raise InvalidInput(f"The task's parameters cannot be read: {error}.") from error
        self._fixed = function.keywords if isinstance(function, functools.partial) else {}
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._required = {p.name: p.default is p.empty for p in named if p.name not in self._fixed}
        self._takes_groups = "inputs" in self._required
        self._takes_rest = any(p.kind is p.VAR_KEYWORD for p in parameters)
        namespace = getattr(inspect.unwrap(_code_of(function)), "__globals__", {})
        self._readers = {p.name: read for p in named if (read := _reader(p, namespace))}
        self.leading = [p.name for p in named if p.kind is p.POSITIONAL_ONLY]

    def bind(self, item: DatasetItem) -> Arguments:
        arguments, inputs = {}, item.inputs
        for name, required in self._required.items():
            if name in GROUPS and (self._takes_groups or name not in inputs):
                arguments[name] = getattr(item, name)
                continue
            if name in inputs:
                value = inputs[name]
            elif name in item.extras:
                value = item.extras[name]
            elif not required:
                continue
            elif name in item.metadata:
                value = item.metadata[name]
            else:
                raise self._missing(name, item)
            if name not in self._readers:
                arguments[name] = value
            elif required or value != "":
                arguments[name] = self._readers[name](value)
        if self._takes_rest:
            rest = {name: getattr(item, name) for name in GROUPS} if self._takes_groups else inputs
            taken = self._required.keys() | self._fixed.keys()
            arguments |= {name: value for name, value in rest.items() if name not in taken}
        return arguments

    def _missing(self, name: str, item: DatasetItem) -> InvalidInput:
        unused = (key for key in item.inputs if key not in self._required)
        return InvalidInput(
            f"No input is called {name!r}.{suggestion(name, unused)} A parameter called `inputs` "
            "gets all of them."
        )


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """A wrapper that takes just `*args, **kwargs` has the parameters of the function it holds."""
    signature = inspect.signature(function)
    kinds = [parameter.kind.name for parameter in signature.parameters.values()]
    if kinds == ["VAR_POSITIONAL", "VAR_KEYWORD"] and inspect.isfunction(function):
        held = inspect.getclosurevars(function).nonlocals.values()
        inner = [one for one in held if inspect.isroutine(one) and one is not function]
        if len(inner) == 1:
            return _signature(inner[0])
    return signature


def _reader(parameter: inspect.Parameter, namespace: dict[str, Any]) -> Callable[[Any], Any] | None:
    """How a stored value becomes what the parameter's annotation asks for, if they may differ."""
    holder = types.SimpleNamespace(__annotations__={"it": parameter.annotation})
    try:
        hint = typing.get_type_hints(holder, namespace)["it"]
    except Exception:  # a name that only type checkers see
        return None
    is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
    options = typing.get_args(hint) if is_union else (hint,)
    if hasattr(model := options[0], "model_validate"):

        def read_model(value: Any) -> Any:
            if value is None and is_union:
                return None
            is_text = isinstance(value, str)
            return model.model_validate_json(value) if is_text else model.model_validate(value)

        return read_model
    kinds = [TYPES.get(typing.get_origin(option) or option) for option in options]
    if None in kinds or DataType.STRING in kinds:
        return None
    column = ColumnSchema(parameter.name, [*filter(None, kinds)])
    return lambda value: column.read(value, parameter.name) if type(value) is str else value


def _code_of(function: Any) -> Any:
    return function.func if isinstance(function, functools.partial) else function


def _name_of(function: Any) -> str:
    code = _code_of(function)
    return str(getattr(code, "__name__", type(code).__name__)).strip("<>")


def _is_async(function: Any) -> bool:
    code = _code_of(function)
    return any(
        inspect.iscoroutinefunction(one) or inspect.isasyncgenfunction(one)
        for one in (code, type(code).__call__)
    )
