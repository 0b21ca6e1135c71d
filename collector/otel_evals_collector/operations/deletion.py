"""Deleting traces, with the rows that hang on them."""

from collections import Counter

from duckdb import DuckDBPyConnection

TRACE_TABLES = ("spans", "chunks", "logs", "scores", "traces")


def delete(
    con: DuckDBPyConnection, table: str, where: str, overwrite: bool = False
) -> Counter[str]:
    """Delete rows of a stored table, and count them.

    DuckDB only marks a deleted row until most of its neighbours have gone too. With `overwrite`
    its text is replaced first, so that the next checkpoint writes those blocks without it.
    """
    if not overwrite:
        [(count,)] = con.execute(f"DELETE FROM stored.{table} WHERE {where}").fetchall()
        return Counter({table: count})
    con.execute(
        f"CREATE TEMP TABLE places AS SELECT rowid AS place FROM stored.{table} WHERE {where}"
    )
    here = "rowid IN (FROM places)"
    blanks = con.execute(
        """SELECT string_agg('"' || column_name || '" = NULL', ', ') FROM duckdb_columns()"""
        " WHERE schema_name = 'stored' AND table_name = ? AND data_type IN ('VARCHAR', 'JSON')",
        [table],
    ).fetchall()[0][0]
    con.execute(f"UPDATE stored.{table} SET {blanks} WHERE {here}")
    deleted = delete(con, table, here)
    con.execute("DROP TABLE places")
    return deleted
