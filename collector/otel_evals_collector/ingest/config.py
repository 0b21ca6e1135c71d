"""The `prices` and `masking` sections of the config file."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from otel_evals.pricing import Rates
from otel_evals_collector.section import Section

Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_OPTIONS = {"kinds": "pii", "pattern": "pattern", "keywords": "keywords", "keys": "attributes"}


class Masking(Section):
    """What is replaced in every span, chunk, log and score before it is stored."""

    type: Literal["pii", "secrets", "pattern", "keywords", "attributes"] = Field(
        description="What the rule finds."
    )
    kinds: list[str] | None = Field(
        default=None, description="For `pii`: the kinds to find. By default all."
    )
    pattern: str | None = Field(default=None, description="For `pattern`: a regular expression.")
    keywords: list[str] | None = Field(
        default=None, description="For `keywords`: words and phrases, in any case."
    )
    keys: list[str] | None = Field(
        default=None,
        description="For `attributes`: the names whose values are hidden, with `*` for any text.",
    )
    replacement: str | None = Field(
        default=None, description="What takes a match's place. By default a label like `[EMAIL]`."
    )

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

    model: str = Field(description="The model's name, with `*` for any text.")
    provider: str | None = Field(default=None, description="Only this provider's calls.")
    input_mtok: Dollars = Field(description="For a million input tokens.")
    output_mtok: Dollars = Field(default=0, description="For a million output tokens.")
    cache_read_mtok: Dollars | None = Field(
        default=None, description="For a million tokens read from the provider's cache."
    )
    cache_write_mtok: Dollars | None = Field(
        default=None, description="For a million tokens written to the provider's cache."
    )

    @property
    def rates(self) -> Rates:
        read, write = self.cache_read_mtok, self.cache_write_mtok
        return Rates(
            self.input_mtok,
            self.output_mtok,
            self.input_mtok if read is None else read,
            self.input_mtok if write is None else write,
        )
