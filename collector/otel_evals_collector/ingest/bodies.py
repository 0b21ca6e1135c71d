"""An OTLP request's body: its encoding and its compression."""

import zlib
from collections.abc import Iterator

from otel_evals.errors import InvalidInput, TooLarge
from otel_evals_collector.ingest.admission import Share
from otel_evals_collector.server.http import PROTOBUF

JSON = "application/json"
_ANY_HEADER = 32 + zlib.MAX_WBITS  # gzip's or zlib's
_STEP_BYTES = 4096  # which inflate to 4 MiB at most


class UnsupportedMedia(InvalidInput):
    http_status = 415


def media_type(content_type: str | None) -> str:
    """`PROTOBUF` or `JSON`."""
    said = (content_type or "").partition(";")[0].strip().lower()
    if said in (PROTOBUF, "application/protobuf"):
        return PROTOBUF
    if said == JSON:
        return JSON
    raise UnsupportedMedia(f"Content-Type must be {PROTOBUF} or {JSON}, not {said[:80]!r}.")


def inflate(body: bytes, content_encoding: str | None, limit_mb: int, share: Share | None) -> bytes:
    """The body decompressed. Work stops as soon as it passes the limit, or the budget."""
    encoding = (content_encoding or "identity").strip().lower()
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "deflate"):
        raise UnsupportedMedia(f"Content-Encoding must be gzip or deflate, not {encoding[:80]!r}.")
    pieces, size = [], 0
    try:
        for piece in _pieces(body):
            if (size := size + len(piece)) > limit_mb << 20:
                raise TooLarge(
                    f"The request is over the limit of {limit_mb} MiB once decompressed."
                )
            if share and size > len(body):
                share.grow(min(len(piece), size - len(body)))
            pieces.append(piece)
    except zlib.error as error:
        raise InvalidInput(f"The body is not valid {encoding}: {error}.") from error
    return b"".join(pieces)


def _pieces(body: bytes) -> Iterator[bytes]:
    inflater = zlib.decompressobj(_ANY_HEADER)
    for at in range(0, len(body), _STEP_BYTES):
        rest = body[at : at + _STEP_BYTES]
        while rest:
            if inflater.eof:  # gzip may have several members
                inflater = zlib.decompressobj(_ANY_HEADER)
            yield inflater.decompress(rest)
            rest = inflater.unused_data
    if body and not inflater.eof:
        raise zlib.error("it ends early")
