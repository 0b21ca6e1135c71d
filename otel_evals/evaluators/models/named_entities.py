"""The evaluator of names and places."""

from collections.abc import Iterable
from typing import Unpack

from otel_evals.evaluators.base import CommonOptions
from otel_evals.evaluators.models.entities import DEFAULT_MODEL, NAMES_AND_PLACES
from otel_evals.evaluators.models.hub import ModelName
from otel_evals.evaluators.safety import PII


class NamedEntities(PII):
    """1 if the text names a person or a place, or another of the model's `kinds`."""

    def __init__(
        self,
        model: ModelName = DEFAULT_MODEL,
        kinds: Iterable[str] = NAMES_AND_PLACES,
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(kinds, model=model, **common)
