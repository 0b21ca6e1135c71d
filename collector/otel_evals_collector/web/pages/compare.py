"""Two experiments side by side."""

from collections import defaultdict

from starlette.responses import Response

from otel_evals.errors import InvalidInput
from otel_evals.experiments.findings import Comparison
from otel_evals_collector.experiments.part import Experiments
from otel_evals_collector.web import diff, display
from otel_evals_collector.web.pages import experiments
from otel_evals_collector.web.visit import Row, Visit

ITEMS_A_PAGE = 25
CHANGES = ("worse", "better", "same")

# An item that got worse on any score is a regression, whatever else got better. A move counts as
# a share of the larger value, so that a score on a large scale does not drown the others.
_RANKED = """
WITH means AS (
    SELECT item_id, name, name IN $low_is_good AS low_is_good,
        avg(value) FILTER (experiment_id = $a) AS a,
        avg(value) FILTER (experiment_id = $b) AS b,
        bool_or(status = 'failed') FILTER (experiment_id = $b) AS failed
    FROM scores
    WHERE source = 'experiment' AND experiment_id IN ($a, $b) AND name = coalesce($score, name)
    GROUP BY item_id, name
), moves AS (
    SELECT item_id, CASE WHEN b IS NULL AND a IS NOT NULL AND failed THEN -2
        ELSE if(low_is_good, a - b, b - a) / greatest(abs(a), abs(b), 1e-300) END AS move
    FROM means
), moved AS (
    SELECT item_id, sum(move) FILTER (move < -1e-9) AS loss, sum(move) FILTER (move > 1e-9) AS gain
    FROM moves GROUP BY item_id
), items AS (
    SELECT item_id, min(position) AS position,
        bool_and(status = 'failed') FILTER (experiment_id = $a) AS failed_a,
        bool_and(status = 'failed') FILTER (experiment_id = $b) AS failed_b
    FROM experiment_results WHERE experiment_id IN ($a, $b)
    GROUP BY item_id HAVING failed_a IS NOT NULL AND failed_b IS NOT NULL
), ranked AS (
    SELECT *, CASE WHEN failed_b > failed_a OR loss IS NOT NULL THEN 'worse'
        WHEN failed_a > failed_b OR gain IS NOT NULL THEN 'better' ELSE 'same' END AS change
    FROM items LEFT JOIN moved USING (item_id)
)
SELECT (SELECT histogram(change) FROM ranked) AS counts, (SELECT list(item) FROM (
    SELECT {{'item_id': item_id, 'change': change}} AS item FROM ranked
    WHERE change = coalesce($show, change)
    ORDER BY change = 'same', change = 'better', failed_a = failed_b, loss, gain DESC, position
    {page})) AS items
"""


def compare(visit: Visit) -> Response:
    if not (visit.get("a") and visit.get("b")):
        raise InvalidInput("Name two experiments, as in /compare?a=BASELINE&b=CHANGED.")
    comparison = visit.collector.part(Experiments).compare(visit.get("a"), visit.get("b"))
    a, b = comparison.a.experiment, comparison.b.experiment
    [ranked] = visit.rows(
        _RANKED.format(page=visit.page_sql(ITEMS_A_PAGE)),
        {
            "a": a.id,
            "b": b.id,
            "low_is_good": [
                "",
                *(s.name for s in comparison.scores if s.higher_is_better is False),
            ],
            "score": visit.params.get("score"),
            "show": visit.params.get("show"),
        },
    )
    counts = dict(ranked["counts"] or ())
    return visit.page(
        "compare.html",
        comparison=comparison,
        items=_side_by_side(visit, comparison, ranked["items"] or []),
        tabs={change: f"{change.capitalize()} {counts.get(change, 0):,}" for change in CHANGES},
        others=experiments.others(visit, a, b),
        page_size=ITEMS_A_PAGE,
    )


def _side_by_side(visit: Visit, comparison: Comparison, items: list[Row]) -> list[Row]:
    runs = comparison.a.experiment.id, comparison.b.experiment.id
    found = defaultdict(list)
    for result in experiments.results(visit, runs, "item_id", [item["item_id"] for item in items]):
        found[result["experiment_id"], result["item_id"]].append(result)
    for item in items:
        sides = [found[run, item["item_id"]] for run in runs]
        texts = [display.gist(results[0]["output"]) for results in sides]
        item["sides"] = [
            {"results": results, "pieces": pieces, "is_cut": len(text) > diff.MAX_CHARS}
            for results, pieces, text in zip(sides, diff.side_by_side(*texts), texts, strict=True)
        ]
        item["is_diffed"] = all(texts)
    return items
