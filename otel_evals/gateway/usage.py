"""What a call to a model used and cost."""

from dataclasses import dataclass

from otel_evals.pricing import PriceList

_prices = PriceList()


@dataclass(frozen=True, slots=True)
class Usage:
    """None stands for unknown. `input_tokens` includes those that the provider had cached."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None


def configure_prices(prices: PriceList) -> None:
    """Price this process's calls by `prices` instead of the bundled list."""
    global _prices
    _prices = prices


def cost_of(usage: Usage, model: str | None, provider: str) -> float | None:
    tokens = usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cache_write_tokens
    return _prices.cost_usd(model, provider, *tokens)
