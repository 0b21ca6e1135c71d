"""Filling a parameter from its name alone.

Common names have a role: `response` means the output, `question` the input. Where a role could
mean two things, the parameter is not filled; and nothing expected ever stands in for the output.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from enum import Enum
from typing import Any

from otel_evals.evaluators.parameters import Parameter, Wants
from otel_evals.evaluators.sample import GROUPS, RecordedSample, Sample
from otel_evals.evaluators.text import (
    content_of,
    conversation_in,
    document_texts,
    field_of,
    parsed,
    record_of,
)

Getter = Callable[[Sample], Any]
MISSING: Any = object()


class Ambiguous(Exception):
    """Several values fit a parameter. The message names them."""


class Role(tuple[str, ...], Enum):
    """The names of each role, the least doubtful first."""

    OUTPUT = (
        *("output", "response", "rag_response", "actual_output", "actual", "completion"),
        *("prediction", "reply", "generated_text", "cumulative", "chunk", "answer", "text"),
    )
    INPUT = ("input", "prompt", "question", "query", "user_query", "user_input", "user_message")
    EXPECTED = (
        *("expected", "expected_output", "expected_answer", "expected_response"),
        *("reference", "reference_answer", "ground_truth"),
    )
    DOCUMENTS = ("documents", "retrieved_documents", "context", "contexts", "retrieved_contexts")
    MESSAGES = ("messages", "conversation", "transcript")
    TOOL_CALLS = ("tool_calls", "tools_called")
    DURATION = ("duration_ms", "latency_ms")
    COST = ("cost_usd", "cost")


ROLES = {name: role for role in Role for name in role.value}
# The column of a recorded sample that holds each role.
_COLUMNS = {role: role.value[0] for role in Role}
# Keys that hold the answer, the question or the reference only if no plainer key is there.
_WEAK_KEYS = ("text", "content", "result", "message")
_ANSWER_KEYS = tuple(name for name in Role.OUTPUT.value if name not in (*_WEAK_KEYS, "chunk"))
_SIDE_KEYS = frozenset(
    {*Role.DOCUMENTS.value, *Role.TOOL_CALLS.value, *Role.DURATION.value, *Role.COST.value}
    | {"expected_tool_calls", "expected_tools", "expected_documents", "relevant_documents"}
)
# On a recorded sample these are the `output` column as it stands, even if it holds JSON.
_VERBATIM = frozenset({"output", "text", "chunk", "cumulative"})
_WHOLE = frozenset({*GROUPS, "task_result", "spans"})


def default_getter(parameter: Parameter, others: Collection[str]) -> Getter:
    """How to fill `parameter`, given the names of the evaluator's other parameters."""
    name, role = parameter.name, ROLES.get(parameter.name)
    if name == "sample":
        return lambda sample: sample
    if name in _WHOLE:
        return lambda sample: sample.get(name, MISSING)
    if role is Role.OUTPUT:
        return _output_getter(parameter, others)
    if role is Role.INPUT:
        return lambda sample: _input(sample, parameter)
    if role is Role.EXPECTED:
        return lambda sample: _expected(sample, parameter)
    if role is Role.MESSAGES:
        return lambda sample: _messages(sample, name)
    if role is not None:
        return lambda sample: _by_role(sample, name, role)
    if not parameter.aliases:
        return lambda sample: named(sample, name, others)

    def by_any_name(sample: Sample) -> Any:
        found = (named(sample, each, ["output"]) for each in parameter.spellings)
        return next((value for value in found if value is not MISSING), MISSING)

    return by_any_name


def fields_for(name: str) -> frozenset[str] | None:
    """The fields that filling `name` may read, or None for all of them."""
    role = ROLES.get(name)
    if name == "sample":
        return None
    if role is Role.OUTPUT:
        return frozenset(
            {"output", "kind", "input"} if name in ("text", "answer") else {"output", "kind"}
        )
    if role is Role.INPUT or name == "inputs":
        return frozenset({"input", "kind"})
    if role in (Role.DURATION, Role.COST):
        return frozenset({_COLUMNS[role]})
    if name in ("outputs", "spans"):
        return frozenset({"output" if name == "outputs" else name})
    anywhere = {"input", "output", "attributes", "error"}
    return frozenset({*anywhere, _COLUMNS[role] if role else name})


