"""Results as rows, for files and DataFrames."""

from collections.abc import Iterable
from typing import Any, TextIO

import orjson

from otel_evals import formats
from otel_evals.datasets.values import decoded, encoded, without_collection
from otel_evals.datasets.wire import PARTS
from otel_evals.experiments.results import ItemResult, output_json
from otel_evals.tracing.capture import well_formed


def record(result: ItemResult) -> dict[str, Any]:
    """One result with everything that is known of it."""
    item, run = result.dataset_item, result.experiment_item
    return {
        **_facts(result),
        **{part: orjson.Fragment(encoded(getattr(item, part))) for part in PARTS},
        "output": orjson.Fragment(output_json(run.output)),
        "scores": [
            {
                "name": score.name,
                "value": score.value,
                "label": _text(score.label),
                "passed": score.passed,
                "status": score.status,
                "reasoning": _text(score.reasoning),
                "error": _text(score.error),
            }
            for score in result.scores
        ],
    }


def flattened(result: ItemResult) -> dict[str, Any]:
    """One flat row, with the output as it is stored.

    A score's label, reasoning and error have a column where there is one.
    """
    row, output = _facts(result), result.experiment_item.output
    output = well_formed(output) if type(output) is str else decoded(output_json(output))
    for part in PARTS:
        for key, value in getattr(result.dataset_item, part).items():
            row[f"{part}.{key}"] = value
    if isinstance(output, dict):
        row.update((f"outputs.{key}", value) for key, value in output.items())
    elif output is not None:
        row["output"] = output
    for score in result.scores:
        name = f"scores.{score.name}"
        row[name] = score.value
        if score.label:
            row[f"{name}.label"] = _text(score.label)
        if score.reasoning:
            row[f"{name}.reasoning"] = _text(score.reasoning)
        if score.error_reason or score.error_message:
            row[f"{name}.error"] = _text(score.error)
    return row


def write_jsonl(results: Iterable[ItemResult], out: TextIO) -> None:
    out.writelines(formats.to_json(record(result)).decode() + "\n" for result in results)


@without_collection()
def write_csv(results: Iterable[ItemResult], out: TextIO) -> None:
    rows = [flattened(result) for result in results]
    names = [*dict.fromkeys(name for row in rows for name in row)]
    formats.write_csv(out, names, (map(row.get, names) for row in rows))  # type: ignore[misc]


def _text(text: str | None) -> str | None:
    return text and well_formed(text)


def _facts(result: ItemResult) -> dict[str, Any]:
    run = result.experiment_item
    return {
        "item_id": run.dataset_item_id,
        "repetition": run.repetition,
        "trace_id": run.trace_id,
        "status": run.status.value,
        "error": run.error,
        "stop_reason": run.stop_reason,
        "duration_ms": run.duration_ms,
    }


WRITERS = {"csv": write_csv, "jsonl": write_jsonl}
