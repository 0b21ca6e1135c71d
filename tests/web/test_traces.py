import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_evals_collector.web import display, waterfall
from tests.harness import ROOT
from tests.ingest import otlp
from tests.web import world
from tests.web.reading import page, parse


def orders(listing):
    return [int(row[1].split()[-1].rstrip("?")) for row in listing.rows]


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"q": "ORDER 17?"}, [17]),
        ({"q": "order 1."}, []),
        ({"q": "%"}, []),
        ({"q": "S"}, list(range(59, 9, -1))),
        ({"q": "timed out"}, [59, 49, 39, 29, 19, 9]),
        ({"q": "about: where is order 7?"}, []),
        ({"q": "about: where is order 7?", "within": "spans"}, [7]),
        ({"q": "PARCELS", "within": "spans", "session": "visit/1", "since": "2h"}, [7, 6, 5, 4]),
        ({"q": "customers of a shop", "within": "spans", "session": "visit/0"}, [3, 2, 1, 0]),
        ({"q": "{nowhere}", "within": "spans"}, []),
        ({"status": "error"}, [59, 49, 39, 29, 19, 9]),
        ({"model": "gpt-4o"}, list(range(57, -1, -3))),
        ({"session": "visit/2"}, [11, 10, 9, 8]),
        ({"user": "user of visit/0"}, [3, 2, 1, 0]),
        ({"score": "helpful", "verdict": "failed"}, list(range(19, -1, -1))),
        ({"score": "helpful", "verdict": ">= 0.58"}, [59, 58]),
        ({"score": "is_short", "verdict": "failed", "model": "gpt-4o"}, [48, 36, 24, 12, 0]),
        ({"where": "duration_ms < 250 -- the quick ones"}, [1, 0]),
        ({"where": "status = 'error' OR true", "session": "visit/0"}, [3, 2, 1, 0]),
        ({"since": "20m", "until": "18m", "where": "false"}, []),
        ({"name": "another"}, []),
    ],
)
def test_filters_pick_the_traces_that_they_name(site, filters, expected):
    assert orders(page(site, "/traces", project="shop", **filters)) == expected


def test_a_time_range_includes_its_start_and_not_its_end(site):
    times = site.sql("SELECT start_time FROM traces WHERE project = 'shop' ORDER BY 1")
    listing = page(site, "/traces", project="shop", since=times[3][0], until=times[6][0])
    assert orders(listing) == [5, 4, 3]


@pytest.mark.parametrize(
    ("filters", "words"),
    [
        ({"where": "durration > 1"}, "durration"),
        ({"where": "true) OR (true"}, "syntax"),
        ({"where": "true; DELETE FROM stored.spans"}, "Error"),
        ({"where": "true UNION FROM traces"}, "Error"),
        ({"since": "yesterday"}, "is not a time"),
        ({"status": "fine"}, "ok, error, stopped"),
        ({"verdict": "< half"}, "no number"),
    ],
)
def test_a_wrong_filter_is_explained_and_the_form_stays(site, filters, words):
    listing = page(site, "/traces", 400, **filters)
    assert words in listing.one("pre", "notice").text
    assert listing.one("form", having="role")


def test_paging_visits_each_trace_once_though_they_tie_and_more_arrive(site, project):
    sent = [world.root(project, **world.timed(1_700_000_000, 1)) for _ in range(120)]
    otlp.send(site, *sent)
    seen, listing = [], page(site, "/traces", project=project)
    while True:
        seen += [link["href"][8:40] for link in listing.all("a", having="data-row")]
        otlp.send(site, world.root(project))
        if not (older := listing.all("a", having="rel")):
            break
        listing = page(site, older[0]["href"])
    assert sorted(seen) == sorted(span.trace_id.hex() for span in sent)


def test_the_traces_of_experiments_are_listed_apart(site):
    assert len(page(site, "/traces", project="lab").rows) == 2
    assert len(page(site, "/traces", project="lab", origin="experiments").rows) == 10


def test_a_search_that_finds_nothing_offers_every_span(site):
    empty = page(site, "/traces", project="shop", q="About: Where is order 7?").one("div", "empty")
    assert orders(page(site, empty.one("a")["href"])) == [7]


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_search_finds_text_that_json_has_escaped(site, project, ensure_ascii):
    question = 'Ärger im "Café" C:\\tmp 東京 🙂'
    recorded = json.dumps({"q": question}, ensure_ascii=ensure_ascii)
    otlp.send(site, world.root(project, recorded), world.root(project, "Cafe"))
    for sought in (question, "ärger", 'im "CAFÉ"', "東京 🙂"):
        assert [row[1] for row in page(site, "/traces", project=project, q=sought).rows] == [
            question
        ]


def test_a_pasted_id_leads_to_its_trace(site):
    trace_id = site.data.turns[0][0].trace_id.hex()
    response = site.http.get("/traces", params={"q": f" {trace_id.upper()} "})
    assert response.headers["location"] == f"/traces/{trace_id}"


