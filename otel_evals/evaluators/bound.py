"""One evaluator, ready to score samples. Nothing that it does or raises escapes as an exception."""

import asyncio
import functools
import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from otel_evals.evaluators.base import Evaluator
from otel_evals.evaluators.binding import Binding, KwargsMapping, checked_mapping
from otel_evals.evaluators.functions import awaited
from otel_evals.evaluators.results import UnreadableResult, scores_from
from otel_evals.evaluators.sample import Sample
from otel_evals.evaluators.score import Score, SkipEval
from otel_evals.evaluators.waiting import each_within

Scores = list[Score]
_PLAIN = frozenset({bool, float, int, str, list, dict, Score})
# What Python says to code that is given the answer, and takes it for the dict around it.
_NO_DICT = ("string indices must be integers", "'str' object has no attribute 'get'")


class Bound:
    def __init__(self, evaluator: Evaluator, mapping: KwargsMapping, timeout_s: float | None):
        self.evaluator = evaluator
        own = checked_mapping(evaluator.score_fn_kwargs_mapping)
        self._parameters = evaluator.parameters({*own, *mapping})
        self.binding = Binding(str(evaluator.name), self._parameters, own, mapping)
        single, batch = evaluator.methods()
        self.is_async = _is_async(batch or single)
        self._single = single and self._by_keyword(single)
        self._batch = batch and self._by_keyword(batch)
        self._timeout_s = timeout_s
        # A failure is filed under the names of the last scores, which only running can tell.
        self._last: Scores = []

    def run(self, samples: Sequence[Sample]) -> list[Scores]:
        """Score with a synchronous evaluator, in this thread unless there is a timeout."""
        if not self.evaluator.is_judge:
            return self._run(samples)
        with _judging():
            return self._run(samples)

    async def arun(self, samples: Sequence[Sample]) -> list[Scores]:
        """Score with an async evaluator, on this loop, several samples at once."""
        with _judging() if self.evaluator.is_judge else nullcontext():
            return await self._arun(samples)

    def _run(self, samples: Sequence[Sample]) -> list[Scores]:
        if self._batch and len(samples) > 1:
            together = functools.partial(self._together, samples)
            scores: list[Scores] | None = self._each([together], lambda _: None)[0]
            if scores is not None:
                return scores
        if self._timeout_s is None:
            return [self._one(sample) for sample in samples]
        calls = [functools.partial(self._one, sample) for sample in samples]
        return self._each(calls, lambda _: self._late())

    async def _arun(self, samples: Sequence[Sample]) -> list[Scores]:
        if self._batch and len(samples) > 1:
            scores, places, rows = self._bind_all(samples)
            returned = await self._timed(self._batch, self._columns(rows)) if rows else []
            if (filled := self._spread(scores, places, returned)) is not None:
                return filled
        results: list[Scores] = [[] for _ in samples]
        waiting = iter(enumerate(samples))

        async def work() -> None:
            for place, sample in waiting:
                results[place] = await self._aone(sample)

        workers = min(len(samples), self.evaluator.max_concurrency)
        await (work() if workers == 1 else asyncio.gather(*(work() for _ in range(workers))))
        return results

    def _each(self, calls: Sequence[Callable[[], Any]], late: Callable[[int], Any]) -> list[Any]:
        if self._timeout_s is None:
            return [call() for call in calls]
        return each_within(self._timeout_s, calls, late)

    def _one(self, sample: Sample) -> Scores:
        try:
            arguments = self.binding.arguments(sample)
            if self._single:
                returned = self._single(**arguments)
                return self._scores(returned if type(returned) in _PLAIN else awaited(returned))
            assert self._batch
            return self._scores(_only(awaited(self._batch(**self._columns([arguments])))))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return self._failure(error)

    async def _aone(self, sample: Sample) -> Scores:
        try:
            arguments = self.binding.arguments(sample)
        except Exception as error:
            return self._failure(error)
        if self._single and (not self._batch or _is_async(self._single)):
            return self._read(await self._timed(self._single, arguments))
        assert self._batch
        returned = await self._timed(self._batch, self._columns([arguments]))
        return self._read(returned, _only)

    async def _timed(self, method: Callable[..., Any], arguments: dict[str, Any]) -> Any:
        """What the call returns, or the exception that it ends in."""
        limit = asyncio.timeout(self._timeout_s)
        try:
            async with limit:
                return await method(**arguments)
        except asyncio.CancelledError as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            return error
        except (Exception, SystemExit) as error:
            return self._timeout_error() if limit.expired() else error

    def _together(self, samples: Sequence[Sample]) -> list[Scores] | None:
        """None if the batch failed as a whole: one by one, only the bad samples will."""
        assert self._batch
        scores, places, rows = self._bind_all(samples)
        try:
            returned = awaited(self._batch(**self._columns(rows))) if rows else []
        except (Exception, SystemExit):
            return None
        return self._spread(scores, places, returned)

    def _bind_all(
        self, samples: Sequence[Sample]
    ) -> tuple[list[Scores], list[int], list[dict[str, Any]]]:
        scores: list[Scores] = [[] for _ in samples]
        places, rows = [], []
        for place, sample in enumerate(samples):
            try:
                rows.append(self.binding.arguments(sample))
                places.append(place)
            except Exception as error:
                scores[place] = self._failure(error)
        return scores, places, rows

    def _columns(self, rows: Sequence[dict[str, Any]]) -> dict[str, list[Any]]:
        given = [p for p in self._parameters if any(p.name in row for row in rows)]
        return {p.name: [row.get(p.name, p.default) for row in rows] for p in given}

    def _spread(
        self, scores: list[Scores], places: list[int], returned: Any
    ) -> list[Scores] | None:
        try:
            results = _results(returned, len(places))
        except Exception:
            return None
        for place, result in zip(places, results, strict=True):
            scores[place] = self._read(result)
        return scores

    def _read(self, returned: Any, unpack: Callable[[Any], Any] | None = None) -> Scores:
        if isinstance(returned, BaseException):
            return self._failure(returned)
        try:
            return self._scores(unpack(returned) if unpack else returned)
        except Exception as error:
            return self._failure(error)

    def _scores(self, returned: Any) -> Scores:
        if returned is None:
            return self._failure(SkipEval())
        self._last = scores = scores_from(self.evaluator, returned)
        return scores

    def _failure(self, error: BaseException) -> Scores:
        names = [score.name for score in self._last] or self.evaluator.score_names()
        if isinstance(error, SkipEval):
            return [self.evaluator.skipped(str(error) or None, name) for name in names]
        if isinstance(error, TypeError | AttributeError) and str(error).startswith(_NO_DICT):
            error = type(error)(f"{error}. For a whole dict, annotate the parameter `dict`.")
        return [self.evaluator.failed(error, name) for name in names]

    def _late(self) -> Scores:
        return self._failure(self._timeout_error())

    def _timeout_error(self) -> TimeoutError:
        return TimeoutError(f"{self.evaluator.name} timed out after {self._timeout_s:g} s.")

    def _by_keyword(self, method: Callable[..., Any]) -> Callable[..., Any]:
        leading = [parameter for parameter in self._parameters if parameter.positional]
        if not leading:
            return method

        @functools.wraps(method)
        def call(**arguments: Any) -> Any:
            return method(*[arguments.pop(p.name, p.default) for p in leading], **arguments)

        return call


def _judging() -> AbstractContextManager[None]:
    from otel_evals.tracing.scopes import judging

    return judging()


def _is_async(method: Any) -> bool:
    return any(
        inspect.iscoroutinefunction(function)
        for function in (method, inspect.unwrap(method), type(method).__call__)
    )


def _results(returned: Any, count: int) -> list[Any]:
    results = None if isinstance(returned, str | dict) else list(returned)
    if results is None or len(results) != count:
        raise UnreadableResult(
            "A batch evaluator must return a list with a result for each sample."
        )
    return results


def _only(returned: Any) -> Any:
    return _results(returned, 1)[0]
