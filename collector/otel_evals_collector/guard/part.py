"""Verdicts on streams."""

from otel_evals_collector.collector import Part


class Guard(Part):
    pass