def test_a_trace_shows_its_waterfall_and_every_score_with_its_reasoning(site):
    trace = page(site, f"/traces/{site.data.turns[9][0].trace_id.hex()}")
    bars = [
        (row.text, row["aria-level"], row.one("rect")["x"], row.one("rect")["width"])
        for row in trace.all("a", "span")
    ]
    assert bars == [
        ("answer error ✗ score 1 s", "1", "0.0%", "100.0%"),
        ("search retriever 200 ms", "2", "0.0%", "20.0%"),
        ("look_up tool 100 ms", "2", "20.0%", "10.0%"),
        ("chat llm 700 ms", "2", "30.0%", "70.0%"),
    ]
    helpful, is_short = (score.text for score in trace.all("div", "score"))
    assert "helpful 0.09" in helpful and "Why 9" in helpful
    assert "is_short 1" in is_short and "on chat" in is_short
    assert trace.one("div", "notice").text == "Timed out"


def test_a_model_call_reads_as_a_conversation_with_its_tool_calls(site):
    trace = page(site, world.page_of(site.data.turns[1][3]))
    assert [message.text for message in trace.all("div", "message")] == [
        "system You help the customers of a shop.",
        "user Where is order 1?",
        "assistant calls look_up call_1 sought Where is order 1?",
        "tool call_1 status sent",
        "assistant Order 1 is on its way.",
    ]
    assert trace.facts["gen_ai.request.model"] == "gpt-4o-mini"


def test_a_long_history_folds_all_but_its_start_and_its_end(site, project):
    history = [{"role": "user", "content": str(number)} for number in range(300)]
    span = world.root(project, more={"otel_evals.messages": json.dumps(history)})
    otlp.send(site, span)
    trace = page(site, world.page_of(span))
    folded = trace.one("details", "earlier")
    hidden = folded.all("div", "message")
    shown = [one.text for one in trace.all("div", "message") if one not in hidden]
    assert shown == ["user 0", "user 297", "user 298", "user 299", "assistant Hi"]
    assert folded.one("summary").text == "296 earlier messages"
    assert (len(hidden), hidden[-1].text) == (200, "user 296")


EARLIER = [{"type": "human", "content": "Hello"}, {"type": "ai", "content": "Hi " * 3000}]
ASKED = [*EARLIER, {"role": "user", "content": "How far?"}]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"messages": ASKED}, "How far?"),
        ({"messages": [["user", "How far?"]]}, "How far?"),
        (ASKED, "How far?"),
        ({"args": ["How far?"], "kwargs": {}}, "How far?"),
        ({"args": [], "kwargs": {"messages": ASKED}}, "How far?"),
        ({"args": [1], "kwargs": {"to": 2}}, 'args: [1] kwargs: {"to": 2}'),
        (["near", "far"], '["near", "far"]'),
    ],
    ids=["state", "pairs", "list", "args", "kwargs", "both", "no messages"],
)
def test_a_turn_shows_the_newest_messages_of_an_agents_state(site, project, given, expected):
    state = {"messages": [*ASKED, {"type": "ai", "content": "A mile."}]}
    more = {"session.id": project}
    otlp.send(site, world.root(project, json.dumps(given), json.dumps(state), more=more))
    assert page(site, "/traces", project=project).rows[0][1:3] == [expected, "A mile."]
    for path in (f"/sessions/{project}", "/review"):
        turn = [one.text for one in page(site, path, project=project).all("div", "message")]
        assert turn == [f"user {expected}", "assistant A mile."]


def test_a_retriever_shows_its_documents(site):
    trace = page(site, world.page_of(site.data.turns[1][1]))
    assert "1 page-7 score 0.83 About: Where is order 1?" in trace.text


def test_the_spans_of_every_instrumentation_can_be_shown(start_collector):
    collector = start_collector()
    for request in sorted((ROOT / "tests/captures").glob("*/*.traces.*")):
        headers = otlp.JSON if request.suffix == ".json" else otlp.PROTOBUF
        otlp.post(collector, request.read_bytes(), headers=headers).raise_for_status()
    spans = collector.sql("SELECT trace_id, span_id, name FROM spans")
    assert len(spans) > 30
    for trace_id, span_id, name in spans:
        panel = collector.http.get(f"/traces/{trace_id}/spans/{span_id}")
        assert parse(panel).one("h2").raw == name
    for path in ("/", "/traces", "/sessions", "/review"):
        page(collector, path)


def test_a_huge_text_is_cut_on_the_page_and_whole_in_the_json(site, project):
    span = world.root(project, question="word " * 200_000)
    otlp.send(site, span)
    assert len(site.http.get(world.page_of(span)).content) < 100_000
    [link] = (a for a in page(site, world.page_of(span)).all("a") if a.text == "JSON")
    assert site.http.get(link["href"]).json()["input"] == "word " * 200_000


