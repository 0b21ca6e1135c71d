"""The overview: the application's traffic and its scores over time."""

from collections import defaultdict
from datetime import UTC, datetime
from typing import Any

from starlette.responses import Response

from otel_evals_collector.scoring.part import Scoring
from otel_evals_collector.web import display
from otel_evals_collector.web.charts import COLOURS, Buckets, Chart, Series
from otel_evals_collector.web.selection import ORIGINS, Selection
from otel_evals_collector.web.visit import Row, Visit

MAX_SCORES = 24

_FIGURES = """
    count(*) AS traces,
    sum(span_count)::BIGINT AS spans,
    count(*) FILTER (status = 'ok') AS ok,
    count(*) FILTER (status = 'error') AS errors,
    count(stop_reason) AS stops,
    quantile_cont(duration_ms, [0.5, 0.95, 0.99]) AS latency,
    quantile_cont(ttft_ms, [0.5, 0.95, 0.99]) AS ttft,
    sum(input_tokens::DOUBLE) AS input_tokens,
    sum(output_tokens::DOUBLE) AS output_tokens,
    sum(cost_usd) AS cost_usd,
    sum(unpriced_calls)::BIGINT AS unpriced_calls"""


def overview(visit: Visit) -> Response:
    selection = Selection(visit)
    selection.add(ORIGINS["app"])
    traces = f"traces WHERE {selection}"
    [total] = selection.rows(
        f"SELECT min(start_time) AS first, max(start_time) AS last, {_FIGURES} FROM {traces}"
    )
    if not total["traces"]:
        return visit.page("overview.html", total=None)
    now = datetime.now(UTC)
    last = min(selection.until or now, now) if selection.since else total["last"]
    buckets = Buckets(selection.since or total["first"], max(last, total["last"]))
    bucket = f"{buckets.of('start_time')} AS bucket"
    rows = selection.rows(f"SELECT {bucket}, {_FIGURES} FROM {traces} GROUP BY bucket")

    def series(name: str, colour: str, column: str) -> Series:
        return Series(name, colour, buckets.spread({row["bucket"]: row[column] for row in rows}))

    def percentiles(column: str) -> Chart:
        known = {row["bucket"]: row[column] for row in rows if row[column]}
        lines = [
            Series(name, COLOURS[place], buckets.spread({b: v[place] for b, v in known.items()}))
            for place, name in enumerate(("p50", "p95", "p99"))
        ]
        return Chart("lines", lines, display.duration)

    error_rates = buckets.spread({row["bucket"]: row["errors"] / row["traces"] for row in rows})
    stops = selection.rows(
        f"SELECT {bucket}, stop_reason AS label, count(*) AS n FROM {traces}"
        " AND stop_reason IS NOT NULL GROUP BY ALL"
    )
    traffic = [series("ok", "c1", "ok"), series("error", "bad", "errors")]
    tokens = [series("input", "c1", "input_tokens"), series("output", "c2", "output_tokens")]
    return visit.page(
        "overview.html",
        total=total,
        backlog={r["name"]: r["backlog"] for r in visit.collector.part(Scoring).status()},
        buckets=buckets,
        traffic=Chart("bars", traffic, display.count, reach=2),
        errors=Chart("lines", [Series("errors", "bad", error_rates)], display.percent),
        latency=percentiles("latency"),
        ttft=percentiles("ttft"),
        tokens=Chart("bars", tokens, display.count),
        cost=Chart("bars", [series("cost", "c1", "cost_usd")], display.money),
        stops=_by_label(stops, buckets),
        scores=_scores(selection, buckets),
        names=_busiest(selection, "name", traces),
        models=_busiest(selection, "model", f"spans WHERE {selection} AND kind = 'llm'"),
    )


def _busiest(selection: Selection, column: str, source: str) -> list[Row]:
    return selection.rows(
        f"SELECT {column} AS name, count(*) AS n, count(*) FILTER (status = 'error') AS errors,"
        f" quantile_cont(duration_ms, [0.5, 0.95]) AS latency FROM {source}"
        f" AND {column} IS NOT NULL GROUP BY 1 ORDER BY n DESC, 1 LIMIT 5"
    )


def _scores(selection: Selection, buckets: Buckets) -> list[dict[str, Any]]:
    """A score stands at the time of what it scored, however much later it was made."""
    rows = selection.rows(
        f"""
        WITH scored AS (
            SELECT name, source, value, label, passed, status, bucket
            FROM scores JOIN (
                SELECT hash(trace_id) AS id, {buckets.of("start_time")} AS bucket
                FROM traces WHERE {selection}) ON id = hash(trace_id)
            UNION ALL
            SELECT name, source, value, label, passed, status, bucket
            FROM (FROM scores WHERE trace_id IS NULL) JOIN (
                SELECT project, session_id, {buckets.of("max(start_time)")} AS bucket
                FROM traces WHERE {selection} AND session_id IS NOT NULL GROUP BY 1, 2
            ) USING (project, session_id))
        SELECT name, source, bucket, CASE WHEN value IS NULL THEN label END AS label,
            count(*) FILTER (status = 'success') AS n,
            count(*) FILTER (status = 'failed') AS failed,
            count(value) AS valued, sum(value) AS sum,
            count(passed) AS judged, count(*) FILTER (passed) AS passed
        FROM scored GROUP BY 1, 2, 3, 4
        """
    )
    groups = defaultdict(list)
    for row in rows:
        groups[row["name"], row["source"]].append(row)
    scores = []
    for (name, source), group in sorted(groups.items(), key=str)[:MAX_SCORES]:
        score: dict[str, Any] = {
            figure: sum(row[figure] or 0 for row in group)
            for figure in ("n", "failed", "valued", "sum", "judged", "passed")
        }
        if score["valued"]:
            means = {row["bucket"]: row["sum"] / row["valued"] for row in group if row["valued"]}
            line = Series("mean", "c1", buckets.spread(means))
            chart = Chart("lines", [line], display.number, reach=1)
        else:
            chart = _by_label([row for row in group if row["label"] is not None], buckets)
        scores.append(score | {"name": name, "source": source, "chart": chart})
    return scores


def _by_label(rows: list[Row], buckets: Buckets) -> Chart:
    """Stacked counts. The rarest labels share the last colour."""
    counts: dict[str, dict[int, int]] = defaultdict(lambda: defaultdict(int))
    for row in rows:
        counts[row["label"]][row["bucket"]] += row["n"]
    ranked = sorted(counts.items(), key=lambda pair: (-sum(pair[1].values()), pair[0]))
    if len(ranked) > len(COLOURS):
        rest = [by_bucket for _, by_bucket in ranked[len(COLOURS) - 1 :]]
        others = {b: sum(one.get(b, 0) for one in rest) for b in range(buckets.count)}
        ranked[len(COLOURS) - 1 :] = [("others", others)]
    series = [
        Series(label, colour, buckets.spread(by_bucket))
        for (label, by_bucket), colour in zip(ranked, COLOURS, strict=False)
    ]
    return Chart("bars", series, display.count, reach=2, is_by_label=True)
