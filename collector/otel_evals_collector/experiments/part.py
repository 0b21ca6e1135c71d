"""Datasets and experiments."""

from otel_evals_collector.collector import Part


class Experiments(Part):
    pass
