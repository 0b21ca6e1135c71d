"""Filling an evaluator's parameters from a sample: by its mapping, the run's, or their names."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.defaults import (
    MISSING,
    ROLES,
    Ambiguous,
    Getter,
    Role,
    default_getter,
    fields_for,
    is_unrecorded,
    named,
)
from otel_evals.evaluators.parameters import Parameter, Wants
from otel_evals.evaluators.sample import GROUPS, RecordedSample, Sample
from otel_evals.evaluators.score import SkipEval
from otel_evals.evaluators.text import as_text, document_texts, parsed, record_of, transcript

Source: TypeAlias = str | Callable[[Sample], Any] | Mapping[str, "Source"]
KwargsMapping: TypeAlias = Mapping[str, Source]


class MissingParameter(InvalidInput):
    """A sample has nothing for one of an evaluator's parameters."""


def checked_mapping(mapping: KwargsMapping | None) -> dict[str, Source]:
    if mapping is not None and not isinstance(mapping, Mapping):
        raise InvalidInput(f"score_fn_kwargs_mapping must be a dict, not {mapping!r}.")
    for name, source in (mapping or {}).items():
        if isinstance(source, Mapping):
            checked_mapping(source)
        elif not callable(source) and not (isinstance(source, str) and source):
            raise InvalidInput(
                f"score_fn_kwargs_mapping[{name!r}] is {source!r}."
                " Give a key, a dotted path, or a function of the sample."
            )
    return dict(mapping or {})


class Binding:
    """One evaluator's way from a sample to its arguments, worked out once.

    `fields` names the fields of a sample that it may read; None means any.
    """

    def __init__(
        self, title: str, parameters: Sequence[Parameter], own: KwargsMapping, run: KwargsMapping
    ) -> None:
        self._title = title
        self._mapping = {**run, **own}
        self._steps: list[tuple[str, Getter, bool, Parameter, Source | None]] = []
        self.fields: frozenset[str] | None = frozenset()
        names = [parameter.name for parameter in parameters]
        for parameter in parameters:
            spellings = parameter.spellings
            key = next((n for level in (own, run) for n in spellings if n in level), None)
            others = [name for name in names if name != parameter.name]
            if key is None:
                source, getter = None, default_getter(parameter, others)
                self._reads(fields_for(parameter.name))
            else:
                source = self._mapping[key]
                getter = self._getter(source, parameter, others, {key})
            wants_text = parameter.wants is Wants.TEXT
            self._steps.append((parameter.name, getter, wants_text, parameter, source))

    def arguments(self, sample: Sample) -> dict[str, Any]:
        """Raises MissingParameter, or SkipEval if a span has no value in a column it needs."""
        arguments = {}
        for name, getter, wants_text, parameter, source in self._steps:
            try:
                value = getter(sample)
            except Ambiguous as choices:
                raise MissingParameter(
                    f"{self._title} needs {name!r}, which could be {choices}."
                    f" Say which in score_fn_kwargs_mapping."
                ) from None
            except SkipEval:
                raise
            except Exception as error:
                raise MissingParameter(
                    f"{self._title} needs {name!r}, and its mapping raised"
                    f" {type(error).__name__}: {error}. The sample has {sample.contents()}."
                ) from error
            if type(value) is str:
                arguments[name] = value
            elif value is not MISSING and not (wants_text and value is None):
                arguments[name] = _text_for(name, value) if wants_text else value
            elif parameter.required or (
                source is not None and not _is_empty(sample, source, value)
            ):
                raise self._unfilled(sample, name, source, value)
        return arguments

    def _unfilled(self, sample: Sample, name: str, source: Source | None, value: Any) -> Exception:
        if _is_empty(sample, source or name, MISSING):
            return SkipEval(f"Nothing was recorded for {source or name!r}.")
        mapped = f", mapped to {source!r}" if isinstance(source, str) else ""
        if value is None:
            return MissingParameter(f"{self._title} needs text for {name!r}{mapped}, but got None.")
        return MissingParameter(
            f"{self._title} needs {name!r}{mapped}; the sample has {sample.contents()}."
            f' Map it, as in score_fn_kwargs_mapping={{"{name}": "outputs.KEY"}}.'
        )

    def _reads(self, fields: frozenset[str] | None) -> None:
        self.fields = None if fields is None or self.fields is None else self.fields | fields

    def _getter(
        self, source: Source, parameter: Parameter, others: Collection[str], followed: set[str]
    ) -> Getter:
        if isinstance(source, Mapping):
            getters = {
                key: self._getter(inner, Parameter(key), others, followed)
                for key, inner in source.items()
            }
            return lambda sample: {
                key: value for key, get in getters.items() if (value := get(sample)) is not MISSING
            }
        if not isinstance(source, str):
            self._reads(None)
            return source
        head = source.partition(".")[0]
        self._reads(frozenset({"input", "output", "kind", head}))
        self._reads(fields_for(head))
        role = ROLES.get(parameter.name)
        # `{"expected": "answer"}` means the expected answer, though the output has that key too.
        first = (
            {Role.EXPECTED: "expected_outputs", Role.INPUT: "inputs"}.get(role) if role else None
        )
        if parameter.name.startswith("expected_"):
            first = "expected_outputs"
        groups = (first, "outputs") if first else ("outputs",)
        if source in self._mapping and source not in followed:
            then = self._getter(self._mapping[source], parameter, others, followed | {source})
        else:
            then = _path_getter(source, parameter, () if role is Role.OUTPUT else others)

        def get(sample: Sample) -> Any:
            if not (isinstance(sample, RecordedSample) and source in sample.fields):
                for group in groups:
                    if source in sample[group]:
                        return sample[group][source]
            return then(sample)

        return get


