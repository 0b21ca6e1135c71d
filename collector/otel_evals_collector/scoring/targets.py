"""Reading the spans, traces or sessions that a rule is to score."""

import re
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection

from otel_evals.errors import Unavailable
from otel_evals_collector.scoring import compute as pc
from otel_evals_collector.scoring.conditions import condition_of
from otel_evals_collector.scoring.config import Rule
from otel_evals_collector.scoring.jobs import TOO_LARGE, Row, Traits
from otel_evals_collector.scoring.ranges import Range
from otel_evals_collector.store import Store, cursors, traces
from otel_evals_collector.store.rows import registered

BATCH_BYTES = 24 << 20

# The columns of a chosen row. A score names its target by the ids, and `members` counts its traces.
_CHOSEN = "seq, first_seq, project, trace_id, span_id, session_id, members, hit"
_IDS = {
    "span": "coalesce(first_seq, seq), project, trace_id, span_id, session_id, 1",
    "trace": "first_seq, project, trace_id, NULL::VARCHAR, session_id, 1",
    "session": "0, project, NULL::VARCHAR, NULL::VARCHAR, session_id, trace_count",
}
# What a trace's sample takes from its spans, for each field that an evaluator may ask for.
_FROM_SPANS = {
    "documents": ["documents"],
    "messages": ["messages"],
    "tool_calls": [
        "tool_calls",
        "tool_input := if(kind = 'tool', input, NULL)",
        "tool_output := if(kind = 'tool', output, NULL)",
    ],
}
_FROM_TRACES = {"input", "output", "messages"}


@dataclass(frozen=True)
class Period:
    """A backfill's bounds on the start time, in microseconds."""

    since_us: int | None = None
    until_us: int | None = None


