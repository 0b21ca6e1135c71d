"""The SQL console."""

import io
import time

import pyarrow as pa
from starlette.responses import Response

from otel_evals import formats
from otel_evals.errors import InvalidInput, TooLarge
from otel_evals.query import QueryResult
from otel_evals_collector import schema_docs
from otel_evals_collector.web import rendering
from otel_evals_collector.web.visit import Visit

SHOWN_ROWS = 500
SHOWN_CELLS = 10_000
DOWNLOADS = ("csv", "json", "parquet")
# A column of one of these names links to the page of each value.
LINKED = {
    "trace_id": "/traces",
    "session_id": "/sessions",
    "dataset_id": "/datasets",
    "experiment_id": "/experiments",
}
EXAMPLES = {
    "Slowest traces": """\
SELECT trace_id, name, duration_ms, status, input
FROM traces
ORDER BY duration_ms DESC
LIMIT 20""",
    "Latency by model": """\
SELECT model, count(*) AS calls,
       quantile_cont(duration_ms, 0.5) AS p50_ms,
       quantile_cont(duration_ms, 0.95) AS p95_ms
FROM spans
WHERE kind = 'llm'
GROUP BY model
ORDER BY calls DESC""",
    "Cost by day": """\
SELECT start_time::DATE AS day, count(*) AS traces, sum(cost_usd) AS cost_usd
FROM traces
GROUP BY day
ORDER BY day DESC""",
    "Commonest errors": """\
SELECT name, error, count(*) AS times, max(trace_id) AS trace_id
FROM spans
WHERE status = 'error'
GROUP BY ALL
ORDER BY times DESC
LIMIT 20""",
    "Scores that did not pass": """\
SELECT trace_id, scores.name, value, reasoning, input, output
FROM scores JOIN traces USING (trace_id)
WHERE NOT passed
ORDER BY created_at DESC
LIMIT 20""",
    "Stops by reason": """\
SELECT policy, stop_reason, count(*) AS streams, avg(token_count) AS mean_tokens
FROM streams
WHERE stopped
GROUP BY ALL
ORDER BY streams DESC""",
}


def console(visit: Visit) -> Response:
    result, rows, problem, status = None, [], None, 200
    began = time.perf_counter()
    try:
        if query := visit.get("q"):
            visit.require_own_sql()
            table = visit.store.query(query)
            if wanted := visit.get("download"):
                return _download(QueryResult(table), wanted)
            shown = table.slice(0, min(SHOWN_ROWS, SHOWN_CELLS // table.num_columns))
            result, rows = QueryResult(table), QueryResult(shown).rows
    except (InvalidInput, TooLarge) as error:
        problem, status = str(error), error.http_status
    except (OverflowError, ValueError, TypeError, NotImplementedError) as error:
        problem, status = f"A value cannot be shown ({error}). Cast it to VARCHAR.", 400
    return visit.page(
        "sql.html",
        status,
        result=result,
        rows=rows,
        numeric=[]
        if result is None
        else [_is_number(kind) for kind in result.arrow().schema.types],
        linked=LINKED,
        downloads=DOWNLOADS,
        problem=problem,
        took_ms=(time.perf_counter() - began) * 1000,
        relations=schema_docs.relations(visit.store),
        examples=EXAMPLES,
    )


def _is_number(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _download(result: QueryResult, format: str) -> Response:
    if format == "csv":
        formats.write_csv(text := io.StringIO(newline=""), result.columns, result.rows)
        # Without the byte order mark, Excel reads the file in the system's own code page.
        body, media_type = text.getvalue().encode("utf-8-sig"), "text/csv"
    elif format == "json":
        body = formats.to_json({"columns": result.columns, "rows": result.rows})
        media_type = "application/json"
    elif format == "parquet":
        import pyarrow.parquet as pq

        pq.write_table(result.arrow(), file := io.BytesIO(), compression="zstd")
        body, media_type = file.getvalue(), "application/vnd.apache.parquet"
    else:
        raise InvalidInput(f"`download` is one of {', '.join(DOWNLOADS)}.")
    headers = {"content-disposition": f'attachment; filename="query.{format}"'}
    return Response(body, 200, rendering.HEADERS | headers, media_type)
