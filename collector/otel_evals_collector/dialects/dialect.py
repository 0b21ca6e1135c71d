"""What a dialect is: a table of where each field is found among a span's attributes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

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


def kinds(key: str, known: Mapping[str, str]) -> Read:
    """An attribute that names the span's kind. A name not in `known` is kept, in lower case."""

    def kind(value: Any) -> str | None:
        said = str(value).strip('"').lower()
        return known.get(said, said)

    return Read(key, kind)


def first_token_at(span: Span, row: Row, event_name: str) -> None:
    """Take the time to the first token from the first span event of that name."""
    for event in span.events:
        if event["name"] == event_name and event["time_unix_nano"] >= span.start_ns:
            row.setdefault("ttft_ms", (event["time_unix_nano"] - span.start_ns) / 1e6)
            return
