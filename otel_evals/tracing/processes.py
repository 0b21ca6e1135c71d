"""Tracing across a process's life: its children, and its exit."""

from __future__ import annotations

import atexit
import logging
import multiprocessing
import os
import pickle
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

from otel_evals import connection
from otel_evals.tracing import recording, runtime
from otel_evals.tracing.pipeline import Pipeline
from otel_evals.tracing.setup import Settings, activate

log = logging.getLogger("otel_evals")

_parents_destination: Path | None = None  # where a parent of this process looks for journals
_exit_now = os._exit


def watch(pipeline: Pipeline) -> None:
    """See to it that the pipeline's records outlive this process, and that children trace too."""
    process = multiprocessing.current_process()
    # Each new Process copies this private dict, and takes it along to its interpreter in a pickle.
    # Without it, a spawned child would have to call `init` itself.
    getattr(process, "_config", {})["otel_evals"] = _Bequest()
    if pipeline.destination == _parents_destination:
        pipeline.exporter.keep_journal()
        _swap_handler(_terminate, signal.SIG_DFL)
    elif process.daemon:  # it may be ended by a signal, and nobody would look for its journal
        pipeline.exporter.is_synchronous = True
    elif os.getpid() != 1:  # which SIGTERM does not end
        _swap_handler(signal.SIG_DFL, _terminate)
    if os.getpid() != runtime.importer_pid or multiprocessing.parent_process():
        os._exit = _exit


class _Bequest:
    """Unpickled in a spawned child, it starts tracing there as it is set up here."""

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        if (pipeline := runtime.active) is None:
            return _Bequest, ()
        target, settings = pipeline.connection, pipeline.settings
        where = (target.url, target.token, target.project, target.folder.path)
        try:
            mask = pickle.dumps(settings.mask)
        except Exception:
            mask = b""
        return _inherit, (where, pipeline.destination, replace(settings, mask=None), mask)


def _inherit(
    where: tuple[Any, ...], destination: Path, settings: Settings, mask: bytes
) -> _Bequest:
    global _parents_destination
    _parents_destination = destination
    if runtime.active:  # importing the main module has called `init`
        watch(runtime.active)
        return _Bequest()
    try:
        settings = replace(settings, mask=pickle.loads(mask))
    except Exception:
        log.warning("The mask cannot be pickled, so this child records no inputs or outputs.")
        settings = replace(settings, capture=False)
    connection.use(connection.Connection(*where))
    activate(connection.current(), settings)
    return _Bequest()


def _after_fork() -> None:
    global _parents_destination
    # The parent's queue and open streams are the parent's to send.
    recording.unfinished.clear()
    if pipeline := runtime.active:
        _parents_destination = pipeline.destination
        pipeline.exporter = pipeline.new_exporter()
        watch(pipeline)


def _before_exit() -> None:
    for stream in list(recording.unfinished):
        stream.end()
    if pipeline := runtime.active:
        pipeline.exporter.secure()
        pipeline.exporter.is_synchronous = True  # for the app's own exit handlers


def _swap_handler(old: Any, new: Any) -> None:
    if signal.getsignal(signal.SIGTERM) is old:
        with suppress(ValueError):  # only the main thread may
            signal.signal(signal.SIGTERM, new)


def _terminate(number: int, frame: object) -> None:
    """SIGTERM runs no exit handler, and uvicorn ends by it even after a graceful shutdown."""
    # A handler of the app's own may pass the signal on to this one, and decides the end itself.
    if signal.getsignal(number) is _terminate:
        signal.signal(number, signal.SIG_DFL)  # a second one does not wait
        try:
            _before_exit()
        finally:
            signal.raise_signal(number)


def _exit(status: int) -> NoReturn:
    """`os._exit`, by which forked children end, runs no exit handler."""
    try:
        _before_exit()
    finally:
        _exit_now(status)


atexit.register(_before_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
