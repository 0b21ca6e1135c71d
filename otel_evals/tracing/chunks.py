"""A piece of a stream, and its form as a chunk span."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import orjson

from otel_evals import attributes as names

if TYPE_CHECKING:
    from opentelemetry.proto.trace.v1.trace_pb2 import Span

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(slots=True)
class Chunk:
    """The ids are the stream span's. The chunk's own id follows from them and its index."""

    trace_id: int
    span_id: int
    index: int
    offset: int
    text: str
    start_ns: int
    end_ns: int
    token_offsets: Sequence[int]
    token_times_us: Sequence[int]
    final: bool = False
    policy: str | None = None
    private: bool = False
    scores: dict[str, float] | None = None
    released: int | None = None
    stop_reason: str | None = None
    # Only a request for a verdict carries these.
    aside: str = ""
    aside_ends: bool = False

    def fill(self, span: Span) -> None:
        """Write this chunk into an empty protobuf span."""
        span.trace_id = self.trace_id.to_bytes(16)
        span.span_id = ((self.span_id + self.index) % (2**64 - 1) + 1).to_bytes(8)
        span.parent_span_id = self.span_id.to_bytes(8)
        span.name = names.CHUNK_SPAN_NAME
        span.start_time_unix_nano = self.start_ns
        span.end_time_unix_nano = self.end_ns
        add = span.attributes.add
        add(key=names.CHUNK_INDEX).value.int_value = self.index
        add(key=names.CHUNK_OFFSET).value.int_value = self.offset
        add(key=names.CHUNK_TEXT).value.string_value = encodable(self.text)
        add(key=names.CHUNK_TOKEN_OFFSETS).value.string_value = _json(self.token_offsets)
        add(key=names.CHUNK_TOKEN_TIMES_US).value.string_value = _json(self.token_times_us)
        if self.final:
            add(key=names.CHUNK_FINAL).value.bool_value = True
        if self.policy:
            add(key=names.CHUNK_POLICY).value.string_value = self.policy
        if self.private:
            add(key=names.CHUNK_PRIVATE).value.bool_value = True
        if self.scores:
            add(key=names.CHUNK_SCORES).value.string_value = _json(self.scores)
        if self.released is not None:
            add(key=names.CHUNK_RELEASED).value.int_value = self.released
        if self.stop_reason:
            add(key=names.CHUNK_STOP_REASON).value.string_value = self.stop_reason


def encodable(text: str) -> str:
    """With one replacement for each lone surrogate, so that offsets still hold."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _json(value: object) -> str:
    return orjson.dumps(value).decode()
