import uuid

import pytest

import otel_evals as oe
from otel_evals import connection
from otel_evals.tracing import runtime
from tests.harness import Collector
from tests.mock_llm import MockLLM


class Traced:
    """A project of one test's own, in the shared collector."""

    def __init__(self, collector, folder):
        self.collector = collector
        self.project = uuid.uuid4().hex
        self.env = {"OTEL_EVALS_PROJECT": self.project, "OTEL_EVALS_SPOOL_DIR": str(folder)}

    def init(self, **options):
        oe.init(self.collector.url, self.collector.token, project=self.project, **options)

    def script(self, source, **options):
        return self.collector.script(source, **self.env, **options)

    def root(self, columns):
        """The one span without a parent. Anthropic's client makes a span of its own inside it."""
        return self.one(columns, "(from spans where parent_span_id is null)")

    def rows(self, columns, relation="spans", order="start_time"):
        assert oe.flush()
        query = f"select {columns} from {relation} where project = ? order by {order}"
        return [tuple(row) for row in self.collector.sql(query, [self.project])]

    def one(self, columns, relation="spans", order="1"):
        [row] = self.rows(columns, relation, order)
        return row if len(row) > 1 else row[0]

    def parents(self):
        """Each span's parent, by name."""
        spans = self.rows("name, span_id, parent_span_id")
        names = {span_id: name for name, span_id, _ in spans}
        return {name: parent and names[parent] for name, _, parent in spans}


@pytest.fixture
def project(collector, tmp_path, monkeypatch):
    """Tracing is not yet on."""
    monkeypatch.setenv("OTEL_EVALS_SPOOL_DIR", str(tmp_path / "spool"))
    runtime.shutdown()
    yield Traced(collector, tmp_path / "spool")
    runtime.shutdown()
    connection.use(None)


@pytest.fixture
def traced(project):
    project.init()
    return project


@pytest.fixture(scope="session")
def locked(tmp_path_factory):
    """A second collector, which wants a token and has a policy."""
    config = "policies: [{name: no-pii, checks: [{type: pii}]}]"
    with Collector(tmp_path_factory.mktemp("locked"), config, token="right-0123456789") as running:
        yield running


@pytest.fixture
def llm():
    with MockLLM() as running:
        yield running
