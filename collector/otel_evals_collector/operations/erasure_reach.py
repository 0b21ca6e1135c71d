"""Which rows an erasure reaches, in the database and in the archive alike.

The conditions read the table `erased`: the `kind` and `id` of each thing that goes.
"""

from collections.abc import Mapping, Sequence

import pyarrow as pa
from duckdb import DuckDBPyConnection

from otel_evals_collector.dialects.reading import DIALECTS
from otel_evals_collector.store.rows import registered

Ids = Mapping[str, set[str]]


def _among(value: str, kind: str) -> str:
    return f"({value}) IN (SELECT id FROM erased WHERE kind = '{kind}')"


def _logged(field: str) -> str:
    """A log has no column for its user or session, so they are read from its attributes."""
    keys = (key for dialect in DIALECTS for key in dialect.fields.get(field, ()))
    paths = [f'$."{key}"' for key in keys if isinstance(key, str)]
    return f"list_any_value(json_extract_string(attributes, {paths}))"


_TRACE = _among("trace_id", "trace")
_LOG_SESSION = _logged("session_id")
_USERS_LOG = _among(_logged("user_id"), "user")
_ITEM = _among("source_trace_id", "trace")
_RESULT = f"""{_TRACE} OR (experiment_id, item_id) IN (
    SELECT (experiment_id, item_id)
    FROM stored.dataset_items JOIN stored.experiments USING (dataset_id) WHERE {_ITEM})"""


def _traceless(session: str, response: str) -> str:
    return f"trace_id IS NULL AND ({_among(session, 'session')} OR {_among(response, 'response')})"


# Last come those by which a second try would find the rest.
ARCHIVED_ROWS = {
    "chunks": _TRACE,
    "scores": f"{_TRACE} OR " + _traceless("session_id", "metadata ->> 'response_id'"),
    "traces": _TRACE,
    "logs": f"{_TRACE} OR {_USERS_LOG} OR {_traceless(_LOG_SESSION, 'response_id')}",
    "spans": _TRACE,
}
STORED_ROWS = ARCHIVED_ROWS | {"experiment_results": _RESULT, "dataset_items": _ITEM}

_OWNED = f"""
SELECT trace_id FROM stored.spans
    WHERE {_among("session_id", "session")} OR {_among("user_id", "user")}
UNION SELECT trace_id FROM stored.logs WHERE {_among(_LOG_SESSION, "session")} OR {_USERS_LOG}
"""
_REPLAYS = f"SELECT trace_id FROM stored.experiment_results WHERE {_RESULT}"
_SESSIONS = f"""
SELECT session_id FROM stored.spans WHERE {_TRACE}
UNION SELECT {_LOG_SESSION} FROM stored.logs WHERE {_USERS_LOG}
"""
_RESPONSES = f"SELECT DISTINCT response_id FROM stored.spans WHERE {_TRACE}"


def reach(named: Ids, sources: Sequence[DuckDBPyConnection]) -> Ids:
    """The named traces, sessions and users, with all that hangs on them.

    The first source is the database.
    """
    ids = {kind: set(given) for kind, given in named.items()}
    ids["trace"] |= _found(_OWNED, ids, sources)
    # A dataset item made from a trace is replayed into new traces, which may become items in turn.
    while replays := _found(_REPLAYS, ids, sources[:1]) - ids["trace"]:
        ids["trace"] |= replays
    ids["session"] |= _found(_SESSIONS, ids, sources)  # their scores drew on these traces
    ids["response"] = _found(_RESPONSES, ids, sources)
    return ids


def table_of(ids: Ids) -> pa.Table:
    rows = [{"kind": kind, "id": one} for kind, its in ids.items() for one in its]
    return pa.Table.from_pylist(rows, pa.schema({"kind": pa.string(), "id": pa.string()}))


def _found(sql: str, ids: Ids, sources: Sequence[DuckDBPyConnection]) -> set[str]:
    found: set[str] = set()
    for con in sources:
        with registered(con, "erased", table_of(ids)):
            found.update(value for (value,) in con.execute(sql).fetchall() if value is not None)
    return found
