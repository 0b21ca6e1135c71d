"""Putting a stream's text so far to a `(chunk, cumulative)` function or to an evaluator."""

import asyncio
import inspect
from collections.abc import Awaitable
from numbers import Real
from typing import Any, TypeVar

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.bound import Bound
from otel_evals.evaluators.defaults import ROLES, Role
from otel_evals.evaluators.functions import as_evaluator
from otel_evals.evaluators.sample import Sample
from otel_evals.evaluators.score import Score, ScoreStatus, SkipEval
from otel_evals.evaluators.waiting import finish
from otel_evals.gateway import uncached
from otel_evals.streaming.rereading import CALLERS_LOOP, Ask, CheckFailed, Judgement, Spend

T = TypeVar("T")


class Asker:
    def __init__(self, name: str, thing: Any) -> None:
        self._name = name
        self._function = thing if is_scorer(thing) else None
        self.title: str = getattr(thing, "__name__", type(thing).__name__).strip("<>")
        self.is_judge = False
        self.higher_is_better = getattr(thing, "higher_is_better", True) is not False
        if self._function is None:
            evaluator = as_evaluator(thing)
            self._bound = Bound(evaluator, {}, None)
            self.title = str(evaluator.name)
            self.is_judge = evaluator.is_judge
            self.higher_is_better = evaluator.higher_is_better is not False
            if not evaluator.score_fn_kwargs_mapping:
                self._require_only_text()

    def about(self, prompt: str | None) -> Ask:
        def ask(chunk: str, text: str) -> Judgement:
            with uncached():  # a judge's reasoning may quote the text that is being held back
                if self._function:
                    return self._call(chunk, text)
                return self._evaluate(prompt, chunk, text)

        return ask

    def _require_only_text(self) -> None:
        try:
            self._bound.binding.arguments(Sample.of_stream("text", input="prompt"))
        except (SkipEval, InvalidInput) as error:
            raise InvalidInput(
                f"The check '{self._name}' needs more than a stream has: its text (`output`), its"
                f" newest `chunk` and the prompt (`input`). {error}"
            ) from error

    def _call(self, chunk: str, text: str) -> Judgement:
        assert self._function
        answer = self._function(chunk, text)
        if inspect.isawaitable(answer):
            answer = _awaited(answer)
        if isinstance(answer, Score):
            return self._read(answer)
        if not isinstance(answer, Real) and not hasattr(answer, "__float__"):
            raise CheckFailed(f"returned {type(answer).__name__}, not a number")
        return Judgement(float(answer), 0)

    def _evaluate(self, prompt: str | None, chunk: str, text: str) -> Judgement:
        sample, bound = Sample.of_stream(text, chunk, prompt), self._bound
        try:
            bound.binding.arguments(sample)
        except SkipEval as error:  # skipping would let the whole stream through unchecked
            raise CheckFailed(f"lacks a value: {error} Pass the prompt as input") from error
        [scores] = _awaited(bound.arun([sample])) if bound.is_async else bound.run([sample])
        return self._read(next((score for score in scores if score.name == self._name), scores[0]))

    def _read(self, score: Score) -> Judgement:
        if score.status is ScoreStatus.FAILED:
            if score.error_reason == "TimeoutError":
                raise TimeoutError
            raise CheckFailed(f"failed with {score.error_reason or 'an error'}") from Exception(
                score.error
            )
        spend = Spend(score.input_tokens or 0, score.output_tokens or 0, score.cost_usd or 0.0)
        if score.status is ScoreStatus.SKIPPED:
            return Judgement(None, 0, spend=spend)
        value = score.passed if score.value is None else score.value
        if value is None:
            raise CheckFailed("gave a label, but neither a value nor a verdict")
        return Judgement(float(value), 0, passed=score.passed, spend=spend)


def is_scorer(thing: Any) -> bool:
    """Whether it is called as `(chunk, cumulative)`, under whatever names."""
    if not callable(thing) or inspect.isclass(thing):
        return False
    if not inspect.isroutine(thing) and hasattr(type(thing), "score"):
        return False
    parameters = inspect.signature(thing).parameters.values()
    places = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    if any(ROLES.get(p.name) in (Role.INPUT, Role.EXPECTED) for p in places[:2]):
        return False
    return (
        sum(p.default is p.empty for p in places) == 2
        or any(p.kind is p.VAR_POSITIONAL for p in parameters)
        or (len(places) > 1 and places[1].name.startswith("cumulative"))
    )


def _awaited(work: Awaitable[T]) -> T:
    """From a check's thread, run on the caller's event loop, where its clients live, if any."""

    async def wait() -> T:
        return await work

    if loop := CALLERS_LOOP.get():
        return asyncio.run_coroutine_threadsafe(wait(), loop).result()
    return finish(work)
