"""The base of evaluators that ask a language model."""

import functools
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar, Unpack

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import CommonOptions, Evaluator
from otel_evals.evaluators.parameters import Parameter, parameters_of
from otel_evals.evaluators.runner import Runner
from otel_evals.evaluators.sample import Sample
from otel_evals.evaluators.score import EvaluationResult, Score
from otel_evals.evaluators.task_result import TaskResult
from otel_evals.evaluators.text import as_text
from otel_evals.evaluators.verdicts import Form
from otel_evals.gateway.chat import MODEL_VARIABLE, ChatModel, ModelOptions, default_model
from otel_evals.gateway.failures import GatewayError
from otel_evals.gateway.protocols import Messages
from otel_evals.gateway.transport import LOOP, checked_url, shown
from otel_evals.gateway.usage import Usage
from otel_evals.suggestions import suggestion
from otel_evals.tracing.scopes import judging

Result = TypeVar("Result", Score, list[Score])


class JudgeOptions(CommonOptions, ModelOptions, total=False):
    """What every judge's constructor takes, beside `model` and `credential`."""


class Judge(Evaluator, Generic[Result]):
    """A subclass gives the form of the verdict, the prompt, and the scores of a verdict.

    A call that fails gives failed scores. The first score carries the tokens and the cost.
    """

    is_judge = True
    form: Form
    gives_list: ClassVar[bool] = False
    has_default_model: ClassVar[bool] = False

    def __init__(
        self,
        model: str | None = None,
        credential: str | None = None,
        **options: Unpack[JudgeOptions],
    ) -> None:
        given: dict[str, Any] = {"cache": True, **options}
        for name in given.keys() - JudgeOptions.__optional_keys__:
            hint = suggestion(name, ["model", "credential", *JudgeOptions.__annotations__])
            if "key" in name:
                hint = " Keys come from the environment: see `credential`."
            raise InvalidInput(f"{type(self).__name__} has no option {name!r}.{hint}")
        super().__init__(**{n: given.pop(n) for n in CommonOptions.__annotations__ if n in given})
        if model is None and not (self.has_default_model or os.environ.get(MODEL_VARIABLE)):
            raise InvalidInput(
                f'{type(self).__name__} needs a model, such as model="openai/gpt-4o-mini".'
                f" Give one, or set {MODEL_VARIABLE}."
            )
        self.model = default_model() if model is None else model
        self.chat = ChatModel(self.model, credential, **given)

    @property
    def max_concurrency(self) -> int:
        return self.chat.max_concurrency

    @max_concurrency.setter
    def max_concurrency(self, count: int) -> None:
        self.chat.max_concurrency = count

    def options(self) -> Mapping[str, Any]:
        given = {**super().options(), "model": self.model}
        if self.chat.base_url:
            given["base_url"] = shown(checked_url(self.chat.base_url))
        return given

    def score(self, *args: Any, **kwargs: Any) -> Result:
        return LOOP.run(self._judged(self.values(*args, **kwargs)))

    async def ascore(self, *args: Any, **kwargs: Any) -> Result:
        return await self._judged(self.values(*args, **kwargs))

    def evaluate(self, task_result: TaskResult) -> EvaluationResult:
        """The main score for a task's result."""
        main = Runner([self]).run([Sample.of_task_result(task_result)])[0][0]
        return EvaluationResult(
            main.value, main.label, main.reasoning, main.passed, main.metadata, main.error
        )

    def parameters(self, mapped: Collection[str]) -> Sequence[Parameter]:
        single, _ = self.methods()
        # A subclass may have a `score` with named parameters of its own.
        return (
            super().parameters(mapped) if single and parameters_of(single) else self.needed(mapped)
        )

    def needed(self, mapped: Collection[str]) -> Sequence[Parameter]:
        """What `values` takes, given the names that mappings offer."""
        raise NotImplementedError

    def values(self, *args: Any, **kwargs: Any) -> Mapping[str, Any]:
        """What is to be judged, by name, from the arguments of `score`."""
        raise NotImplementedError

    def messages(self, values: Mapping[str, Any]) -> Messages:
        raise NotImplementedError

    def scores_of(self, verdict: Mapping[str, Any]) -> list[Score]:
        raise NotImplementedError

    async def _judged(self, values: Mapping[str, Any]) -> Result:
        read = functools.partial(self._read, [as_text(value) for value in values.values()])
        messages = self.messages(values)
        try:
            with judging():
                completion = await self.chat.acomplete(messages, self.form.schema, read)
        except GatewayError as error:
            scores = [self.failed(error, name) for name in self.score_names()]
            usage = error.usage or Usage()
        else:
            scores, usage = completion.value, completion.usage
            if completion.cached:
                scores[0].metadata = {"cached": True}
        first = scores[0]
        first.input_tokens, first.output_tokens = usage.input_tokens, usage.output_tokens
        first.cost_usd = usage.cost_usd
        result: Any = scores if self.gives_list else first
        return result  # type: ignore[no-any-return]

    def _read(self, judged: list[str], reply: str) -> list[Score]:
        return self.scores_of(self.form.read(reply, judged))
