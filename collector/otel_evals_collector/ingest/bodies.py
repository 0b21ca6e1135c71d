"""An OTLP request's body: its encoding and its compression."""

import zlib

from otel_evals.errors import InvalidInput, TooLarge
from otel_evals_collector.server.http import PROTOBUF

JSON = "application/json"
_ANY_HEADER = 32 + zlib.MAX_WBITS  # gzip's or zlib's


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


def inflate(body: bytes, content_encoding: str | None, limit_mb: int) -> bytes:
    """The body decompressed. Work stops as soon as it passes the limit."""
    encoding = (content_encoding or "identity").strip().lower()
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "deflate"):
        raise UnsupportedMedia(f"Content-Encoding must be gzip or deflate, not {encoding[:80]!r}.")
    inflater, limit = zlib.decompressobj(_ANY_HEADER), limit_mb << 20
    try:
        whole = inflater.decompress(body, limit + 1)
    except zlib.error as error:
        raise InvalidInput(f"The body is not valid {encoding}: {error}.") from error
    if len(whole) > limit:
        raise TooLarge(f"The request is over the limit of {limit_mb} MiB once decompressed.")
    if body and (inflater.unused_data or not inflater.eof):
        raise InvalidInput(f"The body is not one whole {encoding} stream.")
    return whole
