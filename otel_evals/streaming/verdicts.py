"""Asking `/v1/guard` for a verdict.

This is on the path of every token, so it keeps plain `http.client` connections open: a request
through httpx costs more than the verdict itself.
"""

import os
import time
import urllib.request
from collections.abc import Sequence
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import NamedTuple
from urllib.parse import urlsplit

import orjson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_evals import attributes as names
from otel_evals import connection
from otel_evals.errors import OtelEvalsError, Unauthenticated, Unavailable
from otel_evals.streaming.results import EarlyStopReason
from otel_evals.tracing.chunks import Chunk, encodable

# The collector says within 2 s that a slow check is still running, so a longer silence is a fault.
HEADERS = {"content-type": "application/x-protobuf", "prefer": "wait=2"}
SILENCE_S = 10
STILL_CHECKING = 202
RETRY_EVERY_S = 0.1

_idle: dict[str, list[HTTPConnection]] = {}  # by URL
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


class Verdict(NamedTuple):
    released: int
    aside_released: int
    stop_reason: EarlyStopReason | None
    detail: str
    done: bool
    fail_open: bool


def ask(chunks: Sequence[Chunk], prompt: str | None, wait_s: float) -> Verdict:
    """The verdict after these chunks. A collector that is away or busy gets `wait_s` to return."""
    link = connection.current()
    body = _request(chunks, prompt, link.project)
    deadline = None
    while True:
        began = time.monotonic()
        try:
            address = link.address()
            began = time.monotonic()  # starting the local collector is not waiting for it
            status, answer = _post(address, body)
            if status == STILL_CHECKING:
                continue
            if status != 200:
                raise connection.error_of(status, answer)
            return _verdict(answer)
        except (Unavailable, Unauthenticated) as error:
            deadline = deadline or began + wait_s
            if link.url is None:
                link.forget()  # the local collector has ended, or `serve` has taken over
            if time.monotonic() > deadline or (link.url and isinstance(error, Unauthenticated)):
                raise
            time.sleep(RETRY_EVERY_S)


def _request(chunks: Sequence[Chunk], prompt: str | None, project: str) -> bytes:
    request = ExportTraceServiceRequest()
    group = request.resource_spans.add()
    group.resource.attributes.add(key=names.PROJECT).value.string_value = project
    spans = group.scope_spans.add().spans
    for chunk in chunks:
        chunk.fill(span := spans.add())
        if chunk.aside:
            span.attributes.add(key=names.CHUNK_ASIDE).value.string_value = encodable(chunk.aside)
        if chunk.aside_ends:
            span.attributes.add(key=names.CHUNK_ASIDE_ENDS).value.bool_value = True
    if prompt is not None and chunks[0].index == 0:
        spans[0].attributes.add(key=names.CHUNK_INPUT).value.string_value = encodable(prompt)
    return request.SerializeToString()


def _verdict(answer: bytes) -> Verdict:
    try:
        said = orjson.loads(answer)
        reason = said["stop_reason"] and EarlyStopReason(said["stop_reason"])
        released = int(said["released"]), int(said["aside_released"])
        return Verdict(*released, reason, said["detail"] or "", said["done"], said["fail_open"])
    except (ValueError, KeyError, TypeError) as error:
        raise OtelEvalsError("The answer is no verdict. Is the URL a collector's?") from error


def _post(address: connection.Address, body: bytes) -> tuple[int, bytes]:
    idle = _idle.setdefault(address.url, [])
    path = urlsplit(address.url).path + "/v1/guard"
    while True:
        try:
            line, reused = idle.pop(), True
        except IndexError:
            line, reused = _connect(address.url), False
        try:
            line.request("POST", path, body, HEADERS | address.headers)
            response = line.getresponse()
            answer = response.read()
        except (OSError, HTTPException) as error:
            line.close()
            if reused and not isinstance(error, TimeoutError):
                continue  # the collector had closed it while it was idle
            raise Unavailable(f"{address.url} does not answer: {error}") from error
        idle.append(line)
        return response.status, answer


def _connect(url: str) -> HTTPConnection:
    target = urlsplit(url)
    host = target.hostname or ""
    direct = host in ("127.0.0.1", "localhost", "::1") or urllib.request.proxy_bypass(host)
    proxy = None if direct else urllib.request.getproxies().get(target.scheme)
    first = (urlsplit(proxy) if proxy else target).netloc.rpartition("@")[2]
    if target.scheme == "https":
        line: HTTPConnection = HTTPSConnection(
            first, timeout=SILENCE_S, context=connection.tls_context()
        )
    else:
        line = HTTPConnection(first, timeout=SILENCE_S)
    if proxy:
        line.set_tunnel(host, target.port)
    return line
