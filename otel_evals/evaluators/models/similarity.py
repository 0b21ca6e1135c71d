"""Closeness in meaning, by an embedding model."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Unpack

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import CommonOptions, Evaluator
from otel_evals.evaluators.models.hub import ModelName, load, regroup
from otel_evals.evaluators.score import Score
from otel_evals.options import number

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# Sentence encoders are trained on short texts, whatever length they accept.
_WINDOW_TOKENS = 256


class Embedder:
    def __init__(self, model: ModelName) -> None:
        self._model = load(model, "text encoder")
        self._first_token_only = _pools_first_token(self._model.name)
        self.vocabulary = self._model.vocabulary

    def embed(self, texts: Sequence[str]) -> list[Any]:
        """A tensor of length 1 for each text."""
        groups = [self._model.windows(text, _WINDOW_TOKENS) for text in texts]
        rows = [(window,) for group in groups for _, window in group]
        totals: list[Any] = [
            sum(part) for part in regroup(self._model.run(rows, self._pool), groups)
        ]
        return [total / total.norm() for total in totals]

    def _pool(self, inputs: Any, outputs: Any) -> Any:
        """A vector for each window, longer for one with more tokens."""
        states, mask = outputs.last_hidden_state.float(), inputs["attention_mask"].unsqueeze(-1)
        return states[:, 0] * mask.sum(1) if self._first_token_only else (states * mask).sum(1)


class SemanticSimilarity(Evaluator):
    """The cosine between the embeddings of the output and the expected text, from 0 to 1.

    A long text's embedding is the mean of its windows'.
    """

    def __init__(
        self,
        model: ModelName = DEFAULT_MODEL,
        threshold: float | None = None,
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(**common)
        self.threshold = None if threshold is None else number("threshold", threshold, 0, 1)
        self._embedder = Embedder(model)

    def score(self, output: str, expected: str) -> Score:
        return self.score_batch([output], [expected])[0]

    def score_batch(self, output: list[str], expected: list[str]) -> list[Score]:
        texts = list(dict.fromkeys([*output, *expected]))
        vectors = dict(zip(texts, self._embedder.embed(texts), strict=True))
        scores = []
        for one, other in zip(output, expected, strict=True):
            if one.strip() and other.strip():
                value = round((vectors[one] @ vectors[other]).clamp(0, 1).item(), 6)
            else:
                value = float(one.strip() == other.strip())
            passed = None if self.threshold is None else value >= self.threshold
            scores.append(self.result(value, passed=passed))
        return scores


@functools.cache
def _pools_first_token(name: str) -> bool:
    """What a sentence-transformers model says of its pooling. Any other is pooled by the mean."""
    from transformers.utils import cached_file

    path = cached_file(name, "1_Pooling/config.json", _raise_exceptions_for_missing_entries=False)
    if path is None:
        return False
    config = json.loads(Path(path).read_bytes())
    mode = config.get("pooling_mode")
    if mode == "cls" or config.get("pooling_mode_cls_token"):
        return True
    if mode == "mean" or config.get("pooling_mode_mean_tokens"):
        return False
    raise InvalidInput(f"{name} pools neither by the mean nor by the first token. Choose another.")
