"""`otel-evals ui` and `otel-evals mcp`."""

import time
from contextlib import suppress
from typing import Annotated

import typer

from otel_evals.errors import InvalidInput, OtelEvalsError

app = typer.Typer()

CHECK_EVERY_S = 2


@app.command()
def ui(
    path: Annotated[str, typer.Argument(help="A page, such as /traces/TRACE_ID.")] = "/",
    browser: Annotated[bool, typer.Option(help="Open the link as well as print it.")] = True,
) -> None:
    """Open the web pages."""
    show(path, browser)


@app.command()
def mcp() -> None:
    """Serve the data, read-only, to a coding agent over MCP on standard input and output."""
    from importlib.util import find_spec

    if find_spec("mcp") is None:
        raise OtelEvalsError("This needs the official MCP SDK. Install otel-evals's `mcp` extra.")
    from otel_evals.mcp_server import server

    server.run()


def show(path: str = "/", browser: bool = True) -> None:
    """Print a link to a page. For a data folder, keep its collector running until Ctrl-C."""
    import threading
    import webbrowser

    from otel_evals import connection

    if "://" in path or not path.isprintable():
        raise InvalidInput(f"{path!r} is not a page. Try /traces; a collector's URL goes in --url.")
    path = "/" + path.lstrip("/")
    collector = connection.current()
    print(f"The pages are at {_link(path)}", flush=True)
    address = collector.address()
    if browser:
        # A link works once, so the browser gets its own. A text browser would not return.
        threading.Thread(
            target=webbrowser.open, args=[_link(path)], daemon=not collector.url
        ).start()
    if collector.url:
        return
    print("Press Ctrl-C to stop.", flush=True)
    with suppress(KeyboardInterrupt):
        while True:
            time.sleep(CHECK_EVERY_S)
            collector.forget()
            if collector.address() != address:
                address = collector.address()
                print(f"The collector has changed. The pages are at {_link(path)}", flush=True)


def _link(path: str) -> str:
    """Where a token is needed, the link holds a ticket that works once in its place."""
    from urllib.parse import urlencode

    from otel_evals import connection

    collector = connection.current()
    ticket = collector.call("POST", "/sign-in/tickets")["ticket"]
    if ticket is None:
        return collector.address().url + path
    query = {"ticket": ticket} | ({} if path == "/" else {"next": path})
    return f"{collector.address().url}/sign-in?{urlencode(query, safe='/')}"
