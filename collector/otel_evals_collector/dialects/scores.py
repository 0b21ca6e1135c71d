"""Scores that arrive as telemetry: GenAI evaluation events, and OpenInference's attributes."""

from typing import Any

from otel_evals import attributes as names
from otel_evals_collector.dialects import values
from otel_evals_collector.dialects.dialect import Row
from otel_evals_collector.dialects.reading import identity
from otel_evals_collector.ingest.records import Attributes

_OURS = "otel_evals.score."
_SOURCES = ("external", "human", "stream")
_VERDICTS = {"pass": True, "passed": True, "fail": False, "failed": False}


def in_event(attributes: Attributes) -> Row | None:
    """The score in an evaluation event's attributes, if it has a name."""
    get = attributes.get
    name = values.name(get(names.SCORE_NAME))
    if name is None:
        return None
    score = _score(name, get(names.SCORE_VALUE), get(names.SCORE_LABEL), get(names.SCORE_REASONING))
    if (passed := values.flag(get(names.SCORE_PASSED))) is not None:
        score["passed"] = passed
    if error := values.name(get(names.SCORE_ERROR)):
        score |= {"status": "failed", "error": error, "value": None, "passed": None}
    return score | {
        "source": source if (source := get(names.SCORE_SOURCE)) in _SOURCES else "external",
        "evaluator": values.name(get(names.SCORE_EVALUATOR)),
        "evaluator_version": values.name(get(_OURS + "evaluator_version")),
        "evaluator_options": _json(get(_OURS + "evaluator_options")),
        "rule": values.name(get(_OURS + "rule")),
        "higher_is_better": values.flag(get(_OURS + "higher_is_better")),
        "metadata": _json(get(_OURS + "metadata")),
        "session_id": identity(get(names.SESSION_ID)),
    }


def on_span(span: Row) -> list[Row]:
    """The scores that a span carries about itself."""
    subject = {column: span[column] for column in ("project", "trace_id", "span_id")}
    return [
        _score(name, sent.get("score"), sent.get("label"), sent.get("explanation"))
        | subject
        | {
            "source": "human" if sent.get("annotator_kind") == "HUMAN" else "external",
            "created_at": span["end_time"],
        }
        for sent in span["evaluations"]
        if (name := values.name(values.dig(sent, "name")))
    ]


def _score(name: str, value: Any, label: Any, reasoning: Any) -> Row:
    label = values.name(label)
    score = {
        "name": name,
        "value": values.number(value),
        "label": label,
        "passed": _VERDICTS.get((label or "").lower()),
        "reasoning": values.text(reasoning),
        "status": "success",
    }
    if value is not None and score["value"] is None:
        score |= {"status": "failed", "error": "The value is not a finite number."}
    return score


def _json(value: Any) -> str | None:
    return None if value is None else values.dumps(values.parsed(value))