def _path_getter(path: str, parameter: Parameter, others: Collection[str]) -> Getter:
    steps = path.split(".")
    by_role = default_getter(Parameter(steps[0], parameter.wants), ())
    role = ROLES.get(steps[0])
    names_an_answer = role is Role.OUTPUT and steps[0] != "output"

    def start(sample: Sample) -> Any:
        if steps[0] in (*GROUPS, "input", "output") and len(steps) > 1 and steps[0] in sample:
            return sample[steps[0]]
        # A key that was asked for by name is not replaced by whichever key the task did return.
        if names_an_answer and "output" in sample["outputs"] and steps[0] not in sample["inputs"]:
            return by_role(sample)
        value = named(sample, steps[0], others) if path not in ("input", "output") else MISSING
        return by_role(sample) if value is MISSING and not names_an_answer else value

    def get(sample: Sample) -> Any:
        whole = named(sample, path, others) if len(steps) > 1 else MISSING
        return _walk(start(sample), steps[1:]) if whole is MISSING else whole

    return get


def _walk(value: Any, steps: Sequence[str]) -> Any:
    """Follow a dotted path. A key may itself hold dots, as span attributes do."""
    if not steps or value is MISSING:
        return value
    value = parsed(value)
    if isinstance(value, list | tuple) and steps[0].removeprefix("-").isdecimal():
        index = int(steps[0])
        return _walk(value[index], steps[1:]) if -len(value) <= index < len(value) else MISSING
    record = record_of(value) or {}
    for length in range(len(steps), 0, -1):
        if (key := ".".join(steps[:length])) in record:
            return _walk(record[key], steps[length:])
    return MISSING


def _is_empty(sample: Sample, source: Source, value: Any) -> bool:
    return value is None or (isinstance(source, str) and is_unrecorded(sample, source))


def _text_for(name: str, value: Any) -> str:
    role = ROLES.get(name)
    if role is Role.DOCUMENTS:
        return "\n\n".join(document_texts(value))
    return transcript(value) if role in (Role.MESSAGES, Role.INPUT) else as_text(value)
