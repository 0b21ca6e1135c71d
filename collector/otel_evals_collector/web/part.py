"""The web pages."""

from otel_evals_collector.collector import Part


class Web(Part):
    pass
