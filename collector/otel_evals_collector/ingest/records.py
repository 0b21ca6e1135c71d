"""Spans and log records as plain Python values, whichever encoding they came in."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Attributes = dict[str, Any]
Record = TypeVar("Record")

MAX_DEPTH = 24  # of lists and maps within one value
_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_ZEROS = {16: "0" * 16, 32: "0" * 32}


@dataclass(slots=True)
class Span:
    """Ids are lower-case hex as sent, valid or not."""

    trace_id: str
    span_id: str
    parent_span_id: str
    name: str
    start_ns: int
    end_ns: int
    status_code: int
    status_message: str
    attributes: Attributes
    events: list[dict[str, Any]]  # name, time_unix_nano, attributes
    links: list[dict[str, Any]]  # trace_id, span_id, attributes
    kind: int
    flags: int
    trace_state: str
    dropped: tuple[int, int, int]  # attributes, events, links


@dataclass(slots=True)
class Log:
    trace_id: str
    span_id: str
    time_ns: int
    event_name: str
    severity_number: int
    severity_text: str
    body: Any
    attributes: Attributes


@dataclass(slots=True)
class Origin:
    """What the records of one resource and one instrumentation scope share."""

    resource: Attributes
    scope: dict[str, Any]  # name, version, attributes, schema_url, resource_schema_url


@dataclass(slots=True)
class Records(Generic[Record]):
    """Records that are read one at a time, so that a large request is never all in memory twice."""

    sent: Sequence[Any]
    read: Callable[[Any], Record]

    def __len__(self) -> int:
        return len(self.sent)

    def __iter__(self) -> Iterator[Record]:
        return map(self.read, self.sent)


def origin_of(resource: Attributes, **scope: Any) -> Origin:
    return Origin(resource, {key: value for key, value in scope.items() if value})


def bytes_as_text(sent: bytes) -> str:
    """Text that was sent as bytes is text, for masking and the dialects too. The rest is base64."""
    with suppress(UnicodeDecodeError):
        if not _BINARY.search(sent):
            return sent.decode()
    return base64.b64encode(sent).decode()


def is_id(sent: str, digits: int) -> bool:
    return len(sent) == digits and sent != _ZEROS[digits]
