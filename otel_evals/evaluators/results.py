"""Turning whatever an evaluator returns into scores."""

import numbers
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from enum import Enum
from typing import Any

from otel_evals.evaluators.base import Evaluator, joinable
from otel_evals.evaluators.score import EvaluationResult, Score, ScoreStatus
from otel_evals.evaluators.text import as_text, field_of, record_of, storable

_REASON_KEYS = ("reasoning", "explanation", "reason")
_VERDICT_KEYS = frozenset({"value", "score", "passed"})
_SCORE_KEYS = frozenset({"name", "label", "metadata", "error", *_VERDICT_KEYS, *_REASON_KEYS})


class UnreadableResult(ValueError):
    """An evaluator returned something that is no score."""


def scores_from(evaluator: Evaluator, returned: Any) -> list[Score]:
    """At least one finished score. Raises UnreadableResult."""
    kind = type(returned)
    if kind is Score and _is_finished(evaluator, returned):
        return [returned]
    if kind is bool or kind is float or kind is int:
        return [evaluator.result(returned)]
    if kind is str:
        return [evaluator.result(label=returned)]
    if kind is list and _are_finished(evaluator, returned):
        return list(returned)
    drafts = list(_drafts(returned, ""))
    if not drafts:
        return [evaluator.skipped(None, name) for name in evaluator.score_names()]
    if len(drafts) == 1:
        return [_finished(evaluator, drafts[0], "")]
    scores = [_finished(evaluator, draft, f"_{place}") for place, draft in enumerate(drafts, 1)]
    [(name, count)] = Counter(score.name for score in scores).most_common(1)
    if count > 1:
        raise UnreadableResult(f"{count} of the scores are named {name!r}.")
    return scores


def _is_finished(evaluator: Evaluator, score: Score) -> bool:
    _, title, version, options = evaluator.identity
    return (
        score.evaluator_options is options
        and score.evaluator_version is version
        and score.evaluator_name is title
    )


def _are_finished(evaluator: Evaluator, items: list[Any]) -> bool:
    names = {item.name for item in items if type(item) is Score and _is_finished(evaluator, item)}
    return len(names) == len(items) > 0


def _drafts(returned: Any, name: str) -> Iterator[Score]:
    if hasattr(returned, "tolist"):  # numpy's and torch's numbers and arrays
        returned = returned.tolist()
    if isinstance(returned, Enum):
        returned = returned.value
    record = None if isinstance(returned, Score | EvaluationResult) else record_of(returned)
    if returned is None:
        if name:
            yield Score(name, status=ScoreStatus.SKIPPED)
    elif isinstance(returned, Score):
        yield returned if returned.name or not name else replace(returned, name=name)
    elif isinstance(returned, str):
        yield Score(name, label=returned)
    elif isinstance(returned, numbers.Number):
        yield Score(name, value=returned)  # type: ignore[arg-type]
    elif isinstance(returned, EvaluationResult):
        yield _from_record(record_of(returned) or {}, name)
    elif record is not None:
        if record and (record.keys() <= _SCORE_KEYS or record.keys() & _VERDICT_KEYS):
            yield _from_record(record, name)
        else:
            yield from _by_key(record, name)
    elif isinstance(returned, tuple) and len(returned) == 2 and isinstance(returned[1], str):
        yield _from_record({"value": returned[0], "reasoning": returned[1]}, name)
    elif isinstance(returned, list | tuple | Iterator):
        for item in returned:
            yield from _drafts(item, name)
    else:
        raise UnreadableResult(
            f"A {type(returned).__name__} is no score."
            " Return a bool, a number, a label, a dict, a Score or a list of them."
        )


def _by_key(record: Mapping[str, Any], name: str) -> Iterator[Score]:
    """A score for each key, but a reason in words is the reasoning of the others."""
    reasons = [key for key in _REASON_KEYS if isinstance(record.get(key), str)]
    for key, value in record.items():
        if key not in reasons:
            for draft in _drafts(value, f"{joinable(name)}{key}"):
                explained = reasons and draft.reasoning is None
                yield replace(draft, reasoning=record[reasons[0]]) if explained else draft


def _from_record(record: Mapping[str, Any], name: str) -> Score:
    value, label = field_of(record, "value", "score"), record.get("label")
    if isinstance(value, str) and label is None:
        value, label = None, value
    extra = {key: record[key] for key in record if key not in _SCORE_KEYS}
    return Score(
        record.get("name") or name,
        value=value,
        label=label,
        passed=record.get("passed"),
        reasoning=field_of(record, *_REASON_KEYS),
        metadata={**extra, **(record.get("metadata") or {})} or None,
        status=ScoreStatus.FAILED if record.get("error") else ScoreStatus.SUCCESS,
        error_message=record.get("error") or None,
    )


def _finished(evaluator: Evaluator, draft: Score, place: str) -> Score:
    """A new score, checked and named; `place` is empty if it is the only one."""
    if _is_finished(evaluator, draft):
        return draft
    name, prefix = storable(str(draft.name or "")), joinable(evaluator.score_name_prefix)
    if not name or (evaluator.score_name and not place):
        name = evaluator.full_name(place)
    elif not name.startswith(prefix):
        name = prefix + name
    try:
        score = _checked(evaluator, draft, name)
    except (TypeError, ValueError, OverflowError) as error:
        score = evaluator.failed(UnreadableResult(error), name)
    if draft.higher_is_better is not None:
        score.higher_is_better = bool(draft.higher_is_better)
    score.reasoning = None if draft.reasoning is None else as_text(draft.reasoning)
    score.metadata = draft.metadata
    score.input_tokens = None if draft.input_tokens is None else int(draft.input_tokens)
    score.output_tokens = None if draft.output_tokens is None else int(draft.output_tokens)
    score.cost_usd = None if draft.cost_usd is None else float(draft.cost_usd)
    return score


def _checked(evaluator: Evaluator, draft: Score, name: str) -> Score:
    status = ScoreStatus(str(draft.status).lower())
    if status is not ScoreStatus.SUCCESS:
        score = evaluator.result(name=name)
        score.status, score.retryable = status, draft.retryable
        score.error_reason = draft.error_reason and str(draft.error_reason)
        score.error_message = draft.error_message and str(draft.error_message)
        return score
    value, passed = (_plain(draft.value), _plain(draft.passed))
    if value is None and draft.label is None and passed is None:
        raise ValueError("The score has no value, label or verdict.")
    if value is not None and not isinstance(value, numbers.Number):
        raise ValueError(f"A score's value must be a number, not a {type(value).__name__}.")
    if passed not in (None, True, False):
        raise ValueError(f"`passed` must be true or false, not {passed!r}.")
    passed = None if passed is None else bool(passed)
    label = draft.label.value if isinstance(draft.label, Enum) else draft.label
    return evaluator.result(
        passed if value is None else value,  # type: ignore[arg-type]
        name=name,
        label=None if label is None else as_text(label),
        passed=passed,
    )


def _plain(number: Any) -> Any:
    return number.item() if hasattr(number, "item") else number
