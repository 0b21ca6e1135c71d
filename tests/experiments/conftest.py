from uuid import uuid4

import pytest

import otel_evals as oe
from otel_evals import connection
from otel_evals.tracing import runtime


@pytest.fixture
def project(collector, tmp_path, monkeypatch):
    """This process as a client of the shared collector, in a project of the test's own."""
    name = f"test-{uuid4().hex[:8]}"
    monkeypatch.setenv("OTEL_EVALS_SPOOL_DIR", str(tmp_path / "spool"))
    oe.init(collector.url, project=name)
    yield name
    runtime.shutdown()
    connection.use(None)


@pytest.fixture
def dataset(project):
    return oe.Dataset.create(f"{project}-items")


@pytest.fixture
def numbers(project):
    """`numbers(5)` is a dataset of the inputs n = 0 to 4, each of which expects itself."""

    def make(count):
        made = oe.Dataset.create(f"numbers-{uuid4().hex[:8]}")
        made.insert(
            {"id": f"item-{n}", "inputs": {"n": n}, "expected_outputs": {"expected": n}}
            for n in range(count)
        )
        return made

    return make