def is_unrecorded(sample: Sample, name: str) -> bool:
    """Whether `name` is a column of this kind of sample, which this one has no value in."""
    role = ROLES.get(name)
    if not isinstance(sample, RecordedSample) or role is Role.EXPECTED:
        return False
    return role is not None or name in sample.fields


def turn_of(trace: Sample) -> tuple[Any, Any]:
    """What the user said in a trace, and what the answer was. Either may be None."""
    said = _input(trace, Parameter("question")), _recorded_output(trace, Parameter("response"))
    question, answer = (None if value is MISSING else value for value in said)
    return question, answer


def named(sample: Sample, name: str, others: Collection[str]) -> Any:
    """The key `name` of any group, or the field of that name."""
    bare = name.removeprefix("expected_")
    if bare != name:
        for key in (name, bare):
            if key in sample["expected_outputs"]:
                return sample["expected_outputs"][key]
    elif isinstance(sample, RecordedSample) and name in sample.fields:
        return _filled(sample, name)
    for group in GROUPS:
        if name in sample[group] and (group != "expected_outputs" or _reads_output(sample, others)):
            return sample[group][name]
    return _filled(sample, name)


def _filled(sample: Sample, field: str) -> Any:
    value = sample.get(field)
    return MISSING if value is None else value


def _reads_output(sample: Sample, names: Collection[str]) -> bool:
    return any(
        ROLES.get(name) is Role.OUTPUT or name == "outputs" or name in sample["outputs"]
        for name in names
    )


def _output_getter(parameter: Parameter, others: Collection[str]) -> Getter:
    name, order = parameter.name, Role.OUTPUT.value
    # In `(output, answer)` or `(text, summary)`, the doubtful name means something else.
    rivals = [
        other
        for other in others
        if other not in order[order.index(name) :] and ROLES.get(other) in (None, Role.OUTPUT)
    ]
    may_yield = name in ("answer", "text") and bool(rivals)
    verbatim = name in _VERBATIM and parameter.wants is not Wants.RECORD

    def get(sample: Sample) -> Any:
        if may_yield and _reads_output(sample, rivals):
            return _beside_the_output(sample, name)
        if name == "chunk" and name in sample.fields:
            return sample.fields[name]
        output = sample.fields.get("output")
        if type(sample) is not RecordedSample:
            return output if type(output) is str else _returned(sample, parameter)
        if output is None:
            return MISSING
        return output if verbatim else _recorded_output(sample, parameter)

    return get


def _beside_the_output(sample: Sample, name: str) -> Any:
    homes = [group for group in GROUPS if name in sample[group]]
    if len(homes) > 1:
        raise Ambiguous(" or ".join(f"{group}.{name}" for group in homes))
    return sample[homes[0]][name] if homes else MISSING


def _returned(sample: Sample, parameter: Parameter) -> Any:
    output = sample.fields.get("output")
    record = record_of(output)
    if record is None:
        return output
    if parameter.wants is Wants.COMPARED and (keys := _compared_keys(sample)):
        return {key: record[key] for key in keys}
    if parameter.name in record:
        return record[parameter.name]
    if parameter.wants in (Wants.RECORD, Wants.WHOLE):
        return record
    if parameter.wants is Wants.ANYTHING and record is not output and parameter.name == "output":
        return output
    key = _main_key(record, _ANSWER_KEYS, "outputs")
    if key is None and len(shared := record.keys() & sample["expected_outputs"].keys()) == 1:
        key = next(iter(shared - _SIDE_KEYS), None)
    if key is not None:
        return record[key]
    return MISSING if parameter.wants is Wants.TEXT else output


def _compared_keys(sample: Sample) -> Collection[str]:
    keys = sample["expected_outputs"].keys() - _SIDE_KEYS
    returned = record_of(sample.fields.get("output")) or {}
    return keys if keys <= returned.keys() else ()


def _recorded_output(sample: Sample, parameter: Parameter) -> Any:
    output = _filled(sample, "output")
    if parameter.wants is Wants.RECORD:
        return parsed(output)
    if output is MISSING or sample.fields.get("kind") == "llm":
        return output
    record = sample["outputs"]
    key = parameter.name if parameter.name in record else _main_key(record, _ANSWER_KEYS, "outputs")
    return output if key is None else record[key]


