"""Spans for an app's calls and streams, and their way to the collector."""

from typing import TYPE_CHECKING

from otel_evals.lazy import exports

if TYPE_CHECKING:
    from otel_evals.tracing.decorator import observe as observe
    from otel_evals.tracing.observation import Observation as Observation
    from otel_evals.tracing.scopes import annotate as annotate
    from otel_evals.tracing.scopes import current_trace_id as current_trace_id
    from otel_evals.tracing.scopes import span as span
    from otel_evals.tracing.scores import score as score
    from otel_evals.tracing.setup import flush as flush
    from otel_evals.tracing.setup import init as init

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        "decorator": ["observe"],
        "observation": ["Observation"],
        "scopes": ["annotate", "current_trace_id", "span"],
        "scores": ["score"],
        "setup": ["flush", "init"],
    },
)
