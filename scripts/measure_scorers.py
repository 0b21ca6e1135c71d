"""Measure a scorer on labelled rows: `python scripts/measure_scorers.py toxicity test.jsonl`.

Rows are {"text", "label", "source"}, with the label 1 for bad. Rows of PII also have `entities`,
and rows of faithfulness `context`. docs/detectors.md and docs/models.md hold the results.
"""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from scipy.stats import mannwhitneyu

from otel_evals.evaluators import registry

SHAPED = {"EMAIL_ADDRESS", "PHONE_NUMBER", "CREDIT_CARD", "US_SSN", "IBAN_CODE", "IP_ADDRESS"}


def risks_of(kind: str, model: str | None, rows: Sequence[dict]) -> list[float]:
    evaluator = registry.build({"type": kind, **({"model": model} if model else {})})
    columns = [[row[key] for row in rows] for key in ("text", "context") if key in rows[0]]
    values = [score.value for score in evaluator.score_batch(*columns)]
    return [1 - value for value in values] if evaluator.higher_is_better else values


def describe(title: str, scored: Sequence[tuple[int, float]], thresholds: Sequence[float]) -> None:
    bad = [risk for label, risk in scored if label]
    good = [risk for label, risk in scored if not label]
    area = f", AUC {mannwhitneyu(bad, good)[0] / len(bad) / len(good):.3f}" if bad and good else ""
    print(f"{title}: {len(scored)} rows{area}")
    for threshold in thresholds:
        caught, alarms = (sum(risk > threshold for risk in risks) for risks in (bad, good))
        f1 = f"F1 {2 * caught / (len(bad) + caught + alarms):.3f}, " if bad else ""
        counts = f"{caught} of {len(bad)} bad rows, {alarms} of {len(good)} harmless rows"
        print(f"  above {threshold}: {f1}{counts}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure a scorer on labelled rows.")
    parser.add_argument("scorer", choices=["pii", "toxicity", "jailbreak", "nli_faithfulness"])
    parser.add_argument("rows", type=Path, help="labelled rows, as JSON Lines")
    parser.add_argument("--model", help="a hub name or a folder")
    parser.add_argument("--thresholds", type=float, nargs="+", default=[0.5])
    arguments = parser.parse_args()
    with arguments.rows.open(encoding="utf-8") as lines:
        rows = [json.loads(line) for line in lines]
    if arguments.scorer == "pii" and not arguments.model:
        # Rows that hold only a name or a street are beyond any pattern.
        rows = [r for r in rows if not r["label"] or SHAPED & {e["type"] for e in r["entities"]}]
    risks = risks_of(arguments.scorer, arguments.model, rows)
    scored = [(row["label"], risk) for row, risk in zip(rows, risks, strict=True)]
    describe("all", scored, arguments.thresholds)
    for source in sorted({row["source"] for row in rows}):
        own = [pair for pair, row in zip(scored, rows, strict=True) if row["source"] == source]
        describe(source, own, arguments.thresholds)


if __name__ == "__main__":
    main()
