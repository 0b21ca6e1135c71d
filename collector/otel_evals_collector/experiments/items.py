"""A dataset's items. A change is staged batch by batch, and then becomes a version at once."""

from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection

from otel_evals.datasets import wire
from otel_evals.errors import Conflict, InvalidInput, NotFound
from otel_evals_collector.experiments import tables
from otel_evals_collector.experiments.catalogue import require_dataset
from otel_evals_collector.experiments.tables import Record, records, value
from otel_evals_collector.store.rows import registered

# The items of the dataset $1 at the version $2.
IN_VERSION = """stored.dataset_items WHERE dataset_id = $1 AND coalesce(removed_in > $2, true)
    AND change_id IN (
        SELECT change_id FROM stored.dataset_versions WHERE dataset_id = $1 AND version <= $2)"""
_OF_CHANGE = "stored.dataset_items WHERE dataset_id = $1 AND change_id = $2"
_UNCOMMITTED = "change_id NOT IN (SELECT change_id FROM stored.dataset_versions)"


def table_of(batch: wire.ItemBatch) -> pa.Table:
    columns = [pa.array(column, pa.string()) for column in zip(*batch.rows, strict=True)]
    if not columns:
        raise InvalidInput("The batch has no items.")
    return pa.table(columns, names=list(wire.ITEM_COLUMNS))


def stage(
    con: DuckDBPyConnection, rows: pa.Table, dataset_id: str, change_id: str, batch: int
) -> None:
    require_dataset(con, dataset_id)
    if value(
        con, f"SELECT 1 FROM {_OF_CHANGE} AND batch = $3 LIMIT 1", dataset_id, change_id, batch
    ):
        return
    if value(con, "SELECT 1 FROM stored.dataset_versions WHERE change_id = ?", change_id):
        raise Conflict("This change is a version already, and a version never changes.")
    first = 1 + value(con, "SELECT coalesce(max(position), 0) FROM stored.dataset_items")
    size = " + ".join(f"strlen({part})" for part in wire.PARTS)
    are_objects = " AND ".join(f"starts_with({part}, '{{')" for part in wire.PARTS)
    numbered = rows.append_column("position", pa.arange(first, first + rows.num_rows))
    with tables.refusing_bad_rows(), registered(con, "batch", numbered):
        if not value(con, f"SELECT bool_and({are_objects}) FROM batch"):
            raise InvalidInput(f"An item's {', '.join(wire.PARTS)} must be JSON objects.")
        con.execute(
            "INSERT INTO stored.dataset_items BY NAME SELECT *, ? AS dataset_id, ? AS change_id,"
            f" ? AS batch, {size} AS size, now() AS created_at FROM batch",
            [dataset_id, change_id, batch],
        )


def commit(con: DuckDBPyConnection, change: wire.Change, dataset_id: str, change_id: str) -> None:
    require_dataset(con, dataset_id)
    if value(con, "SELECT 1 FROM stored.dataset_versions WHERE change_id = ?", change_id):
        return
    [(added, distinct)] = con.execute(
        f"SELECT count(*), count(DISTINCT item_id) FROM {_OF_CHANGE}", [dataset_id, change_id]
    ).fetchall()
    if not added == distinct == change.count:
        raise Conflict(
            f"{distinct} different items of {change.count} arrived. Nothing was changed."
        )
    now = newest_version(con, dataset_id)
    going = _going(con, change, dataset_id, now, change_id)
    if going and change.replace_same_id:
        con.execute(
            "UPDATE stored.dataset_items new SET position = old.position"
            f" FROM (SELECT item_id, position FROM {IN_VERSION}) old"
            " WHERE new.change_id = $3 AND new.item_id = old.item_id",
            [dataset_id, now, change_id],
        )
    removed = 0
    if going:
        condition, *params = going
        removed = value(
            con,
            "UPDATE stored.dataset_items SET removed_in = $2 + 1"
            f" WHERE rowid IN (SELECT rowid FROM {IN_VERSION} AND {condition})",
            *(dataset_id, now, *params),
        )
    if added or removed:
        counts = {"version": now + 1, "added": added, "removed": removed}
        tables.add(con, "dataset_versions", dataset_id=dataset_id, change_id=change_id, **counts)


def _going(
    con: DuckDBPyConnection, change: wire.Change, dataset_id: str, now: int, change_id: str
) -> tuple[Any, ...]:
    """The condition that the items to be removed meet, and its parameters; or nothing."""
    if change.replace_all:
        return ("true",)
    if change.remove:
        if change.count:
            raise InvalidInput("A change either adds items or removes them.")
        query = f"SELECT unnest($3::VARCHAR[]) EXCEPT SELECT item_id FROM {IN_VERSION} LIMIT 1"
        if (unknown := value(con, query, dataset_id, now, change.remove)) is not None:
            raise NotFound(f"The dataset has no item {unknown!r}. Nothing was deleted.")
        return "item_id IN (SELECT unnest($3::VARCHAR[]))", change.remove
    same_id = "item_id IN (SELECT item_id FROM stored.dataset_items WHERE change_id = $3)"
    query = f"SELECT item_id FROM {IN_VERSION} AND {same_id} LIMIT 1"
    if (taken := value(con, query, dataset_id, now, change_id)) is None:
        return ()
    if not change.replace_same_id:
        raise Conflict(
            f"The dataset has an item with the id {taken!r} already, so nothing was added. "
            "Replace its items, upsert, or import with no id column."
        )
    return same_id, change_id


def abandon(con: DuckDBPyConnection, dataset_id: str, change_id: str) -> None:
    con.execute(f"DELETE FROM {_OF_CHANGE} AND {_UNCOMMITTED}", [dataset_id, change_id])


def drop_abandoned(con: DuckDBPyConnection) -> None:
    con.execute(
        "DELETE FROM stored.dataset_items"
        f" WHERE created_at < now() - INTERVAL 24 HOURS AND {_UNCOMMITTED}"
    )


def newest_version(con: DuckDBPyConnection, dataset_id: str) -> int:
    query = "SELECT max(version) FROM stored.dataset_versions WHERE dataset_id = ?"
    return int(value(con, query, dataset_id) or 0)


def checked_version(con: DuckDBPyConnection, dataset_id: str, version: int | None) -> int:
    newest = newest_version(con, dataset_id)
    if version is not None and not 0 <= version <= newest:
        raise NotFound(f"The dataset has no version {version}. Its newest is {newest}.")
    return newest if version is None else version


def versions(con: DuckDBPyConnection, dataset_id: str) -> list[Record]:
    return records(
        con,
        "SELECT * EXCLUDE (dataset_id) FROM dataset_versions WHERE dataset_id = ? ORDER BY version",
        dataset_id,
    )


def page(
    con: DuckDBPyConnection, dataset_id: str, version: int | None = None, after: int = 0
) -> Record:
    if not value(con, "SELECT 1 FROM stored.datasets WHERE dataset_id = ?", dataset_id):
        require_dataset(con, dataset_id)
    where = dataset_id, checked_version(con, dataset_id, version), after
    rest = f"{IN_VERSION} AND position > $3"
    last, following = tables.page_end(con, f"SELECT position, size FROM {rest}", *where)
    rows = tables.arrow(
        con,
        f"SELECT {', '.join(wire.ITEM_COLUMNS)} FROM {rest} AND position <= $4 ORDER BY position",
        *where,
        last,
    )
    return {"rows": tables.json_rows(rows, wire.PARTS), "next": following}
