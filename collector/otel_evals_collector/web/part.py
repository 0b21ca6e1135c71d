"""The addresses of the web pages, and the access that each needs."""

from collections.abc import Callable
from http import HTTPStatus

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from otel_evals.errors import NotFound
from otel_evals_collector.collector import Part
from otel_evals_collector.server.http import Model, read_json, route
from otel_evals_collector.web import rendering, sign_in
from otel_evals_collector.web.pages import (
    agreement,
    compare,
    console,
    datasets,
    experiments,
    overview,
    review,
    sessions,
    streams,
    traces,
)
from otel_evals_collector.web.visit import Visit

PAGES: dict[str, Callable[[Visit], Response]] = {
    "/": overview.overview,
    "/traces": traces.listing,
    "/traces/{trace_id}": traces.one,
    "/traces/{trace_id}/spans/{span_id}": traces.span_panel,
    "/traces/{trace_id}/spans/{span_id}/json": traces.span_json,
    "/sessions": sessions.listing,
    "/sessions/{session_id:path}": sessions.one,
    "/streams": streams.listing,
    "/streams/{trace_id}/{span_id}": streams.one,
    "/datasets": datasets.listing,
    "/datasets/{dataset_id}": datasets.one,
    "/experiments": experiments.listing,
    "/experiments/{experiment_id:path}": experiments.one,
    "/compare": compare.compare,
    "/review": review.review,
    "/agreement": agreement.agreement,
    "/sql": console.console,
}


class Web(Part):
    def routes(self) -> list[BaseRoute]:
        door = sign_in.SignIn(self.collector.access)
        return [
            *(_page(path, page) for path, page in PAGES.items()),
            _change("/datasets/additions", datasets.Addition, datasets.add_trace),
            _change("/review/labels", review.Label, review.put_label),
            route("GET", "/revision", _revision, "read"),
            route("GET", "/static/{name}", rendering.static_file, "open"),
            route("GET", "/sign-in", door.arrive, "open", _refusal),
            route("POST", "/sign-in", door.submit, "open", _refusal),
            route("POST", "/sign-in/tickets", door.issue_ticket, "read"),
            route("POST", "/sign-out", door.leave, "open", _refusal),
        ]


async def no_such_page(request: Request) -> Response:
    """What a browser gets for an address that no route has, after the checks of any page."""

    async def refuse(_: Request) -> None:
        raise NotFound(f"There is no page at {request.scope['path']}.")

    response: Response = await route("GET", "/", refuse, "open", _refusal).endpoint(request)
    return response


def _page(path: str, page: Callable[[Visit], Response]) -> BaseRoute:
    return route("GET", path, lambda request: page(Visit(request)), "read", _refusal)


def _change(path: str, body: type[Model], change: Callable[[Visit, Model], object]) -> BaseRoute:
    async def handle(request: Request) -> object:
        return await run_in_threadpool(change, Visit(request), await read_json(request, body))

    return route("POST", path, handle, "full")


async def _revision(request: Request) -> dict[str, str]:
    return {"revision": Visit(request).revision}


def _refusal(request: Request, status: int, message: str) -> Response:
    visit = Visit(request)
    if status == HTTPStatus.UNAUTHORIZED:
        return sign_in.form_for(visit)
    return visit.page("error.html", status, heading=HTTPStatus(status).phrase, message=message)
