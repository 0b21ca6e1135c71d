"""A judge with its user's own prompt and output fields."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.judge import Judge, JudgeOptions
from otel_evals.evaluators.output_fields import (
    FieldSpecs,
    Output,
    OutputFieldTransform,
    declared,
    instance_of,
)
from otel_evals.evaluators.parameters import Parameter, Wants
from otel_evals.evaluators.score import Score
from otel_evals.evaluators.templates import render, variables_of
from otel_evals.evaluators.verdicts import Form
from otel_evals.gateway.protocols import Messages
from otel_evals.options import flag, one_of
from otel_evals.suggestions import suggestion

__all__ = ["CustomJudge", "InputFieldSpec", "Message", "OutputFieldTransform"]


@dataclass(frozen=True)
class Message:
    """One message of a prompt. Its content is a template."""

    role: str
    content: str

    def __post_init__(self) -> None:
        one_of("A message's role", self.role, ("system", "user", "assistant"))
        if not isinstance(self.content, str) or not self.content.strip():
            raise InvalidInput(f"A prompt's content must be text, not {self.content!r}.")


@dataclass(frozen=True, kw_only=True)
class InputFieldSpec:
    """Describes a variable of the prompt. One that is not required may be missing."""

    required: bool = True
    description: str | None = None
    title: str | None = None

    def __post_init__(self) -> None:
        flag("required", self.required)


class CustomJudge(Judge[list[Score]]):
    """Fills `prompt_template` from the sample, and gives a score for each of `output_fields`.

        CustomJudge(
            model="openai/gpt-4o-mini",
            prompt_template="Is this reply polite? {{ output }}",
            output_fields={"polite": {"type": "boolean"}, "reasoning": {"type": "string"}},
        )

    A text field named `reasoning` or `explanation` becomes the reasoning of the other scores.
    """

    gives_list = True

    def __init__(
        self,
        prompt_template: str | Sequence[Message | Mapping[str, str]],
        output_fields: FieldSpecs,
        model: str | None = None,
        credential: str | None = None,
        *,
        inputs: Mapping[str, InputFieldSpec | Mapping[str, Any]] | None = None,
        llm_response_fields: FieldSpecs | None = None,
        **options: Unpack[JudgeOptions],
    ) -> None:
        super().__init__(model, credential, **options)
        self._prompt = _prompt(prompt_template)
        self._variables = _variables(self._prompt, inputs or {})
        asked, outputs = declared(output_fields, llm_response_fields)
        self.form = Form(asked)
        self._outputs = [output for output in outputs if not output.field.is_reason] or outputs
        reasons = [output.source for output in outputs if output.field.is_reason]
        self._reason = next(iter([*reasons, *(f.name for f in asked if f.is_reason)]), None)

    def score_names(self) -> tuple[str, ...]:
        if self.score_name and len(self._outputs) == 1:
            return (self.full_name(),)
        stem = self.full_name("_") if self.score_name else self.score_name_prefix
        return tuple(stem + output.field.name for output in self._outputs)

    def needed(self, mapped: Collection[str]) -> Sequence[Parameter]:
        variables = [
            Parameter(name, Wants.RECORD if name == "inputs" else Wants.ANYTHING, spec.required)
            for name, spec in self._variables.items()
        ]
        own = self.score_fn_kwargs_mapping or {}
        if "inputs" not in mapped or "inputs" in self._variables:
            return variables
        # A mapping fills `inputs` as a whole, and may fill single variables beside it.
        apart = [p for p in variables if p.name in (own if "inputs" in own else mapped)]
        return apart if len(apart) == len(variables) else [Parameter("inputs"), *apart]

    def values(self, inputs: Any = None, **variables: Any) -> Mapping[str, Any]:
        if inputs is not None and not isinstance(inputs, Mapping):
            raise InvalidInput(f"inputs must be a dict of {', '.join(self._variables)}.")
        given = {**(inputs or {}), **variables}
        if "inputs" in self._variables:
            given["inputs"] = inputs
        for name, spec in self._variables.items():
            if spec.required and given.get(name) is None:
                about = f" ({spec.description})" if spec.description else ""
                there = ", ".join(repr(key) for key in given if given[key] is not None)
                raise InvalidInput(
                    f"The prompt needs {name!r}{about}, but got {there or 'nothing'}."
                )
        return {name: given.get(name) for name in self._variables}

    def messages(self, values: Mapping[str, Any]) -> Messages:
        said = [{"role": m.role, "content": render(m.content, values)} for m in self._prompt]
        if said[0]["role"] != "system":
            return [{"role": "system", "content": self.form.instructions}, *said]
        said[0]["content"] += f"\n\n{self.form.instructions}"
        return said

    def scores_of(self, verdict: Mapping[str, Any]) -> list[Score]:
        reasoning = verdict[self._reason] if self._reason else None
        scores = []
        for output, name in zip(self._outputs, self.score_names(), strict=True):
            given = verdict[output.source]
            value = _through(output, given)
            if isinstance(value, str):
                score = self.result(name=name, label=value, reasoning=reasoning)
            else:
                label = given if isinstance(given, str) else None
                score = self.result(value, name=name, label=label, reasoning=reasoning)
            score.higher_is_better = output.higher_is_better
            scores.append(score)
        return scores


def _through(output: Output, given: Any) -> Any:
    if output.value_map is None:
        return output.field.read(given)
    if given not in output.value_map:
        raise ValueError(f"The value_map of {output.field.name} has no {repr(given)[:100]}.")
    return output.value_map[given]


def _prompt(template: Any) -> list[Message]:
    if isinstance(template, str):
        return [Message("user", template)]
    if not isinstance(template, list | tuple):
        raise InvalidInput("prompt_template must be text or a list of messages.")
    messages = [instance_of(Message, each, "Each part of prompt_template") for each in template]
    if not any(message.role == "user" for message in messages):
        raise InvalidInput("prompt_template needs a message whose role is user.")
    return messages


def _variables(prompt: Sequence[Message], inputs: Mapping[str, Any]) -> dict[str, InputFieldSpec]:
    names = sorted({name for message in prompt for name in variables_of(message.content)})
    if not names:
        raise InvalidInput(
            "The prompt has no variable, so the judge would never see a sample."
            " Put {{ output }}, with double braces, where the answer belongs."
        )
    if not isinstance(inputs, Mapping):
        raise InvalidInput("inputs must be a dict with an InputFieldSpec for each variable.")
    for name in inputs:
        if name not in names:
            raise InvalidInput(
                f"inputs describes {name!r}, which the prompt never uses."
                f"{suggestion(str(name), names)}"
            )
    return {
        name: instance_of(InputFieldSpec, inputs.get(name) or {}, f"inputs[{name!r}]")
        for name in names
    }
