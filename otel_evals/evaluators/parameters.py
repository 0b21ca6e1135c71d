"""What an evaluator asks for, read from its signature."""

import functools
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any


class Wants(Enum):
    TEXT = auto()  # annotated `str`
    RECORD = auto()  # annotated `dict`: the whole output, not the answer inside it
    WHOLE = auto()  # the output as it was returned or recorded
    COMPARED = auto()  # the fields that are expected, if the output has them all
    ANYTHING = auto()


@dataclass(frozen=True, slots=True)
class Parameter:
    """A value to fill. A mapping, or the sample, may name it by `name` or by one of `aliases`."""

    name: str
    wants: Wants = Wants.ANYTHING
    required: bool = True
    aliases: tuple[str, ...] = ()
    positional: bool = False
    default: Any = None

    @property
    def spellings(self) -> tuple[str, ...]:
        return self.name, *self.aliases


def parameters_of(function: Callable[..., Any], batch: bool = False) -> tuple[Parameter, ...]:
    """The named parameters. For a batch, each is a list, and its element's type counts."""
    fixed = function.keywords if isinstance(function, functools.partial) else {}
    return tuple(
        Parameter(
            name,
            _wants(declared.annotation, batch),
            required=declared.default is declared.empty,
            positional=declared.kind is declared.POSITIONAL_ONLY,
            default=None if declared.default is declared.empty else declared.default,
        )
        for name, declared in inspect.signature(function).parameters.items()
        if declared.kind not in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD)
        and name not in fixed
    )


def takes_any_keyword(function: Callable[..., Any]) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def _wants(annotation: Any, batch: bool) -> Wants:
    # As text, because annotations may be postponed and name things that cannot be imported.
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    text = re.sub(r"\b(typing|collections\.abc)\.|\s|'", "", text)
    if batch:
        text = re.sub(r"^(?:[lL]ist|Sequence)\[(.*)\]$", r"\1", text)
    text = re.sub(r"^Optional\[(.*)\]$", r"\1", text).removesuffix("|None")
    if text == "str":
        return Wants.TEXT
    return Wants.RECORD if re.match(r"([dD]ict|Mapping)\b", text) else Wants.ANYTHING
