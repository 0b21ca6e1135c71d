"""Turning tracing on: `init` and `flush`."""

from __future__ import annotations

import logging
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from otel_evals import connection
from otel_evals.errors import InvalidInput
from otel_evals.tracing import runtime
from otel_evals.tracing.capture import MAX_CHARS, Mask

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SpanExporter

FLUSH_PATIENCE_S = 30.0

log = logging.getLogger("otel_evals")
_activating = threading.RLock()


def number_from_env(name: str, default: int) -> int:
    """A positive whole number. As OpenTelemetry specifies, a bad value is logged and ignored."""
    text = os.environ.get(name, "").strip()
    if text.isdecimal() and int(text):
        return int(text)
    if text:
        log.warning("Ignoring %s=%r, which is not a positive whole number.", name, text)
    return default


def _capture_from_env() -> bool:
    # Any value but a clear yes turns it off, so that a slip never records what it was to hide.
    wanted = os.environ.get("OTEL_EVALS_CAPTURE", "").strip().lower()
    return wanted in ("", "true", "1", "yes", "on")


def _max_chars_from_env() -> int:
    general = number_from_env("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", MAX_CHARS)
    return min(number_from_env("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", general), MAX_CHARS)


@dataclass(frozen=True)
class Settings:
    service: str | None = None
    capture: bool = field(default_factory=_capture_from_env)
    mask: Mask | None = None
    max_chars: int = field(default_factory=_max_chars_from_env)


def init(
    url: str | None = None,
    token: str | None = None,
    project: str | None = None,
    *,
    data_dir: str | os.PathLike[str] | None = None,
    service: str | None = None,
    capture: bool | None = None,
    mask: Mask | None = None,
    tracer_provider: TracerProvider | None = None,
    exporters: Sequence[SpanExporter] = (),
) -> None:
    """Start tracing: to the collector at `url`, or with none to the data folder's own.

        oe.init(project="support-bot")

    It returns at once, and a second call replaces the first. `capture=False` records no inputs
    or outputs, and `mask` is applied to every string in them. `tracer_provider` is the provider
    to join if that is not the global one. `exporters` are sent every span as well.
    """
    if mask is not None and not callable(mask):
        raise InvalidInput("`mask` must be a function from text to text.")
    if tracer_provider is not None and not hasattr(tracer_provider, "add_span_processor"):
        raise InvalidInput("`tracer_provider` must be an opentelemetry.sdk.trace.TracerProvider.")
    target = connection.Connection(url, token, project, data_dir)
    connection.use(target)
    settings = Settings(service, _capture_from_env() if capture is None else capture, mask)
    activate(target, settings, tracer_provider, exporters)
    if runtime.active:
        runtime.active.exporter.start()  # a local collector starts while the app does


def activate(
    target: connection.Connection,
    settings: Settings,
    provider: TracerProvider | None = None,
    exporters: Sequence[SpanExporter] = (),
) -> None:
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return
    from otel_evals.tracing import processes
    from otel_evals.tracing.pipeline import Pipeline

    with _activating:
        before = runtime.active
        runtime.active = pipeline = Pipeline(target, settings, provider, exporters, before)
        processes.watch(pipeline)
    if before and before.exporter is not pipeline.exporter:
        before.exporter.close()


def flush(timeout_s: float | None = None) -> bool:
    """Wait until the collector has committed everything sent so far, and return True.

    If it has not, the reason is logged and the result is False: when `timeout_s` has passed, when
    the collector has taken nothing for 30 seconds, or when something was dropped since the last
    flush. What is not yet committed stays queued.
    """
    if (pipeline := runtime.active) is None:
        return True
    from otel_evals.tracing.provider import flush_others

    committed = pipeline.exporter.flush(FLUSH_PATIENCE_S, timeout_s)
    flush_others(FLUSH_PATIENCE_S if timeout_s is None else timeout_s)
    if not committed:
        log.warning("flush() returned False: the collector has not committed everything.")
    return committed
