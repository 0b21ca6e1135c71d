"""Rules and backfills on a real Dask scheduler with two worker processes."""

from tests.dask_cluster import dask_cluster
from tests.harness import eventually
from tests.ingest.otlp import send
from tests.scoring.traffic import backfilled, call, root, scored

CONFIG = """
rules:
  - name: answers
    where: kind = 'llm'
    timeout: 5m
    evaluators: [{type: "mine:words", threshold: 3}, {type: "mine:fragile"}, {type: "mine:later"}]
  - {name: whole, target: trace, evaluators: [{type: length, max_length: 5}]}
"""
MINE = """
import os, time
from pathlib import Path

HERE = Path(__file__).parent

def words(output):
    (HERE / f"parent-{os.getppid()}").touch()
    while output == "hold" and not (HERE / "open").exists():
        (HERE / f"holding-{os.getppid()}").touch()
        time.sleep(0.02)
    time.sleep(0.01)
    return len(output.split())

def fragile(output):
    if output == "die":
        os._exit(7)
    return True

async def later(output):
    return output[:1]
"""
SCORES = """
SELECT trace_id, span_id, rule, name, value, label, passed, status, error, evaluator_version
FROM scores ORDER BY ALL
"""


def pids(collector, prefix):
    return {int(path.name.partition("-")[2]) for path in collector.folder.glob(f"{prefix}-*")}


def test_dask_gives_the_same_scores_though_a_worker_is_killed(start_collector, tmp_path):
    def trace(output):
        top = root(answer=output)
        return call(output, top), top

    history = [each for n in range(150) for each in trace("word " * (n % 7 + 1))]
    live = [each for output in ("one", "die", "hold", "one two three") for each in trace(output)]

    def with_history(**env):
        collector = start_collector(files={"mine.py": MINE}, **env)
        send(collector, *history)
        collector.write_config(CONFIG)
        eventually(lambda: collector.http.get("/api/rules").json()["rules"])
        for rule in ("answers", "whole"):
            backfilled(collector, rule)
        send(collector, *live)
        return collector

    local = with_history()
    (local.folder / "open").touch()
    scored(local)
    with dask_cluster(tmp_path) as cluster:
        collector = with_history(OTEL_EVALS_DASK=cluster.address)
        [holder] = eventually(lambda: pids(collector, "holding"))
        next(worker for worker in cluster.workers if worker.pid == holder).kill()
        eventually(lambda: len(pids(collector, "holding")) == 2)
        (collector.folder / "open").touch()
        scored(collector)
        assert pids(collector, "parent") == {worker.pid for worker in cluster.workers}
        assert len(collector.sql(SCORES)) == 154 * 4
        assert collector.sql(SCORES) == local.sql(SCORES)

    send(collector, *trace("with the cluster gone"))
    assert collector.metric("otel_evals_scoring_backlog") == 4
    assert collector.stop() == 0
