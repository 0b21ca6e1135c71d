"""What `init` sets up: where spans start, and where finished ones go."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry import context, trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from otel_evals import attributes as names
from otel_evals.connection import Connection
from otel_evals.tracing import provider as providers
from otel_evals.tracing import runtime, spool, wire
from otel_evals.tracing.chunks import Chunk
from otel_evals.tracing.exporter import Exporter
from otel_evals.tracing.scores import event_attributes
from otel_evals.tracing.sender import Sender
from otel_evals.tracing.setup import Settings, number_from_env
from otel_evals.tracing.spans import LightSpan, new_context

SCOPE = InstrumentationScope("otel_evals")

log = logging.getLogger("otel_evals")


class Pipeline:
    def __init__(
        self,
        connection: Connection,
        settings: Settings,
        provider: TracerProvider | None,
        exporters: Sequence[SpanExporter],
        before: Pipeline | None,
    ) -> None:
        self.connection = connection
        self.settings = settings
        self.destination = spool.folder_for(connection)
        self._given = provider
        self._exporters = exporters
        self._origins: dict[tuple[int, int], tuple[wire.Origin, object]] = {}
        self.join()
        same = before and before.destination == self.destination
        self.exporter: Exporter = before.exporter if before and same else self.new_exporter()

    def new_exporter(self) -> Exporter:
        limit = number_from_env("OTEL_EVALS_SPOOL_MB", spool.DEFAULT_MAX_MB) * 2**20
        return Exporter(
            Sender(self.connection, *providers.transport_from_env(self.connection.url)),
            spool.Spool(self.destination, limit),
            delay_s=number_from_env("OTEL_BSP_SCHEDULE_DELAY", 100) / 1000,
            batch_size=number_from_env("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 4096),
        )

    def join(self) -> None:
        """Take up with the provider that is current."""
        provider = providers.join(self._given, self.settings.service, self.connection.url)
        for exporter in self._exporters:
            providers.export_also(provider, exporter)
        self._provider = provider
        self._tracer = provider.get_tracer(SCOPE.name)
        self._traces = self._origin("traces", provider.resource, SCOPE)
        self._logs = self._origin("logs", provider.resource, SCOPE)

    def _origin(self, signal: str, resource: Resource, scope: Any) -> wire.Origin:
        described = {**resource.attributes, names.PROJECT: self.connection.project}
        if self.connection.project == "default" and names.PROJECT in resource.attributes:
            described[names.PROJECT] = resource.attributes[names.PROJECT]
        if self.settings.service:
            described["service.name"] = self.settings.service
        return wire.origin(signal, described, scope or SCOPE)

    def start_span(
        self,
        name: str,
        around: context.Context,
        attributes: dict[str, Any],
    ) -> trace.Span:
        """A span under the one in `around`. An experiment's spans are never sampled out."""
        is_plain = getattr(self._provider, "is_plain", False)
        if not is_plain:
            try:
                span = self._tracer.start_span(name, around, attributes=attributes)
            except Exception:
                log.exception("The app's sampler, or one of its span processors, failed.")
            else:
                is_item = names.EXPERIMENT_ID in attributes
                if not is_item or span.get_span_context().trace_flags.sampled:
                    return span
        parent = trace.get_current_span(around).get_span_context()
        if not parent.is_valid:
            return LightSpan(name, None, attributes, self.send_span)
        if is_plain and not parent.trace_flags.sampled:
            return trace.NonRecordingSpan(new_context(parent, sampled=False))
        return LightSpan(name, parent, attributes, self.send_span)

    def send_span(self, span: Any) -> None:
        exporter = (runtime.active or self).exporter  # a second `init` closes the first one's
        try:
            origin = self._traces if span.resource is None else self._origin_of(span)
            record = wire.span_record(span)
        except Exception as error:
            exporter.drop(1, f"the span {span.name!r} cannot be encoded: {error!r}")
        else:
            parent = span.parent
            exporter.submit(origin, record, ends_work=parent is None or parent.is_remote)

    def _origin_of(self, span: Any) -> wire.Origin:
        key = (id(span.resource), id(span.instrumentation_scope))
        if (known := self._origins.get(key)) is None:
            if len(self._origins) > 1000:  # some code makes a tracer for every span
                self._origins.clear()
            origin = self._origin("traces", span.resource, span.instrumentation_scope)
            # Holding the two objects keeps their ids from being used again.
            known = self._origins[key] = origin, (span.resource, span.instrumentation_scope)
        return known[0]

    def send_chunk(self, chunk: Chunk) -> None:
        self.exporter.submit(self._traces, wire.chunk_record(chunk))

    def send_score(self, trace_id: str | None, span_id: str | None, row: Mapping[str, Any]) -> None:
        record = wire.score_record(trace_id, span_id, event_attributes(row))
        self.exporter.submit(self._logs, record, ends_work=True)
