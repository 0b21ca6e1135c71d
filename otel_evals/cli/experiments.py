"""`otel-evals compare` and `otel-evals experiments`."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from otel_evals.cli import arguments, gates, plugins
from otel_evals.cli.arguments import AsJson, FileFormat, OutputFile, Yes

app = typer.Typer()
group = typer.Typer(help="List, show, check, score, export or delete experiments.")
app.add_typer(group, name="experiments")

Name = Annotated[str, typer.Argument(help="An experiment's id, or a name for its newest run.")]


@app.command()
def compare(
    a: Annotated[str, typer.Argument(help="The baseline's name or id.")],
    b: Annotated[str, typer.Argument(help="The changed run's name or id.")],
    fail_on_regression: Annotated[
        bool,
        typer.Option("--fail-on-regression", help="Exit with 1 if B is worse, or has failures."),
    ] = False,
    junit: gates.Junit = None,
    markdown: gates.Markdown = None,
    as_json: AsJson = False,
) -> None:
    """Compare two experiments item by item."""
    from otel_evals import experiments

    reports = gates.Reports(junit, markdown, as_json)
    if fail_on_regression or junit:
        reports.conclude(experiments.Experiment.get_by_name(b).check(baseline=a))
    comparison = experiments.compare(a, b)
    if as_json:
        arguments.print_json(comparison)
    else:
        comparison.show()
    if markdown:
        markdown.write_text(comparison.markdown(), encoding="utf-8")


@group.callback(invoke_without_command=True)
def _by_default(context: typer.Context, as_json: AsJson = False) -> None:
    if context.invoked_subcommand is None:
        listing(None, as_json)


@group.command("list")
def listing(
    dataset: Annotated[str | None, typer.Option("--dataset", "-d", help="Only its runs.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the experiments, newest first."""
    from otel_evals import Dataset, Experiment

    runs = [*Experiment.list(dataset_id=dataset and Dataset.get_by_name(dataset).id)]
    if as_json:
        return arguments.print_json(runs)
    rows = [
        {
            "name": run.name,
            "dataset": f"{run.dataset_name} v{run.dataset_version}",
            "status": run.status,
            "results": f"{run.result_count} of {run.item_count * run.repetitions}",
            "failed": run.failed_count,
            "tags": " ".join(f"{key}={value}" for key, value in run.tags.items()),
            "created_at": run.created_at,
            "id": run.id,
        }
        for run in runs
    ]
    return arguments.print_table(rows, "No experiments yet. Start one with run.")


@group.command()
def show(name: Name, as_json: AsJson = False) -> None:
    """Show an experiment's scores and failures."""
    from otel_evals import Experiment

    summary = Experiment.get_by_name(name).summary()
    if as_json:
        return arguments.print_json(summary)
    summary.show()
    fields = {"task", "description", "tags", "metadata", "git_commit", "git_dirty", "created_at"}
    for field, value in summary.experiment.model_dump(include=fields).items():
        if value:
            arguments.say(f"{field}: {value}")
    return None


@group.command()
def check(
    name: Name,
    fail_under: gates.FailUnder = None,
    fail_over: gates.FailOver = None,
    baseline: gates.Baseline = None,
    max_failures: gates.MaxFailures = 0,
    junit: gates.Junit = None,
    markdown: gates.Markdown = None,
    as_json: AsJson = False,
) -> None:
    """Apply gates to an experiment that has run."""
    from otel_evals import Experiment

    limits = gates.Limits(fail_under, fail_over, baseline, max_failures)
    gates.Reports(junit, markdown, as_json).conclude(limits.judge(Experiment.get_by_name(name)))


@group.command()
def score(
    name: Name,
    evaluator: plugins.Evaluators = None,
    evaluator_option: plugins.EvaluatorOptions = None,
    mapping: plugins.Mappings = None,
    imports: plugins.Imports = None,
    max_workers: Annotated[int, typer.Option(min=1, help="Items at once.")] = 1,
    timeout: Annotated[float | None, typer.Option(help="Seconds for each call.")] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace other evaluators' scores of these names.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Score an experiment's saved outputs with more evaluators. The task is not called."""
    from otel_evals import Experiment
    from otel_evals.experiments.rescoring import rescore

    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        plugins.load(imports)
        evaluators = plugins.build_evaluators(evaluator or [], evaluator_option)
        experiment, mapped = Experiment.get_by_name(name), arguments.pairs("--map", mapping)
        rescore(experiment, evaluators, mapped, max_workers, timeout, replace, quiet=False)
    gates.Reports(None, None, as_json).conclude(experiment.check())


@group.command()
def export(name: Name, output: OutputFile = None, format: FileFormat = None) -> None:
    """Write an experiment's items, outputs and scores."""
    from otel_evals import Experiment
    from otel_evals.experiments.export import WRITERS

    arguments.export(Experiment.get_by_name(name).get_results(), WRITERS, output, format)


@group.command()
def delete(name: Name, yes: Yes = False) -> None:
    """Delete an experiment with its results and scores. Its traces stay."""
    from otel_evals import Experiment

    run = Experiment.get_by_name(name)
    arguments.confirm(f"Delete {run.name} and its {run.result_count} results?", yes)
    run.delete()
    arguments.say(f"Deleted {run.name} ({run.id}).")
