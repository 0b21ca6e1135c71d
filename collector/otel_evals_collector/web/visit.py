"""One request for a page: what its URL asks for, and the ways to answer it."""

from collections.abc import Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from otel_evals.errors import InvalidInput
from otel_evals_collector.server.http import collector_of
from otel_evals_collector.web import choices, first_steps, rendering

Row = dict[str, Any]

PAGE_SIZE = 50
# These follow the user from page to page.
_KEPT = ("project", "since", "until")


class Visit:
    def __init__(self, request: Request) -> None:
        self.request = request
        self.collector = collector_of(request)
        self.store = self.collector.store
        self.path: str = request.scope["raw_path"].decode()
        self.params = {key: value for key, value in request.query_params.items() if value.strip()}
        self.kept = {key: self.params[key] for key in _KEPT if key in self.params}
        self.is_filtered = bool(self.params.keys() - {"live"})
        scope = getattr(request.state, "scope", None)  # unset on a request that was refused
        self.can_read, self.can_change = scope in ("read", "full"), scope == "full"
        # Taken before the page reads, so that what comes meanwhile counts as a change.
        self.revision = str(max(map(self.store.newest, ("spans", "chunks", "scores"))))

    def require_own_sql(self) -> None:
        """Another site could learn about the data from how long a query in its link takes."""
        if self.request.headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise InvalidInput("This SQL came in a link from another site. Submit it to run it.")

    def first_steps(self, topic: str) -> list[tuple[str, str]]:
        """What an empty page suggests: sentences, each with its lines of code."""
        url = f"{self.request.url.scheme}://{self.request.headers.get('host')}"
        return first_steps.of(topic, self.collector, url)

    def choices(self, kind: str) -> list[str]:
        """What a filter offers: projects, models or scores."""
        return choices.of(self.store, kind)

    def __getitem__(self, name: str) -> str:
        """A part of the path."""
        return str(self.request.path_params[name])

    def get(self, name: str, default: str = "") -> str:
        return self.params.get(name, default)

    def integer(self, name: str, default: int = 0) -> int:
        text = self.get(name, str(default))
        if not (text.isdecimal() and len(text) < 19):
            raise InvalidInput(f"`{name}` in the address must be a whole number, not {text!r}.")
        return int(text)

    def here(self, **changes: object) -> str:
        """This page's URL with some parameters changed; None removes one."""
        return rendering.link(self.path, **(self.params | changes))

    def page_sql(self, size: int = PAGE_SIZE) -> str:
        """LIMIT and OFFSET for the page asked for. One more row tells that there is a next page."""
        return f"LIMIT {size + 1} OFFSET {self.integer('skip')}"

    def rows(self, sql: str, params: Mapping[str, Any] | None = None) -> list[Row]:
        """Run the pages' own SQL, whose text holds nothing that a user wrote."""
        rows: list[Row] = self.store.read(sql, params or None).to_pylist()
        return rows

    def page(self, template: str, status: int = 200, **context: Any) -> Response:
        return rendering.html(template, {"visit": self, "page_size": PAGE_SIZE, **context}, status)