def _input(sample: Sample, parameter: Parameter) -> Any:
    if sample.fields.get("kind") == "llm":
        return _filled(sample, "input")
    inputs = sample["inputs"]
    key = parameter.name if parameter.name in inputs else None
    if key is None and parameter.wants is Wants.RECORD:
        return inputs
    if key is None:
        key = _main_key(inputs, Role.INPUT.value, "inputs")
    if key is None:
        key = _only(inputs, Role.MESSAGES.value, "inputs")
    if key is None:
        # All of the input is never the wrong input.
        return inputs or MISSING
    value = inputs[key]
    if parameter.name != "input" and parameter.name != key:
        messages = conversation_in(value) or ()
        if asked := [message for message in messages if field_of(message, "role") == "user"]:
            return content_of(asked[-1])
    return value


def _expected(sample: Sample, parameter: Parameter) -> Any:
    expected = sample["expected_outputs"]
    if parameter.wants is Wants.COMPARED and (keys := _compared_keys(sample)):
        return {key: expected[key] for key in keys}
    if parameter.name in expected:
        return expected[parameter.name]
    if expected and parameter.wants is Wants.RECORD:
        return expected
    bare = parameter.name.removeprefix("expected_")
    key = bare if bare in expected else _only(expected, Role.EXPECTED.value, "expected_outputs")
    if key is None:
        key = _main_key(expected, _ANSWER_KEYS, "expected_outputs")
    if key is not None:
        return expected[key]
    if len(expected.keys() - _SIDE_KEYS) > 1:
        return MISSING if parameter.wants is Wants.TEXT else expected
    return _in_groups(sample, parameter.name, Role.EXPECTED, ("extras", "metadata", "inputs"))


def _messages(sample: Sample, name: str) -> Any:
    if sample.fields.get("messages") is not None:
        return sample["messages"]
    found = _in_groups(sample, name, Role.MESSAGES, ("inputs", "extras", "outputs"))
    if found is MISSING:
        found = _input(sample, Parameter("input"))
        if found is not MISSING and not conversation_in(found):
            return [{"role": "user", "content": found}]
    return conversation_in(found) or found


def _by_role(sample: Sample, name: str, role: Role) -> Any:
    column = _COLUMNS[role]
    if role in (Role.DURATION, Role.COST):
        found = _filled(sample, column)
        return _in_groups(sample, name, role, ("outputs",)) if found is MISSING else found
    # What the run really retrieved or called comes before what the dataset holds.
    found = MISSING if column in sample.fields else _in_groups(sample, name, role, ("outputs",))
    if found is MISSING:
        found = _filled(sample, column)
        if found is not MISSING and role is Role.DOCUMENTS and name != "documents":
            texts = document_texts(found)
            return "\n\n".join(texts) if name == "context" else texts
    if found is MISSING:
        found = _in_groups(sample, name, role, ("outputs", "inputs", "extras", "metadata"))
    # That no tool was called is a fact, where calls would have been seen.
    if found is MISSING and role is Role.TOOL_CALLS and sample.fields.keys() & {column, "spans"}:
        return []
    return found


def _in_groups(sample: Sample, name: str, role: Role, groups: Sequence[str]) -> Any:
    for group in groups:
        key = name if name in sample[group] else _only(sample[group], role.value, group)
        if key is not None:
            return sample[group][key]
    return MISSING


def _main_key(record: Mapping[str, Any], usual: Sequence[str], group: str) -> str | None:
    key = _only(record, usual, group) or _only(record, _WEAK_KEYS, group)
    if key is None and len(rest := record.keys() - _SIDE_KEYS) == 1:
        return rest.pop()
    return key


def _only(record: Mapping[str, Any], names: Sequence[str], group: str) -> str | None:
    found = [name for name in names if name in record]
    if len(found) > 1:
        raise Ambiguous(" or ".join(f"{group}.{name}" for name in found))
    return found[0] if found else None


def wrapped_answer(value: Any, keep: Collection[str] = ()) -> Any:
    """The `x` of `{"answer": x, ...}`, unless it has a key to `keep`; any other value as it is."""
    if not isinstance(value, Mapping) or any(key in keep for key in value):
        return value
    keys = [key for key in value if key in _ANSWER_KEYS]
    if not keys and len(value) == 1:
        keys = [key for key in value if key in _WEAK_KEYS]
    return value[keys[0]] if len(keys) == 1 else value
