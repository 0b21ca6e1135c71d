"""The public relations, as the database describes them."""

from typing import Any

from otel_evals_collector.store import Store

_FIRST = ["spans", "traces", "sessions", "scores", "streams", "chunks", "tokens", "logs"]
_RELATIONS = """
SELECT view_name AS name, coalesce(views.comment, '') AS description,
    list({'name': column_name,
          'type': replace(data_type, 'TIMESTAMP WITH TIME ZONE', 'TIMESTAMPTZ'),
          'description': coalesce(columns.comment, '')} ORDER BY column_index) AS columns
FROM duckdb_views() views JOIN duckdb_columns() columns ON table_oid = view_oid
WHERE views.database_name = 'evals' AND views.schema_name = 'main' AND NOT views.internal
GROUP BY view_name, views.comment
ORDER BY list_position(?::VARCHAR[], view_name) NULLS LAST, view_name
"""


def relations(store: Store) -> list[dict[str, Any]]:
    """Each has a name, a description and columns; a column has a name, a type and a description."""
    return list(store.read(_RELATIONS, [_FIRST]).to_pylist())
