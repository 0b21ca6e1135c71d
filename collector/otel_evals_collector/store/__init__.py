"""The DuckDB file: its schema, its one writer, and its readers."""

from otel_evals_collector.store.store import Store

__all__ = ["Store"]
