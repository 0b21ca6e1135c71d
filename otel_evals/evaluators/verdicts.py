"""The form of a judge's verdict: its schema, its description in a prompt, and reading it."""

import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from otel_evals.evaluators.text import as_text, json_text, unfenced

TYPES = ("string", "number", "integer", "boolean")
REASON_FIELDS = ("explanation", "reasoning")
_LONGEST_RANGE = 101  # whole numbers that are listed as choices
_THINKING = re.compile(r"(?s)\s*<think>.*?</think>")
_OBJECT_START = re.compile(r"""\{\s*["']""")
# What a model may change as it quotes, and what is added where a text was put into JSON.
_LAYOUT = re.compile(r"""\\[nrt]|[\s\\"']+""")


@dataclass(frozen=True, slots=True)
class Field:
    """One value that the model is asked for."""

    name: str
    type: str = "string"
    description: str = ""
    choices: tuple[Any, ...] = ()
    minimum: float = -math.inf
    maximum: float = math.inf

    @property
    def is_reason(self) -> bool:
        return self.name in REASON_FIELDS and self.type == "string" and not self.choices

    def possible(self) -> Sequence[Any]:
        """Every value that it can have, or nothing if there are too many."""
        if self.type == "boolean":
            return True, False
        few = self.type == "integer" and self.maximum - self.minimum < _LONGEST_RANGE
        if few and not self.choices:
            return range(math.ceil(self.minimum), math.floor(self.maximum) + 1)
        return self.choices

    def schema(self) -> dict[str, Any]:
        """Without `minimum` and `maximum`, which some providers refuse."""
        schema: dict[str, Any] = {"type": self.type, "description": self.explained()}
        if self.type != "boolean" and self.possible():
            schema["enum"] = list(self.possible())
        return schema

    def explained(self) -> str:
        allowed = self._allowed()
        return f"{allowed[0].upper()}{allowed[1:]}. {self.description}".strip()

    def read(self, given: Any) -> Any:
        """The value as it was declared. Raises ValueError."""
        value = self._typed(given)
        if isinstance(value, str) and self.choices and value not in self.choices:
            alike = (c for c in self.choices if c.casefold() == value.strip().casefold())
            value = next(alike, None)
        if self.type in ("number", "integer") and value is not None:
            value = value if self.minimum <= value <= self.maximum else None
        if value is None or (self.choices and value not in self.choices):
            raise ValueError(f"{self.name} must be {self._allowed()}, not {repr(given)[:100]}.")
        return value

    def is_given_in(self, bare: str, value: Any) -> bool:
        """Whether a text without layout has `name:value` anywhere."""
        key = f"{_bare(self.name)}:"
        if self.type in ("string", "boolean"):
            return key + _bare(json_text(value)) in bare
        return value in map(float, re.findall(rf"{re.escape(key)}(-?\d*\.?\d+)", bare))

    def _typed(self, given: Any) -> Any:
        if self.type == "string":
            return given if isinstance(given, str) else None
        if self.type == "boolean":
            return {"true": True, "false": False}.get(str(given).strip().lower())
        try:
            value = math.nan if isinstance(given, bool) else float(given)
        except (TypeError, ValueError, OverflowError):
            return None
        if self.type == "integer":
            return int(value) if value.is_integer() else None
        return value if math.isfinite(value) else None

    def _allowed(self) -> str:
        if self.choices:
            return f"one of {', '.join(map(json_text, self.choices))}"
        kinds = {"string": "text", "boolean": "true or false", "integer": "a whole number"}
        low = f" from {self.minimum:g}" if self.minimum > -math.inf else ""
        high = f" up to {self.maximum:g}" if self.maximum < math.inf else ""
        return f"{kinds.get(self.type, 'a number')}{low}{high}"


class Form:
    """The fields of a verdict. The reason comes first, so that the model gives it first."""

    def __init__(self, fields: Iterable[Field]) -> None:
        self.fields = sorted(fields, key=lambda field: not field.is_reason)
        self._needed = [field for field in self.fields if not field.is_reason] or self.fields
        self.schema = {
            "type": "object",
            "properties": {field.name: field.schema() for field in self.fields},
            "required": [field.name for field in self.fields],
            "additionalProperties": False,
        }
        # Some servers turn the schema into a grammar, which the model never sees.
        listed = [f"- {json_text(field.name)}: {field.explained()}" for field in self.fields]
        self.instructions = "\n".join(["Reply with one JSON object and nothing else:", *listed])

    def read(self, reply: str, judged: Iterable[str] = ()) -> dict[str, Any]:
        """Each field's value. Raises ValueError unless the reply has one verdict of its own.

        `judged` holds the texts that the model was shown, and so might be quoting.
        """
        thought = _THINKING.match(reply)
        text = unfenced(reply[thought.end() :] if thought else reply).strip()
        found = [
            (source, value)
            for source, value in _objects(text)
            if any(field.name in value for field in self._needed)
        ]
        if not found:
            raise ValueError(f"The reply holds no verdict: {reply[:200]!r}")
        verdicts = [self._values(value) for _, value in found]
        for field in self._needed:
            if any(verdict[field.name] != verdicts[0][field.name] for verdict in verdicts):
                raise ValueError("The reply holds several verdicts, and they differ.")
        if found[0][0] != text and any(self._is_in(each, verdicts[0]) for each in judged):
            raise ValueError("The only verdict in the reply is quoted from the judged text.")
        return verdicts[-1]

    def _is_in(self, text: str, verdict: Mapping[str, Any]) -> bool:
        """By its values, since a model that quotes may respell them, or leave other keys out."""
        bare = _bare(text)
        return all(field.is_given_in(bare, verdict[field.name]) for field in self._needed)

    def _values(self, given: Mapping[str, Any]) -> dict[str, Any]:
        values = {}
        for field in self.fields:
            if field not in self._needed:
                values[field.name] = as_text(given[field.name]) if given.get(field.name) else None
            elif field.name in given:
                values[field.name] = field.read(given[field.name])
            else:
                raise ValueError(f"The verdict has no {field.name!r}.")
        return values


def _bare(text: str) -> str:
    return _LAYOUT.sub("", text).casefold()


def _objects(text: str) -> list[tuple[str, dict[str, Any]]]:
    """The outermost JSON objects and their text. A broken one raises: it may be the verdict."""
    decoder = json.JSONDecoder(object_pairs_hook=_without_contradictions, strict=False)
    found, end = [], 0
    while start := _OBJECT_START.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except (json.JSONDecodeError, RecursionError):
            raise ValueError(
                f"The reply holds broken JSON: {text[start.start() :][:200]!r}"
            ) from None
        found.append((text[start.start() : end], value))
    return found


def _without_contradictions(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    values = dict(pairs)
    for name, value in pairs:
        if value is not values[name] and value != values[name]:
            raise ValueError(f"The verdict gives {name[:100]!r} twice.")
    return values
