"""A trace's spans as the rows of a tree."""

from collections import defaultdict
from typing import Any, NamedTuple

from otel_evals_collector.web import display


class Bar(NamedTuple):
    """`left` and `width` are percentages of the trace's time."""

    span_id: str
    name: str
    kind: str
    is_error: bool
    depth: int
    has_children: bool
    time: str
    left: float
    width: float


def in_tree_order(spans: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Every span once, after its parent, with `depth` and `has_children` set.

    `spans` come in the order of their starts. One whose parent is missing is a root, and so is
    the first of a cycle.
    """
    ids = {span["span_id"] for span in spans}
    children = defaultdict(list)
    for span in reversed(spans):
        children[span["parent_span_id"]].append(span)
    ordered: dict[str, dict[str, Any]] = {}
    for root in sorted(spans, key=lambda span: span["parent_span_id"] in ids):
        pending = [(root, 0)]
        while pending:
            span, depth = pending.pop()
            if span["span_id"] not in ordered:
                ordered[span["span_id"]] = span
                below = [one for one in children[span["span_id"]] if one["span_id"] not in ordered]
                span["depth"], span["has_children"] = depth, bool(below)
                pending += [(child, depth + 1) for child in below]
    return list(ordered.values())


def drawn(spans: list[dict[str, Any]], start_us: int, duration_ms: float) -> list[Bar]:
    """Even the shortest span gets a bar that can be seen."""
    scale = 100 / max(duration_ms, 0.001)
    return [
        Bar(
            span["span_id"],
            span["name"],
            span["kind"],
            span["status"] == "error",
            span["depth"],
            span["has_children"],
            display.duration(span["duration_ms"]),
            round(min(99, (span["start_us"] - start_us) / 1000 * scale), 1),
            round(max(1, span["duration_ms"] * scale), 1),
        )
        for span in spans
    ]