@pytest.mark.parametrize("depth", [150, 252, 300, 900, 100_000])
def test_deeply_nested_json_is_shown(site, project, depth):
    nested = '{"a":' * depth + "1" + "}" * depth
    calls = f'[{{"name": "call", "arguments": {nested}}}]'
    span = world.root(project, nested, nested, more={"otel_evals.tool_calls": calls})
    otlp.send(site, span)
    assert '"a"' in page(site, "/traces", project=project).rows[0][1]
    [link] = (a for a in page(site, world.page_of(span)).all("a") if a.text == "JSON")
    assert site.http.get(link["href"]).json()["input"] == nested


def test_a_long_json_input_is_previewed_by_its_values(site, project):
    otlp.send(site, world.root(project, json.dumps({"question": 'Grüß "dich"\n' + "x" * 9000})))
    assert page(site, "/traces", project=project).rows[0][1].startswith('Grüß "dich" xxx')


def test_a_trace_past_one_page_of_spans_leads_to_the_rest(site, project):
    spans = world.long_trace(project, 5003)
    otlp.send(site, *spans)
    first = page(site, world.page_of(spans[0]))
    [later] = (a for a in first.all("a", having="data-key") if a.text == "Later spans")
    rest = page(site, later["href"]).all("a", "span")
    assert len(first.all("a", "span")) == 5000
    assert [row.text.split()[1] for row in rest] == ["5000", "5001", "5002"]


def test_a_session_is_one_conversation_in_order(site):
    session = page(site, page(site, "/sessions", q="visit/3").one("a", having="data-row")["href"])
    said = [message.text for message in session.all("div", "message")]
    assert said[::2] == [f"user Where is order {number}?" for number in range(12, 16)]
    assert said[-1] == "assistant Order 15 is on its way."
    assert session.facts["Tokens"] == "4,000 → 400"


@pytest.mark.parametrize(
    "path",
    [
        "/traces/abc",
        "/traces/%00",
        "/sessions/nobody",
        "/streams/a/b",
        "/datasets/x",
        "/experiments/x",
        "/compare?a=x&b=y",
        "/review?trace=x",
    ],
)
def test_what_does_not_exist_gets_a_page_that_says_so(site, path):
    assert page(site, path, 404).one("h1").text == "Not Found"


def test_an_unknown_address_is_a_page_to_a_browser_and_json_to_a_program(site):
    browser = {"accept": "text/html,*/*"}
    response = site.http.get("/trace/<b>", headers=browser)
    assert response.status_code == 404 and "content-security-policy" in response.headers
    assert parse(response).one("main").one("p").text == "There is no page at /trace/<b>."
    assert site.http.get("/trace", headers=browser | {"host": "another.test"}).status_code == 403
    assert "There is no GET /trace" in site.http.get("/trace").json()["message"]


@given(st.lists(st.none() | st.integers(0, 12), max_size=12))
def test_any_parents_give_each_span_one_row_beneath_its_parent(parents):
    spans = [{"span_id": n, "parent_span_id": parent} for n, parent in enumerate(parents)]
    rows = waterfall.in_tree_order(spans)
    assert sorted(row["span_id"] for row in rows) == list(range(len(parents)))
    path = []
    for row in rows:
        path[row["depth"] :] = [row["span_id"]]
        assert not row["depth"] or path[-2] == row["parent_span_id"]


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                [
                    *("role", "content", "tool_calls", "name", "arguments", "id", "score"),
                    *("items", "messages", "args", "kwargs"),
                ]
            ),
            inner,
        )
    ),
    max_leaves=8,
).map(json.dumps)
CONTENT = ["input", "output", "messages", "documents", "tool_calls", "tags", "metadata"]


@given(JSON, st.sampled_from(['{"messages": [%s]}', '{"args": %s, "kwargs": {}}', "[%s]"]))
def test_any_json_can_be_said(content, around):
    assert isinstance(display.said(around % content, "user"), str)


@settings(max_examples=10)
@given(
    content=st.fixed_dictionaries({f"otel_evals.{name}": JSON for name in CONTENT}),
    kind=st.sampled_from(["llm", "retriever", "task"]),
    start_ns=st.sampled_from([1, time.time_ns(), 2**63 - 1]),
    end_ns=st.sampled_from([0, time.time_ns(), 2**63 - 1]),
    value=st.floats(),
)
def test_no_shape_of_content_breaks_a_page(site, content, kind, start_ns, end_ns, value):
    about = {"otel_evals.project": "shapes", "otel_evals.kind": kind, "session.id": "shapes"}
    span = otlp.span(content | about, start_time_unix_nano=start_ns, end_time_unix_nano=end_ns)
    otlp.send(site, span)
    otlp.send_logs(site, world.score(span, "any", value, project="shapes"))
    page(site, world.page_of(span))
    for path in ("/", "/traces", "/sessions/shapes", "/review"):
        page(site, path, project="shapes")
