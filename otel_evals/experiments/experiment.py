"""A stored experiment, a finished run, and comparing two."""

from __future__ import annotations

import builtins
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias
from uuid import UUID, uuid4

from otel_evals import connection
from otel_evals.datasets import wire
from otel_evals.datasets.dataset import items_of
from otel_evals.datasets.entity import Entity
from otel_evals.datasets.items import DatasetItem
from otel_evals.datasets.values import without_collection
from otel_evals.errors import InvalidInput
from otel_evals.experiments import export, gates, messages
from otel_evals.experiments.display import Displayed, Document
from otel_evals.experiments.findings import Comparison, ExperimentInfo, Summary
from otel_evals.experiments.results import ItemResult

if TYPE_CHECKING:
    import pandas

    from otel_evals.evaluators.binding import KwargsMapping

Reference: TypeAlias = "Experiment | ExperimentResult | UUID | str"


class Experiment(ExperimentInfo, Entity):
    """A run of a task over one version of a dataset. `evaluate` makes one.

    Several may share a name, which then stands for the newest.
    """

    route = "/api/experiments"

    @classmethod
    def create(
        cls,
        name: str,
        application_id: UUID | str | None = None,
        dataset_id: UUID | str | None = None,
        description: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        *,
        exist_ok: bool = False,
    ) -> Self:
        """A pending experiment, for `evaluate(resume=…)`. Its application is its dataset's."""
        if dataset_id is None:
            raise InvalidInput("An experiment needs a `dataset_id`.")
        new = messages.NewExperiment(
            id=str(uuid4()),
            name=name,
            dataset_id=str(dataset_id),
            description=description,
            metadata=metadata or {},
            exist_ok=exist_ok,
        )
        return cls(**wire.write("POST", "/api/experiments", new))

    @classmethod
    def get_or_create(cls, name: str, *args: Any, **kwargs: Any) -> Self:
        """The dataset's newest experiment of this name, or else as `create`."""
        return cls.create(name, *args, **kwargs, exist_ok=True)

    @classmethod
    def get_by_name(
        cls,
        name: str,
        application_id: UUID | str | None = None,
        *,
        dataset_id: UUID | str | None = None,
    ) -> Self:
        """`name` may also be an id."""
        scope = {"application_id": application_id, "dataset_id": dataset_id}
        project = connection.current().project
        return cls(**wire.read("/api/experiments/find", name=name, project=project, **scope))

    @classmethod
    def list(
        cls, application_id: UUID | str | None = None, dataset_id: UUID | str | None = None
    ) -> Iterator[Self]:
        """The newest first."""
        found = wire.read("/api/experiments", application_id=application_id, dataset_id=dataset_id)
        return (cls(**fields) for fields in found)

    def summary(self) -> Summary:
        return Summary(**wire.read(f"/api/experiments/{self.id}"))

    def check(
        self,
        fail_under: Mapping[str, float] | None = None,
        *,
        fail_over: Mapping[str, float] | None = None,
        baseline: Reference | None = None,
        max_failures: int = 0,
    ) -> gates.Verdict:
        """Whether it is whole, its means are in bounds, and none is worse than in `baseline`."""
        comparison = None if baseline is None else compare(baseline, self)
        return gates.judge(
            self.summary(), fail_under or {}, fail_over or {}, comparison, max_failures
        )

    def result(self) -> ExperimentResult:
        """What is saved of it, as `evaluate` would return it."""
        items = [*items_of(self.dataset_id, self.dataset_version)]
        return ExperimentResult(self.refresh(), saved_results(self.id, items), items)

    def get_results(self) -> builtins.list[ItemResult]:
        return self.result().results

    def score(
        self,
        evaluators: Iterable[Any],
        score_fn_kwargs_mapping: KwargsMapping | None = None,
        *,
        max_workers: int = 1,
        timeout_s: float | None = None,
        replace: bool = False,
        quiet: bool = False,
    ) -> ExperimentResult:
        """Score the saved outputs with more evaluators. The task is not called.

        A score name that another evaluator has written raises `Conflict`, unless `replace` is set.
        """
        from otel_evals.experiments.rescoring import rescore

        rescore(self, evaluators, score_fn_kwargs_mapping, max_workers, timeout_s, replace, quiet)
        result = self.result()
        if not quiet:
            result.show()
        return result


class ExperimentResult(Displayed):
    """An experiment with its `results`, in the dataset's order. It prints as its summary."""

    def __init__(
        self, experiment: Experiment, results: list[ItemResult], items: Sequence[DatasetItem]
    ) -> None:
        places = {item.id: place for place, item in enumerate(items)}
        self.experiment = experiment
        self.results = sorted(
            results, key=lambda one: (places[one.dataset_item.id], one.experiment_item.repetition)
        )

    @cached_property
    def summary(self) -> Summary:
        return self.experiment.summary()

    def document(self) -> Document:
        return self.summary.document()

    def df(self) -> pandas.DataFrame:
        """A row a result, with columns such as `inputs.question` and `scores.exact_match`."""
        import pandas

        return pandas.DataFrame(map(export.flattened, self.results))

    def export(self, file_path: str | os.PathLike[str]) -> None:
        """Write the results to a `.csv` or `.jsonl` file."""
        from otel_evals.datasets.export import to_file

        to_file(file_path, self.results, export.WRITERS)

    def check(self, fail_under: Mapping[str, float] | None = None, **limits: Any) -> gates.Verdict:
        """As `Experiment.check`."""
        return self.experiment.check(fail_under, **limits)

    def assert_passed(self, fail_under: Mapping[str, float] | None = None, **limits: Any) -> None:
        """For a test: as `check`, but raises `AssertionError` with the report."""
        __tracebackhide__ = True
        if not (verdict := self.check(fail_under, **limits)).passed:
            raise AssertionError(f"{verdict.reason}\n\n{verdict}")

    def __repr__(self) -> str:
        return f"<ExperimentResult: {len(self.results)} results of {self.experiment.name!r}>"


def compare(a: Reference, b: Reference) -> Comparison:
    """How the run `b` differs from the baseline `a`, item by item. Print it, or read its fields.

    Each is an experiment, a result of `evaluate`, a name or an id. Where `a` is a name that `b`
    has too, it means the newest other run of that name.
    """
    first, second = _id_of(a), Experiment.get_by_name(_id_of(b)).id
    if first != second:
        scope = {"project": connection.current().project, "other_than": second}
        first = wire.read("/api/experiments/find", name=first, **scope)["id"]
    return Comparison(**wire.read("/api/experiments/compare", a=first, b=second))


@without_collection()
def saved_results(experiment_id: str, items: Sequence[DatasetItem]) -> list[ItemResult]:
    by_id = {item.id: item for item in items}

    def result(row: list[Any]) -> ItemResult | None:
        return ItemResult.received(by_id[row[0]], row) if row[0] in by_id else None  # else erased

    return [*filter(None, wire.rows(f"/api/experiments/{experiment_id}/results", result))]


def _id_of(run: Reference) -> str:
    run = run.experiment if isinstance(run, ExperimentResult) else run
    return run.id if isinstance(run, ExperimentInfo) else str(run)
