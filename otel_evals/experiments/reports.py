"""The words and tables of a summary and of a comparison."""

from decimal import Decimal

from otel_evals.experiments.display import Document, Grid, Heading
from otel_evals.experiments.findings import (
    Comparison,
    ExperimentInfo,
    ScoreComparison,
    ScoreSummary,
    Summary,
)

WORSE_ITEMS_SHOWN = 5


def of_summary(summary: Summary) -> Document:
    run, usage = summary.experiment, summary.usage
    facts = [f"{run.result_count - run.failed_count} of {summary.total} results succeeded"]
    counts = {
        "failed": run.failed_count,
        "missing": summary.total - run.result_count,
        "stopped by a guard": summary.stopped,
    }
    facts += [f"{count} {what}" for what, count in counts.items() if count]
    blocks: Document = [Heading(_title(run)), f"{run.status.capitalize()}: {', '.join(facts)}."]
    if summary.scores:
        columns = ["score", "mean", "95% interval", "scored", "failed", "skipped", "labels"]
        rows = [_score_row(score) for score in summary.scores]
        width = len(columns) - (not any(row[-1] for row in rows))
        blocks.append(Grid(columns[:width], [row[:width] for row in rows]))
    spent = {
        "Latency: median {} ms": usage.p50_ms,
        "p95 {} ms": usage.p95_ms,
        "{} tokens in": usage.input_tokens,
        "{} out": usage.output_tokens,
        "cost ${}": usage.cost_usd,
        "judges ${}": usage.judge_cost_usd,
    }
    if known := [text.format(number(value)) for text, value in spent.items() if value is not None]:
        blocks.append(", ".join(known) + ".")
    if summary.failures:
        rows = [
            [one.score or "(task)", str(one.count), one.item_id, one.error[:300]]
            for one in summary.failures
        ]
        blocks.append(Grid(["failed", "times", "such as item", "error"], rows))
    return blocks


def of_comparison(comparison: Comparison) -> Document:
    a, b = comparison.a.experiment, comparison.b.experiment
    usage = [one for one in (comparison.latency_ms, comparison.cost_usd) if one.count]
    columns = ["score", "A", "B", "B - A", "95% interval", "p", "won/lost/tied", "verdict"]
    blocks: Document = [
        Heading(f"{b.name} against {a.name}, on {comparison.paired_items} paired items"),
        f"A: {_title(a)}",
        f"B: {_title(b)}",
        Grid(columns, [_change_row(score) for score in (*comparison.scores, *usage)]),
    ]
    if len(comparison.scores) > 1:
        blocks.append(f"The scores' p-values are corrected for {len(comparison.scores)} tests.")
    blocks += comparison.notes
    worse = [
        [score.name, item.item_id, number(item.a), number(item.b, "failed"), item.trace_id_b]
        for score in comparison.scores
        for item in score.worse_items[:WORSE_ITEMS_SHOWN]
    ]
    if worse:
        blocks.append(Grid(["got worse", "item", "A", "B", "trace in B"], worse))
    return blocks


def number(value: float | None, absent: str = "-", sign: str = "") -> str:
    if value is None:
        return absent
    if isinstance(value, int) or 1000 <= abs(value) < 1e15:
        return f"{value:{sign},.0f}"
    if 1e-9 <= abs(value) < 1e-4:  # a cost is not written with an exponent
        return f"{Decimal(f'{value:.3g}'):{sign}f}"
    return f"{value:{sign}.3f}" if value == 0 or 0.01 <= abs(value) < 10 else f"{value:{sign}.3g}"


def _title(run: ExperimentInfo) -> str:
    times = f" x {run.repetitions}" if run.repetitions > 1 else ""
    return (
        f"{run.name} ({run.id}) on {run.dataset_name} v{run.dataset_version}, "
        f"{run.item_count} item{'s' * (run.item_count != 1)}{times}"
    )


def _score_row(score: ScoreSummary) -> list[str]:
    return [
        score.name + (" (lower is better)" if score.higher_is_better is False else ""),
        number(score.mean),
        _interval(score.low, score.high),
        f"{score.count} of {score.total}",
        str(score.failed),
        str(score.skipped),
        ", ".join(f"{label[:30]}: {count}" for label, count in [*score.labels.items()][:5]),
    ]


def _change_row(score: ScoreComparison) -> list[str]:
    p_value = score.p_value
    return [
        score.name,
        number(score.mean_a),
        number(score.mean_b),
        number(score.difference, sign="+"),
        _interval(score.low, score.high),
        "-" if p_value is None else "<0.001" if p_value < 0.001 else f"{p_value:.3f}",
        f"{score.wins}/{score.losses}/{score.ties}",
        score.verdict + (f"; {score.newly_failed} now fail" if score.newly_failed else ""),
    ]


def _interval(low: float | None, high: float | None) -> str:
    return "-" if low is None else f"{number(low)} to {number(high)}"
