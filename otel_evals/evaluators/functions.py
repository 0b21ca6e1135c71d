"""Functions, and objects of other libraries, as evaluators."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import Evaluator
from otel_evals.evaluators.binding import KwargsMapping
from otel_evals.evaluators.results import scores_from
from otel_evals.evaluators.score import Score, SkipEval
from otel_evals.registry import construct


class EvalFn(Evaluator):
    """A plain or async function as an evaluator. Runs wrap functions in it by themselves.

    With `batch=True` the function takes a list for each parameter and returns a list of results.
    """

    def __init__(
        self,
        fn: Callable[..., Any],
        score_name: str | None = None,
        score_name_prefix: str | None = None,
        score_fn_kwargs_mapping: KwargsMapping | None = None,
        *,
        batch: bool = False,
        higher_is_better: bool | None = True,
        version: str | None = None,
    ) -> None:
        if not callable(fn):
            raise InvalidInput(f"An evaluator is an Evaluator or a function, not {fn!r}.")
        super().__init__(score_name_prefix, score_fn_kwargs_mapping, score_name)
        self.fn = fn
        self.higher_is_better = higher_is_better
        self.version = version
        self._batch = batch
        self.name = getattr(self._code(), "__name__", "function").strip("<>")

    def score(self, *args: Any, **kwargs: Any) -> Score | list[Score]:
        """Call the function, and give its result as a score, or as a list if it gave several."""
        if self._batch:
            args, kwargs = tuple([a] for a in args), {k: [v] for k, v in kwargs.items()}
        try:
            returned = awaited(self.fn(*args, **kwargs))
            scores = scores_from(self, returned[0] if self._batch else returned)
        except SkipEval as skip:
            return self.skipped(str(skip) or None)
        except Exception as error:
            return self.failed(error)
        return scores[0] if len(scores) == 1 else scores

    def methods(self) -> tuple[Callable[..., Any] | None, Callable[..., Any] | None]:
        return (None, self.fn) if self._batch else (self.fn, None)

    def options(self) -> Mapping[str, Any]:
        fixed = self.fn.keywords if isinstance(self.fn, functools.partial) else {}
        given = super().options()
        return {**fixed, **{name: given[name] for name in given if name != "fn"}}

    def _code(self) -> Any:
        code = self.fn.func if isinstance(self.fn, functools.partial) else self.fn
        if inspect.ismethod(code) and code.__name__ in ("score", "evaluate"):
            return type(code.__self__)
        return code if inspect.isroutine(code) else type(code)


def as_evaluator(thing: Any) -> Evaluator:
    """An evaluator from one, its class or registered name, a function, or whatever can `score`."""
    if isinstance(thing, str):
        from otel_evals.evaluators.registry import build

        return build({"type": thing})
    if inspect.isclass(thing):
        thing = construct(thing.__name__, thing, {})
    if isinstance(thing, Evaluator):
        return thing
    method = getattr(thing, "score", None) or getattr(thing, "evaluate", None)
    if method is None or inspect.isroutine(thing):
        return EvalFn(thing)
    evaluator = EvalFn(method)
    evaluator.name = str(getattr(thing, "name", evaluator.name))
    return evaluator


def awaited(returned: Any) -> Any:
    """What a call returned, or if that is awaitable, its result."""
    if not inspect.isawaitable(returned):
        return returned
    from otel_evals.evaluators.waiting import finish

    return finish(returned)
