"""The rows that a URL asks for, as SQL."""

import math
import re
from datetime import datetime
from typing import Any

from otel_evals import units
from otel_evals.errors import InvalidInput
from otel_evals_collector.web import search
from otel_evals_collector.web.visit import PAGE_SIZE, Row, Visit

ORIGINS = {
    "app": "experiment_id IS NULL AND NOT is_judge",
    "experiments": "experiment_id IS NOT NULL AND NOT is_judge",
    "judges": "is_judge",
    "all": "true",
}
TRACE_FILTERS = (
    *("q", "within", "status", "model", "score", "verdict", "origin"),
    *("where", "name", "session", "user"),
)
_STATUSES = {
    "ok": "status = 'ok'",
    "error": "status = 'error'",
    "stopped": "stop_reason IS NOT NULL",
}
_VERDICTS = {"passed": "passed", "failed": "NOT passed", "error": "status = 'failed'"}
_COMPARISON = re.compile(r"(<=|>=|<|>|=)\s*(\S+)")
_SEARCHED = ("name", "input", "output", "error", "session_id", "user_id", "tags::VARCHAR")
_SEARCHED_IN_SPANS = (
    *_SEARCHED,
    *("packed_messages", "packed_attributes"),
    *(f"{column}::VARCHAR" for column in ("tool_calls", "documents", "events")),
)


class Selection:
    """Conditions on a relation. `in_range` starts them with its `project` and `start_time`."""

    def __init__(self, visit: Visit, in_range: bool = True) -> None:
        self.visit = visit
        self.params: dict[str, Any] = {}
        self._conditions = ["true"]
        self.since, self.until = self._moment("since"), self._moment("until")
        if not in_range:
            return
        self.equal("project")
        if self.since:
            self.add(f"start_time >= {self.bind(self.since)}")
        if self.until:
            self.add(f"start_time < {self.bind(self.until)}")

    def __str__(self) -> str:
        return " AND ".join(f"({condition})" for condition in self._conditions)

    def add(self, condition: str) -> None:
        self._conditions.append(condition)

    def bind(self, value: object) -> str:
        """The placeholder that stands for `value`."""
        name = f"p{len(self.params)}"
        self.params[name] = value
        return f"${name}"

    def equal(self, parameter: str, column: str | None = None) -> None:
        if value := self.visit.get(parameter):
            self.add(f"{column or parameter} = {self.bind(value)}")

    def one_of(self, parameter: str, conditions: dict[str, str], default: str = "") -> None:
        if choice := self.visit.get(parameter, default):
            if choice not in conditions:
                raise InvalidInput(f"`{parameter}` is one of {', '.join(conditions)}.")
            self.add(conditions[choice])

    def search(self, *columns: str, among: str = "{}") -> None:
        """Keep the rows where one of `columns` holds the text asked for.

        `among` is SQL around that test, for columns of another relation.
        """
        if text := self.visit.get("q").strip():
            self.add(among.format(search.condition(text, columns, self.bind)))

    def rows(self, sql: str) -> list[Row]:
        """Run SQL that holds these conditions, under the guards for users' queries."""
        rows: list[Row] = self.visit.store.query(sql, self.params or None).to_pylist()
        return rows

    def newest(self, relation: str, key: str, columns: str) -> tuple[list[Row], str | None]:
        """One page of `relation`, newest first, and the URL of the next.

        A page begins after a row, not at an offset, so that new rows do not shift it.
        """
        if before := self.visit.get("before"):
            time, _, tie = before.partition("_")
            moment = self.bind(units.moment(time))
            self.add(f"start_time <= {moment}")
            self.add(f"start_time < {moment} OR {key} < {self.bind(tie)}")
        rows = self.rows(
            f"SELECT {key}, start_time, {columns} FROM {relation} WHERE {self}"
            f" ORDER BY start_time DESC, {key} DESC LIMIT {PAGE_SIZE + 1}"
        )
        if len(rows) <= PAGE_SIZE:
            return rows, None
        return rows[:PAGE_SIZE], self.visit.here(before=place_of(rows[PAGE_SIZE - 1], key))

    def _moment(self, parameter: str) -> datetime | None:
        return units.moment(text) if (text := self.visit.get(parameter)) else None


def place_of(row: Row, key: str) -> str:
    """The value of `before` for the page that follows `row`."""
    return f"{row['start_time']:%Y-%m-%dT%H:%M:%S.%f}_{row[key]}"


def of_traces(visit: Visit) -> Selection:
    """Every filter of the list of traces."""
    selection = Selection(visit)
    selection.one_of("origin", ORIGINS, "app")
    selection.one_of("status", _STATUSES)
    selection.equal("name")
    selection.equal("session", "session_id")
    selection.equal("user", "user_id")
    if (within := visit.get("within")) == "spans":
        # No span starts before its trace, so a time range also spares the older spans' texts.
        recent = f"start_time >= '{selection.since}'" if selection.since else "true"
        spans = f"trace_id IN (SELECT trace_id FROM stored.spans WHERE {recent} AND ({{}}))"
        selection.search(*_SEARCHED_IN_SPANS, among=spans)
    elif within:
        raise InvalidInput("`within` is `spans`, or left out.")
    else:
        selection.search(*_SEARCHED)
    if model := visit.get("model"):
        selection.add(
            f"trace_id IN (SELECT trace_id FROM spans WHERE model = {selection.bind(model)})"
        )
    if visit.get("score") or visit.get("verdict"):
        named = f"name = {selection.bind(visit.get('score'))}" if visit.get("score") else "true"
        verdict = _verdict(selection, visit.get("verdict").strip())
        selection.add(f"trace_id IN (SELECT trace_id FROM scores WHERE {named} AND {verdict})")
    if where := visit.get("where"):
        visit.require_own_sql()
        # Tried alone first, so that a mistake is shown in the user's own words, and a condition
        # with unbalanced brackets cannot undo the others.
        visit.store.query(f"FROM traces WHERE {where}\nLIMIT 0")
        selection.add(f"{where}\n")
    return selection


def _verdict(selection: Selection, text: str) -> str:
    if not text or text in _VERDICTS:
        return _VERDICTS.get(text, "true")
    if not (comparison := _COMPARISON.fullmatch(text)):
        return f"label = {selection.bind(text)}"
    try:
        bound = float(comparison[2])
    except ValueError:
        bound = math.nan
    if not math.isfinite(bound):
        raise InvalidInput(f"{text!r} compares a score with no number. Try `< 0.5`.")
    return f"value {comparison[1]} {selection.bind(bound)}"
