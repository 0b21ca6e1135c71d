"""Calls to language models: one client for every provider, with retries, limits and a cache."""

from typing import TYPE_CHECKING

from otel_evals.lazy import exports

if TYPE_CHECKING:
    from otel_evals.gateway.cache import clear_cache as clear_cache
    from otel_evals.gateway.cache import configure_cache as configure_cache
    from otel_evals.gateway.cache import uncached as uncached
    from otel_evals.gateway.chat import ChatModel as ChatModel
    from otel_evals.gateway.chat import Completion as Completion
    from otel_evals.gateway.chat import ModelOptions as ModelOptions
    from otel_evals.gateway.chat import default_model as default_model
    from otel_evals.gateway.credentials import configure_credentials as configure_credentials
    from otel_evals.gateway.failures import CutOff as CutOff
    from otel_evals.gateway.failures import GatewayError as GatewayError
    from otel_evals.gateway.failures import ProviderDown as ProviderDown
    from otel_evals.gateway.failures import Refused as Refused
    from otel_evals.gateway.failures import UnreadableReply as UnreadableReply
    from otel_evals.gateway.transport import apost_json as apost_json
    from otel_evals.gateway.transport import post_json as post_json
    from otel_evals.gateway.usage import Usage as Usage
    from otel_evals.gateway.usage import configure_prices as configure_prices

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        "cache": ["clear_cache", "configure_cache", "uncached"],
        "chat": ["ChatModel", "Completion", "ModelOptions", "default_model"],
        "credentials": ["configure_credentials"],
        "failures": ["CutOff", "GatewayError", "ProviderDown", "Refused", "UnreadableReply"],
        "transport": ["apost_json", "post_json"],
        "usage": ["Usage", "configure_prices"],
    },
)
