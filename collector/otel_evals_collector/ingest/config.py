"""The `prices` and `masking` sections of the config file."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from otel_evals.pricing import Rates
from otel_evals_collector.section import Section

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_OPTIONS = {"kinds": "pii", "pattern": "pattern", "keywords": "keywords", "keys": "attributes"}


class Masking(Section):
    type: Literal["pii", "secrets", "pattern", "keywords", "attributes"]
    kinds: list[str] | None = None
    pattern: str | None = None
    keywords: list[str] | None = None
    keys: list[str] | None = None  # names of attributes, with * for any text
    replacement: str | None = None

    @model_validator(mode="after")
    def _options_fit_the_type(self) -> Self:
        for option, owner in _OPTIONS.items():
            given = getattr(self, option)
            if given is not None and self.type != owner:
                raise ValueError(f"`{option}` belongs to a rule of type {owner}")
            if not given and self.type == owner != "pii":
                raise ValueError(f"a rule of type {owner} needs `{option}`")
        return self


class Price(Section):
    """US dollars for a million tokens. Cached tokens cost as much as input unless priced."""

    model: str  # with * for any text
    provider: str | None = None
    input_mtok: Dollars
    output_mtok: Dollars = 0
    cache_read_mtok: Dollars | None = None
    cache_write_mtok: Dollars | None = None

    @property
    def rates(self) -> Rates:
        read, write = self.cache_read_mtok, self.cache_write_mtok
        return Rates(
            self.input_mtok,
            self.output_mtok,
            self.input_mtok if read is None else read,
            self.input_mtok if write is None else write,
        )
