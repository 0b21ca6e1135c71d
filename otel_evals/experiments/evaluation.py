"""`evaluate` and its async twin."""

import asyncio
from collections.abc import Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, Unpack

from otel_evals.datasets.dataset import Dataset
from otel_evals.experiments.experiment import ExperimentResult
from otel_evals.experiments.run import Options, Run
from otel_evals.experiments.workers import in_thread


def evaluate(
    dataset: Dataset | str,
    task: Any,
    evaluators: Iterable[Any] = (),
    name_prefix: str | None = None,
    description: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> ExperimentResult:
    """Run `task` on each item, score what it returns, and store the results and their traces.

        result = oe.evaluate(dataset, answer, [ExactMatch()], name="v2", max_workers=8)
        result.summary["exact_match"].mean

    `Options` describes the other arguments. It also works inside a running event loop.
    """
    run = Run(dataset, task, evaluators, name_prefix, description, metadata, options)
    return _shown(run.finish(Future()), options)


async def aevaluate(
    dataset: Dataset | str,
    task: Any,
    evaluators: Iterable[Any] = (),
    name_prefix: str | None = None,
    description: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    **options: Unpack[Options],
) -> ExperimentResult:
    """As `evaluate`, with async tasks and evaluators on this loop. Cancelling it saves the run."""
    loop, stop = asyncio.get_running_loop(), Future[None]()

    def run() -> ExperimentResult:
        given = dataset, task, evaluators, name_prefix, description, metadata, options
        return _shown(Run(*given).finish(stop, loop), options)

    running = asyncio.wrap_future(in_thread(run))
    try:
        result: ExperimentResult = await asyncio.shield(running)
    except asyncio.CancelledError:
        if not stop.done():
            stop.set_exception(InterruptedError())
        with suppress(Exception):
            await running
        raise
    return result


def _shown(result: ExperimentResult, options: Options) -> ExperimentResult:
    if not options.get("quiet"):
        result.show()
    return result
