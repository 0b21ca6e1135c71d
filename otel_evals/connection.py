"""The way to the collector: the one that a URL names, or else the data folder's own."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import orjson

from otel_evals.errors import InvalidInput, OtelEvalsError, Unavailable, error_for_status

if TYPE_CHECKING:
    import ssl

    import httpx

CONNECT_TIMEOUT_S = 3.0
BUSY_RETRIES = 5


@dataclass(frozen=True)
class Address:
    url: str
    token: str | None

    @property
    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.token}"} if self.token else {}


class Connection:
    """Safe to share between threads, and across a fork. Making one touches nothing."""

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        project: str | None = None,
        data_dir: str | os.PathLike[str] | None = None,
    ) -> None:
        from otel_evals.folder import DEFAULT_CONFIG, DataFolder

        # Naming a folder asks for that folder, whatever the environment says.
        url = url or (None if data_dir else os.environ.get("OTEL_EVALS_URL"))
        self.url = _checked(url) if url else None
        self.token = _checked_token(token or os.environ.get("OTEL_EVALS_TOKEN", ""))
        self.project = project or os.environ.get("OTEL_EVALS_PROJECT") or "default"
        self.folder = DataFolder(data_dir)
        self._config = Path(os.environ.get("OTEL_EVALS_CONFIG") or DEFAULT_CONFIG).absolute()
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.Lock()  # guards `_address` and `_client`
        self._address: Address | None = None
        self._client: httpx.Client | None = None

    def address(self) -> Address:
        """Where the collector is. With no URL this joins or starts the local one, and may wait."""
        if self._pid != os.getpid():
            self._reset()
        if self.url:
            return Address(self.url, self.token)
        with self._lock:
            if self._address is None:
                from otel_evals.local import join

                owner = join(self.folder, self._config)
                self._address = Address(owner.url, owner.token)
            return self._address

    def forget(self) -> None:
        """Look for the local collector anew: it has ended, or `serve` has taken over."""
        self._address = None

    def request(
        self,
        method: str,
        path: str,
        *,
        json: Any = None,
        content: bytes | None = None,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout_s: float | None = 120.0,
        stream: bool = False,
    ) -> httpx.Response:
        """Send one request, and raise the collector's own error unless it succeeds."""
        import httpx

        if json is not None:
            content = _encoded(json)
            headers = {"content-type": "application/json", **(headers or {})}

        def send() -> httpx.Response:
            address = self.address()
            client = self._http(address)
            request = client.build_request(
                method,
                address.url + path,
                content=content,
                params=params,
                headers={**address.headers, **(headers or {})},
                timeout=httpx.Timeout(timeout_s, connect=CONNECT_TIMEOUT_S),
            )
            return client.send(request, stream=stream)

        with self.translating_errors():
            try:
                response = send()
            except httpx.ConnectError:
                if self.url:
                    raise
                self.forget()
                response = send()
            if not response.is_success:
                response.read()
                raise error_of(response.status_code, response.content)
        return response

    def call(self, method: str, path: str, json: Any = None, **options: Any) -> Any:
        """A JSON request and its JSON answer. While the collector says it is busy, try again."""
        retries = BUSY_RETRIES
        while True:
            try:
                response = self.request(method, path, json=json, **options)
            except Unavailable as error:
                # With a cause, no answer came: the request may have taken effect.
                if error.__cause__ or not retries:
                    raise
                retries -= 1
                time.sleep(1)
            else:
                return orjson.loads(response.content) if response.content else None

    @contextmanager
    def translating_errors(self) -> Iterator[None]:
        import httpx

        try:
            yield
        except httpx.TransportError as error:
            self.forget()
            where = self.url or self.folder.path
            reason = str(error) or type(error).__name__
            raise Unavailable(f"The collector at {where} does not answer: {reason}") from error

    def _http(self, address: Address) -> httpx.Client:
        import httpx

        with self._lock:
            if self._client is None:
                parts = urlsplit(address.url)
                self._client = httpx.Client(
                    # Loading the system's certificates is slow, and plain HTTP has no use for them.
                    verify=tls_context() if parts.scheme == "https" else False,
                    trust_env=parts.hostname not in ("127.0.0.1", "localhost", "::1"),
                    limits=httpx.Limits(max_connections=None),
                )
            return self._client


def tls_context() -> ssl.SSLContext:
    """Trust the authority in `OTEL_EVALS_CA_FILE`, or else the system's."""
    import ssl

    return ssl.create_default_context(cafile=os.environ.get("OTEL_EVALS_CA_FILE") or None)


def error_of(status: int, body: bytes) -> OtelEvalsError:
    """The exception for a refusal, whose body is a `google.rpc.Status` in JSON or protobuf."""
    from google.protobuf.message import DecodeError
    from google.rpc.status_pb2 import Status

    try:
        message = (
            orjson.loads(body)["message"] if body[:1] == b"{" else Status.FromString(body).message
        )
    except (ValueError, KeyError, DecodeError):
        message = None
    return error_for_status(status, message or f"The collector answered with status {status}.")


def _encoded(value: Any) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS)
    except TypeError as error:
        raise InvalidInput(f"A value cannot be sent as JSON: {error}") from error


def _checked(url: str) -> str:
    parts = urlsplit(url.strip())
    if "@" in parts.netloc:
        raise InvalidInput("A collector's URL takes no user or password. Set OTEL_EVALS_TOKEN.")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise InvalidInput(f"{url!r} is not a collector's URL. Try http://127.0.0.1:4318.")
    return parts.geturl().rstrip("/").removesuffix("/v1/traces")


def _checked_token(token: str) -> str | None:
    token = token.strip()  # one read from a file ends in a line break
    if not (token.isascii() and token.isprintable()):  # HTTP clients would quote it in their error
        raise InvalidInput("The collector's token may hold only printable ASCII characters.")
    return token or None


_current: Connection | None = None


def current() -> Connection:
    """The connection that `init` set up, or else one from the environment."""
    global _current
    if _current is None:
        _current = Connection()
    return _current


def use(connection: Connection | None) -> None:
    global _current
    _current = connection
