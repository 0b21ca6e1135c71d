"""One collector's worth of data, with something for every page."""

import json
import random
import time
from types import SimpleNamespace
from urllib.parse import quote, urlencode

from opentelemetry.proto.trace.v1.trace_pb2 import Status

from otel_evals_collector.ingest.to_otlp import fill_attributes
from tests.harness import eventually
from tests.ingest import otlp

# It would set `window.ran` if any page took it for markup, in an element or in an attribute.
HTML = '"\'><img src=x onerror="window.ran=1"><script>window.ran=1</script></textarea><b id=made>'
CARD = "4111 1111 1111 1111"
FULL, READ, INGEST = "full-token", "read-token", "ingest-token"

CONFIG = """
rules:
  - name: short-answers
    target: span
    where: kind = 'llm' AND project = 'shop'
    evaluators:
      - {type: length, max_length: 40, score_name: is_short}
policies:
  - name: no-pii
    checks:
      - {type: pii}
"""

APPLICATION = f"""
import re
import otel_evals as oe

HTML = {HTML!r}
oe.init(project="lab")

@oe.observe(guard="no-pii")
def reply(text):
    yield from re.findall(r"\\s*\\S{{1,4}}", text)

list(reply("Nothing to hide here. " * 5 + HTML))
try:
    list(reply("Thanks for waiting, I have found it. The card is {CARD} and it expires in May."))
except oe.StreamStopped:
    pass

capitals = {{"France": "Paris", "Peru": "Lima", "Japan": "Tokyo", "Kenya": "Nairobi", HTML: HTML}}
dataset = oe.Dataset.create(name="capitals " + HTML, description=HTML)
for part in (list(capitals)[:2], list(capitals)[2:]):
    dataset.insert(
        [
            oe.NewDatasetItem(inputs={{"country": it}}, expected_outputs={{"city": capitals[it]}})
            for it in part
        ]
    )

def before(country):
    return "The capital is " + ("Cusco" if country == "Peru" else capitals[country])

def after(country):
    if country == "Kenya":
        raise ValueError(HTML)
    return "The capital is " + ("Kyoto" if country == "Japan" else capitals[country])

def correct(output, city):
    return city in output

for task in (before, after):
    oe.evaluate(dataset=dataset, task=task, evaluators=[correct], name=task.__name__, quiet=True)
"""


def score(about, name, value=None, **more):
    attributes = {
        "gen_ai.evaluation.name": name,
        "gen_ai.evaluation.score.value": value,
        "gen_ai.evaluation.score.label": more.get("label"),
        "gen_ai.evaluation.explanation": more.get("reasoning"),
        "otel_evals.score.passed": more.get("passed"),
        "otel_evals.score.source": more.get("source"),
    }
    given = {key: value for key, value in attributes.items() if value is not None}
    return otlp.log(
        about,
        "gen_ai.evaluation.result",
        given | {"otel_evals.project": more.get("project", "shop")},
    )


def timed(start_s, seconds):
    start_ns = int(start_s * 1e9)
    return {"start_time_unix_nano": start_ns, "end_time_unix_nano": start_ns + int(seconds * 1e9)}


def root(project, question="Hello", answer="Hi", name="answer", more=None, **fields):
    attributes = {
        "otel_evals.project": project,
        "otel_evals.kind": "agent",
        "otel_evals.input": question,
        "otel_evals.output": answer,
    }
    return otlp.span(attributes | (more or {}), name=name, **fields)


def turn(project, question, answer, start_s, seconds=1, model="gpt-4o", session=None, **fields):
    """A root with a retriever, a tool and a model call beneath it."""
    who = {"session.id": session, "user.id": f"user of {session}"} if session else {}
    top = root(project, question, answer, more=who, **timed(start_s, seconds), **fields)
    call = {"id": "call_1", "name": "look_up", "arguments": {"sought": question}}
    children = {
        "search": {
            "otel_evals.kind": "retriever",
            "otel_evals.input": question,
            "otel_evals.documents": json.dumps(
                [{"id": "page-7", "content": f"About: {question}", "score": 0.83}]
            ),
        },
        "look_up": {
            "otel_evals.kind": "tool",
            "otel_evals.input": json.dumps(call["arguments"]),
            "otel_evals.output": '{"status": "sent", "parcels": [1, 2]}',
        },
        "chat": {
            "otel_evals.kind": "llm",
            "otel_evals.messages": json.dumps(
                [
                    {"role": "system", "content": "You help the customers of a shop."},
                    {"role": "user", "content": question},
                    {"role": "assistant", "content": None, "tool_calls": [call]},
                    {"role": "tool", "content": '{"status": "sent"}', "tool_call_id": "call_1"},
                ]
            ),
            "otel_evals.output": answer,
            "gen_ai.request.model": model,
            "gen_ai.usage.input_tokens": 1000,
            "gen_ai.usage.output_tokens": 100,
        },
    }
    stretches = ((0, 0.2), (0.2, 0.1), (0.3, 0.7))
    return [top] + [
        otlp.span(
            attributes | {"otel_evals.project": project},
            top,
            name,
            **timed(start_s + after * seconds, share * seconds),
        )
        for (name, attributes), (after, share) in zip(children.items(), stretches, strict=True)
    ]


