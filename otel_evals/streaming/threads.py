"""Threads for work that may never return.

`ThreadPoolExecutor` will not do: a hung call would keep one of its few threads from other streams,
and the process from ending.
"""

import asyncio
import contextvars
import os
import queue
import threading
from collections.abc import Callable, Collection
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

IDLE_S = 30

Inbox = queue.SimpleQueue[tuple[Future[Any], Callable[[], Any]]]

_idle: list[Inbox] = []  # taking an inbox out of this list is what claims its thread
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def submit(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    """Start `work` at once on a daemon thread, in a copy of the caller's context."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = Inbox()
        threading.Thread(target=_serve, args=(inbox,), name="stream-check", daemon=True).start()
    inbox.put((future, partial(contextvars.copy_context().run, work, *args, **kwargs)))
    return future


async def run(work: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Await `work` on such a thread. Cancelling the wait leaves it running."""
    return await asyncio.wrap_future(submit(work, *args, **kwargs))


async def await_all(futures: Collection[Future[Any]], timeout_s: float) -> None:
    """Wait until all are done or the time is up, whatever they raise."""
    if futures:
        await run(wait, futures, timeout_s)


def _serve(inbox: Inbox) -> None:
    while True:
        try:
            _run(inbox, *inbox.get(timeout=IDLE_S))
        except queue.Empty:
            try:
                _idle.remove(inbox)
            except ValueError:
                continue  # claimed just now, so work is on its way
            return


def _run(inbox: Inbox, future: Future[Any], work: Callable[[], Any]) -> None:
    try:
        answer = partial(future.set_result, work())
    except BaseException as error:
        answer = partial(future.set_exception, error)
    _idle.append(inbox)
    answer()
