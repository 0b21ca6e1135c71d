"""The options that gate a command's exit status, and the reports that go with them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from otel_evals.cli import arguments
from otel_evals.cli.arguments import repeatable

if TYPE_CHECKING:
    from otel_evals.experiments import Experiment
    from otel_evals.experiments.gates import Verdict

FailUnder = Annotated[
    list[str] | None, repeatable("--fail-under", "SCORE=N", "Fail if the score's mean is below N.")
]
FailOver = Annotated[
    list[str] | None, repeatable("--fail-over", "SCORE=N", "Fail if the score's mean is above N.")
]
Baseline = Annotated[
    str | None, typer.Option(help="Fail if a score is significantly worse than in this experiment.")
]
MaxFailures = Annotated[
    int, typer.Option(min=0, help="Results whose task or evaluator may fail without failing it.")
]
Junit = Annotated[Path | None, typer.Option(help="Write the gates to this JUnit XML file.")]
Markdown = Annotated[Path | None, typer.Option(help="Write the report to this Markdown file.")]


class Limits:
    """Constructing it finds the mistakes that should not cost a run."""

    def __init__(
        self, under: FailUnder, over: FailOver, baseline: Baseline, max_failures: int
    ) -> None:
        from otel_evals.experiments import Experiment

        self._under, self._over = _numbers("--fail-under", under), _numbers("--fail-over", over)
        self._baseline, self._max_failures = baseline, max_failures
        if baseline is not None:
            Experiment.get_by_name(baseline)

    def judge(self, experiment: "Experiment") -> "Verdict":
        return experiment.check(
            self._under,
            fail_over=self._over,
            baseline=self._baseline,
            max_failures=self._max_failures,
        )


@dataclass
class Reports:
    junit: Path | None
    markdown: Path | None
    as_json: bool

    def __post_init__(self) -> None:
        for file in filter(None, (self.junit, self.markdown)):
            file.parent.mkdir(parents=True, exist_ok=True)

    def conclude(self, verdict: "Verdict") -> None:
        """Show the verdict, write it, and exit with 1 unless it passed."""
        if self.as_json:
            arguments.print_json(verdict)
        else:
            verdict.show()
        if self.junit:
            self.junit.write_text(verdict.junit(), encoding="utf-8")
        if self.markdown:
            self.markdown.write_text(verdict.markdown(), encoding="utf-8")
        raise typer.Exit(0 if verdict else 1)


def _numbers(flag: str, given: list[str] | None) -> dict[str, float]:
    from otel_evals import options

    return {
        name: options.number(f"{flag} {name}", text, float("-inf"))
        for name, text in arguments.pairs(flag, given).items()
    }
