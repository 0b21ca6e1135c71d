"""What a task needs of a dataset's rows, and reading a file's text cells as those types."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from otel_evals.datasets.values import decoded
from otel_evals.errors import InvalidInput
from otel_evals.suggestions import suggestion


class DataType(StrEnum):
    STRING = "string"
    INTEGER = "integer"
    FLOAT = "float"
    BOOLEAN = "boolean"
    LIST = "list"
    DICT = "dict"
    NULL = "null"


TYPES: dict[Any, DataType] = {
    str: DataType.STRING,
    int: DataType.INTEGER,
    float: DataType.FLOAT,
    bool: DataType.BOOLEAN,
    list: DataType.LIST,
    dict: DataType.DICT,
    type(None): DataType.NULL,
}


@dataclass
class ColumnSchema:
    """One key of a row. `nested_schema` describes a dict's keys, or each dict's in a list."""

    name: str
    types: Sequence[DataType]
    required: bool = True
    nested_schema: "Mapping[str, ColumnSchema] | DatasetSchema | None" = None
    description: str | None = None

    def __post_init__(self) -> None:
        given = [self.types] if isinstance(self.types, str) else self.types
        if not given or not set(given) <= set(DataType):
            raise InvalidInput(f"The types of {self.name!r} must be among: {', '.join(DataType)}.")
        self.types = [DataType(kind) for kind in given]

    def read(self, value: Any, path: str) -> Any:
        """The value as one of the types. Text is parsed where a string is not among them."""
        if type(value) is str and DataType.STRING not in self.types:
            value = self._parsed(value, path)
        kind = TYPES.get(type(value))
        if kind is DataType.INTEGER and kind not in self.types:
            kind = DataType.FLOAT
        elif kind is DataType.FLOAT and kind not in self.types and value.is_integer():
            kind, value = DataType.INTEGER, int(value)  # a DataFrame's integers beside a gap
        if kind not in self.types:
            raise InvalidInput(f"{path!r} must be {self._wanted}, not {value!r:.60}.")
        if not self.nested_schema or not isinstance(value, dict | list):
            return value
        nested = self.nested_schema
        columns = nested.columns if isinstance(nested, DatasetSchema) else nested
        if isinstance(value, dict):
            return _read(columns, value, f"{path}.")
        return [_read(columns, one, f"{path}[{place}].") for place, one in enumerate(value)]

    @property
    def _wanted(self) -> str:
        return " or ".join(self.types)

    def _parsed(self, text: str, path: str) -> Any:
        bare = text.strip()
        if not bare:
            return None if DataType.NULL in self.types else text
        if bare.lower() in ("true", "false"):  # spreadsheets write TRUE
            return bare.lower() == "true"
        if DataType.BOOLEAN in self.types and bare in "01" and DataType.INTEGER not in self.types:
            return bare == "1"
        with suppress(ValueError):
            return int(bare)
        try:
            return decoded(bare)
        except ValueError as error:
            raise InvalidInput(
                f"{path!r} must be {self._wanted}, and {text!r:.60} is not JSON: {error}."
            ) from None


@dataclass
class DatasetSchema:
    """The columns that a task reads. A row may have others too."""

    columns: Mapping[str, ColumnSchema] = field(default_factory=dict)
    description: str | None = None

    def read(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """The row with its text cells parsed as their columns ask. Raises `InvalidInput`."""
        return _read(self.columns, row, "")


def _read(columns: Mapping[str, ColumnSchema], row: Any, prefix: str) -> dict[str, Any]:
    if not isinstance(row, Mapping):
        raise InvalidInput(f"{prefix[:-1] or 'The row'!r} must be dict, not {row!r:.60}.")
    read = dict(row)
    for name, column in columns.items():
        if name not in row:
            if column.required:
                others = (key for key in row if key not in columns)
                raise InvalidInput(f"{prefix + name!r} is missing.{suggestion(name, others)}")
        elif column.required or not _is_blank(row[name], column):
            read[name] = column.read(row[name], prefix + name)
        else:
            del read[name]
    return read


def _is_blank(value: Any, column: ColumnSchema) -> bool:
    if DataType.NULL in column.types:
        return False
    return value is None or (value == "" and DataType.STRING not in column.types)
