"""Signing in to the pages: by typing a token, or by a link that works once."""

import re
import secrets
import time
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import Response

from otel_evals.errors import Unauthenticated
from otel_evals_collector.server.access import Access
from otel_evals_collector.server.http import read_body, session_cookie
from otel_evals_collector.web import rendering
from otel_evals_collector.web.visit import Visit

TICKET_LIFE_S = 3600
MAX_TICKETS = 1000
COOKIE_LIFE_S = 30 * 86400
# A browser reads `//name` and `/\name` as another site, and drops tabs and newlines first.
_OWN_PATH = re.compile(r"/(?![/\\])[^\x00-\x1f\\]*")


class SignIn:
    """Every handler runs on the event loop, which is what guards the tickets."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._tickets: dict[str, tuple[str, float]] = {}  # the session, and when the ticket lapses

    async def issue_ticket(self, request: Request) -> dict[str, str | None]:
        """A ticket stands in a link for the caller's token, which must stay out of the history."""
        if not self._access.required:
            return {"ticket": None}
        session = self._session_for(request.headers.get("authorization", "").partition(" ")[2])
        if session is None:
            raise Unauthenticated("Ask for a ticket with `Authorization: Bearer TOKEN`.")
        if len(self._tickets) >= MAX_TICKETS:
            del self._tickets[next(iter(self._tickets))]
        ticket = secrets.token_urlsafe(18)
        self._tickets[ticket] = session, time.monotonic() + TICKET_LIFE_S
        return {"ticket": ticket}

    async def arrive(self, request: Request) -> Response:
        visit = Visit(request)
        session, lapses = self._tickets.pop(visit.get("ticket"), ("", 0.0))
        if time.monotonic() < lapses:
            return _signed_in(visit, session)
        if visit.can_read:
            return rendering.redirect(_destination(visit))
        used = "This link has been used, or has expired." if visit.get("ticket") else None
        return _form(visit, used)

    async def submit(self, request: Request) -> Response:
        form = parse_qs((await read_body(request)).decode(errors="replace"))
        session = self._session_for(form.get("token", [""])[0])
        if session is None:
            return _form(Visit(request), "This token does not open the pages.")
        return _signed_in(Visit(request), session)

    async def leave(self, request: Request) -> Response:
        response = rendering.redirect("/sign-in")
        response.delete_cookie(session_cookie(request))
        return response

    def _session_for(self, token: str) -> str | None:
        session = self._access.session_for(token.strip())
        return session if self._access.scope_of(None, session) in ("read", "full") else None


def form_for(visit: Visit) -> Response:
    """Stands in for a page that needs a sign-in, and leads back to it."""
    return _form(visit, None, visit.here())


def _form(visit: Visit, problem: str | None, destination: str | None = None) -> Response:
    action = rendering.link("/sign-in", next=destination or _destination(visit))
    status = 401 if problem or destination else 200
    return visit.page("sign_in.html", status, problem=problem, action=action)


def _destination(visit: Visit) -> str:
    return visit.get("next") if _OWN_PATH.fullmatch(visit.get("next")) else "/"


def _signed_in(visit: Visit, session: str) -> Response:
    request = visit.request
    response = rendering.redirect(_destination(visit))
    response.set_cookie(
        session_cookie(request),
        session,
        max_age=COOKIE_LIFE_S,
        httponly=True,
        samesite="lax",
        # Behind a proxy that ends TLS, only the browser's Origin tells.
        secure=request.headers.get("origin", request.url.scheme).startswith("https"),
    )
    return response
