"""Posting one OTLP request to the collector.

This uses the standard library rather than `Connection.request`: httpx would cost every traced app
its import, and would write each export into the app's own log.
"""

import encodings.idna  # noqa: F401  (see `_JOINING`)
import gzip
import os
import threading
import urllib.request
from http.client import HTTPException
from urllib.parse import urlsplit

from otel_evals import local  # noqa: F401  (see `_JOINING`)
from otel_evals.connection import Address, Connection, error_of, tls_context
from otel_evals.errors import Unauthenticated, Unavailable
from otel_evals.tracing.wire import Batch

TIMEOUT_S = 30.0

# A child that is forked while the export thread imports a module, or starts the local collector,
# inherits locks and pipes that nobody will release. So the imports are done above, and a fork
# waits for the start.
_JOINING = threading.RLock()


def _renew_lock() -> None:
    global _JOINING
    _JOINING = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=lambda: _JOINING.acquire(),
        after_in_parent=lambda: _JOINING.release(),
        after_in_child=_renew_lock,
    )


class Unreachable(Unavailable):
    """No answer came at all."""


class Sender:
    def __init__(self, connection: Connection, headers: dict[str, str], compress: bool) -> None:
        self.is_local = connection.url is None
        self.where = connection.url or str(connection.folder.path)
        self.joining = False
        self._connection = connection
        self._compress = compress
        self._headers = {**headers, "content-type": "application/x-protobuf"}
        if compress:
            self._headers["content-encoding"] = "gzip"
        self._openers: dict[str, urllib.request.OpenerDirector] = {}

    def address(self) -> Address:
        """Where the collector is. This starts the local one, if need be."""
        with _JOINING:
            self.joining = True
            try:
                return self._connection.address()
            finally:
                self.joining = False

    def post(self, batch: Batch) -> bytes:
        """The collector's answer, once it has committed the batch. Raises its error otherwise."""
        try:
            return self._post(batch)
        except (Unreachable, Unauthenticated):
            if not self.is_local:
                raise
        self._connection.forget()  # it has ended, or `serve` has taken over
        return self._post(batch)

    def _post(self, batch: Batch) -> bytes:
        address = self.address()
        request = urllib.request.Request(
            f"{address.url}/v1/{batch.signal}",
            gzip.compress(batch.body, 1) if self._compress else batch.body,
            {**self._headers, **address.headers},
        )
        try:
            with self._opener(address.url).open(request, timeout=TIMEOUT_S) as response:
                status, answer = response.status, bytes(response.read())
        except (OSError, HTTPException) as error:
            raise Unreachable(str(getattr(error, "reason", error))) from error
        if not 200 <= status < 300:
            raise error_of(503 if status == 408 else status, answer)
        return answer

    def _opener(self, url: str) -> urllib.request.OpenerDirector:
        if url not in self._openers:
            parts = urlsplit(url)
            # With only these handlers, no redirect takes the token elsewhere.
            opener = urllib.request.OpenerDirector()
            opener.add_handler(urllib.request.HTTPHandler())
            if parts.scheme == "https":
                opener.add_handler(urllib.request.HTTPSHandler(context=tls_context()))
            if parts.hostname not in ("127.0.0.1", "localhost", "::1"):
                opener.add_handler(urllib.request.ProxyHandler())
            self._openers[url] = opener
        return self._openers[url]
