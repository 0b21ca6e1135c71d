"""How the retrieved documents compare with the relevant ones."""

from collections.abc import Collection, Sequence
from typing import Any, Unpack

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import CommonOptions, Evaluator
from otel_evals.evaluators.parameters import Parameter
from otel_evals.evaluators.score import Score
from otel_evals.evaluators.text import as_list, content_of, field_of
from otel_evals.options import count


class _Retrieval(Evaluator):
    def __init__(self, k: int | None = None, **common: Unpack[CommonOptions]) -> None:
        super().__init__(**common)
        self.k = None if k is None else count("k", k, 1)

    def parameters(self, mapped: Collection[str]) -> Sequence[Parameter]:
        return [
            Parameter("documents", aliases=("retrieved_documents",)),
            Parameter("expected_documents", aliases=("relevant_documents",)),
        ]

    def _sides(self, documents: Any, expected: Any) -> tuple[set["_Key"], set["_Key"]]:
        if expected is None:
            raise InvalidInput("There are no expected documents to compare with.")
        retrieved = as_list(documents)[: self.k]
        return set(map(_key, retrieved)), set(map(_key, as_list(expected)))


class RetrievalPrecision(_Retrieval):
    """The share of the first `k` retrieved documents that are relevant, by id or by text."""

    def score(self, documents: Any, expected_documents: Any) -> Score:
        retrieved, relevant = self._sides(documents, expected_documents)
        if not retrieved and not relevant:
            return self.skipped("Nothing was retrieved, and nothing is relevant.")
        hits = _found(retrieved, relevant)
        reasoning = f"{hits} of {len(retrieved)} retrieved documents are relevant."
        return self.result(hits / (len(retrieved) or 1), reasoning=reasoning)


class RetrievalRecall(_Retrieval):
    """The share of the relevant documents that are among the first `k`, by id or by text."""

    def score(self, documents: Any, expected_documents: Any) -> Score:
        retrieved, relevant = self._sides(documents, expected_documents)
        if not relevant:
            return self.skipped("No document is relevant.")
        hits = _found(relevant, retrieved)
        reasoning = f"{hits} of {len(relevant)} relevant documents were retrieved."
        return self.result(hits / len(relevant), reasoning=reasoning)


_Key = tuple[str | None, str]  # the id, and the text or a bare value that may be either


def _key(document: Any) -> _Key:
    known_as = field_of(document, "id")
    return None if known_as is None else str(known_as), " ".join(content_of(document).split())


def _found(documents: set[_Key], among: set[_Key]) -> int:
    """Where both have an id, the ids decide."""
    ids = {known_as for known_as, _ in among}
    bare = {text for known_as, text in among if known_as is None}
    any_name = ids | {text for _, text in among}
    return sum(
        text in any_name
        if known_as is None
        else known_as in ids or known_as in bare or text in bare
        for known_as, text in documents
    )
