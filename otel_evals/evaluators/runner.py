"""Running a set of evaluators over batches of samples."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import Evaluator
from otel_evals.evaluators.binding import KwargsMapping, checked_mapping
from otel_evals.evaluators.bound import Bound, Scores
from otel_evals.evaluators.functions import as_evaluator
from otel_evals.evaluators.sample import Sample
from otel_evals.evaluators.waiting import LOOP

# What a dataset item's sample works out from the spans of its task.
_FROM_SPANS = frozenset(
    {"spans", "documents", "tool_calls", "cost_usd", "input_tokens", "output_tokens"}
)


class Runner:
    """Scores samples with evaluators. Whatever an evaluator does, it gives scores and never raises.

    `mapping` is the run's `score_fn_kwargs_mapping`, and `timeout_s` holds for each call of an
    evaluator. `fields` names the fields of a sample that may be read, or is None for any of them.
    Constructing it raises InvalidInput for a bad evaluator, mapping or clash of names.
    """

    def __init__(
        self,
        evaluators: Iterable[Any],
        mapping: KwargsMapping | None = None,
        timeout_s: float | None = None,
    ) -> None:
        if timeout_s is not None and not 0 < timeout_s < float("inf"):
            raise InvalidInput(f"An evaluator's timeout must be above 0 seconds, not {timeout_s}.")
        if isinstance(evaluators, str) or not isinstance(evaluators, Iterable):
            raise InvalidInput(f"evaluators must be a list. Put {evaluators!r} in brackets.")
        self.evaluators = [as_evaluator(evaluator) for evaluator in evaluators]
        self._owners = check_names(self.evaluators)
        checked = checked_mapping(mapping)
        self._bound = [Bound(evaluator, checked, timeout_s) for evaluator in self.evaluators]
        self._sync = [bound for bound in self._bound if not bound.is_async]
        self._async = [bound for bound in self._bound if bound.is_async]
        self.is_async = bool(self._async)
        read = [bound.binding.fields for bound in self._bound]
        self.fields = None if None in read else frozenset().union(*filter(None, read))
        self.needs_spans = self.fields is None or bool(self.fields & _FROM_SPANS)

    def run(self, samples: Sequence[Sample]) -> list[Scores]:
        """Each sample's scores, in the order of the evaluators. It works inside an event loop."""
        if not self._async:
            return self._joined(samples, self._run_sync(samples))
        waiting = LOOP.submit(self._run_async(samples))
        try:
            return self._joined(samples, self._run_sync(samples) | waiting.result())
        finally:
            waiting.cancel()

    async def arun(self, samples: Sequence[Sample]) -> list[Scores]:
        """As `run`. Async evaluators run on this loop, and the others in a thread."""
        if not self._sync:
            return self._joined(samples, await self._run_async(samples))
        in_thread = asyncio.to_thread(self._run_sync, samples)
        first, second = await asyncio.gather(in_thread, self._run_async(samples))
        return self._joined(samples, first | second)

    def _run_sync(self, samples: Sequence[Sample]) -> dict[Bound, list[Scores]]:
        return {bound: bound.run(samples) for bound in self._sync}

    async def _run_async(self, samples: Sequence[Sample]) -> dict[Bound, list[Scores]]:
        scores = await asyncio.gather(*(bound.arun(samples) for bound in self._async))
        return dict(zip(self._async, scores, strict=True))

    def _joined(self, samples: Sequence[Sample], made: dict[Bound, list[Scores]]) -> list[Scores]:
        joined: list[Scores] = [[] for _ in samples]
        claim = self._owners.setdefault
        for bound in self._bound:
            evaluator = bound.evaluator
            for all_scores, scores in zip(joined, made[bound], strict=True):
                for score in scores:
                    # Names that an evaluator chooses as it runs can only be checked now.
                    owner = claim(score.name, evaluator)
                    if owner is evaluator:
                        all_scores.append(score)
                    elif not any(s.name == evaluator.full_name() for s in all_scores):
                        all_scores.append(evaluator.failed(_clash(score.name, owner, evaluator)))
        return joined


def check_names(evaluators: Iterable[Evaluator]) -> dict[str, Evaluator]:
    """Who writes each score name. Raises InvalidInput if two evaluators would write the same."""
    owners: dict[str, Evaluator] = {}
    for evaluator in evaluators:
        for name in evaluator.score_names():
            if name in owners:
                raise _clash(name, owners[name], evaluator)
            owners[name] = evaluator
    return owners


def _clash(name: str, first: Evaluator, second: Evaluator) -> InvalidInput:
    return InvalidInput(
        f"Two evaluators ({first.name} and {second.name}) would both write the score {name!r}."
        " Give one a score_name or a score_name_prefix; for a function, wrap it in EvalFn."
    )
