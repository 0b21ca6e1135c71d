"""What every HTTP route shares: access, bounded bodies, JSON, and errors as statuses."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import orjson
from google.rpc.status_pb2 import Status
from prometheus_client import Counter
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from otel_evals.errors import InvalidInput, OtelEvalsError, TooLarge, Unavailable
from otel_evals.formats import to_json
from otel_evals_collector.collector import Collector
from otel_evals_collector.server.access import Scope

log = logging.getLogger(__name__)

Model = TypeVar("Model", bound=BaseModel)
Refusal = Callable[[Request, int, str], Response]

PROTOBUF = "application/x-protobuf"
BODY_SILENCE_S = 10
REFUSED = Counter("otel_evals_requests_refused", "Requests refused", ["transport", "status"])


def route(
    method: str,
    path: str,
    handler: Callable[[Request], Any | Awaitable[Any]],
    scope: Scope,
    refuse: Refusal | None = None,
) -> Route:
    """A route that needs `scope`.

    A plain function runs in a thread. It returns a `Response`, or a value to send as JSON, and
    raises the library's own errors, which `refuse` turns into a response.
    """
    is_async = inspect.iscoroutinefunction(handler)

    async def endpoint(request: Request) -> Response:
        try:
            access = collector_of(request).access
            access.require_same_site(request.method, request.headers)
            request.state.scope = access.require(
                scope,
                request.headers.get("authorization"),
                request.cookies.get(session_cookie(request)),
            )
            result = await (handler(request) if is_async else run_in_threadpool(handler, request))
            return result if isinstance(result, Response) else json_response(result)
        except OtelEvalsError as error:
            status, message = error.http_status, str(error)
        except ClientDisconnect:
            status, message = 400, "The request ended early."
        except MemoryError:
            status, message = 503, "The collector is short of memory."
        except Exception:
            log.exception("%s %s failed", method, path)
            status, message = 500, "The collector failed; its log has the details."
        REFUSED.labels("http", status).inc()
        return (refuse or refusal)(request, status, message)

    return Route(path, endpoint, methods=[method])


def collector_of(request: Request) -> Collector:
    collector: Collector = request.app.state.collector
    return collector


def session_cookie(request: Request) -> str:
    """Cookies ignore ports, so the name tells two collectors on one host apart."""
    return f"otel_evals_{request.scope['server'][1]}"


def refusal(request: Request, status: int, message: str) -> Response:
    """A `google.rpc.Status` in the request's encoding, as OTLP asks."""
    message = message.encode(errors="replace").decode()
    headers = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}.get(status, {})
    if request.headers.get("content-type", "").lower().startswith(PROTOBUF):
        return Response(Status(message=message).SerializeToString(), status, headers, PROTOBUF)
    return Response(orjson.dumps({"message": message}), status, headers, "application/json")


async def read_body(request: Request) -> bytes:
    """The body as sent. One past the size limit, or from a client gone silent, is refused."""
    limit_mb = collector_of(request).config.limits.request_mb
    too_large = TooLarge(f"The request is over the limit of {limit_mb} MiB.")
    if int(request.headers.get("content-length", 0)) > limit_mb << 20:
        raise too_large
    pieces, size = [], 0
    try:
        async with asyncio.timeout(BODY_SILENCE_S) as silence:
            async for piece in request.stream():
                pieces.append(piece)
                size += len(piece)
                if size > limit_mb << 20:
                    raise too_large
                silence.reschedule(asyncio.get_running_loop().time() + BODY_SILENCE_S)
    except TimeoutError:
        raise Unavailable(f"No part of the request came for {BODY_SILENCE_S} s.") from None
    return b"".join(pieces)


async def read_json(request: Request, model: type[Model]) -> Model:
    try:
        return model.model_validate_json(await read_body(request))
    except ValidationError as error:
        faults = (
            f"{'.'.join(map(str, e['loc'])) or 'body'}: {e['msg']}" for e in error.errors()[:10]
        )
        raise InvalidInput(f"The request is not valid. {'; '.join(faults)}.") from error


def json_response(value: Any, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type="application/json")
