"""The few lines that an empty page shows, written for the collector that serves it."""

from otel_evals_collector.collector import Collector

_PROGRAMS = {
    "trace": (
        "Trace a function. Its trace appears here as soon as it has run.",
        """\
@oe.observe
def answer(question):
    return question.upper()

answer("Hello")""",
    ),
    "session": (
        "Traces with the same session id make up a session.",
        """\
with oe.span("chat", session_id="visit-1") as turn:
    turn.annotate(input="Hello", output="How can I help?")""",
    ),
    "stream": (
        'An observed generator is a stream. Add guard="POLICY" to check it as it flows.',
        """\
@oe.observe
def chat():
    yield from ["Hello", ", ", "world"]

print("".join(chat()))""",
    ),
    "dataset": (
        "A dataset holds inputs, and the outputs that you expect.",
        """\
dataset = oe.Dataset.get_or_create(name="greetings")
dataset.insert([oe.NewDatasetItem(inputs={"name": "Ada"})])""",
    ),
    "experiment": (
        "An experiment runs a task over a dataset, and scores each result.",
        """\
dataset = oe.Dataset.get_or_create(name="greetings")
dataset.insert([oe.NewDatasetItem(inputs={"name": "Ada"})])

def greet(name):
    return f"Hello, {name}"

def is_short(output):
    return len(output) < 20

oe.evaluate(dataset=dataset, task=greet, evaluators=[is_short])""",
    ),
}
_RULE = """\
rules:
  - name: answers
    target: trace
    evaluators:
      - {type: pii}"""


def of(topic: str, collector: Collector, url: str) -> list[tuple[str, str]]:
    if topic == "rule":
        return [("A rule in otel-evals.yaml scores traces as they come:", _RULE)]
    words, code = _PROGRAMS[topic]
    if collector.options.local:
        target = f"data_dir={str(collector.options.folder.path)!r}"
    else:
        target = f'url="{url}"' + (', token="YOUR_TOKEN"' if collector.access.required else "")
    steps = [(words, f"import otel_evals as oe\n\noe.init({target})\n\n{code}")]
    # A local collector's port changes from run to run, so no exporter should be pointed at it.
    if topic == "trace" and not collector.options.local:
        settings = [f"ENDPOINT={url}", "PROTOCOL=http/protobuf"]
        if collector.access.required:
            settings.append('HEADERS="authorization=Bearer%20YOUR_TOKEN"')
        lines = "\n".join(f"export OTEL_EXPORTER_OTLP_{setting}" for setting in settings)
        steps.append(("Or point any OpenTelemetry exporter here, in any language.", lines))
    return steps
