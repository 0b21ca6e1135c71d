"""OTLP over HTTP and over gRPC: the two ways to `Ingest.accept`."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import grpc
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from otel_evals.errors import InvalidInput, OtelEvalsError, Unavailable
from otel_evals_collector.ingest import bodies
from otel_evals_collector.ingest.admission import Share
from otel_evals_collector.ingest.batch import Batch
from otel_evals_collector.server.http import PROTOBUF, REFUSED, read_body, route

if TYPE_CHECKING:
    from otel_evals_collector.ingest.part import Ingest

log = logging.getLogger(__name__)

Signal = Literal["traces", "logs", "metrics"]

GRPC_READERS = 3
GRPC_TURN_S = 1
GRPC_READ_S = 60

_SERVICES: dict[Signal, str] = {
    "traces": "opentelemetry.proto.collector.trace.v1.TraceService",
    "logs": "opentelemetry.proto.collector.logs.v1.LogsService",
    "metrics": "opentelemetry.proto.collector.metrics.v1.MetricsService",
}
_PREFIXES = ("", "/api/public/otel", "/otel")  # where Langfuse's and LangSmith's clients post
_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}


@dataclass
class HttpReceiver:
    ingest: Ingest

    def routes(self) -> list[BaseRoute]:
        return [
            route("POST", f"{prefix}/v1/{signal}", partial(self._export, signal), "ingest")
            for prefix in _PREFIXES
            for signal in _SERVICES
        ]

    async def _export(self, signal: Signal, request: Request) -> Response:
        headers = request.headers
        media = bodies.media_type(headers.get("content-type"))
        declared = int(headers.get("content-length", 0))
        # A body past the size limit is refused for good by `read_body`, not told to come again.
        with self.ingest.budget.admit(declared * (declared <= self.ingest.budget.limit)) as share:
            body = await read_body(_metered(request, share))
            batch = await self.ingest.accept(
                signal, body, media, headers.get("content-encoding"), share
            )
        reply = _reply(signal, batch)
        if media == PROTOBUF:
            return Response(reply.SerializeToString(), media_type=media)
        return Response(MessageToJson(reply, indent=None), media_type=media)


class GrpcReceiver:
    def __init__(self, ingest: Ingest) -> None:
        self._ingest = ingest
        self._readers = asyncio.Semaphore(GRPC_READERS)

    def add_to(self, server: grpc.aio.Server) -> None:
        for signal, service in _SERVICES.items():
            # On the wire this is the unary call. As a stream, its message is read only when asked
            # for, which is after its token has been checked and there is room for it.
            handler: Any = grpc.stream_unary_rpc_method_handler(self._handler(signal))
            server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(service, {"Export": handler})]
            )

    def _handler(self, signal: Signal) -> Callable[[Any, Any], Awaitable[bytes]]:
        async def export(_: Any, context: Any) -> bytes:
            try:
                return _reply(signal, await self._accept(signal, context)).SerializeToString()
            except OtelEvalsError as error:
                status, message = error.http_status, str(error)
            except Exception:
                log.exception("Exporting %s over gRPC failed", signal)
                status, message = 500, "The collector failed; its log has the details."
            REFUSED.labels("grpc", status).inc()
            trailers = _retry_trailers(message) if status == 503 else ()
            await context.abort(_CODES.get(status, grpc.StatusCode.INTERNAL), message, trailers)
            return b""

        return export

    async def _accept(self, signal: Signal, context: Any) -> Batch:
        token = dict(context.invocation_metadata()).get("authorization")
        self._ingest.collector.access.require("ingest", token)
        with self._ingest.budget.admit() as share:
            body = await self._read(context)
            share.grow(len(body))
            return await self._ingest.accept(signal, body, PROTOBUF, None, share)

    async def _read(self, context: Any) -> bytes:
        """A message's size is unknown until it has come, so only a few are read at a time."""
        async with self._readers:
            reading = asyncio.ensure_future(context.read())
            await asyncio.wait([reading], timeout=GRPC_TURN_S)  # a slow one gives up its turn
        try:
            async with asyncio.timeout(GRPC_READ_S):
                body = await reading
        except TimeoutError:
            raise Unavailable(f"The request did not arrive within {GRPC_READ_S} s.") from None
        if not isinstance(body, bytes):
            raise InvalidInput("The call carried no readable request.")
        return body


def _metered(request: Request, share: Share) -> Request:
    async def receive() -> Any:
        message = await request.receive()
        share.grow(len(message.get("body", b"")))
        return message

    return Request(request.scope, receive)


def _reply(signal: Signal, batch: Batch) -> Message:
    """Metrics get the empty reply, which is the same for every signal."""
    reply = ExportLogsServiceResponse() if signal == "logs" else ExportTraceServiceResponse()
    if batch.rejected:
        count = "rejected_log_records" if signal == "logs" else "rejected_spans"
        setattr(reply.partial_success, count, batch.rejected)
        reply.partial_success.error_message = f"Not stored: {batch.rejection}."
    return reply


def _retry_trailers(message: str) -> tuple[tuple[str, bytes], ...]:
    """The hint in its standard place, and in the one that Python's exporter reads."""
    hint = RetryInfo(retry_delay={"seconds": 1})
    status = Status(code=grpc.StatusCode.UNAVAILABLE.value[0], message=message)
    status.details.add().Pack(hint)
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", hint.SerializeToString()),
    )
