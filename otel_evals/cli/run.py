"""`otel-evals run`."""

import os
import signal
import sys
import threading
from contextlib import redirect_stdout
from typing import Annotated

import typer

from otel_evals.cli import arguments, gates, plugins
from otel_evals.cli.arguments import AsJson, repeatable
from otel_evals.cli.plugins import Texts

app = typer.Typer()

LATE_THREADS_S = 2.0


@app.command(context_settings={"allow_extra_args": True})
def run(
    context: typer.Context,
    dataset: Annotated[str, typer.Option("--dataset", "-d", help="Its name or id.")],
    task: Annotated[str, typer.Option("--task", "-t", help="A name, module:attr or file.py:attr.")],
    name: Annotated[str | None, typer.Option("--name", "-n", help="The experiment's name.")] = None,
    evaluator: plugins.Evaluators = None,
    tag: Annotated[Texts, repeatable("--tag", "KEY=VALUE", "A tag.")] = None,
    description: str | None = None,
    metadata: Annotated[Texts, repeatable("--metadata", "KEY=VALUE", "Metadata.")] = None,
    task_option: Annotated[
        Texts, repeatable("--task-option", "KEY=VALUE", "An option of the task.")
    ] = None,
    evaluator_option: plugins.EvaluatorOptions = None,
    mapping: plugins.Mappings = None,
    imports: plugins.Imports = None,
    max_workers: Annotated[int | None, typer.Option(min=1, help="Items at once.")] = None,
    repetitions: Annotated[int | None, typer.Option(min=1, help="Runs of each item.")] = None,
    timeout: Annotated[
        float | None, typer.Option(help="Seconds for each call of the task or an evaluator.")
    ] = None,
    retries: Annotated[int, typer.Option(min=0, help="More calls after the task fails.")] = 0,
    rate_limit: Annotated[float | None, typer.Option(help="Calls of the task a second.")] = None,
    dataset_version: Annotated[int | None, typer.Option(help="An earlier version.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Run only what the experiment of this name lacks.")
    ] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Resume, and also run again what failed.")
    ] = False,
    fail_under: gates.FailUnder = None,
    fail_over: gates.FailOver = None,
    baseline: gates.Baseline = None,
    max_failures: gates.MaxFailures = 0,
    junit: gates.Junit = None,
    markdown: gates.Markdown = None,
    as_json: AsJson = False,
) -> None:
    """Run a task on a dataset and score it. Exits with 0 only if the run and its gates pass."""
    from concurrent.futures import Future

    from otel_evals.experiments.run import Options, Run

    options = Options(
        name=name,
        tags=arguments.pairs("--tag", tag),
        score_fn_kwargs_mapping=arguments.pairs("--map", mapping),
        max_workers=max_workers,
        repetitions=repetitions,
        timeout_s=timeout,
        retries=retries,
        rate_limit=rate_limit,
        dataset_version=dataset_version,
        resume=resume or retry_failed,
        retry_failed=retry_failed,
    )
    details = description, arguments.typed_pairs("--metadata", metadata)
    reports = gates.Reports(junit, markdown, as_json)
    # What the user's code prints must not end up in the JSON.
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        plugins.load(imports)
        built = plugins.build_task(task, task_option)
        evaluators = plugins.build_evaluators([*(evaluator or ()), *context.args], evaluator_option)
        limits = gates.Limits(fail_under, fail_over, baseline, max_failures)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # CI cancels a job with it
        result = Run(dataset, built, evaluators, None, *details, options).finish(Future())
    verdict = limits.judge(result.experiment)
    try:
        reports.conclude(verdict)
    except typer.Exit as end:
        if timeout and verdict.summary.incomplete:
            _leave_late_threads(end.exit_code)
        raise


def _leave_late_threads(status: int) -> None:
    """Python waits at exit for a thread pool, also for one that a timed-out call is stuck in."""
    from otel_evals.tracing import runtime

    def leave() -> None:
        runtime.shutdown()
        os._exit(status)

    sys.stdout.flush()
    timer = threading.Timer(LATE_THREADS_S, leave)
    timer.daemon = True
    timer.start()
