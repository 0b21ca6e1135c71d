"""A custom judge's declared fields: what the model returns, and how that becomes scores."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.text import as_text
from otel_evals.evaluators.verdicts import TYPES, Field
from otel_evals.options import flag, number, one_of
from otel_evals.registry import construct
from otel_evals.suggestions import suggestion

T = TypeVar("T")
FieldSpecs = Mapping[str, Mapping[str, Any]]
_KEYS = ("type", "choices", "minimum", "maximum", "description", "title")
_OUTPUT_KEYS = (*_KEYS, "transform", "higher_is_better")


@dataclass(frozen=True)
class OutputFieldTransform:
    """Take an output from another field of the model's reply, through `value_map` if given."""

    source_field: str
    value_map: Mapping[Any, Any] | None = None


@dataclass(frozen=True)
class Output:
    field: Field
    source: str
    value_map: Mapping[Any, Any] | None
    higher_is_better: bool | None


def declared(
    output_fields: FieldSpecs, llm_response_fields: FieldSpecs | None
) -> tuple[list[Field], list[Output]]:
    """The fields to ask for and the outputs made of them. Raises InvalidInput."""
    fields = _fields("output_fields", output_fields, _OUTPUT_KEYS)
    if llm_response_fields is None:
        asked = {n: f for n, f in fields.items() if output_fields[n].get("transform") is None}
    else:
        asked = _fields("llm_response_fields", llm_response_fields, _KEYS)
    outputs = [_output(field, output_fields[name], asked) for name, field in fields.items()]
    return list(asked.values()), outputs


def instance_of(kind: type[T], given: Any, where: str) -> T:
    """`given`, which in a config file is a dict of the constructor's arguments."""
    if isinstance(given, Mapping):
        return construct(where, kind, given)
    if not isinstance(given, kind):
        raise InvalidInput(f"{where} must be a {kind.__name__} or a dict, not {given!r}.")
    return given


def _fields(option: str, specs: FieldSpecs, keys: tuple[str, ...]) -> dict[str, Field]:
    if not isinstance(specs, Mapping) or not specs:
        raise InvalidInput(f'{option} must be a dict such as {{"polite": {{"type": "boolean"}}}}.')
    return {name: _field(f"{option}[{name!r}]", name, spec, keys) for name, spec in specs.items()}


def _field(where: str, name: str, spec: Mapping[str, Any], keys: tuple[str, ...]) -> Field:
    if not isinstance(name, str) or not name or not isinstance(spec, Mapping):
        raise InvalidInput(f"{where} must have a name, and be a dict with a `type`.")
    for key in spec:
        if key not in keys:
            raise InvalidInput(f"{where} takes no {key!r}.{suggestion(str(key), keys)}")
    kind = one_of(f"The type of {where}", spec.get("type"), TYPES)
    limits = {
        key: number(f"The {key} of {where}", spec[key], -math.inf)
        for key in ("minimum", "maximum")
        if spec.get(key) is not None
    }
    if limits and kind not in ("number", "integer"):
        raise InvalidInput(f"{where} is no number, so it cannot have a minimum or a maximum.")
    description = str(spec.get("description") or spec.get("title") or "")
    field = Field(name, kind, description, (), **limits)
    whole = kind == "integer" and len(limits) == 2
    if field.minimum > field.maximum or (whole and math.ceil(field.minimum) > field.maximum):
        raise InvalidInput(f"No value lies between the minimum and the maximum of {where}.")
    choices = spec.get("choices")
    if choices is None:
        return field
    if not isinstance(choices, list | tuple) or not choices:
        raise InvalidInput(f"The choices of {where} must be a list of at least one.")
    return replace(field, choices=tuple(_fitting(field, each, where) for each in choices))


def _fitting(field: Field, value: Any, where: str) -> Any:
    try:
        return field.read(value)
    except ValueError as error:
        quotes = " In YAML, put yes and no in quotes." if isinstance(value, bool) else ""
        raise InvalidInput(f"In {where}: {error}{quotes}") from None


def _output(field: Field, spec: Mapping[str, Any], asked: Mapping[str, Field]) -> Output:
    where = f"output_fields[{field.name!r}]"
    given = spec.get("transform") or OutputFieldTransform(field.name)
    transform = instance_of(OutputFieldTransform, given, f"The transform of {where}")
    source = asked.get(str(transform.source_field))
    if source is None:
        raise InvalidInput(
            f"{where} comes from {transform.source_field!r}, which is not among the"
            f" llm_response_fields.{suggestion(str(transform.source_field), asked)}"
        )
    direction = spec.get("higher_is_better", True)
    if direction is not None:
        flag(f"higher_is_better of {where}", direction)
    if transform.value_map is not None:
        value_map = _value_map(transform.value_map, source, field, f"the value_map of {where}")
        return Output(field, source.name, value_map, direction)
    if source.type != field.type and (source.type, field.type) != ("integer", "number"):
        raise InvalidInput(
            f"{where} has the type {field.type}, but {source.name!r} has {source.type}."
            " Give it a transform with a value_map."
        )
    for value in source.possible():
        _fitting(field, value, where)
    return Output(field, source.name, None, direction)


def _value_map(
    given: Mapping[Any, Any], source: Field, target: Field, where: str
) -> dict[Any, Any]:
    if not isinstance(given, Mapping) or not given:
        raise InvalidInput(f"Expected a dict with at least one entry as {where}.")
    value_map = {_fitting(source, k, where): _fitting(target, v, where) for k, v in given.items()}
    if lacking := [as_text(value) for value in source.possible() if value not in value_map]:
        raise InvalidInput(f"There is no entry for {', '.join(lacking)} in {where}.")
    return value_map
