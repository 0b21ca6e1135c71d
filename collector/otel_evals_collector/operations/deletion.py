"""Deleting traces, with the rows that hang on them."""

from collections import Counter

from duckdb import DuckDBPyConnection

TRACE_TABLES = ("spans", "chunks", "logs", "scores", "traces")


def delete(con: DuckDBPyConnection, table: str, where: str) -> Counter[str]:
    """Delete rows of a stored table, and count them under its name."""
    [(count,)] = con.execute(f"DELETE FROM stored.{table} WHERE {where}").fetchall()
    return Counter({table: count})
