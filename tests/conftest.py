import os

import pytest
from hypothesis import HealthCheck, settings

from tests.harness import Collector, clean_env

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

for name in os.environ.keys() - clean_env().keys():
    del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def private_spools(tmp_path_factory):
    """Spans that a test leaves unsent must not land in the user's own cache folder."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    os.environ.setdefault("HF_HOME", os.path.join(cache, "huggingface"))  # models stay cached
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def start_collector(tmp_path):
    """Start collectors of a test's own: `start_collector(config, files={...}, token=...)`."""
    started = []

    def start(config=None, **options):
        started.append(Collector(tmp_path / f"collector{len(started)}", config, **options))
        return started[-1].start()

    yield start
    for collector in started:
        collector.stop()


@pytest.fixture(scope="session")
def collector(tmp_path_factory):
    """One collector with no config, shared by many tests: each looks only at its own rows."""
    with Collector(tmp_path_factory.mktemp("shared")) as running:
        yield running
