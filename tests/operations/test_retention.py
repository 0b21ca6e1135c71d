import threading

import pytest

from tests.harness import eventually
from tests.operations.traffic import DAY_S, feedback, held, noise, send, trace_id, traces


def test_old_traces_go_whole_but_for_those_that_datasets_and_experiments_need(start_collector):
    collector = start_collector()
    send(collector, traces([1, 2], age_s=9 * DAY_S), traces([3]), feedback([1, 2, 3]))
    collector.script(
        f"""
        import otel_evals as oe
        dataset = oe.Dataset.create(name="kept")
        dataset.insert_from_sql(
            "SELECT trace_id, span_id, input FROM spans WHERE name = 'root' AND trace_id = ?",
            params=["{trace_id(2)}"],
        )
        oe.evaluate(dataset=dataset, task=lambda inputs: "replayed", quiet=True)
        """
    )
    [replay] = held(collector, "experiment_results")
    assert held(collector, "traces") == [1, 2, 3, replay], "it is off unless configured"

    collector.write_config("retention: {max_age: 7d, every: 100ms}")
    eventually(lambda: held(collector, "traces") == [2, 3, replay])
    for relation in ("chunks", "scores"):
        assert held(collector, relation) == [2, 3]

    collector.write_config("retention: {max_age: 1ms, every: 100ms}")
    eventually(lambda: held(collector, "traces") == [2, replay])
    assert held(collector, "spans") == [2, 2, replay]


@pytest.mark.parametrize("beside_a_query", [False, True])
def test_a_size_limit_bounds_the_disk(start_collector, beside_a_query):
    collector = start_collector("retention: {max_size_mb: 48}")
    endless = {"sql": "SELECT count(*) FROM range(10000000000000), (SELECT count(*) FROM spans)"}
    if beside_a_query:
        threading.Thread(
            target=collector.http.post, args=["/api/sql"], kwargs={"json": endless}
        ).start()

    def size_mb():
        return sum(file.stat().st_size for file in collector.data_dir.glob("evals.*")) / 2**20

    sizes = []
    for first in range(1, 12_001, 200):  # 144 MB that compress to about half
        send(collector, traces(range(first, first + 200), text=noise(4000)))
        sizes.append(size_mb())
    assert max(sizes) <= 48
    kept = held(collector, "traces")
    assert kept[-1] == 12_000 and kept[0] > 1 and len(kept) > 500
    assert kept == list(range(kept[0], 12_001)), "the oldest go first"
