"""`otel-evals mcp` as a process, through the official SDK's client."""

import json

import pytest
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters

from tests.harness import CLI, clean_env
from tests.ingest import otlp
from tests.web import world


class Agent:
    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    def ask(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert not result.is_error, result.content
        assert len(result.content[0].text) < 70_000
        return json.loads(result.content[0].text)

    def error(self, tool, **arguments):
        result = self.portal.call(self.client.call_tool, tool, arguments)
        assert result.is_error
        return result.content[0].text


@pytest.fixture(scope="module")
def agent(site):
    env = clean_env(OTEL_EVALS_URL=site.url, OTEL_EVALS_TOKEN=world.READ)
    server = StdioServerParameters(command=CLI, args=["mcp"], env=env, cwd=site.folder)
    with (
        start_blocking_portal() as portal,
        portal.wrap_async_context_manager(Client(server)) as client,
    ):
        yield Agent(portal, client)


def test_the_tools_say_that_they_only_read(agent):
    tools = agent.portal.call(agent.client.list_tools).tools
    assert [tool.name for tool in tools] == ["schema", "sql", "trace", "compare"]
    assert all(tool.description and tool.annotations.read_only_hint for tool in tools)
    assert tools[1].input_schema["required"] == ["query"]


def test_the_schema_lists_relations_and_explains_one(site, agent):
    relations = {relation["name"]: relation for relation in agent.ask("schema")}
    assert "duration_ms DOUBLE" in relations["spans"]["columns"]
    assert agent.ask("schema", relation="spans") == site.http.get("/api/schema").json()[0]
    assert "There are: spans" in agent.error("schema", relation="span")


def test_sql_answers_with_parameters_and_refuses_to_write(agent):
    query = "SELECT status, count(*) AS n FROM traces WHERE project = ? GROUP BY 1 ORDER BY 1"
    assert agent.ask("sql", query=query, params=["shop"]) == {
        "columns": ["status", "n"],
        "rows": [["error", 6], ["ok", 54]],
        "row_count": 2,
    }
    assert "read-only" in agent.error("sql", query="DELETE FROM stored.spans")
    assert "nmae" in agent.error("sql", query="SELECT nmae FROM spans")


def test_a_large_result_is_cut_and_says_so(agent):
    answer = agent.ask("sql", query="SELECT repeat('x', 5000) FROM range(900)", max_rows=1000)
    assert answer["row_count"] == 900 > len(answer["rows"]) > 10
    assert answer["rows"][0][0].endswith("[3000 more characters]")
    [[nested]] = agent.ask("sql", query="SELECT list(repeat('x', 900)) FROM range(900)")["rows"]
    assert nested.endswith("more characters]")


def test_a_trace_comes_with_its_scores_and_a_span_with_its_messages(site, agent):
    root, *_, call = site.data.turns[3]
    found = agent.ask("trace", trace_id=root.trace_id.hex().upper())
    assert [span["name"] for span in found["spans"]] == ["answer", "search", "look_up", "chat"]
    assert found["scores"][0]["reasoning"] == "Why 3"
    [span] = agent.ask("trace", trace_id=root.trace_id.hex(), span_id=call.span_id.hex())["spans"]
    assert "You help the customers" in span["messages"]
    assert "No trace has" in agent.error("trace", trace_id="nothing")


def test_a_trace_says_why_its_stream_stopped(site, agent):
    [stream] = agent.ask("trace", trace_id=site.data.stopped_stream.split("/")[2])["streams"]
    assert (stream["stopped"], stream["stop_reason"]) == (True, "pii")


def test_a_long_trace_counts_the_spans_left_out(site, agent, project):
    otlp.send(site, *(spans := world.long_trace(project, 1000)))
    found = agent.ask("trace", trace_id=spans[0].trace_id.hex())
    assert len(found["spans"]) + found["spans_left_out"] == 1000


def test_a_comparison_names_the_items_that_got_worse(agent):
    [score] = agent.ask("compare", a="before", b="after")["scores"]
    assert (score["wins"], score["losses"], score["newly_failed"]) == (1, 1, 1)
    worst = agent.ask("trace", trace_id=score["worse_items"][1]["trace_id_b"])
    assert "Kyoto" in worst["trace"]["output"]
    assert "nothing" in agent.error("compare", a="before", b="nothing")
