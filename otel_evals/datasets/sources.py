"""Items from objects, DataFrames, queries and recorded spans."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any

from otel_evals import units
from otel_evals.datasets.columns import Columns, Layout, table_rows
from otel_evals.datasets.export import record
from otel_evals.datasets.items import SPAN_COLUMNS, DatasetItem, Row, item_of_span, new_item
from otel_evals.errors import InvalidInput, NotFound

if TYPE_CHECKING:
    import pandas

    from otel_evals.query import Params

_FRAME_SLICE = 20_000


def item_rows(items: Iterable[Any]) -> Iterator[tuple[str, Row]]:
    if isinstance(items, Mapping | str) or hasattr(items, "inputs"):
        raise InvalidInput("Pass a list of items, also for a single one.")
    for number, item in enumerate(items, start=1):
        place = f"Item {number}"
        try:
            yield place, new_item(record(item) if isinstance(item, DatasetItem) else item).row()
        except InvalidInput as error:
            raise InvalidInput(f"{place}: {error}") from error


def frame_rows(frame: "pandas.DataFrame", columns: Columns) -> Iterator[tuple[str, Row]]:
    def cells() -> Iterator[Sequence[Any]]:
        for start in range(0, len(frame), _FRAME_SLICE):
            # As objects, each column keeps its own type: integers beside floats stay integers.
            some = frame.iloc[start : start + _FRAME_SLICE].astype(object)
            yield from some.where(some.notna(), None).to_numpy().tolist()

    layout = Layout(columns, [*map(str, frame.columns)])
    return table_rows(layout, enumerate(cells()), "DataFrame row")


def query_rows(query: str, params: "Params | None", columns: Columns) -> Iterator[tuple[str, Row]]:
    from otel_evals.query import sql

    result = sql(query, params)
    links = {f"source_{name}": name for name in ("trace_id", "span_id") if name in result.columns}
    columns = replace(columns, labels=columns.labels | links)
    layout = Layout(columns, result.columns)
    return table_rows(layout, enumerate(result.rows, start=1), "Result row")


def span_rows(
    spans: Iterable[Any] | None,
    mapping: Mapping[str, Mapping[str, str]] | None,
    start_time: datetime | str | None,
    end_time: datetime | str | None,
    where: str | None,
    params: "Params | None",
) -> Iterator[tuple[str, Row]]:
    from otel_evals.query import sql

    if (spans is None) == (where is None):
        raise InvalidInput("Choose the spans either with `spans` or with `where`.")
    conditions = [f"({where}\n)"] if where else []
    wanted = [_reference(span) for span in ([spans] if isinstance(spans, str) else spans or ())]
    if spans is not None:
        conditions.append(
            "(span_id IN (SELECT unnest($ids::VARCHAR[])) OR trace_id IN (SELECT unnest($ids)))"
        )
        params = {"ids": [span_id or trace_id for trace_id, span_id in wanted]}
    for moment, comparison in ((start_time, ">="), (end_time, "<=")):
        if moment:
            when = units.moment(moment) if isinstance(moment, str) else moment.astimezone()
            conditions.append(f"start_time {comparison} '{when.isoformat()}'")
    found = sql(
        f"SELECT {'*' if mapping else f'{SPAN_COLUMNS}, parent_span_id'} FROM spans"
        f" WHERE {' AND '.join(conditions)} ORDER BY start_time",
        params,
    ).dicts()
    for span in found if spans is None else _referred_to(wanted, found):
        yield f"Span {span['span_id']}", item_of_span(span, mapping).row()


def _reference(span: Any) -> tuple[str | None, str | None]:
    """A trace id and a span id, of which one may be missing."""
    if isinstance(span, str):
        return (span, None) if len(span) == 32 else (None, span)
    if isinstance(span, Mapping):
        return span.get("trace_id"), span.get("span_id")
    if isinstance(span, Sequence) and len(span) == 2:
        return span[0], span[1]
    if hasattr(span, "span_id"):
        return span.trace_id, span.span_id
    raise InvalidInput(f"{span!r} is not a span id, a trace id, or a dict of the two.")


def _referred_to(
    wanted: list[tuple[str | None, str | None]], found: list[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    by_reference: dict[tuple[str | None, str | None], dict[str, Any]] = {}
    for span in found:
        by_reference[span["trace_id"], span["span_id"]] = by_reference[None, span["span_id"]] = span
        if span["parent_span_id"] is None:
            by_reference[span["trace_id"], None] = span
    for trace_id, span_id in dict.fromkeys(wanted):
        if (trace_id, span_id) not in by_reference:
            what = f"span {span_id}" if span_id else f"root span of trace {trace_id}"
            raise NotFound(f"There is no {what}.")
        yield by_reference[trace_id, span_id]
