"""Calls to language models: one client for every provider, with retries, limits and a cache."""

from typing import TYPE_CHECKING

from otel_evals.lazy import exports

if TYPE_CHECKING:
    from otel_evals.gateway.credentials import configure_credentials as configure_credentials
    from otel_evals.gateway.failures import GatewayError as GatewayError
    from otel_evals.gateway.failures import ProviderDown as ProviderDown

__all__, __getattr__, __dir__ = exports(
    __name__,
    {"credentials": ["configure_credentials"], "failures": ["GatewayError", "ProviderDown"]},
)
