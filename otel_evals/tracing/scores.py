"""Feedback on a trace, and a score's form as a `gen_ai.evaluation.result` event."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

from opentelemetry import trace

from otel_evals import attributes as names
from otel_evals.errors import InvalidInput
from otel_evals.tracing import runtime
from otel_evals.tracing.capture import to_json, to_text
from otel_evals.tracing.scopes import current_trace_id

log = logging.getLogger("otel_evals")

_ATTRIBUTES = {
    "name": names.SCORE_NAME,
    "value": names.SCORE_VALUE,
    "label": names.SCORE_LABEL,
    "reasoning": names.SCORE_REASONING,
    "error": names.SCORE_ERROR,
    "session_id": names.SESSION_ID,
} | {
    column: f"otel_evals.score.{column}"
    for column in (
        *("passed", "source", "status", "rule", "higher_is_better", "metadata"),
        *("evaluator", "evaluator_version", "evaluator_options"),
    )
}


def event_attributes(row: Mapping[str, Any]) -> dict[str, Any]:
    """The event's attributes, from columns of the `scores` table."""
    return {
        attribute: to_json(value) if isinstance(value, dict) else value
        for column, attribute in _ATTRIBUTES.items()
        if (value := row.get(column)) is not None
    }


def score(
    name: str,
    value: float | bool | str | None = None,
    *,
    label: str | None = None,
    passed: bool | None = None,
    reasoning: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    trace_id: str | None = None,
    span_id: str | None = None,
    session_id: str | None = None,
    source: Literal["external", "human"] = "external",
) -> None:
    """Score the current trace, or an earlier trace, span or session by its id.

        oe.score("helpful", True, trace_id=trace_id, source="human")

    A number is the value, a bool also sets `passed`, and a string is the label.
    """
    if isinstance(value, str):
        value, label = None, label or value
    if isinstance(value, bool) and passed is None:
        passed = value
    _check(name, value, label, passed, source)
    if (pipeline := runtime.active) is None:
        return
    if trace_id is None and (session_id is None or span_id):
        if not trace.get_current_span().get_span_context().is_valid:
            log.warning("The score %r is dropped: no trace is running. Pass trace_id=.", name)
        if (trace_id := current_trace_id()) is None:
            return
    mask = pipeline.settings.mask
    row = {
        "name": name,
        "value": None if value is None else float(value),
        "label": label,
        "passed": None if passed is None else bool(passed),
        "reasoning": reasoning and to_text(reasoning, mask=mask),
        "metadata": to_json(metadata, mask=mask) if metadata else None,
        "session_id": None if session_id is None else str(session_id),
        "source": source,
    }
    pipeline.send_score(_id("trace_id", trace_id, 32), _id("span_id", span_id, 16), row)


def _check(name: object, value: object, label: object, passed: object, source: object) -> None:
    if not (isinstance(name, str) and name.strip()):
        raise InvalidInput(f"A score needs a name, as in score('helpful', 1), not {name!r}.")
    if value is None and label is None and passed is None:
        raise InvalidInput(f"The score {name!r} needs a value, a label or passed=.")
    if value is not None and not (isinstance(value, Real | Decimal) and math.isfinite(value)):
        raise InvalidInput(f"The score {name!r} needs a finite number, not {value!r}.")
    if source not in ("external", "human"):
        raise InvalidInput(f"A score's source is 'external' or 'human', not {source!r}.")


def _id(what: str, given: object, digits: int) -> str | None:
    if given is None:
        return None
    text = f"{given:0{digits}x}" if isinstance(given, int) else str(given).strip().replace("-", "")
    if not re.fullmatch(f"[0-9a-fA-F]{{{digits}}}", text) or not int(text, 16):
        raise InvalidInput(f"{given!r} is not a {what}, which has {digits} hex digits.")
    return text
