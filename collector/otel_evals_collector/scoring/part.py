"""Online rules."""

from otel_evals_collector.collector import Part


class Scoring(Part):
    pass
