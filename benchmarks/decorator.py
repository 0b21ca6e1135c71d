"""What tracing costs an app: CPU for a call and for a token, export included, and import time.

Each side runs in a process of its own and exports to the same real collector, whose CPU is not
counted. The peer's queue is made large enough to drop nothing.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import peers, report
from benchmarks.report import Figure
from tests.harness import Collector

PEER = "arize-phoenix-otel"
STREAM_TOKENS = 500

OURS = """
import otel_evals as oe
oe.init(url, service=service)
observe, flush = oe.observe, oe.flush
"""
OURS_IN_APPS_PROVIDER = f"""
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
trace.set_tracer_provider(TracerProvider())
{OURS}
"""
THEIRS = """
from phoenix.otel import register
endpoint = url + "/v1/traces"
provider = register(endpoint=endpoint, protocol="http/protobuf", batch=True, verbose=False)
observe, flush = provider.get_tracer("benchmark").chain, provider.force_flush
"""
PROGRAM = """
import json, random, sys, time
url, service, calls, streams, stream_tokens = *sys.argv[1:3], *map(int, sys.argv[3:])
{setup}
rng = random.Random(0)
words = ["".join(rng.choices("etaoinshrdlué", k=rng.randint(2, 8))) + " " for _ in range(5000)]
texts = ["".join(rng.choices(words, k=170)) for _ in range(500)]
answers = [rng.choices(words, k=stream_tokens) for _ in range(50)]

def answer(question, user, temperature=0.0):
    return question[:500]

def stream(number):
    yield from answers[number % 50]

def call_all(function, count):
    for number in range(count):
        function(texts[number % 500], user=number, temperature=0.2)

def read_all(function, count):
    for number in range(count):
        for _ in function(number):
            pass

def added_us(work, function, count):
    spent = []
    for used in (function, observe(function)):
        work(used, 1)
        flush()
        began = time.process_time()
        work(used, count)
        assert flush()
        spent.append(time.process_time() - began)
    return (spent[1] - spent[0]) / count * 1e6

call_us = added_us(call_all, answer, calls)
token_us = added_us(read_all, stream, streams) / stream_tokens if streams else None
print(json.dumps([call_us, token_us]))
"""
IMPORT = """
import time
began = time.perf_counter()
{statement}
print(time.perf_counter() - began)
"""


def run(quick: bool) -> list[Figure]:
    calls, streams, rounds = (1000, 20, 1) if quick else (10_000, 500, 3)
    ours, theirs = Path(sys.executable), peers.python_of("phoenix-otel")
    sides = {
        "ours": (ours, OURS, streams),
        "joined": (ours, OURS_IN_APPS_PROVIDER, 0),
        "theirs": (theirs, THEIRS, 0),
    }
    costs: dict[str, list[list[float]]] = {side: [] for side in sides}
    with tempfile.TemporaryDirectory() as folder, Collector(folder) as collector:
        for _ in range(rounds):
            for side, (python, setup, count) in sides.items():
                arguments = [collector.url, side, calls, count, STREAM_TOKENS]
                printed = _output(python, PROGRAM.format(setup=setup), arguments, folder)
                costs[side].append(json.loads(printed))
        stored = "select count(*) from spans where name = 'answer' and input <> '' and output <> ''"
        assert collector.value(stored) == len(sides) * rounds * (calls + 1)
        tokens = collector.value("select sum(token_count)::bigint from chunks")
        assert tokens == rounds * (streams + 1) * STREAM_TOKENS

        def import_s(python: Path, statement: str) -> float:
            source = IMPORT.format(statement=statement)
            return min(float(_output(python, source, [], folder)) for _ in range(rounds))

        our_import_s = import_s(ours, "import otel_evals as oe; oe.observe, oe.init")
        their_import_s = import_s(theirs, "from phoenix.otel import register")

    def median(side: str, column: int = 0) -> float:
        return statistics.median(cost[column] for cost in costs[side])

    peer = {"lower_is_better": True, "peer": PEER, "peer_value": median("theirs")}
    return [
        Figure("CPU of a decorated call, with export", median("ours"), "µs", **peer, goal=2),
        Figure("The same in the app's own TracerProvider", median("joined"), "µs", **peer, goal=2),
        Figure("CPU of a streamed token, with export", median("ours", 1), "µs", True, goal=2),
        Figure("Import, up to the decorator", our_import_s, "s", True, PEER, their_import_s),
    ]


def _output(python: Path, source: str, arguments: list[object], folder: str) -> str:
    environment = peers.environment(OTEL_BSP_MAX_QUEUE_SIZE="100000", OTEL_EVALS_SPOOL_DIR=folder)
    command = [str(python), "-c", source, *map(str, arguments)]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True).splitlines()[-1]


if __name__ == "__main__":
    report.main(run)
