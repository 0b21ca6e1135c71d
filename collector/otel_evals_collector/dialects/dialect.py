"""What a dialect is: a table of where each field is found among a span's attributes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from otel_evals_collector.dialects.values import dig, parsed
from otel_evals_collector.ingest.records import Span

Row = dict[str, Any]


@dataclass(frozen=True)
class Read:
    """An attribute whose value goes through `convert` first."""

    key: str
    convert: Callable[[Any], Any]


@dataclass(frozen=True)
class Flat:
    """A list that was flattened into attributes named `prefix.N.…`.

    The path segments in `wrappers` say nothing, and are left out of the rebuilt value.
    """

    prefix: str
    wrappers: tuple[str, ...] = ()


Source = str | Read | Flat


@dataclass(frozen=True)
class Dialect:
    """`fields` lists each field's sources, best first; the fields are in `reading.FIELDS`.

    `adjust` does what a table cannot. It runs on spans that have a key beginning with one of
    `marks`, after every table and before messages are worked out.
    """

    fields: Mapping[str, Sequence[Source]]
    marks: tuple[str, ...] = ()
    adjust: Callable[[Span, Row], None] | None = None
    first_token_events: tuple[str, ...] = ()  # the first span event so named marks the first token


def kinds(key: str, own: Mapping[str, str] | None = None) -> Read:
    """An attribute that names the span's kind. An unknown name is kept, in lower case."""
    known = dict.fromkeys(("chain", "workflow", "span", "unknown"), "task") | dict(own or {})

    def kind(value: Any) -> str | None:
        if not isinstance(value, str):
            return None
        said = value.strip('"').lower()
        return known.get(said, said)

    return Read(key, kind)


def inside(key: str, field: str) -> Read:
    """One field of an attribute that holds a JSON object."""
    return Read(key, lambda value: dig(parsed(value), field))
