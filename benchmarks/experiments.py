"""Experiments against pydantic-evals, which stores nothing; then import, compare and export."""

import asyncio
import csv
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import otel_evals as oe
from benchmarks import peers, report
from benchmarks.report import Figure
from otel_evals.tracing import runtime
from tests.harness import Collector

# Both sides run an echo task and the same three checks, after a warm-up.
PEER = """
import json, sys, time
from dataclasses import dataclass
from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Evaluator

@dataclass
class Same(Evaluator):
    def evaluate(self, ctx): return ctx.output == ctx.expected_output
@dataclass
class HasDigit(Evaluator):
    def evaluate(self, ctx): return any(c.isdigit() for c in ctx.output[:20])
@dataclass
class Size(Evaluator):
    def evaluate(self, ctx): return len(ctx.output) / 100

async def echo(text): return text

def run(texts):
    cases = [Case(name=str(n), inputs=t, expected_output=t) for n, t in enumerate(texts)]
    dataset = Dataset(name="echo", cases=cases, evaluators=[Same(), HasDigit(), Size()])
    began = time.perf_counter()
    done = dataset.evaluate_sync(echo, progress=False, max_concurrency=8)
    took = time.perf_counter() - began
    assert sum(case.assertions["Same"].value for case in done.cases) == len(texts)
    return took

texts = json.load(sys.stdin)
run(texts[:100])
print(len(texts) / run(texts))
"""


def same(output: str, expected: str) -> bool:
    return output == expected


def has_digit(output: str) -> bool:
    return any(c.isdigit() for c in output[:20])


def size(output: str) -> float:
    return len(output) / 100


def echo(text: str) -> str:
    return text


async def async_echo(text: str) -> str:
    return text


async def waiting_echo(text: str) -> str:
    await asyncio.sleep(0.1)
    return text


def run(quick: bool) -> list[Figure]:
    small, large = (2_000, 4_000) if quick else (10_000, 100_000)
    texts = _texts(large)
    peer = subprocess.run(
        [peers.python_of("pydantic-evals"), "-c", PEER],
        input=json.dumps(texts[:small]),
        env=peers.environment(),
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    with tempfile.TemporaryDirectory() as name, Collector(folder := Path(name)) as collector:
        oe.init(collector.url)
        _evaluate(_imported(folder, texts[:100])[0], echo)
        dataset, _ = _imported(folder, texts[:small])
        figures = [
            Figure(
                f"Experiment, {kind} task, everything stored",
                small / _evaluate(dataset, task)[1],
                "items/s",
                peer="pydantic-evals",
                peer_value=float(peer.stdout),
                goal=2,
            )
            for kind, task in (("sync", echo), ("async", async_echo))
        ]
        _, waited = _evaluate(_imported(folder, texts[:1000])[0], waiting_echo, max_workers=100)
        dataset, imported = _imported(folder, texts)
        (a, ran), (b, _) = _evaluate(dataset, echo), _evaluate(dataset, echo)
        comparison, compared = _timed(lambda: oe.compare(a, b))
        assert comparison["same"].ties == large
        _, exported = _timed(lambda: a.experiment.result().export(folder / "results.csv"))
        assert len((folder / "results.csv").read_text().splitlines()) == large + 1
        runtime.shutdown()
    seconds = [
        ("1,000 items that wait 100 ms, 100 at once", waited, 1.5),
        (f"Import {large:,} CSV rows", imported, 5),
        (f"Run {large:,} items", ran, None),
        (f"Compare two runs of {large:,} items", compared, None),
        (f"Export {large:,} results as CSV", exported, None),
    ]
    return figures + [
        Figure(name, s, "s", lower_is_better=True, goal=goal) for name, s, goal in seconds
    ]


def _texts(count: int) -> list[str]:
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlu0", k=chance.randint(2, 9))) for _ in range(5000)]
    return [" ".join(chance.choices(words, k=chance.randint(8, 40))) for _ in range(count)]


def _imported(folder: Path, texts: list[str]) -> tuple[oe.Dataset, float]:
    with (file := folder / "items.csv").open("w", newline="") as out:
        csv.writer(out).writerows([("text", "expected"), *zip(texts, texts, strict=True)])
    dataset = oe.Dataset.create(f"echo-{time.monotonic_ns()}")
    _, took = _timed(lambda: dataset.insert_from_csv_file(file, ["text"], ["expected"]))
    assert dataset.item_count == len(texts)
    return dataset, took


def _evaluate(dataset: oe.Dataset, task: Any, **options: Any) -> tuple[Any, float]:
    checks = [same, has_digit, size]
    result, took = _timed(lambda: oe.evaluate(dataset, task, checks, quiet=True, **options))
    [stored] = oe.sql(
        "SELECT count(DISTINCT trace_id), count(value) FROM scores JOIN spans USING (trace_id)"
        " WHERE scores.experiment_id = ?",
        [result.experiment.id],
    ).rows
    assert stored == (dataset.item_count, 3 * dataset.item_count), stored
    return result, took


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return work(), time.perf_counter() - began


if __name__ == "__main__":
    report.main(run)
