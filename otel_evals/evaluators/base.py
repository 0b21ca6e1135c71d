"""The base classes of evaluators."""

import inspect
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Self, TypedDict

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.binding import KwargsMapping, checked_mapping
from otel_evals.evaluators.identity import options_text, version_of
from otel_evals.evaluators.parameters import Parameter, parameters_of, takes_any_keyword
from otel_evals.evaluators.score import Score, ScoreStatus
from otel_evals.gateway.failures import ProviderDown

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_LONGEST_ERROR = 2000
# What an evaluator that takes `**kwargs` is given, beside whatever is mapped.
_STANDARD_NAMES = ("output", "outputs", "inputs", "expected_outputs", "metadata", "extras")


class CommonOptions(TypedDict, total=False):
    """What every evaluator's constructor takes."""

    score_name_prefix: str | None
    score_fn_kwargs_mapping: KwargsMapping | None
    score_name: str | None


class Evaluator:
    """Subclass it and define `score`, whose parameters say what it needs of a sample.

        class Short(Evaluator):
            def score(self, output: str) -> bool:
                return len(output) < 200

    `score` may be a coroutine function, or have an async twin `ascore`. `score_batch` takes a list
    for each parameter and returns a list of results. One instance may be called from many threads.
    """

    name: str = "evaluator"  # by default, the class's name in snake case
    version: str | None = None  # by default, a hash of the class's source
    higher_is_better: bool | None = True
    is_judge: bool = False  # whether it calls a language model
    max_concurrency: int = 16  # samples of one batch that an async evaluator works on at once
    # Defaults, for subclasses that never call this constructor.
    score_name: str | None = None
    score_fn_kwargs_mapping: KwargsMapping | None = None
    _prefix = ""
    _default_name: ClassVar[str] = name
    _constructed_with: tuple[tuple[Any, ...], dict[str, Any]]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        inherited, cls._default_name = cls._default_name, _WORD_START.sub("_", cls.__name__).lower()
        if cls.name is inherited:
            cls.name = cls._default_name

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        self.__dict__["_constructed_with"] = args, kwargs
        return self

    def __init__(
        self,
        score_name_prefix: str | None = None,
        score_fn_kwargs_mapping: KwargsMapping | None = None,
        score_name: str | None = None,
    ) -> None:
        for text in (score_name_prefix, score_name):
            if text is not None and not isinstance(text, str):
                raise InvalidInput(f"A score's name and prefix must be text, not {text!r}.")
        if score_name_prefix:
            self.score_name_prefix = score_name_prefix
        if score_fn_kwargs_mapping is not None:
            self.score_fn_kwargs_mapping = checked_mapping(score_fn_kwargs_mapping)
        if score_name:
            self.score_name = score_name

    @property
    def score_name_prefix(self) -> str:
        """The prefix with its one underscore, or an empty string."""
        return self._prefix

    @score_name_prefix.setter
    def score_name_prefix(self, prefix: str | None) -> None:
        self.__dict__["_prefix"] = joinable(prefix)

    def score_names(self) -> tuple[str, ...]:
        """The names of its scores, the main one first. A failure is recorded under each."""
        return (self.full_name(),)

    def full_name(self, suffix: str = "") -> str:
        """The main score's name, with the prefix."""
        return f"{joinable(self.score_name_prefix)}{self.score_name or self.name}{suffix}"

    def options(self) -> Mapping[str, Any]:
        """The arguments that it was constructed with."""
        args, kwargs = self._constructed_with
        names = list(inspect.signature(type(self).__init__).parameters)[1:]
        given = {**dict(zip(names, args, strict=False)), **kwargs}
        if self.score_fn_kwargs_mapping:
            given["score_fn_kwargs_mapping"] = self.score_fn_kwargs_mapping
        return given

    def methods(self) -> tuple[Callable[..., Any] | None, Callable[..., Any] | None]:
        """What a run calls for one sample, and for a batch. A subclass's own come first."""
        batch = None
        for cls in type(self).__mro__:
            if batch is None and "score_batch" in vars(cls):
                batch = self.score_batch  # type: ignore[attr-defined]
            for name in ("ascore", "score", "evaluate"):
                if name in vars(cls):
                    return getattr(self, name), batch
        return None, batch

    def parameters(self, mapped: Collection[str]) -> Sequence[Parameter]:
        """What it needs of a sample, given the names that mappings offer."""
        single, batch = self.methods()
        method = single or batch
        if method is None:
            raise InvalidInput(f"{type(self).__name__} must define score, score_batch or evaluate.")
        declared = parameters_of(method, batch=single is None)
        if method == getattr(self, "evaluate", None) and len(declared) == 1:
            return [Parameter("task_result", positional=True)]
        if not takes_any_keyword(method):
            return declared
        taken = {parameter.name for parameter in declared}
        offered = dict.fromkeys([*(() if declared else _STANDARD_NAMES), *mapped])
        return [*declared, *(Parameter(n, required=False) for n in offered if n not in taken)]

    def result(
        self,
        value: float | None = None,
        *,
        name: str | None = None,
        label: str | None = None,
        passed: bool | None = None,
        reasoning: str | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> Score:
        """A finished score of this evaluator's. `name` is taken as it is, with no prefix added.

        A bool is 1 or 0, and also says whether the sample passed.
        """
        main_name, title, version, options = self.identity
        if value is not None:
            if passed is None and type(value) is bool:
                passed = value
            value = float(value)
            if not math.isfinite(value):
                return self.failed(ValueError(f"The value is {value}."), name)
        score = Score(name or main_name, title, value, label)
        score.reasoning, score.passed, score.metadata = reasoning, passed, metadata
        score.higher_is_better = self.higher_is_better
        score.evaluator_version, score.evaluator_options = version, options
        return score

    def skipped(self, reason: str | None, name: str | None = None) -> Score:
        score = self.result(name=name, reasoning=reason)
        score.status = ScoreStatus.SKIPPED
        return score

    def failed(self, error: BaseException, name: str | None = None) -> Score:
        """The score that stands for an error: it has no value."""
        score = self.result(name=name)
        score.status = ScoreStatus.FAILED
        score.error_reason = type(error).__name__
        score.error_message = str(error)[:_LONGEST_ERROR] or None
        score.retryable = isinstance(error, ProviderDown)
        return score

    @cached_property
    def identity(self) -> tuple[str, str, str, str]:
        """The main score's name, and the evaluator's name, version and options as JSON."""
        version = self.version if self.version is not None else version_of(self._code())
        return self.full_name(), str(self.name), str(version), options_text(self.options())

    def _code(self) -> Any:
        return type(self)


class BaseEvaluator(Evaluator):
    """Subclass it and define `evaluate(task_result)`, which returns an `EvaluationResult`."""


def joinable(prefix: str | None) -> str:
    """A prefix that ends in exactly one underscore, or an empty string."""
    return f"{prefix.rstrip('_')}_" if prefix else ""
