import pytest

from otel_evals import gateway
from tests.mock_llm import MockLLM


@pytest.fixture
def data_dir(tmp_path):
    """The folder of the judges' cache, which each test has to itself."""
    gateway.configure_cache(tmp_path / "data")
    yield tmp_path / "data"
    gateway.configure_cache(None)
    gateway.configure_credentials({})


@pytest.fixture
def llm(data_dir, monkeypatch):
    with MockLLM() as mock:
        for name, value in mock.env.items():
            monkeypatch.setenv(name, value)
        yield mock
