"""One run of an experiment: checked first, then started or resumed, kept alive, and ended."""

import asyncio
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, TypedDict
from uuid import uuid4

from otel_evals import connection, executors, options
from otel_evals.datasets import wire
from otel_evals.datasets.dataset import Dataset, items_of
from otel_evals.datasets.values import with_rare_collection
from otel_evals.errors import Conflict, InvalidInput, NotFound, OtelEvalsError
from otel_evals.evaluators.binding import KwargsMapping
from otel_evals.evaluators.runner import Runner
from otel_evals.experiments import messages
from otel_evals.experiments.attempts import Job
from otel_evals.experiments.experiment import Experiment, ExperimentResult, saved_results
from otel_evals.experiments.plan import Plan, described, listed
from otel_evals.experiments.results import ItemResult
from otel_evals.experiments.saving import PATIENCE_S, saving
from otel_evals.experiments.workers import in_thread, run_here
from otel_evals.suggestions import suggestion
from otel_evals.tasks.calling import Callee

HEARTBEAT_S = 2.0  # the `experiments` view calls a run interrupted after five missed ones


class Options(TypedDict, total=False):
    name: str | None  # by default, the prefix or the task's name, and the time
    tags: Mapping[str, Any] | Iterable[str] | None
    score_fn_kwargs_mapping: KwargsMapping | None
    max_workers: int | None  # items at once: by default 1, or 8 for an async task
    repetitions: int | None  # runs of each item
    timeout_s: float | None  # for each call of the task
    evaluator_timeout_s: float | None  # for each call of an evaluator; by default `timeout_s`
    retries: int  # further calls after the task fails or times out
    rate_limit: float | None  # calls of the task a second
    dataset_version: int | None
    resume: Experiment | str | bool | None  # True: the newest run called `name`, if there is one
    retry_failed: bool  # on resuming, also run again what failed
    quiet: bool  # show no progress bar and no summary


class Run:
    """Constructing one checks everything that can be checked, and changes nothing."""

    def __init__(
        self,
        dataset: Dataset | str,
        task: Any,
        evaluators: Iterable[Any],
        name_prefix: str | None,
        description: str | None,
        metadata: Mapping[str, Any] | None,
        given: Options,
    ) -> None:
        for unknown in given.keys() - Options.__annotations__.keys():
            advice = suggestion(unknown, Options.__annotations__)
            raise TypeError(f"evaluate() has no argument {unknown!r}.{advice}")
        self._git = in_thread(_git_state)
        self._given, self._quiet, self._runner_id = given, given.get("quiet", False), str(uuid4())
        callee = Callee(task)
        if not isinstance(dataset, Dataset | str):
            raise InvalidInput("`dataset` must be a Dataset, or the name of one.")
        dataset = Dataset.get_by_name(dataset) if isinstance(dataset, str) else dataset.refresh()
        self._task_name, self._plan = callee.name, _plan(callee, evaluators, dataset, given)
        # Now, so that each evaluator takes its version along to a worker that lacks its source.
        self._evaluators = described(self._plan.evaluators)
        self._resumed = _to_resume(dataset, given)
        version = self._resumed.dataset_version if self._resumed else given.get("dataset_version")
        self._new = messages.NewExperiment(
            id=str(uuid4()),
            name=given.get("name") or _dated(name_prefix or callee.name),
            dataset_id=dataset.id,
            dataset_version=dataset.version if version is None else version,
            description=description,
            metadata=metadata or {},
            tags=_tags(given.get("tags")),
        )
        self._path = f"/api/experiments/{(self._resumed or self._new).id}"
        self._items = [*items_of(dataset.id, self._new.dataset_version or 0)]
        if not self._items:
            raise InvalidInput(f"The dataset {dataset.name!r} has no items. Insert some first.")
        self._arguments = callee.bind_all(self._items)

    def finish(
        self, stop: Future[None], loop: asyncio.AbstractEventLoop | None = None
    ) -> ExperimentResult:
        """Run what is missing. An exception set on `stop` interrupts that, and is raised."""
        run, resumed = self._resumed or self._new, self._resumed
        repetitions = self._given.get("repetitions") or (resumed.repetitions if resumed else 1)
        with self._workers() as work, with_rare_collection():
            self._start()
            with self._alive(stop):
                results = saved_results(run.id, self._items) if resumed else []
                jobs = self._missing(results, repetitions)
                path = f"{self._path}/results/{self._runner_id}/{{}}".format
                total = len(results) + len(jobs)
                with saving(path, run.name, len(results), total, self._quiet) as save:

                    def deliver(result: ItemResult) -> None:
                        results.append(result)
                        save(result)

                    if jobs:
                        work(self._plan, run.id, jobs, deliver, stop, loop)
            experiment = Experiment(**self._report("completed", PATIENCE_S))
            return ExperimentResult(experiment, results, self._items)

    @contextmanager
    def _workers(self) -> Iterator[Any]:
        if address := executors.dask_address():
            from otel_evals.experiments.cluster import Cluster

            with executors.DaskExecutor(address) as executor:
                yield Cluster(executor, self._plan).run
        else:
            yield run_here

    def _start(self) -> None:
        commit, dirty = self._git.result()
        start = messages.Start(
            runner=self._runner_id,
            new=None if self._resumed else self._new,
            task=self._task_name,
            evaluators=self._evaluators,
            repetitions=self._given.get("repetitions"),
            git_commit=commit,
            git_dirty=dirty,
            retry_failed=self._given.get("retry_failed", False),
        )
        wire.write("POST", f"{self._path}/start", start)

    def _report(self, status: Any, patience_s: float = 0) -> Any:
        news = messages.Progress(runner=self._runner_id, status=status)
        return wire.write("POST", f"{self._path}/progress", news, patience_s=patience_s)

    def _missing(self, saved: list[ItemResult], repetitions: int) -> list[Job]:
        done = {(one.dataset_item.id, one.experiment_item.repetition) for one in saved}
        return [
            Job(item, arguments, repetition)
            for repetition in range(repetitions)
            for item, arguments in zip(self._items, self._arguments, strict=True)
            if (item.id, repetition) not in done
        ]

    @contextmanager
    def _alive(self, stop: Future[None]) -> Iterator[None]:
        ended = threading.Event()

        def beat() -> None:
            while not ended.wait(HEARTBEAT_S):
                try:
                    self._report("running")
                except (Conflict, NotFound) as error:  # resumed elsewhere, or deleted
                    with suppress(InvalidStateError):
                        stop.set_exception(error)
                except OtelEvalsError:
                    continue  # saving decides how long to wait for the collector

        in_thread(beat)
        try:
            yield
        except BaseException as error:
            ended.set()
            with suppress(OtelEvalsError):
                self._report("interrupted")
            if isinstance(error, KeyboardInterrupt) and not self._quiet:
                name = (self._resumed or self._new).name
                print(
                    f"Interrupted. What finished is saved; resume {name!r} to run the rest.",
                    file=sys.stderr,
                )
            raise
        ended.set()


