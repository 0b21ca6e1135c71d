import pytest

from tests.harness import Collector
from tests.web import world


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """A collector with tokens and the world's data. A test that adds rows uses its own project."""
    tokens = {"OTEL_EVALS_READ_TOKEN": world.READ, "OTEL_EVALS_INGEST_TOKEN": world.INGEST}
    folder = tmp_path_factory.mktemp("site")
    with Collector(folder, world.CONFIG, token=world.FULL, **tokens) as running:
        running.data = world.fill(running)
        yield running


@pytest.fixture
def project(request):
    return request.node.name
