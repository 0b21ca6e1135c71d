"""Running SQL that users wrote.

Three guards overlap: the engine is sealed against files and settings; the text must parse as one
SELECT that calls nothing with an effect; and it runs in a read-only transaction.
"""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import duckdb
import orjson
import psutil
import pyarrow as pa
from duckdb import DuckDBPyConnection

from otel_evals.errors import InvalidInput, TooLarge, Unavailable
from otel_evals_collector.store import allocation_cap, result_types

Params = Sequence[Any] | Mapping[str, Any] | None

MAX_RUNNING = 4
TABLE_FUNCTIONS = frozenset(
    {
        "range",
        "generate_series",
        "unnest",
        "json_each",
        "json_tree",
        "histogram",
        "histogram_values",
        "pg_timezone_names",
        "pragma_table_info",
        "pragma_database_size",
        "pragma_version",
        "duckdb_columns",
        "duckdb_functions",
        "duckdb_keywords",
        "duckdb_schemas",
        "duckdb_tables",
        "duckdb_types",
        "duckdb_views",
    }
)
FUNCTIONS_WITH_EFFECTS = frozenset(
    {"nextval", "setval", "setseed", "write_log", "sleep_ms", "pg_sleep", "json_serialize_plan"}
)
# These build a value of any size within one step of a query, where no interrupt reaches them and
# DuckDB's memory limit does not count it.
INFLATING_FUNCTIONS = frozenset(
    {"repeat", "lpad", "rpad", "range", "generate_series", "list_resize", "array_resize"}
    | {"bitstring", "printf", "format", "replace", "regexp_replace"}
)


@dataclass(frozen=True)
class QueryLimits:
    rows: int = 1_000_000
    result_mb: int = 256
    seconds: float = 30
    memory_mb: int = 512

    @property
    def growth_bytes(self) -> int:
        """How much the process may grow while a query runs."""
        return (self.memory_mb + 2 * self.result_mb) << 20


class QueryRunner:
    def __init__(self) -> None:
        self.limits = QueryLimits()
        self._slots = threading.Semaphore(MAX_RUNNING)
        self._running: set[_Watch] = set()

    def run(self, con: DuckDBPyConnection, sql: str, params: Params) -> pa.Table:
        """The whole result, or an error. `con` is a cursor of the query's own."""
        limits = self.limits
        with self._watched(con, limits), ExitStack() as stack:
            if check(con, sql) & INFLATING_FUNCTIONS:
                stack.enter_context(allocation_cap.applied(limits.growth_bytes))
            con.execute("BEGIN TRANSACTION READ ONLY")
            query = con.sql(sql, params=params)
            reader = result_types.convertible(query).to_arrow_reader(2048)
            batches, rows, size = [], 0, 0
            for batch in reader:
                batches.append(batch)
                rows, size = rows + batch.num_rows, size + batch.nbytes
                if rows > limits.rows or size > limits.result_mb << 20:
                    raise TooLarge(
                        f"The result is over the limit of {limits.rows:,} rows or "
                        f"{limits.result_mb} MiB. Aggregate it, or page it with ORDER BY, LIMIT "
                        "and OFFSET."
                    )
            return result_types.plain(pa.Table.from_batches(batches, reader.schema), query)

    def cancel_all(self, reason: str = "the collector needs its memory") -> None:
        """Stop every running query and wait a moment for its memory: ingest comes first."""
        for watch in list(self._running):
            watch.cancel(f"The query was stopped because {reason}.")
        deadline = time.monotonic() + 2
        while self._running and time.monotonic() < deadline:
            time.sleep(0.01)

    @contextmanager
    def _watched(self, con: DuckDBPyConnection, limits: QueryLimits) -> Iterator[None]:
        if not self._slots.acquire(timeout=limits.seconds):
            raise Unavailable(f"{MAX_RUNNING} other queries are still running. Try again.")
        watch = _Watch(con, limits)
        self._running.add(watch)
        try:
            yield
        except (duckdb.FatalException, duckdb.ConnectionException) as error:
            raise Unavailable(f"The database is recovering: {error}") from error
        except (duckdb.Error, pa.ArrowException, OSError, MemoryError) as error:
            raise InvalidInput(watch.reason or str(error)) from error
        finally:
            watch.end()
            self._running.discard(watch)
            self._slots.release()


class _Watch:
    """Interrupts a query that runs too long, or takes memory that DuckDB does not count."""

    def __init__(self, con: DuckDBPyConnection, limits: QueryLimits) -> None:
        self.reason: str | None = None
        self._con = con
        self._ended = threading.Event()
        threading.Thread(target=self._run, args=(limits,), daemon=True).start()

    def cancel(self, reason: str) -> None:
        self.reason = self.reason or reason
        with suppress(duckdb.Error):
            self._con.interrupt()

    def end(self) -> None:
        self._ended.set()

    def _run(self, limits: QueryLimits) -> None:
        deadline = time.monotonic() + limits.seconds
        process = psutil.Process()
        ceiling = process.memory_info().rss + limits.growth_bytes
        while not self._ended.wait(0.05):
            if self.reason or time.monotonic() > deadline:
                self.cancel(f"The query was stopped at the time limit of {limits.seconds:g} s.")
            elif process.memory_info().rss > ceiling:
                self.cancel("The query was stopped because it takes too much memory.")


def check(con: DuckDBPyConnection, sql: str) -> set[str]:
    """Refuse anything but one SELECT without effects. Returns the scalar functions it calls."""
    [(text,)] = con.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()
    try:
        parsed = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InvalidInput("The query is nested too deeply.") from error
    if parsed["error"] and parsed["error_type"] != "not implemented":
        con.extract_statements(sql)  # raises with the place of the mistake marked
        raise InvalidInput(parsed["error_message"])
    if parsed["error"] or len(parsed["statements"]) != 1:
        hint = " A PIVOT must list its columns: ON name IN ('a', 'b')." * ("pivot" in sql.lower())
        raise InvalidInput(f"Queries are read-only: send exactly one SELECT.{hint}")
    called = set()
    pending: list[Any] = [parsed]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            is_table = node.get("type") == "TABLE_FUNCTION"
            call = node.pop("function") if is_table else node
            name = str(call.get("function_name", "")).lower()
            if name not in TABLE_FUNCTIONS if is_table else name in FUNCTIONS_WITH_EFFECTS:
                raise InvalidInput(f"Queries read the stored data only; {name}() is not allowed.")
            pending += node.values()
            if is_table:
                pending += call.values()
            else:
                called.add(name)
    return called
