"""How far a reader that follows `seq` has come."""

from duckdb import DuckDBPyConnection


def get(con: DuckDBPyConnection, name: str) -> int:
    found = con.execute("SELECT seq FROM stored.cursors WHERE name = ?", [name]).fetchall()
    return int(found[0][0]) if found else 0


def put(con: DuckDBPyConnection, name: str, seq: int) -> None:
    con.execute("INSERT OR REPLACE INTO stored.cursors VALUES (?, ?)", [name, seq])


def next_batch(con: DuckDBPyConnection, table: str, after: int, rows: int) -> tuple[int, int]:
    """The `seq` at which the next `rows` rows end, and how many there are. Tables lie in order."""
    [(upto, count)] = con.execute(
        f"SELECT coalesce(max(seq), {after}), count(*)"
        f" FROM (SELECT seq FROM stored.{table} WHERE seq > {after} LIMIT {rows})"
    ).fetchall()
    return upto, count