def long_trace(project, spans):
    """Steps of ten spans each, beneath one root."""
    draw, began = random.Random(0), time.time() - 100
    made = [root(project, name="long run", **timed(began, 50))]
    for number in range(1, spans):
        parent = made[0] if number % 10 == 1 else made[(number - 1) // 10 * 10 + 1]
        attributes = {"otel_evals.project": project, "otel_evals.input": f"input {number}"}
        times = timed(began + number * 50 / spans, draw.random() / 10)
        made.append(otlp.span(attributes, parent, f"step {number}", **times))
    return made


def fill(collector):
    """Project `shop` has 60 turns, one a minute: turn N takes N + 1 tenths of a second."""
    now = time.time()
    turns = [
        turn(
            "shop",
            f"Where is order {number}?",
            f"Order {number} is on its way."
            + " It comes by bicycle, on Friday." * (number % 4 == 0),
            now - (60 - number) * 60 + 30,
            seconds=(number + 1) / 10,
            model="gpt-4o-mini" if number % 3 else "gpt-4o",
            session=f"visit/{number // 4}",
            status=Status(code=Status.STATUS_CODE_ERROR, message="Timed out")
            if number % 10 == 9
            else None,
        )
        for number in range(60)
    ]
    marked = turn(HTML, HTML, HTML, now - 5, model=HTML, session=HTML, name=HTML)
    marked[0].status.CopyFrom(Status(code=Status.STATUS_CODE_ERROR, message=HTML))
    fill_attributes(marked[0].attributes, {HTML: HTML, "otel_evals.tags": [HTML]})
    fill_attributes(marked[0].events.add(name=HTML).attributes, {HTML: HTML})
    otlp.send(collector, *marked, *(span for spans in turns for span in spans))
    otlp.send_logs(
        collector,
        *(
            score(spans[0], "helpful", number / 100, passed=number >= 20, reasoning=f"Why {number}")
            for number, spans in enumerate(turns)
        ),
        *(
            score(marked[0], HTML, label=HTML, reasoning=HTML, source=source, project=HTML)
            for source in ("external", "human")
        ),
    )
    collector.script(APPLICATION)
    eventually(lambda: collector.value("SELECT count(*) FROM scores WHERE name = 'is_short'") == 60)
    streams = dict(
        collector.sql("SELECT stopped, '/streams/' || trace_id || '/' || span_id FROM streams")
    )
    return SimpleNamespace(
        turns=turns,
        marked=marked,
        stopped_stream=streams[True],
        passed_stream=streams[False],
        dataset=collector.value("SELECT dataset_id FROM datasets"),
        runs=dict(collector.sql("SELECT name, experiment_id FROM experiments")),
    )


def page_of(span):
    return f"/traces/{span.trace_id.hex()}?span={span.span_id.hex()}"


def every_page(data):
    """An address for each template, with the text that is HTML wherever it can stand."""
    return [
        "/",
        "/traces",
        "/traces?origin=all",
        f"/traces?{urlencode(dict.fromkeys(['q', 'model', 'session', 'project', 'name'], HTML))}",
        *map(page_of, data.marked),
        "/sessions",
        f"/sessions/{quote(HTML, safe='')}",
        "/streams",
        data.stopped_stream,
        data.passed_stream,
        "/datasets",
        f"/datasets/{data.dataset}",
        "/experiments",
        *(f"/experiments/{run}" for run in data.runs.values()),
        "/compare?a=before&b=after",
        "/review?"
        + urlencode({"trace": data.marked[0].trace_id.hex(), "label": HTML, "choices": HTML}),
        "/agreement",
        "/sql?" + urlencode({"q": f"SELECT name, trace_id, $${HTML}$$ FROM traces"}),
    ]
