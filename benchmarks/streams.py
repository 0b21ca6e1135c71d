"""Stream checks: a token's cost in-process, and a collector's verdicts, idle and under load."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import otel_evals as oe
from benchmarks import peers, report, workload
from benchmarks.report import Figure
from otel_evals import connection
from otel_evals.streaming import StreamingEvaluator, verdicts
from otel_evals.streaming.recording import Recorder
from otel_evals.tracing import runtime
from tests.harness import ROOT, Collector

CONFIG = "policies: [{name: safe, checks: [{type: toxicity}, {type: pii}, {type: jailbreak}]}]"
OPEN_STREAMS = 100
TOKENS_A_SECOND = 10  # of each open stream
SPANS_A_SECOND = 5000
SPANS_A_REQUEST = 512

# Ours and the peer run the same program, but for the package's name.
EVERY_TOKEN = """
import json, sys, time
from PACKAGE import *

def cost_us(tokens):
    assessor = StreamingEvaluator(StreamingConfig(eval_interval_ms=0, total_timeout_ms=10**9))
    assessor.add_eval("toxicity", toxicity_scorer, threshold=0.7, pass_above=False)
    assessor.add_eval("pii", pii_scorer, threshold=0.7, pass_above=False)
    assessor.add_eval("jailbreak", jailbreak_scorer, threshold=0.7, pass_above=False)
    began = time.process_time()
    for token in tokens:
        assessor.process_token(token)
    result = assessor.finalize()
    took = time.process_time() - began
    assert result.total_chunks == len(tokens) and len(result.final_scores) == 3
    assert result.final_text == "".join(tokens)
    return took / len(tokens) * 1e6

