"""What a checked stream comes to: a result for its caller, and rows for `scores`."""

from typing import Any

import orjson

from otel_evals.streaming.engine import Engine
from otel_evals.streaming.results import EarlyStopReason, StreamingEvalResult
from otel_evals.streaming.watch import Watch


def passed(engine: Engine) -> bool:
    return not (engine.stop or engine.errors or any(watch.failure for watch in engine.watches))


def result_of(engine: Engine) -> StreamingEvalResult:
    scored = [watch for watch in engine.watches if watch.count]
    weight = sum(watch.check.weight for watch in scored)
    goodness = sum(watch.check.weight * watch.goodness for watch in scored)
    reason = engine.stop.reason if engine.stop else EarlyStopReason.NONE
    return StreamingEvalResult(
        passed=passed(engine),
        final_text=engine.transcript.first(engine.length),
        safe_text=engine.transcript.first(engine.released),
        total_chunks=len(engine.chunks),
        total_tokens=engine.tokens,
        chunk_results=list(engine.chunks),
        final_scores={watch.check.name: watch.mean for watch in scored},
        worst_scores={watch.check.name: watch.worst for watch in scored},
        final_score=goodness / weight if weight else None,
        errors=dict(engine.errors),
        early_stopped=engine.stopped,
        stop_reason=reason if engine.stopped else EarlyStopReason.NONE,
        would_stop_reason=EarlyStopReason.NONE if engine.stopped else reason,
        stop_detail=engine.stop.detail if engine.stop else "",
        stopped_at_chunk=len(engine.chunks) - 1 if engine.stopped else None,
        total_latency_ms=engine.total_ms,
    )


def score_rows(engine: Engine, policy: str, enforced: bool = True) -> list[dict[str, Any]]:
    """A row for each check, with its worst score, and one for a limit or fault that is no check's.

    The row that stands for the stop has the label `stopped` or `would_have_stopped`.
    """
    rows = {w.check.name: _row(w) for w in engine.watches if w.count or w.error}
    for name, error in engine.errors.items():
        failed = {"status": "failed", "error": error, "value": None, "passed": None}
        rows[name] = rows.get(name, {}) | failed
    if stop := engine.stop:
        row = rows.setdefault(stop.check, {})
        row["label"] = "stopped" if engine.stopped and enforced else "would_have_stopped"
        row["reasoning"] = stop.detail
        row["passed"] = None if "error" in row else False
        place = {"stop_reason": stop.reason.value, "stop_offset": stop.offset}
        row["metadata"] = row.get("metadata", {}) | place
    return [
        {"name": name, "evaluator": name, "rule": policy, "source": "stream", "status": "success"}
        | row
        | {"metadata": orjson.dumps(row.get("metadata", {})).decode()}
        for name, row in rows.items()
    ]


def _row(watch: Watch) -> dict[str, Any]:
    check = watch.check
    mean = watch.mean if watch.count else None
    return {
        "evaluator": check.evaluator,
        "value": watch.worst,
        "passed": watch.failure is None,
        "higher_is_better": check.pass_above,
        "reasoning": watch.failure and watch.failure.detail,
        "metadata": {"mean": mean, "threshold": float(check.threshold)},
        **(watch.spend._asdict() if any(watch.spend) else {}),
    }
