"""The two listening ports, with TLS on both or neither."""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Iterator

import grpc
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from otel_evals.errors import ConfigError
from otel_evals_collector.collector import Collector
from otel_evals_collector.server.http import refusal
from otel_evals_collector.server.options import Options
from otel_evals_collector.web.part import no_such_page

DRAIN_S = 10
PATIENCE_S = 10
MAX_GRPC_CALLS = 128


def bind(options: Options) -> socket.socket:
    """Take the HTTP port and try the rest, so that a wrong option fails before anything else."""
    if bool(options.tls_cert) != bool(options.tls_key):
        raise ConfigError("TLS needs both --tls-cert and --tls-key.")
    if options.tls_cert:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
                options.tls_cert, options.tls_key
            )
        except OSError as error:
            raise ConfigError(f"Cannot use the TLS certificate and key: {error}") from error
    listener = _listen(options.host, options.http_port, "--http-port")
    _listen(options.host, options.grpc_port, "--grpc-port").close()
    return listener


def _listen(host: str, port: int, flag: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        reason = str(getattr(error, "strerror", error)).split(" (while")[0]
        raise ConfigError(
            f"Cannot listen on {host} port {port}: {reason}. Choose another with {flag}."
        ) from error


class Ports:
    def __init__(self, collector: Collector, listener: socket.socket) -> None:
        options = collector.options
        self._listener = listener
        app = Starlette(
            routes=[route for part in collector.parts.values() for route in part.routes()],
            exception_handlers={HTTPException: _no_such_route},
        )
        app.router.redirect_slashes = False  # exporters take a redirect for success
        app.state.collector = collector
        self._http = _HttpServer(
            uvicorn.Config(
                app,
                http=_HttpProtocol,
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                server_header=False,
                proxy_headers=False,
                timeout_keep_alive=75,
                timeout_graceful_shutdown=DRAIN_S,
                ssl_certfile=options.tls_cert,
                ssl_keyfile=options.tls_key,
            )
        )
        self._grpc = grpc.aio.server(
            options=[
                ("grpc.max_receive_message_length", collector.config.limits.request_mb << 20),
                ("grpc.so_reuseport", 0),
                ("grpc.keepalive_time_ms", 60_000),
            ],
            maximum_concurrent_rpcs=MAX_GRPC_CALLS,
        )
        for part in collector.parts.values():
            part.add_services(self._grpc)
        host = f"[{options.host}]" if ":" in options.host else options.host
        target = f"{host}:{options.grpc_port}"
        if options.tls_cert and options.tls_key:
            pair = options.tls_key.read_bytes(), options.tls_cert.read_bytes()
            grpc_port = self._grpc.add_secure_port(target, grpc.ssl_server_credentials([pair]))
        else:
            grpc_port = self._grpc.add_insecure_port(target)
        host = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
        self.url = f"{'https' if options.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}"
        self.grpc = f"{host}:{grpc_port}"

    async def open(self) -> None:
        await self._grpc.start()
        self._serving = asyncio.create_task(self._http.serve([self._listener]))

    async def drain(self) -> None:
        """Take no new request, and let those under way finish."""
        self._http.should_exit = True
        await asyncio.gather(self._serving, self._grpc.stop(DRAIN_S))


class _HttpServer(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the collector stops more than this server, in its own order


class _HttpProtocol(HttpToolsProtocol):
    """Hangs up on a client that never finishes its headers, or a body that has been refused."""

    _patience: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._wait_for_client(True)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._wait_for_client(True)

    def on_headers_complete(self) -> None:
        self._wait_for_client(False)
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        if self.cycle.more_body:
            self._wait_for_client(True)
        super().on_response_complete()

    def on_message_complete(self) -> None:
        self._wait_for_client(False)
        super().on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._wait_for_client(False)
        super().connection_lost(exc)

    def _wait_for_client(self, waiting: bool) -> None:
        if self._patience:
            self._patience.cancel()
        if waiting:
            self._patience = self.loop.call_later(PATIENCE_S, self.transport.close)


async def _no_such_route(request: Request, error: Exception) -> Response:
    if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
        return await no_such_page(request)
    status = error.status_code if isinstance(error, HTTPException) else 404
    return refusal(request, status, f"There is no {request.method} {request.url.path} here.")