def _plan(callee: Callee, evaluators: Iterable[Any], dataset: Dataset, given: Options) -> Plan:
    def positive(name: str) -> Any:
        value = given.get(name)
        if value is None:
            return None
        if name in ("max_workers", "repetitions"):
            return options.count(name, value, 1)
        return options.number(name, value, 1e-9)

    positive("repetitions")
    mapping, timeout_s = given.get("score_fn_kwargs_mapping"), positive("timeout_s")
    return Plan(
        task=callee.source,
        evaluators=Runner(listed(evaluators), mapping).evaluators,
        mapping=mapping,
        max_workers=positive("max_workers"),
        timeout_s=timeout_s,
        evaluator_timeout_s=positive("evaluator_timeout_s") or timeout_s,
        retries=options.count("retries", given.get("retries", 0), 0),
        rate_limit=positive("rate_limit"),
        project=None if dataset.project == connection.current().project else dataset.project,
    )


def _to_resume(dataset: Dataset, given: Options) -> Experiment | None:
    resume = given.get("resume")
    if not resume:
        if given.get("retry_failed"):
            raise InvalidInput("Failed items are run again only on resuming. Ask to resume too.")
        return None
    if resume is not True:
        found = Experiment.get_by_name(resume if isinstance(resume, str) else resume.id)
        if found.dataset_id != dataset.id:
            raise Conflict(f"{found.name!r} ran on {found.dataset_name!r}, not {dataset.name!r}.")
        return found
    if not (name := given.get("name")):
        raise InvalidInput("To resume, give the experiment's name.")
    with suppress(NotFound):
        return Experiment.get_by_name(name, dataset_id=dataset.id)
    return None


def _dated(prefix: str) -> str:
    return f"{prefix}-{datetime.now():%Y%m%d-%H%M%S}-{uuid4().hex[:4]}"


def _tags(tags: Mapping[str, Any] | Iterable[str] | None) -> dict[str, str]:
    if isinstance(tags, Mapping):
        return {str(key): str(value) for key, value in tags.items()}
    return {key: value for key, _, value in (str(tag).partition("=") for tag in listed(tags))}


def _git_state() -> tuple[str | None, bool | None]:
    """The commit that is checked out here, and whether tracked files differ from it."""
    command = ["git", "--no-optional-locks", "status", "--porcelain=v2", "--branch", "-uno"]
    try:
        done = subprocess.run(command, capture_output=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return None, None
    lines = done.stdout.decode(errors="replace").splitlines()
    commit = lines[0].removeprefix("# branch.oid ")
    return commit if commit.isalnum() else None, any(line[0] != "#" for line in lines)
