"""Comparing the tools that were called with those that should have been."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Unpack

from otel_evals.errors import InvalidInput
from otel_evals.evaluators.base import CommonOptions, Evaluator
from otel_evals.evaluators.parameters import Parameter
from otel_evals.evaluators.score import Score
from otel_evals.evaluators.text import as_list, field_of, json_value, same_value
from otel_evals.options import flag, one_of


class _Call(NamedTuple):
    name: str
    arguments: Any  # None if they were not given


class ExpectedToolCalls(Evaluator):
    """1 if the expected tools were called, and no others unless `allow_extra`.

    A call is a name, or has a name and arguments. Without `expected`, the sample's
    `expected_tool_calls` count.
    """

    def __init__(
        self,
        expected: Sequence[Any] | None = None,
        *,
        ordered: bool = False,
        allow_extra: bool = False,
        arguments: str = "exact",
        **common: Unpack[CommonOptions],
    ) -> None:
        super().__init__(**common)
        self._expected = None if expected is None else _calls(expected)
        self._ordered = flag("ordered", ordered)
        self._allow_extra = flag("allow_extra", allow_extra)
        self._arguments = one_of("arguments", arguments, ("exact", "subset", "ignore"))

    def parameters(self, mapped: Collection[str]) -> Sequence[Parameter]:
        expected = Parameter("expected_tool_calls", aliases=("expected_tools",))
        return [Parameter("tool_calls"), *([expected] if self._expected is None else [])]

    def score(self, tool_calls: Any, expected_tool_calls: Any = None) -> Score:
        if self._expected is None and expected_tool_calls is None:
            raise InvalidInput("There are no expected tool calls. To expect none, give [].")
        wanted = _calls(expected_tool_calls) if self._expected is None else self._expected
        made = _calls(tool_calls)
        fits = [[at for at, call in enumerate(made) if self._fits(call, each)] for each in wanted]
        pairs = _paired(fits)
        paired = set(pairs.values())
        missing = [call.name for place, call in enumerate(wanted) if place not in paired]
        extra = [call.name for at, call in enumerate(made) if at not in pairs]
        wrong = [name for name in missing if name in extra]
        faults = {
            "Not called": [name for name in missing if name not in wrong],
            "Called with other arguments": wrong,
            "Not expected": [] if self._allow_extra else [n for n in extra if n not in wrong],
        }
        if self._ordered and not missing and not _in_order(fits):
            faults["Called in another order"] = [call.name for call in made]
        said = [f"{fault}: {', '.join(names)}." for fault, names in faults.items() if names]
        return self.result(not said, reasoning=" ".join(said) or None)

    def _fits(self, made: _Call, wanted: _Call) -> bool:
        if made.name != wanted.name or wanted.arguments is None or self._arguments == "ignore":
            return made.name == wanted.name
        given = {} if made.arguments is None else made.arguments
        if self._arguments == "subset" and isinstance(given, Mapping):
            given = {key: given[key] for key in given if key in wanted.arguments}
        return same_value(given, wanted.arguments)


def _calls(value: Any) -> list[_Call]:
    return [_call(each) for each in as_list(value)]


def _call(value: Any) -> _Call:
    if isinstance(value, str):
        return _Call(value.strip(), None)
    value = field_of(value, "function") or value
    name = field_of(value, "name")
    if not isinstance(name, str):
        raise InvalidInput("A tool call is a name, or a dict with `name` and `arguments`.")
    arguments = field_of(value, "arguments", "args", "input")
    return _Call(name, None if arguments is None else json_value(arguments or {}))


def _paired(fits: Sequence[Sequence[int]]) -> dict[int, int]:
    """For as many calls as possible, the expectation that each meets. `fits` lists who can."""
    pairs: dict[int, int] = {}

    def seat(place: int, tried: set[int]) -> bool:
        for at in sorted(fits[place], key=pairs.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in pairs or seat(pairs[at], tried):
                    pairs[at] = place
                    return True
        return False

    for place in range(len(fits)):
        seat(place, set())
    return pairs


def _in_order(fits: Sequence[Sequence[int]]) -> bool:
    reached = -1
    for places in fits:
        later = next((at for at in places if at > reached), None)
        if later is None:
            return False
        reached = later
    return True