class Targets:
    """One rule's view of the store. Its methods block."""

    def __init__(self, store: Store, rule: Rule) -> None:
        """Raises InvalidInput if the rule's `where` is not a condition on its target."""
        self._store = store
        self._rule = rule
        self._view = f"{rule.target}s"
        self._matches = condition_of(store, rule)
        self._reads_traces = re.search("traces|sessions", self._view + self._matches, re.I)
        self._unfitting: dict[int, float] = {}  # by `seq`: since when memory has been short
        self._reading: set[DuckDBPyConnection] = set()
        with store.cursor() as con:
            views = {"spans", self._view} | ({"traces"} if rule.target == "session" else set())
            self._columns = {view: con.sql(f"FROM {view}").columns for view in views}

    def interrupt(self) -> None:
        for con in list(self._reading):
            with suppress(duckdb.Error):
                con.interrupt()

    def choose(
        self, within: Range, horizon: int, window: int, period: Period, scored_up_to: int
    ) -> tuple[pa.Table, int]:
        """Of the next `window` rows, those that match (`hit`) or may have a score to lose.

        Returns them in order, and the `seq` that the window reaches.
        """
        table = "spans" if self._rule.target == "span" else "traces"
        with self._cursor(horizon) as con:
            reached = horizon
            if not within.seqs:
                last, count = cursors.next_batch(con, table, within.done, window)
                reached = min(last, horizon) if count == window else horizon
            rows = con.sql(
                f"FROM (SELECT seq, {_IDS[self._rule.target]}, {self._matches}"
                f" {self._rows(within, reached, period)}) AS chosen({_CHOSEN})"
                f" SELECT *, first_seq <= {scored_up_to} AS changed"
                # A backfill takes no score away from a row that the rule no longer matches.
                f" WHERE hit {'' if within.backfill_id else 'OR changed'}"
            ).to_arrow_table()
        if within.seqs:
            rows = rows.filter(pc.is_in(rows["seq"], pa.array(within.seqs)))
        return rows.sort_by("seq"), reached

    def count(self, within: Range, horizon: int, period: Period) -> tuple[int, int | None]:
        """How many rows match, and the `seq` of the first."""
        if within.seqs:
            left = [seq for seq in within.seqs if seq > within.done]
            return len(left), min(left, default=None)
        rows = f"SELECT count(*), min(seq) {self._rows(within, horizon, period)}"
        with self._cursor() as con:
            try:
                [(count, first)] = con.execute(f"{rows} AND {self._matches}").fetchall()
            except (duckdb.DataError, duckdb.InvalidInputException):  # in a subquery of `where`
                [(count, first)] = con.execute(rows).fetchall()
        return count, first

    def scored(self, chosen: pa.Table, scorer: str, traits: Traits) -> pa.Array:
        """The `seq` of those rows that have sound scores from this very evaluator."""
        with self._cursor() as con:
            found = con.sql(
                f"SELECT target_seq FROM stored.scores WHERE target_seq {between(chosen)}"
                " AND rule = ? AND scorer = ? GROUP BY target_seq HAVING bool_and(status <>"
                " 'failed' AND evaluator_version = ? AND evaluator_options::VARCHAR = ?)",
                params=[self._rule.name, scorer, traits.version, traits.options],
            ).to_arrow_table()
        return found["target_seq"].combine_chunks()

    def fetch(self, chosen: pa.Table, fields: Collection[str] | None) -> tuple[list[Row], int]:
        """`seq` and the `fields` of the chosen rows that still exist, and their size in bytes.

        A size of BATCH_BYTES or more says that some rows may have been left for later.
        """
        try:
            return self._fetch(chosen, fields)
        except Unavailable as error:
            if "Out of Memory" not in str(error):
                raise
            if chosen.num_rows > 1:
                rows, size = self.fetch(chosen.slice(0, chosen.num_rows // 2), fields)
                return rows, max(size, BATCH_BYTES)
            # A user's query may hold the memory, but not past its time limit.
            seq, now = chosen["seq"][0].as_py(), time.monotonic()
            if now - self._unfitting.setdefault(seq, now) <= self._store.queries.limits.seconds:
                raise
            return [{"seq": seq, TOO_LARGE: True}], BATCH_BYTES

    def _fetch(self, chosen: pa.Table, fields: Collection[str] | None) -> tuple[list[Row], int]:
        rows: list[Row] = []
        size = 0
        with self._cursor() as con, registered(con, "chosen", chosen):
            # In small pieces, since making Python's objects holds up every other thread.
            for piece in con.sql(self._fetching(con, chosen, fields)).to_arrow_reader(128):
                rows += piece.to_pylist()
                if (size := size + piece.nbytes) >= BATCH_BYTES:
                    break
        return rows, size

    def _fetching(
        self, con: DuckDBPyConnection, chosen: pa.Table, fields: Collection[str] | None
    ) -> str:
        source, target = self._view, self._rule.target
        columns = [c for c in self._columns[source] if c == "seq" or fields is None or c in fields]
        wanted = f"seq {between(chosen)} AND seq IN (SELECT seq FROM chosen)"
        parts_within = f"seq {between(chosen, 'first_seq')}"
        if target == "session":  # so that only these sessions are summed up, and their text read
            theirs = "session_id IN (SELECT session_id FROM chosen)"
            [(first,)] = con.execute(f"SELECT min(seq) FROM traces WHERE {theirs}").fetchall()
            wanted += f" AND {theirs}"
            parts_within += f" AND seq >= {first or 0}"
        if part := self.part(fields):
            owner, key, members = (
                ("trace_id", "trace_id", "spans")
                if target == "trace"
                else ("project, session_id", "session_id", "traces")
            )
            columns.append("parts")
            source += (
                f" LEFT JOIN (SELECT {owner}, list(struct_pack({', '.join(part)})) AS parts"
                f" FROM {members} WHERE {parts_within} AND is_judge IS NOT TRUE"
                f" AND {key} IN (SELECT {key} FROM chosen) GROUP BY ALL) USING ({owner})"
            )
        return f"SELECT {', '.join(columns)} FROM {source} WHERE {wanted}"

    def part(self, fields: Collection[str] | None) -> list[str]:
        """The columns that a sample needs of a trace's spans, or of a session's traces."""
        began = "began := epoch_us(start_time)"
        if self._rule.target == "trace":
            if fields is None or "spans" in fields:
                return [began, *self._columns["spans"], *_FROM_SPANS["tool_calls"][1:]]
            if needed := [column for name in fields for column in _FROM_SPANS.get(name, ())]:
                return [began, "kind", "name", *needed]
        elif self._rule.target == "session":
            if fields is None or "traces" in fields:
                return [began, *self._columns["traces"]]
            if _FROM_TRACES.intersection(fields):
                return [began, "input", "output"]
        return []

    def _rows(self, within: Range, last: int, period: Period) -> str:
        span = f"seq > {within.done} AND seq <= {last}"
        terms = [span]
        if self._rule.target == "trace":
            terms.append(f"root_span_id IS {'' if within.rootless else 'NOT '}NULL")
        if self._rule.target == "session":
            terms.append(f"session_id IN (SELECT session_id FROM stored.traces WHERE {span})")
        if period.since_us is not None:
            # A session counts as long as it goes on.
            column = "end_time" if self._rule.target == "session" else "start_time"
            terms.append(f"{column} >= make_timestamptz({period.since_us})")
        if period.until_us is not None:
            terms.append(f"start_time < make_timestamptz({period.until_us})")
        return f"FROM {self._view} WHERE {' AND '.join(terms)}"

    @contextmanager
    def _cursor(self, settled_up_to: int | None = None) -> Iterator[DuckDBPyConnection]:
        if self._reads_traces and settled_up_to:
            self._store.settle()
        with self._store.cursor() as con:
            self._reading.add(con)
            try:
                if self._reads_traces and settled_up_to:
                    _require_traces(con, settled_up_to)
                yield con
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                raise Unavailable(f"Cannot read the {self._view}: {error}") from error
            finally:
                self._reading.discard(con)


def between(chosen: pa.Table, lowest: str = "seq") -> str:
    """Bounds that let DuckDB skip every other part of a table."""
    return f"BETWEEN {pc.min(chosen[lowest]).as_py()} AND {pc.max(chosen['seq']).as_py()}"


def _require_traces(con: DuckDBPyConnection, horizon: int) -> None:
    """With a full disk `traces` lags behind, and a range must not pass what is still to come."""
    settled = cursors.get(con, traces.CURSOR)
    if settled < horizon and settled < cursors.next_batch(con, "spans", settled, 1)[0] <= horizon:
        raise Unavailable("The traces cannot be brought up to date.")
