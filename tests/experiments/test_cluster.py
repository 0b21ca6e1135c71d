import textwrap

import pytest

import otel_evals as oe
from tests.dask_cluster import dask_cluster
from tests.harness import run_script

# A module that only the driver has, as a user's own would be.
APP = """
import os, signal
import otel_evals as oe

@oe.observe
def halve(n):
    if n == 7:
        raise ValueError("seven")
    if n == 30 and os.path.exists("armed"):  # only in the workers' folder
        os.rename("armed", "fired")
        os.kill(os.getpid(), signal.SIGKILL)
    return {"half": n // 2}

def even(half):
    return half % 2 == 0
"""
DRIVER = """
import app, otel_evals as oe

@oe.observe
async def task(n):
    return app.halve(n)

checks = [app.even, lambda spans: len(spans)]
oe.evaluate({dataset!r}, task, checks, name={name!r}, repetitions=2)
"""


def test_a_cluster_that_loses_a_worker_gives_the_local_results(collector, numbers, tmp_path):
    dataset, driver, workers = numbers(60), tmp_path / "driver", tmp_path / "workers"
    driver.mkdir()
    workers.mkdir()
    (driver / "app.py").write_text(textwrap.dedent(APP))
    (workers / "armed").touch()

    def results(name, **env):
        run_script(DRIVER.format(dataset=dataset.id, name=name), driver, **collector.env, **env)
        experiment = oe.Experiment.get_by_name(name, dataset_id=dataset.id)
        assert experiment.status == "completed"
        return [
            (one.dataset_item.id, one.experiment_item.output, one.experiment_item.error, one.scores)
            for one in experiment.get_results()
        ]

    with dask_cluster(workers) as cluster:
        spread = results("spread", OTEL_EVALS_DASK=cluster.address)
        assert sorted(worker.poll() or 0 for worker in cluster.workers) == [-9, 0]
    assert len(spread) == 120
    assert spread == results("here")
    traced = (
        "SELECT count(*) FROM experiment_results JOIN spans USING (trace_id) WHERE dataset_id = ?"
    )
    assert oe.sql(traced, [dataset.id]).rows == [(2 * 120 * 3,)]


@pytest.mark.full
def test_an_item_that_kills_its_workers_fails_alone(collector, numbers, tmp_path):
    dataset = numbers(8)
    source = f"""
        import os, otel_evals as oe
        oe.evaluate({dataset.id!r}, lambda n: os._exit(1) if n == 6 else n, max_workers=1)
    """
    with dask_cluster(tmp_path, 3, DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES=0) as cluster:
        run_script(source, tmp_path, **collector.env, OTEL_EVALS_DASK=cluster.address)
    [experiment] = oe.Experiment.list(dataset_id=dataset.id)
    reasons = [one.experiment_item.error_reason for one in experiment.get_results()]
    assert reasons == [None] * 6 + ["KilledWorker", None]
