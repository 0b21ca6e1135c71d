"""Posting JSON to a service, with a deadline and retries. No error repeats a header's value."""

import asyncio
import logging
import math
import random
import re
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, TypedDict, Unpack

import httpx
import orjson

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.text import json_text, storable
from otel_evals.gateway.clients import borrowed
from otel_evals.gateway.failures import GatewayError, ProviderDown, Refused, UnreadableReply
from otel_evals.gateway.limits import Limiter
from otel_evals.gateway.loop import BackgroundLoop

_THREAD = "otel-evals-gateway"
LOOP = BackgroundLoop(_THREAD)
TIMEOUT_S = 120.0
MAX_RETRIES = 3
_FIRST_WAIT_S, _LONGEST_BACKOFF_S = 0.5, 8.0
_LONGEST_HINT_S = 120.0
_LARGEST_REPLY = 16 << 20
_LONGEST_MESSAGE = 500
_SHORTEST_SECRET = 8
# Providers quote the ends of a wrong key around a row of stars.
_STARRED_KEY = re.compile(r"(?<![\w*-])[\w-]{1,40}\*{4,}[\w-]*")


@dataclass(frozen=True, slots=True)
class Post:
    url: httpx.URL = field(repr=False)
    body: bytes = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    timeout_s: float = TIMEOUT_S  # for each attempt, from connecting to the last byte
    max_retries: int = MAX_RETRIES

    @property
    def place(self) -> str:
        return shown(self.url)

    def scrubbed(self, text: str) -> str:
        given = [*self.headers.values(), *self.url.params.values(), self.url.password]
        for secret in (word for value in given for word in value.split()):
            if len(secret) >= _SHORTEST_SECRET and not secret[:10].replace("-", "").isdecimal():
                text = text.replace(secret, "[hidden]")
        return " ".join(_STARRED_KEY.sub("[hidden]", text[:10_000]).split())[:_LONGEST_MESSAGE]


def checked_url(url: str, what: str = "The URL") -> httpx.URL:
    with suppress(httpx.InvalidURL):
        parsed = httpx.URL(str(url).strip())
        if parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16:
            return parsed
    raise InvalidInput(
        f"{what} must start with http:// or https:// and have a valid host and port."
    )


def shown(url: httpx.URL) -> str:
    """The URL without a login or a query, either of which may hold a key."""
    return str(url.copy_with(userinfo=b"", query=None))


def _without_queries(record: logging.LogRecord) -> bool:
    if record.threadName == _THREAD and isinstance(record.args, tuple):
        record.args = tuple(shown(a) if isinstance(a, httpx.URL) else a for a in record.args)
    return True


logging.getLogger("httpx").addFilter(_without_queries)  # it logs the URL of every request


def encoded(body: Any) -> bytes:
    return storable(json_text(body)).encode()


class PostOptions(TypedDict, total=False):
    headers: Mapping[str, str]
    timeout_s: float
    max_retries: int


def post_json(url: str, body: Any, **options: Unpack[PostOptions]) -> Any:
    """The reply's JSON. Raises ProviderDown if the call may work later, or else GatewayError."""
    return LOOP.run(send(Post(checked_url(url), encoded(body), **options)))


async def apost_json(url: str, body: Any, **options: Unpack[PostOptions]) -> Any:
    """As `post_json`, from any event loop."""
    return await LOOP.arun(send(Post(checked_url(url), encoded(body), **options)))


async def send(post: Post, limiter: Limiter | None = None) -> Any:
    """Runs on `LOOP`."""
    attempts = 0
    while True:
        attempts += 1
        hint_s = None
        try:
            async with limiter.turn() if limiter else nullcontext():
                response, content = await _attempt(post)
        except ProviderDown as error:
            fault = str(error)
        else:
            if response.is_success:
                return _json(post, content)
            fault, hint_s = (
                _fault_worth_retrying(post, response, content),
                _hint_s(response.headers),
            )
        if hint_s is not None and hint_s > _LONGEST_HINT_S:
            raise ProviderDown(f"{fault} It asks for a wait of {hint_s:.0f} s.")
        if attempts > post.max_retries:
            raise ProviderDown(fault + (f" Tried {attempts} times." if attempts > 1 else ""))
        if hint_s and limiter:
            limiter.hold(hint_s)
        backoff_s = min(_FIRST_WAIT_S * 2 ** min(attempts - 1, 10), _LONGEST_BACKOFF_S)
        await asyncio.sleep(backoff_s * random.uniform(0.75, 1) if hint_s is None else hint_s)


async def _attempt(post: Post) -> tuple[httpx.Response, bytes]:
    content = bytearray()
    try:
        async with (
            asyncio.timeout(post.timeout_s),
            borrowed(post.url) as client,
            client.stream("POST", post.url, content=post.body, headers=post.headers) as response,
        ):
            async for piece in response.aiter_bytes():
                content += piece
                if len(content) > _LARGEST_REPLY:
                    raise UnreadableReply(f"{post.place} sent over {_LARGEST_REPLY >> 20} MB.")
    except TimeoutError:
        raise ProviderDown(f"{post.place} timed out after {post.timeout_s:g} s.") from None
    except (httpx.LocalProtocolError, UnicodeError):
        raise GatewayError(f"A header for {post.place} holds a forbidden character.") from None
    except httpx.RequestError as error:
        cause = post.scrubbed(str(error)).rstrip(".") or type(error).__name__
        raise ProviderDown(f"{post.place} cannot be reached: {cause}.") from error
    return response, bytes(content)


def _json(post: Post, content: bytes) -> Any:
    try:
        return orjson.loads(content)
    except ValueError:
        start = post.scrubbed(content.decode(errors="replace"))[:100]
        raise UnreadableReply(f"{post.place} did not answer with JSON: {start!r}") from None


def _fault_worth_retrying(post: Post, response: httpx.Response, content: bytes) -> str:
    """What the server says is wrong. Raises it instead, if another attempt cannot help."""
    status = response.status_code
    error = _error_in(content)
    said = post.scrubbed(str(error.get("message") or response.reason_phrase)).rstrip(".")
    fault = f"{post.place} answered {status}: {said}."
    if request_id := response.headers.get("x-request-id") or response.headers.get("request-id"):
        fault += f" Request {request_id[:100]}."
    if error.get("code") == "content_filter":
        raise Refused(fault)
    passing = (status in (408, 409, 429) or status >= 500) and "insufficient_quota" not in (
        error.get("code"),
        error.get("type"),
    )
    if not {"true": True, "false": False}.get(response.headers.get("x-should-retry"), passing):
        raise GatewayError(fault)
    return fault


def _error_in(content: bytes) -> Mapping[str, Any]:
    try:
        body = orjson.loads(content)
    except ValueError:
        body = None
    if isinstance(body, list) and body:  # Gemini
        body = body[0]
    error = body.get("error", body) if isinstance(body, dict) else None
    if isinstance(error, dict) and error.get("message"):
        return error
    return {"message": content.decode(errors="replace")}


def _hint_s(headers: httpx.Headers) -> float | None:
    """How long the server asks us to wait."""
    for name, unit_s in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            if 0 <= (seconds := float(headers[name]) * unit_s) < math.inf:
                return seconds
    with suppress(KeyError, ValueError, OverflowError):
        if (seconds := parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()) > 0:
            return seconds
    return None
