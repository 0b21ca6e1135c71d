"""HTTP clients, each with one connection, lent to one call at a time.

httpx's own pool looks at every connection for every request, which is slow with many in flight.
"""

import asyncio
import functools
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx

_CONNECT_S = 5.0
_MOST_IDLE = 128  # for each server

_tls = functools.cache(httpx.create_ssl_context)
# By loop too, because a forked child has a new loop and must not share its parent's sockets.
_idle: defaultdict[tuple[object, bytes], list[httpx.AsyncClient]] = defaultdict(list)


@asynccontextmanager
async def borrowed(url: httpx.URL) -> AsyncIterator[httpx.AsyncClient]:
    """A client that keeps no cookies and follows no redirects."""
    idle = _idle[asyncio.get_running_loop(), url.netloc]
    client = idle.pop() if idle else _new_client()
    try:
        yield client
    finally:
        if len(idle) < _MOST_IDLE:
            idle.append(client)
        else:
            await client.aclose()


def _new_client() -> httpx.AsyncClient:
    return httpx.AsyncClient(
        verify=_tls(),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        headers={"content-type": "application/json", "user-agent": "otel-evals"},
        timeout=httpx.Timeout(None, connect=_CONNECT_S),
    )
