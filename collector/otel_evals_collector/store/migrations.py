"""The schema's versions.

A migration is a folder of `schema/`, whose files run in the order of their names. Released ones
are never edited: a change is a new folder. Each commits together with its record.
"""

from pathlib import Path

from duckdb import DuckDBPyConnection

from otel_evals.errors import ConfigError

MIGRATIONS = sorted((Path(__file__).parent / "schema").glob("[0-9]*"))


def version_of(con: DuckDBPyConnection) -> int:
    """The database's version. One that this release cannot read is refused."""
    tables = con.execute("SELECT schema_name, table_name FROM duckdb_tables()").fetchall()
    if ("stored", "migrations") not in tables:
        if tables:
            raise ConfigError("The data folder holds a database that otel-evals did not make.")
        return 0
    [(version,)] = con.execute("SELECT max(version) FROM stored.migrations").fetchall()
    if version > len(MIGRATIONS):
        raise ConfigError(
            f"The database has schema version {version}, from a newer otel-evals; this one reads "
            f"up to version {len(MIGRATIONS)}. Upgrade otel-evals. The file was not changed."
        )
    return int(version)


def migrate(con: DuckDBPyConnection) -> None:
    done = version_of(con)
    for version, folder in enumerate(MIGRATIONS[done:], start=done + 1):
        con.begin()
        con.execute(
            "CREATE SCHEMA IF NOT EXISTS stored; CREATE TABLE IF NOT EXISTS stored.migrations "
            "(version INTEGER, name VARCHAR, applied_at TIMESTAMPTZ)"
        )
        for script in sorted(folder.glob("*.sql")):
            con.execute(script.read_text(encoding="utf-8"))
        con.execute("INSERT INTO stored.migrations VALUES (?, ?, now())", [version, folder.name])
        con.commit()
