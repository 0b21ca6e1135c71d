"""Receiving OTLP and storing it."""

from otel_evals_collector.collector import Part


class Ingest(Part):
    pass
