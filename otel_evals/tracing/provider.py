"""OpenTelemetry's TracerProvider: the app's own if it has one, or else ours."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterator
from functools import partial
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakSet

from opentelemetry import context, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter, SpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import DEFAULT_ON
from opentelemetry.util.re import parse_env_headers

from otel_evals.tracing import runtime
from otel_evals.tracing.internals import lend_global
from otel_evals.tracing.observation import inherited_in
from otel_evals.tracing.setup import number_from_env
from otel_evals.tracing.spans import new_span_id, new_trace_id

# The stock processor drops what its queue cannot hold, and by default that is 2,048 spans.
STOCK_QUEUE_SPANS = 65_536
# The stock limit is 128, and some instrumentations make two attributes of every message.
SPAN_ATTRIBUTES = 10_000

_TWO_DESTINATIONS = (
    "Spans go to OTEL_EXPORTER_OTLP_ENDPOINT and to a local collector, which alone gets tokens, "
    "scores, guards' checks and queries. If that endpoint is your otel-evals collector, set "
    "OTEL_EVALS_URL to it. To keep both without this message, set OTEL_EVALS_DATA_DIR."
)

log = logging.getLogger("otel_evals")
_joined: WeakSet[TracerProvider] = WeakSet()
_others: dict[int, BatchSpanProcessor] = {}  # by the id of the exporter, which each keeps alive


class OwnProvider(TracerProvider):
    """Serves other instrumentations when the app has no provider."""

    def __init__(self, service: str | None) -> None:
        count = number_from_env("OTEL_ATTRIBUTE_COUNT_LIMIT", SPAN_ATTRIBUTES)
        count = number_from_env("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", count)
        super().__init__(
            resource=Resource.create({"service.name": service} if service else {}),
            span_limits=SpanLimits(max_span_attributes=count),
        )
        self.successor: trace.TracerProvider | None = None  # the app's, if it sets one later
        self.is_plain = self.sampler is DEFAULT_ON  # and only the collector reads its spans

    def add_span_processor(self, span_processor: SpanProcessor) -> None:
        self.is_plain = self.is_plain and isinstance(span_processor, _Processor)
        super().add_span_processor(span_processor)

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        return _Tracer(self, super().get_tracer(*args, **kwargs), args, kwargs)


class _Tracer(trace.Tracer):
    """Libraries keep a tracer from their import on. It follows the provider that the app sets."""

    def __init__(self, own: OwnProvider, tracer: trace.Tracer, args: Any, kwargs: Any) -> None:
        self._provider: trace.TracerProvider = own
        self._own, self._tracer, self._asked = own, tracer, (args, kwargs)

    def _current(self) -> trace.Tracer:
        if (successor := self._own.successor) and successor is not self._provider:
            args, kwargs = self._asked
            self._tracer, self._provider = successor.get_tracer(*args, **kwargs), successor
        return self._tracer

    def start_span(self, *args: Any, **kwargs: Any) -> trace.Span:
        return self._current().start_span(*args, **kwargs)

    def start_as_current_span(self, *args: Any, **kwargs: Any) -> Any:
        return self._current().start_as_current_span(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_tracer"), name)


class _Ids(RandomIdGenerator):
    """The stock one draws from `random`, so an app that seeds that would repeat its ids."""

    generate_span_id = staticmethod(new_span_id)
    generate_trace_id = staticmethod(new_trace_id)


class _Processor(SpanProcessor):
    """Hands the provider's spans to whichever pipeline is active."""

    def on_start(self, span: Span, parent_context: context.Context | None = None) -> None:
        around = context.get_current() if parent_context is None else parent_context
        if inherited := inherited_in(around):
            own = span.attributes or {}
            span.set_attributes({k: v for k, v in inherited.items() if k not in own})

    def on_end(self, span: ReadableSpan) -> None:
        if (pipeline := runtime.active) and span.context.trace_flags.sampled:
            pipeline.send_span(span)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        pipeline = runtime.active
        return pipeline is None or pipeline.exporter.flush(0, timeout_millis / 1000)


def join(given: TracerProvider | None, service: str | None, url: str | None) -> TracerProvider:
    """The provider whose spans go to the collector from now on."""
    provider = given or trace.get_tracer_provider()
    if not isinstance(provider, TracerProvider):
        is_free = isinstance(provider, trace.ProxyTracerProvider)
        provider = OwnProvider(service)
        for exporter in _exporters_from_env(url):
            export_also(provider, exporter)
        if is_free:
            lend_global(provider, partial(_hand_over, provider))
    if provider not in _joined:
        _joined.add(provider)
        provider.add_span_processor(_Processor())
        if type(provider.id_generator) is RandomIdGenerator:
            provider.id_generator = _Ids()
    return provider


def _hand_over(own: OwnProvider) -> None:
    if (successor := trace.get_tracer_provider()) is not own:
        own.successor = successor
        if pipeline := runtime.active:
            pipeline.join()


def export_also(provider: TracerProvider, exporter: SpanExporter) -> None:
    if id(exporter) not in _others:
        size = number_from_env("OTEL_BSP_MAX_QUEUE_SIZE", STOCK_QUEUE_SPANS)
        batch = min(number_from_env("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512), size)
        processor = BatchSpanProcessor(exporter, max_queue_size=size, max_export_batch_size=batch)
        _others[id(exporter)] = processor
        provider.add_span_processor(processor)


def flush_others(timeout_s: float) -> None:
    for processor in list(_others.values()):
        processor.force_flush(int(timeout_s * 1000))


def transport_from_env(url: str | None) -> tuple[dict[str, str], bool]:
    """Headers, and whether to compress. Headers for another backend are not ours to send."""
    compress = _otlp_setting("COMPRESSION") == "gzip"
    if url and _other_endpoint(url) is None:
        return dict(parse_env_headers(_otlp_setting("HEADERS"), liberal=True)), compress
    return {}, compress


def _otlp_setting(name: str) -> str:
    general = os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")
    return (os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or general).strip()


def _other_endpoint(url: str | None) -> str | None:
    endpoint = _otlp_setting("ENDPOINT").rstrip("/").removesuffix("/v1/traces")
    return endpoint if endpoint and endpoint != url else None


def _exporters_from_env(url: str | None) -> Iterator[SpanExporter]:
    wanted = (os.environ.get("OTEL_TRACES_EXPORTER") or "otlp").replace(",", " ").split()
    if "console" in wanted:
        yield ConsoleSpanExporter()
    if "otlp" in wanted and (endpoint := _other_endpoint(url)):
        if url is None and not os.environ.get("OTEL_EVALS_DATA_DIR"):
            log.warning(_TWO_DESTINATIONS)
        usual = "grpc" if urlsplit(endpoint).netloc.endswith(":4317") else "http/protobuf"
        if (_otlp_setting("PROTOCOL") or usual) == "grpc":
            from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

            yield over_grpc.OTLPSpanExporter()
        else:
            from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

            yield over_http.OTLPSpanExporter()