print(json.dumps([cost_us(tokens) for tokens in json.load(sys.stdin)]))
"""

_SUBJECTS = "the committee|our team|a visitor|the new library|each customer|the old bridge|she|this"
_VERBS = "reviews|needs|describes|replaced|will measure|can't explain|often changes|has improved"
_OBJECTS = (
    "the quarterly report|a simpler approach|two separate invoices|its configuration|the weather"
    "|those long-term plans|every photograph|a well-known recipe|the delivery of 12 boxes"
)
_TAILS = (
    "before the meeting|in most cases|without any delay|near Lisbon|, although nobody asked"
    "|as the manual suggests|during the winter|, which takes about 3 days|for beginners"
)


def tokens_of(count: int, seed: int) -> list[str]:
    """Varied prose, cut as a model cuts it: long words in two, and punctuation apart."""
    pick = random.Random(seed)
    tokens: list[str] = []
    while len(tokens) < count:
        lists = (_SUBJECTS, _VERBS, _OBJECTS, _TAILS, _TAILS)
        sentence = " ".join(pick.choice(each.split("|")) for each in lists)
        for word in (sentence[0].upper() + sentence[1:]).split():
            lead = "" if word == "," else " "
            tokens += [lead + word[:6], word[6:]] if len(word) > 8 else [lead + word]
        tokens.append(pick.choice([".", ".", ".", "?", ".\n\n"]))
    return tokens[:count]


def cost_us(python: object, package: str, size: int, runs: int) -> float:
    """The median CPU time of a token. A first, short stream loads what is lazy."""
    streams = [tokens_of(200, 0), *(tokens_of(size, seed + 1) for seed in range(runs))]
    done = subprocess.run(
        [str(python), "-c", EVERY_TOKEN.replace("PACKAGE", package)],
        input=json.dumps(streams),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        cwd=ROOT,
        env=peers.environment(),
    )
    return statistics.median(json.loads(done.stdout.splitlines()[-1])[1:])


def in_process(quick: bool) -> list[Figure]:
    figures = []
    for size, runs, goal in [(200, 15, 5), (2000, 3, 40), (20_000, 3, None)]:
        peer = None
        if goal and not quick:
            peer = cost_us(peers.python_of("ai-evaluation"), "fi.evals.streaming", size, runs)
        ours = cost_us(sys.executable, "otel_evals.streaming", size, 1 if quick else 2 * runs)
        name = f"Three checks on every token, {size:,} tokens"
        figures.append(Figure(name, ours, "µs", True, "ai-evaluation", peer, peer and goal))
    guard, tokens = StreamingEvaluator.for_safety(), tokens_of(20_000, 1)
    list(guard.stream(tokens[:200]))
    began = time.process_time()
    assert list(guard.stream(tokens)) and guard.finalize().passed
    took_us = (time.process_time() - began) / len(tokens) * 1e6
    tracemalloc.start()
    result = guard.evaluate_stream(tokens)
    per_char = tracemalloc.get_traced_memory()[1] / len(result.final_text)
    tracemalloc.stop()
    return [
        *figures,
        Figure("A token through guard.stream()", took_us, "µs", True),
        Figure("Peak memory a character", per_char, "bytes", True),
    ]


def verdict_times_ms(seed: int, count: int, pause_s: float = 0) -> list[float]:
    """One stream with a verdict for each token, the last included."""
    recorder = Recorder(random.getrandbits(128), seed + 1, time.time_ns(), "safe", False)
    tokens, times = tokens_of(count, seed), []
    next_at = time.monotonic() + pause_s * random.random()
    for place, token in enumerate(tokens, 1):
        time.sleep(max(0, next_at - time.monotonic()))
        next_at += pause_s
        recorder.add(token)
        began = time.perf_counter()
        verdict = verdicts.ask([recorder.cut(place == count)], None, 1)
        times.append((time.perf_counter() - began) * 1000)
    assert verdict.done and verdict.released == len("".join(tokens))
    return times


def under_load(collector: Collector, seconds: int) -> list[float]:
    bodies = workload.requests(SPANS_A_SECOND * seconds, SPANS_A_REQUEST)
    lines = threading.local()

    def post(place: int) -> None:
        time.sleep(max(0, began + place * SPANS_A_REQUEST / SPANS_A_SECOND - time.monotonic()))
        if not hasattr(lines, "own"):
            lines.own = HTTPConnection(collector.url.removeprefix("http://"))
        lines.own.request(
            "POST", "/v1/traces", bodies[place], {"content-type": "application/x-protobuf"}
        )
        response = lines.own.getresponse()
        assert response.status == 200, response.read()
        response.read()

    count = TOKENS_A_SECOND * seconds
    with ThreadPoolExecutor(OPEN_STREAMS) as streams, ThreadPoolExecutor(4) as senders:
        began = time.monotonic()
        sent = senders.map(post, range(len(bodies)))
        timed = streams.map(
            lambda seed: verdict_times_ms(seed, count, 1 / TOKENS_A_SECOND), range(OPEN_STREAMS)
        )
        list(sent)
        times = [each for stream in timed for each in stream]
    assert collector.value("SELECT count(*) FROM spans") >= SPANS_A_SECOND * seconds
    return times


def fast_stream_us(count: int) -> float:
    tokens = tokens_of(count, 7)

    @oe.observe(guard="safe")
    def chat() -> object:
        yield from tokens

    began = time.perf_counter()
    assert "".join(chat()) == "".join(tokens)
    return (time.perf_counter() - began) / count * 1e6


def in_collector(quick: bool) -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder, Collector(folder, CONFIG) as collector:
        oe.init(url=collector.url)
        try:
            idle = verdict_times_ms(0, 200 if quick else 2000)
            fast = {count: fast_stream_us(count) for count in (2000, 20_000)}
            loaded = under_load(collector, 1 if quick else 20)
        finally:
            runtime.shutdown()
            connection.use(None)
    load = f"{OPEN_STREAMS} streams and {SPANS_A_SECOND:,} spans a second"
    return [
        Figure("A verdict, median", statistics.median(idle), "ms", True, goal=2),
        Figure(f"A verdict with {load}, median", statistics.median(loaded), "ms", True, goal=2),
        Figure("The same, p99", statistics.quantiles(loaded, n=100)[98], "ms", True, goal=25),
        *(
            Figure(f"A token of {count:,} that come at once, collector's policy", took, "µs", True)
            for count, took in fast.items()
        ),
    ]


def run(quick: bool) -> list[Figure]:
    return [*in_process(quick), *in_collector(quick)]


if __name__ == "__main__":
    report.main(run)
