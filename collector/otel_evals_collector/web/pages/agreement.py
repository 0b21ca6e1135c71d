"""How well each automatic score agrees with people's labels of the same traces."""

from collections import Counter, defaultdict
from typing import Any

from starlette.responses import Response

from otel_evals.experiments import statistics
from otel_evals_collector.web.visit import Row, Visit

MAX_TABLES = 60
MAX_LABELS = 12
MAX_EXAMPLES = 8

# A score with no threshold, on a scale of 0 to 1, passes on the good side of 0.5. A trace passes a
# judge when all its spans do. Of several labels of one name, the newest counts.
_PAIRS = """
WITH verdicts AS NOT MATERIALIZED (
    SELECT trace_id, name, source, label, created_at,
        coalesce(passed, CASE WHEN value BETWEEN 0 AND 1
            THEN (value >= 0.5) = coalesce(higher_is_better, true) END) AS passes
    FROM scores WHERE status = 'success' AND (project = $project OR $project IS NULL)
), people AS (
    SELECT trace_id, name, arg_max_null(passes, created_at) AS passes,
        arg_max_null(label, created_at) AS label
    FROM verdicts WHERE source = 'human' GROUP BY trace_id, name
), judges AS (
    SELECT trace_id, name, bool_and(passes) AS passes, arg_max(label, created_at) AS label
    FROM verdicts WHERE source <> 'human' AND trace_id IN (SELECT trace_id FROM people)
    GROUP BY trace_id, name
)
SELECT people.name AS label_name, judges.name AS judge, trace_id,
    CASE WHEN people.passes THEN 'pass' WHEN NOT people.passes THEN 'fail'
        ELSE lower(people.label) END AS said,
    CASE WHEN people.passes IS NULL THEN lower(judges.label)
        WHEN judges.passes THEN 'pass' WHEN NOT judges.passes THEN 'fail' END AS judged
FROM people JOIN judges USING (trace_id)
WHERE said IS NOT NULL AND judged IS NOT NULL
ORDER BY trace_id
"""


def agreement(visit: Visit) -> Response:
    groups = defaultdict(list)
    for row in visit.rows(_PAIRS, {"project": visit.params.get("project")}):
        groups[row["label_name"], row["judge"]].append(row)
    tables = [table for key, rows in groups.items() if (table := _table(*key, rows))]
    tables.sort(
        key=lambda table: (
            table["label_name"],
            table["judge"] != table["label_name"],
            -(table["figures"].kappa or 0),
            table["judge"],
        )
    )
    return visit.page("agreement.html", tables=tables[:MAX_TABLES])


def _table(label_name: str, judge: str, rows: list[Row]) -> dict[str, Any] | None:
    """None where the judge sorts traces into classes that have nothing to do with the labels."""
    pairs = [(row["said"], row["judged"]) for row in rows]
    said, judged = (set(side) for side in zip(*pairs, strict=True))
    is_pass_fail = said | judged <= {"pass", "fail"}
    if not (is_pass_fail or judge == label_name or said & judged):
        return None
    commonest = Counter(label for pair in pairs for label in pair).most_common(MAX_LABELS)
    return {
        "label_name": label_name,
        "judge": judge,
        "figures": statistics.agreement(pairs),
        "labels": ["pass", "fail"] if is_pass_fail else sorted(dict(commonest)),
        "cells": Counter(pairs),
        "disputed": [row for row in rows if row["said"] != row["judged"]][:MAX_EXAMPLES],
    }
