"""A dataset's items, and how a recorded span becomes one."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from otel_evals.datasets.values import decoded, encoded
from otel_evals.datasets.wire import PARTS, SOURCES
from otel_evals.errors import InvalidInput
from otel_evals.suggestions import suggestion

# An item as it is sent: the values of `wire.ITEM_COLUMNS`, with JSON for the four parts.
Row = tuple[Any, ...]

SPAN_COLUMNS = "trace_id, span_id, name, model, input, output, messages, documents"


class NewDatasetItem(BaseModel):
    """A test case. With no `id` it gets a new one.

    NewDatasetItem(inputs={"question": "2 + 2?"}, expected_outputs={"answer": "4"})
    """

    model_config = ConfigDict(extra="forbid")

    inputs: dict[str, Any]
    expected_outputs: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    extras: dict[str, Any] | None = None
    id: str | None = None
    source_name: str | None = None
    source_id: str | None = None
    source_trace_id: str | None = None
    source_span_id: str | None = None

    @field_validator("id", "source_id", mode="before")
    @classmethod
    def _as_text(cls, value: Any) -> str | None:
        return None if value is None else str(value)

    def row(self) -> Row:
        parts = (encoded(getattr(self, part) or {}) for part in PARTS)
        return (self.id, *parts, *(getattr(self, source) for source in SOURCES))


@dataclass(slots=True)
class DatasetItem:
    """A stored test case."""

    id: str
    inputs: dict[str, Any]
    expected_outputs: dict[str, Any]
    metadata: dict[str, Any]
    extras: dict[str, Any]
    source_name: str | None = None
    source_id: str | None = None
    source_trace_id: str | None = None
    source_span_id: str | None = None


def new_item(item: Any) -> NewDatasetItem:
    """An item from a dict of its fields."""
    try:
        return NewDatasetItem.model_validate(item)
    except ValidationError as error:
        faults = error.errors()
        fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
        name = ".".join(map(str, fault["loc"]))
        if fault["type"] == "extra_forbidden":
            advice = suggestion(name, NewDatasetItem.model_fields)
            raise InvalidInput(f"An item has no field {name!r}.{advice}") from error
        raise InvalidInput(f"{name or 'The item'} is not valid: {fault['msg']}.") from error


def item_of_span(
    span: Mapping[str, Any], mapping: Mapping[str, Mapping[str, str]] | None = None
) -> NewDatasetItem:
    """The item that replays a row of `spans`, and expects the output that was recorded.

    A `mapping` such as `{"inputs": {"question": "input"}}` names the span's column or attribute
    behind each key instead.
    """
    parts = _mapped(span, mapping) if mapping else _recorded(span)
    return NewDatasetItem(
        **parts,
        id=f"{span['trace_id']}-{span['span_id']}",
        source_name="spans",
        source_id=span["span_id"],
        source_trace_id=span["trace_id"],
        source_span_id=span["span_id"],
    )


def _recorded(span: Mapping[str, Any]) -> dict[str, Any]:
    if span["input"] is None:
        raise InvalidInput(f"Span {span['span_id']} ({span['name']}) has no input to replay.")
    inputs = {"input": span["input"]}
    with suppress(ValueError):
        # An observed call records its arguments by name. A model's prompt is just text.
        if not span["messages"] and isinstance(arguments := decoded(span["input"]), dict):
            inputs = arguments
    return {
        "inputs": inputs,
        "expected_outputs": {} if span["output"] is None else {"output": span["output"]},
        "metadata": {key: span[key] for key in ("name", "model") if span[key]},
        "extras": {key: decoded(span[key]) for key in ("messages", "documents") if span[key]},
    }


def _mapped(span: Mapping[str, Any], mapping: Mapping[str, Mapping[str, str]]) -> dict[str, Any]:
    if "inputs" not in mapping or mapping.keys() - set(PARTS):
        raise InvalidInput(f"A mapping needs `inputs`, and may have {', '.join(PARTS[1:])}.")
    fields = decoded(span["attributes"] or "{}") | dict(span)
    for key in ("messages", "documents", "tool_calls", "tags"):
        fields[key] = fields[key] and decoded(fields[key])
    for source in (source for keys in mapping.values() for source in keys.values()):
        if source not in fields:
            raise InvalidInput(
                f"Span {span['span_id']} has no column or attribute {source!r}."
                + suggestion(source, fields)
            )
    return {
        part: {key: fields[source] for key, source in keys.items()}
        for part, keys in mapping.items()
    }
