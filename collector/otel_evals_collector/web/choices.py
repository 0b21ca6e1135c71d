"""The projects, models and score names that the filters offer."""

from otel_evals_collector.store import Store

MAX_CHOICES = 200
_SOURCES = {
    "projects": ("spans", "project"),
    "models": ("spans", "model"),
    "scores": ("scores", "name"),
}

# The last `seq` read, and the values up to it. A process has one store. Two threads may read the
# same rows, and either's result is right.
_known: dict[str, tuple[int, list[str]]] = {}


def of(store: Store, kind: str) -> list[str]:
    """Remembers what it has seen, so that a page reads only the rows that are new."""
    table, column = _SOURCES[kind]
    seen, values = _known.get(kind, (-1, []))
    if (newest := store.newest(table)) > seen:
        new = store.read(
            f"SELECT DISTINCT {column} FROM stored.{table}"
            f" WHERE seq > {seen} AND {column} IS NOT NULL LIMIT {MAX_CHOICES}"
        )
        values = sorted({*values, *new[column].to_pylist()})[:MAX_CHOICES]
        _known[kind] = newest, values
    return values
