"""Evaluators of JSON output."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Unpack

import orjson

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import CommonOptions, Evaluator
from otel_evals.evaluators.defaults import wrapped_answer
from otel_evals.evaluators.parameters import Parameter, Wants
from otel_evals.evaluators.score import Score
from otel_evals.evaluators.text import json_text, unfenced
from otel_evals.options import flag


class ValidJSON(Evaluator):
    """1 if the whole output is JSON. With `allow_fence`, it may stand in a Markdown fence."""

    _keys: Collection[str] = ()

    def __init__(self, *, allow_fence: bool = False, **common: Unpack[CommonOptions]) -> None:
        super().__init__(**common)
        self._allow_fence = flag("allow_fence", allow_fence)

    def parameters(self, mapped: Collection[str]) -> Sequence[Parameter]:
        return [Parameter("output", Wants.WHOLE)]

    def score(self, output: Any) -> Score:
        answer = wrapped_answer(output, self._keys)
        if answer is None:
            raise InvalidInput("The output is None.")
        text = answer if isinstance(answer, str) else json_text(answer)
        try:
            value = orjson.loads(unfenced(text) if self._allow_fence else text)
        except orjson.JSONDecodeError as error:
            return self.result(False, reasoning=f"Not JSON: {error}.")
        fault = self._fault(value)
        return self.result(fault is None, reasoning=fault)

    def _fault(self, value: Any) -> str | None:
        return None


class JSONSchema(ValidJSON):
    """1 if the output is JSON that fits `schema`: a JSON Schema, or a pydantic model's class."""

    def __init__(
        self, schema: Any, *, allow_fence: bool = False, **common: Unpack[CommonOptions]
    ) -> None:
        import jsonschema
        import referencing

        super().__init__(allow_fence=allow_fence, **common)
        if hasattr(schema, "model_json_schema"):
            schema = schema.model_json_schema()
        if not isinstance(schema, Mapping):
            raise InvalidInput(f"schema must be a dict or a pydantic model, not {schema!r}.")
        self.schema = dict(schema)
        kind = jsonschema.validators.validator_for(self.schema, jsonschema.Draft202012Validator)
        try:
            kind.check_schema(self.schema)
        except jsonschema.SchemaError as error:
            raise InvalidInput(f"Bad schema, at {error.json_path}: {error.message}.") from None
        # With a registry of its own, it never fetches a `$ref` from the network.
        self._validator = kind(
            self.schema, registry=referencing.Registry(), format_checker=kind.FORMAT_CHECKER
        )
        self._keys = set(_property_names(self.schema))

    def _fault(self, value: Any) -> str | None:
        error = next(self._validator.iter_errors(value), None)
        return None if error is None else f"{error.json_path}: {error.message[:300]}"


def _property_names(schema: Any) -> list[str]:
    if isinstance(schema, list):
        return [name for inner in schema for name in _property_names(inner)]
    if not isinstance(schema, Mapping):
        return []
    own = [
        name
        for keyword in ("properties", "required")
        if isinstance(schema.get(keyword), Mapping | list)
        for name in schema[keyword]
    ]
    return own + _property_names([inner for key, inner in schema.items() if key != "properties"])
