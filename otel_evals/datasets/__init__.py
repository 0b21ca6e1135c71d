"""Versioned sets of test cases, and the projects and applications that group them."""

from typing import TYPE_CHECKING

from otel_evals.lazy import exports

if TYPE_CHECKING:
    from otel_evals.datasets.dataset import Dataset as Dataset
    from otel_evals.datasets.items import DatasetItem as DatasetItem
    from otel_evals.datasets.items import NewDatasetItem as NewDatasetItem
    from otel_evals.datasets.projects import Application as Application
    from otel_evals.datasets.projects import Project as Project

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        "dataset": ["Dataset"],
        "items": ["DatasetItem", "NewDatasetItem"],
        "projects": ["Application", "Project"],
    },
)
