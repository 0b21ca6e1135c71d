import flask
import pytest

import otel_evals as oe
from otel_evals.streaming import StreamingEvaluator

app = flask.Flask(__name__)


@oe.observe
def helper():
    return "b"


def tokens():
    yield "a"
    yield helper()


BODIES = {
    "bare": tokens,
    "response": lambda: flask.Response(tokens()),
    "with-context": lambda: flask.Response(flask.stream_with_context(tokens())),
}


@app.get("/stream/<body>")
@oe.observe
def view(body):
    return BODIES[body]()


@app.get("/file")
@oe.observe
def file():
    return flask.send_file(__file__)


@app.get("/guarded")
@oe.observe(guard=StreamingEvaluator.for_safety(), stop_message="[withheld]")
def guarded():
    return flask.Response(iter(["That is easy. ", "Use 4111 1111 ", "1111 1111."]))


def get(path):
    with app.test_client().get(path) as response:
        return response.text


@pytest.mark.parametrize("body", BODIES)
def test_streamed_response_is_one_trace_that_lasts_to_the_last_chunk(traced, body):
    assert get(f"/stream/{body}") == "ab"
    assert traced.parents() == {"view": None, "helper": "view"}
    assert traced.root("input, output") == (f'{{"body":"{body}"}}', "ab")


def test_file_is_sent_but_not_recorded(traced):
    assert get("/file").startswith("import flask")
    assert "flask" not in traced.one("output")


def test_guard_on_a_view_guards_its_response(traced):
    body = get("/guarded")
    assert body.startswith("That is easy.")
    assert body.endswith("[withheld]")
    assert "4" not in body
