"""Giving a query's columns the types and names that users expect of them in Arrow."""

import itertools
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa
from duckdb import DuckDBPyRelation

# Arrow has no such types: it would show DuckDB's inner bytes, or drop a sign or a time zone.
_AS_TEXT = ("bit", "bignum", "uhugeint", "time with time zone", "union")
_CONVERSIONS = dict.fromkeys(_AS_TEXT, "{}::VARCHAR") | {
    "variant": "{}::JSON",
    "interval": "epoch_us({})",
}


def convertible(query: DuckDBPyRelation) -> DuckDBPyRelation:
    """The query, with only columns that reach Arrow unharmed. Give its result to `plain`."""
    if not any(kind.id in _CONVERSIONS for kind in query.types):
        return query
    columns = (
        _CONVERSIONS.get(kind.id, "{}").format(f"#{place}")
        for place, kind in enumerate(query.types, 1)
    )
    return query.select(", ".join(columns))


def plain(table: pa.Table, query: DuckDBPyRelation) -> pa.Table:
    columns = table.columns
    for place, kind in enumerate(query.types):
        if kind.id == "interval":
            columns[place] = columns[place].cast(pa.duration("us"))
        elif pa.types.is_decimal(columns[place].type) and columns[place].type.scale == 0:
            with suppress(pa.ArrowInvalid):  # a sum of integers, which seldom needs its 128 bits
                columns[place] = columns[place].cast(pa.int64())
    return pa.table(columns, _distinct(query.columns))


def _distinct(names: list[str]) -> list[str]:
    """A repeated name gets a number, so that no column hides another in a dict or a file."""
    taken, distinct = set(names), []
    numbers: dict[str, Iterator[int]] = {}
    for name in names:
        if name in numbers:
            name = next(free for n in numbers[name] if (free := f"{name}_{n}") not in taken)
            taken.add(name)
        else:
            numbers[name] = itertools.count(1)
        distinct.append(name)
    return distinct
