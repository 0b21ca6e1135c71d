"""A real FastAPI app, served by uvicorn."""

import asyncio
import socket
import threading
from typing import Annotated

import httpx
import pytest
import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

import otel_evals as oe
from otel_evals.streaming import StreamingEvaluator
from tests.harness import eventually

app = FastAPI()


class Question(BaseModel):
    text: str


@oe.observe
def helper():
    return "b"


def tokens():
    yield "a"
    yield helper()
    yield "c"


async def atokens():
    for token in tokens():
        await asyncio.sleep(0)
        yield token


SOURCES = {
    "plain": tokens,
    "async": atokens,
    "observed": oe.observe(name="stream")(tokens),
    "observed-async": oe.observe(name="stream")(atokens),
}


@oe.observe
def database():
    yield "connection"


@app.post("/ask/{shop}")
@oe.observe
async def ask(
    shop: int, question: Question, request: Request, db: Annotated[str, Depends(database)]
) -> Question:
    return Question(text=f"{shop} {question.text} {db}")


@app.get("/sync/{source}")
@oe.observe(name="endpoint")
def sync_endpoint(source: str):
    return StreamingResponse(SOURCES[source]())


@app.get("/async/{source}")
@oe.observe(name="endpoint")
async def async_endpoint(source: str):
    return StreamingResponse(SOURCES[source]())


@app.get("/untraced/{source}")
def untraced_endpoint(source: str):
    return StreamingResponse(SOURCES[source]())


@app.get("/yielding", response_class=StreamingResponse)
@oe.observe
async def yielding():
    yield "a"
    yield helper()


@app.get("/endless")
@oe.observe
async def endless():
    async def forever():
        while True:
            yield "a"
            await asyncio.sleep(0.01)

    return StreamingResponse(forever())


@app.get("/guarded")
@oe.observe(guard=StreamingEvaluator.for_safety(), stop_message="[withheld]")
async def guarded():
    return StreamingResponse(iter(["That is easy. ", "Use 4111 1111 ", "1111 1111."]))


@pytest.fixture(scope="module")
def web():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
            yield client
        server.should_exit = True
        thread.join()


def wait_for(traced, name):
    eventually(lambda: (name,) in traced.rows("name"))


def test_endpoint_keeps_its_parameters_and_dependencies(traced, web):
    secret = {"authorization": "Bearer hunter2"}
    answer = web.post("/ask/3", json={"text": "hi"}, headers=secret)
    assert answer.json() == {"text": "3 hi connection"}
    assert web.post("/ask/x", json={}).status_code == 422
    recorded = dict(traced.rows("name, input"))["ask"]
    assert '"question":{"text":"hi"}' in recorded
    assert "hunter2" not in recorded


@pytest.mark.parametrize("endpoint", ["sync", "async"])
@pytest.mark.parametrize("source", SOURCES)
def test_streaming_response_is_one_trace_that_lasts_to_the_last_chunk(
    traced, web, endpoint, source, caplog
):
    assert web.get(f"/{endpoint}/{source}").text == "abc"
    wait_for(traced, "endpoint")
    parents = traced.parents()
    assert parents["helper"] == ("stream" if "observed" in source else "endpoint")
    assert traced.one("count(distinct trace_id)") == 1
    ends = dict(traced.rows("name, epoch_us(end_time)"))
    assert ends["endpoint"] >= ends["helper"]
    assert dict(traced.rows("name, output"))["endpoint"] == "abc"
    assert [record for record in caplog.records if record.levelname != "INFO"] == []


@pytest.mark.parametrize("path", ["/untraced/observed", "/untraced/observed-async", "/yielding"])
def test_observed_generator_is_its_helpers_parent_in_any_endpoint(traced, web, path):
    assert web.get(path).text.startswith("ab")
    assert traced.parents()["helper"] in ("stream", "yielding")


def test_client_that_disconnects_ends_the_span_without_an_error(traced, web):
    with web.stream("GET", "/endless") as response:
        next(response.iter_text())
    wait_for(traced, "endless")
    assert dict(traced.rows("name, status"))["endless"] == "ok"


def test_guard_on_an_endpoint_guards_its_response(traced, web):
    body = web.get("/guarded").text
    assert body.startswith("That is easy.")
    assert body.endswith("[withheld]")
    assert "4" not in body
