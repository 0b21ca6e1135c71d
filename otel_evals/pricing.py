"""What a model call costs, from the offline tables of genai-prices."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

MAX_NAME_CHARS = 256
# Prices change at most on the quarter hour, as off-peak rates do.
_PERIOD_S = 900
_PROVIDERS = {"gcp": "google", "vertex": "google", "vertexai": "google", "amazon-bedrock": "aws"}


@dataclass(frozen=True, slots=True)
class Rates:
    """US dollars for a million tokens. They hold for a call of more than `above` input tokens."""

    input: float
    output: float
    cached: float
    cache_write: float
    request: float = 0.0  # for a million requests
    above: int = -1


class PriceList:
    """The bundled prices, after `overrides`: (model pattern, provider or None, rates)."""

    def __init__(self, overrides: Iterable[tuple[str, str | None, Rates]] = ()) -> None:
        self._overrides = list(overrides)
        self._tiers = lru_cache(maxsize=4096)(self._look_up)

    def cost_usd(
        self,
        model: str | None,
        provider: str | None,
        input_tokens: int | None,
        output_tokens: int | None,
        cached_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        at_s: float | None = None,
    ) -> float | None:
        """The cost at the Unix time `at_s`, or None for an unknown model or no usage.

        `input_tokens` includes the tokens read from and written to the provider's cache.
        """
        if not model or len(model) > MAX_NAME_CHARS or input_tokens is output_tokens is None:
            return None
        period = int(time.time() if at_s is None else at_s) // _PERIOD_S
        cached, written = cached_tokens or 0, cache_write_tokens or 0
        fresh = input_tokens or 0
        if cached + written <= fresh:  # otherwise the sender has left them out
            fresh -= cached + written
        for rates in self._tiers(model, provider and provider[:MAX_NAME_CHARS], period):
            if fresh + cached + written > rates.above:
                return (
                    fresh * rates.input
                    + cached * rates.cached
                    + written * rates.cache_write
                    + (output_tokens or 0) * rates.output
                    + rates.request
                ) / 1e6
        return None

    def _look_up(self, model: str, provider: str | None, period: int) -> list[Rates]:
        """The rates for the longest prompts come first."""
        for pattern, only_from, rates in self._overrides:
            same_provider = only_from is None or only_from.lower() == (provider or "").lower()
            if same_provider and fnmatchcase(model.lower(), pattern.lower()):
                return [rates]
        info = _find(model, provider)
        if info is None:
            return []
        prices = info.get_prices(datetime.fromtimestamp(period * _PERIOD_S, UTC))
        read = prices.input_mtok
        each = (
            read,
            prices.output_mtok,
            read if prices.cache_read_mtok is None else prices.cache_read_mtok,
            read if prices.cache_write_mtok is None else prices.cache_write_mtok,
        )
        if read is prices.output_mtok is None and any(vars(prices).values()):
            return []  # sold by the image or the second
        starts = {-1} | {tier.start for price in each for tier in getattr(price, "tiers", ())}
        request = _rate(prices.requests_kcount, 0) * 1000
        tiers = []
        for start in sorted(starts, reverse=True):
            fresh, output, cached, written = (_rate(price, start) for price in each)
            tiers.append(Rates(fresh, output, cached, written, request, start))
        return tiers


cost_usd = PriceList().cost_usd


def _rate(price: Any, above: int) -> float:
    if not hasattr(price, "tiers"):
        return float(price or 0)
    passed = [tier.price for tier in price.tiers if tier.start <= above]
    return float(passed[-1] if passed else price.base)


@lru_cache(maxsize=4096)
def _find(model: str, provider: str | None) -> "ModelInfo | None":
    """Ask the named provider, then one named in the model, as in `openai/gpt-4o`, then the maker.

    A client for OpenAI's API says "openai" whichever provider it is pointed at.
    """
    from genai_prices import data_snapshot

    snapshot = data_snapshot.get_snapshot()
    model = model.lower()
    prefix, _, bare = model.partition("/")
    family = (provider or "").lower().partition(".")[0]
    attempts = [(model, provider), (model, _PROVIDERS.get(family, family)), (bare, prefix)]
    for name, seller in attempts:
        found = seller and data_snapshot.find_provider_by_id(snapshot.providers, seller)
        if found and (info := found.find_model(name, all_providers=snapshot.providers)):
            return info
    if family in ("ollama", "vllm", "llamacpp", "llama_cpp", "lmstudio") or prefix == "ollama":
        return None  # served by its user, so the maker's price does not apply
    for name in (model, bare):
        for maker in snapshot.providers:
            made = name and maker.model_match and maker.model_match.is_match(name)
            if made and (info := maker.find_model(name, all_providers=snapshot.providers)):
                return info
    return None
