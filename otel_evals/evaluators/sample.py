"""A sample: the one thing that an evaluator is given, wherever it runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import orjson

from otel_evals import attributes
from otel_evals.evaluators.task_result import TaskResult
from otel_evals.evaluators.text import as_list, as_text, field_of, parsed, record_of

GROUPS = ("outputs", "inputs", "extras", "metadata", "expected_outputs")
_JSON_COLUMNS = frozenset(
    {"messages", "tool_calls", "documents", "tags", "attributes", "events", "resource"}
)


class Sample(Mapping[str, Any]):
    """A dataset item with its task's result, a span, a trace, a session, or a stream's text.

    Every sample has the dicts `inputs`, `outputs`, `expected_outputs`, `metadata` and `extras`.
    Read a field as `sample["inputs"]` or `sample.inputs`. A mapping's lambdas are given this.
    """

    __slots__ = ("_made", "fields")
    # Fields that are worked out on first use, unless they were given.
    _derived: ClassVar[Mapping[str, Callable[[Any], Any]]] = {}

    def __init__(self, fields: Mapping[str, Any]) -> None:
        self.fields = fields
        self._made: dict[str, Any] = {}

    @staticmethod
    def of_item(inputs: Mapping[str, Any], output: Any, **known: Any) -> "Sample":
        """A dataset item and what its task returned.

        `known` may hold expected_outputs, metadata, extras, error, duration_ms, cost_usd,
        task_result and spans (dicts with the columns of the `spans` table).
        """
        known["inputs"], known["output"] = inputs, output
        return ItemSample(known)

    @staticmethod
    def of_task_result(result: TaskResult) -> "Sample":
        return Sample.of_item(result.dataset_row, result.output, task_result=result)

    @staticmethod
    def of_row(row: Mapping[str, Any]) -> "Sample":
        """A row of `spans` or `traces`, with JSON columns as text or already parsed.

        A trace's row may also hold documents, tool_calls, messages and spans.
        """
        return RecordedSample(row)

    @staticmethod
    def of_session(row: Mapping[str, Any], traces: Sequence[Mapping[str, Any]]) -> "Sample":
        """A row of `sessions`, and the input and output of each of its traces in order of time."""
        from otel_evals.evaluators.defaults import turn_of

        turns = [turn_of(RecordedSample(trace)) for trace in traces]
        messages = [
            {"role": role, "content": as_text(content)}
            for turn in turns
            for role, content in zip(("user", "assistant"), turn, strict=True)
            if content is not None
        ]

        def said_by(role: str) -> str | None:
            return "\n\n".join(m["content"] for m in messages if m["role"] == role) or None

        said = {"input": said_by("user"), "output": said_by("assistant")}
        return RecordedSample({**said, "messages": messages, "traces": traces, **row})

    @staticmethod
    def of_stream(text: str, chunk: str | None = None, input: str | None = None) -> "Sample":
        """A stream's text so far, its newest chunk, and the prompt if it is known."""
        newest = text if chunk is None else chunk
        return RecordedSample({"kind": "llm", "input": input, "output": text, "chunk": newest})

    def __getitem__(self, name: str) -> Any:
        if name in self._made:
            return self._made[name]
        value = self.fields.get(name)
        if value is None and name in self._derived:
            value = self._made[name] = self._derived[name](self)
        elif value is None and name not in self.fields:
            raise KeyError(name)
        elif name in _JSON_COLUMNS and isinstance(value, str):
            value = self._made[name] = orjson.loads(value)
        return value

    def __contains__(self, name: object) -> bool:
        return name in self.fields or name in self._derived

    def __getattr__(self, name: str) -> Any:
        if name in Sample.__slots__ or name not in self:
            raise AttributeError(f"The sample has no {name!r}.")
        return self[name]

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self.fields, *self._derived]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"Sample({self.fields!r})"

    def contents(self) -> str:
        """The names that hold something, for a message."""
        groups = [
            f"{group} ({', '.join(map(repr, list(self[group])[:30]))})"
            for group in GROUPS
            if self[group]
        ]
        others = [name for name, value in self.fields.items() if value is not None]
        return ", ".join([*groups, *(name for name in others if name not in GROUPS)]) or "nothing"


def _nothing(sample: Sample) -> dict[str, Any]:
    return {}


def _named(value: Any, name: str) -> Mapping[str, Any]:
    record = record_of(value)
    if record is not None:
        return record
    return {} if value is None else {name: value}


def _task_result(sample: Sample) -> TaskResult:
    row = {
        **sample["metadata"],
        **sample["extras"],
        **sample["expected_outputs"],
        **sample["inputs"],
    }
    row.setdefault("input", sample.fields.get("input") or dict(sample["inputs"]))
    return TaskResult(row, sample.get("output"), dict(sample["metadata"]), sample.get("error"))


def _gathered(column: str) -> Callable[[Sample], list[Any] | None]:
    def gather(sample: Sample) -> list[Any] | None:
        spans = sample.fields.get("spans") or ()
        return [item for span in spans for item in as_list(field_of(span, column))] or None

    return gather


def _summed(column: str) -> Callable[[Sample], float | None]:
    def add(sample: Sample) -> float | None:
        values = [span.get(column) for span in sample.fields.get("spans") or ()]
        known = [value for value in values if value is not None]
        return sum(known) if known else None

    return add


def _span_metadata(sample: Sample) -> Mapping[str, Any]:
    return record_of(parsed((sample.get("attributes") or {}).get(attributes.METADATA))) or {}


class ItemSample(Sample):
    __slots__ = ()
    _derived = {
        **dict.fromkeys(GROUPS, _nothing),
        "outputs": lambda sample: _named(sample["output"], "output"),
        "task_result": _task_result,
        "documents": _gathered("documents"),
        "tool_calls": _gathered("tool_calls"),
        **{column: _summed(column) for column in ("cost_usd", "input_tokens", "output_tokens")},
    }


class RecordedSample(Sample):
    """Its `input` and `output` are text, which for an observed call may be JSON."""

    __slots__ = ()
    _derived = {
        **dict.fromkeys(GROUPS, _nothing),
        "inputs": lambda sample: _named(parsed(sample.fields.get("input")), "input"),
        "outputs": lambda sample: _named(parsed(sample.fields.get("output")), "output"),
        "metadata": _span_metadata,
        "task_result": _task_result,
    }
