"""Templates, static files, and the headers that every page carries."""

from __future__ import annotations

import hashlib
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlencode

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from otel_evals.errors import NotFound
from otel_evals_collector.web import display

if TYPE_CHECKING:
    import jinja2

HERE = Path(__file__).parent
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    # With `no-referrer` a form's Origin would be `null`, and the collector would refuse it.
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cache-control": "no-store",
}


def html(template: str, context: dict[str, Any], status: int = 200) -> Response:
    text = _environment().get_template(template).render(context)
    return HTMLResponse(text.encode(errors="replace"), status, HEADERS)


def redirect(url: str) -> Response:
    return RedirectResponse(url, 303, HEADERS)


def link(section: str, /, *names: str, **params: object) -> str:
    """The URL of `section/name/...`, with those of `params` that have a value."""
    path = "/".join([section, *(quote(name, safe="") for name in names)])
    query = urlencode({key: value for key, value in params.items() if value not in (None, "")})
    return f"{path}?{query}" if query else path


def static_file(request: Request) -> Response:
    name = request.path_params["name"]
    if name not in _static_files():
        raise NotFound(f"There is no file {name}.")
    headers = HEADERS | {"cache-control": "max-age=31536000, immutable"}
    return Response(_static_files()[name], 200, headers, _MEDIA_TYPES[Path(name).suffix])


@cache
def _static_files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (HERE / "static").iterdir()}


@cache
def _static_url(name: str) -> str:
    """The URL changes with the content, so that a browser may keep the file for good."""
    return link("/static", name, v=hashlib.sha256(_static_files()[name]).hexdigest()[:10])


@cache
def _environment() -> jinja2.Environment:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: "" if value is None else value,
    )
    environment.filters.update(display.FILTERS)
    environment.globals.update(link=link, static=_static_url, missing=display.MISSING)
    return environment
