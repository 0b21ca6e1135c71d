"""Sending one OTLP request to another backend, and telling a lasting refusal from an outage."""

from contextlib import AsyncExitStack
from typing import Any, Self
from urllib.parse import urlsplit

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otel_evals.errors import InvalidInput, TooLarge, Unavailable
from otel_evals_collector.operations.config import Forward
from otel_evals_collector.server.http import PROTOBUF

TIMEOUT_S = 30
_TRACES = "/v1/traces", "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_LOGS = "/v1/logs", "/opentelemetry.proto.collector.logs.v1.LogsService/Export"


class OtlpClient(AsyncExitStack):
    """`export` raises `InvalidInput` or `TooLarge` if the data is at fault, else `Unavailable`.

    A wrong token or path counts as an outage, so that mending the config loses nothing.
    """

    def __init__(self, target: Forward) -> None:
        super().__init__()
        self.target = target

    async def __aenter__(self) -> Self:
        import httpx

        url = urlsplit(self.target.url)
        if self.target.protocol == "http":
            self._http = await self.enter_async_context(httpx.AsyncClient(timeout=TIMEOUT_S))
        elif url.scheme == "https":
            channel = grpc.aio.secure_channel(url.netloc, grpc.ssl_channel_credentials())
            self._channel = await self.enter_async_context(channel)
        else:
            self._channel = await self.enter_async_context(grpc.aio.insecure_channel(url.netloc))
        return self

    async def export(self, request: Any) -> None:
        path, method = _TRACES if isinstance(request, ExportTraceServiceRequest) else _LOGS
        if self.target.protocol == "http":
            await self._post(path, request.SerializeToString())
        else:
            await self._call(method, request.SerializeToString())

    async def _post(self, path: str, body: bytes) -> None:
        import httpx

        headers = {"content-type": PROTOBUF, **self.target.headers}
        try:
            response = await self._http.post(
                self.target.url.rstrip("/") + path, content=body, headers=headers
            )
        except httpx.HTTPError as error:
            raise Unavailable(f"no answer ({type(error).__name__})") from None
        if not response.is_success:
            kind = {400: InvalidInput, 413: TooLarge}.get(response.status_code, Unavailable)
            raise kind(f"status {response.status_code}")

    async def _call(self, method: str, body: bytes) -> None:
        metadata = tuple((name.lower(), value) for name, value in self.target.headers.items())
        export: Any = self._channel.unary_unary(method)
        try:
            await export(body, timeout=TIMEOUT_S, metadata=metadata)
        except grpc.aio.AioRpcError as error:
            code = error.code()
            if code is grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than" in str(error.details()):
                raise TooLarge(code.name) from None
            kind = InvalidInput if code is grpc.StatusCode.INVALID_ARGUMENT else Unavailable
            raise kind(code.name) from None
