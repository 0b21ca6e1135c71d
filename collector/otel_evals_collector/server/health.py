"""What an operator's probes and Prometheus read."""

from typing import Any

import prometheus_client
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from otel_evals.errors import Unavailable
from otel_evals_collector.collector import Part
from otel_evals_collector.server.http import route


class Health(Part):
    def routes(self) -> list[BaseRoute]:
        return [
            route("GET", "/healthz", self._alive, "open"),
            route("GET", "/readyz", self._ready, "open"),
            route("GET", "/metrics", self._metrics, "read"),
        ]

    async def _alive(self, request: Request) -> Any:
        return {"status": "ok"}

    async def _ready(self, request: Request) -> Any:
        if self.collector.stopping.is_set() or not self.store.healthy:
            raise Unavailable("The collector cannot write now.")
        self.store.require_room()
        return {"status": "ready"}

    def _metrics(self, request: Request) -> Response:
        return Response(
            prometheus_client.generate_latest(), media_type=prometheus_client.CONTENT_TYPE_LATEST
        )
