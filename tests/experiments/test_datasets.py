from concurrent.futures import ThreadPoolExecutor

import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import otel_evals as oe
from otel_evals.datasets import wire
from otel_evals.errors import Conflict, InvalidInput, NotFound, TooLarge


def inputs_of(dataset, version=None):
    return [item.inputs for item in dataset.get_items(version)]


def content(dataset):
    return [(i.id, i.inputs, i.expected_outputs, i.metadata, i.extras) for i in dataset.get_items()]


def test_projects_applications_and_datasets_are_found_again(project):
    made = oe.Project.get_or_create(name=f"{project}-own")
    app = oe.Application.get_or_create(name="bot", project_id=made.id)
    dataset = oe.Dataset.create(name=project, application_id=app.id, description="Cases")
    assert oe.Project.get_by_name(made.name) == oe.Project.get_by_id(made.id) == made
    assert oe.Application.get_by_name("bot", made.id) == app
    assert [*oe.Application.list(made.id)] == [app]
    assert [*oe.Dataset.list(app.id)] == [dataset]
    assert oe.Dataset.get_by_name(project, app.id).project == made.name
    assert oe.Dataset.get_by_name(project).id == dataset.id
    assert dataset.update(metadata={"k": 1}).model_dump(include={"description", "metadata"}) == {
        "description": "Cases",
        "metadata": {"k": 1},
    }
    with pytest.raises(Conflict, match="exists already"):
        oe.Dataset.create(name=project, application_id=app.id)
    with pytest.raises(NotFound, match=f"Did you mean '{project}'"):
        oe.Dataset.get_by_name(f"{project}x")


def test_racing_callers_get_one_project_and_one_dataset(project):
    def race(_):
        return oe.Project.get_or_create(f"{project}-race").id, oe.Dataset.get_or_create("race").id

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(race, range(16)))) == 1


def test_every_change_is_a_version_that_can_be_read(dataset):
    dataset.insert([{"id": key, "inputs": {"v": key}} for key in "abc"])
    dataset.upsert([{"id": "a", "inputs": {"v": "edited"}}, {"id": "d", "inputs": {"v": "d"}}])
    dataset.delete_items("b")
    dataset.insert([oe.NewDatasetItem(inputs={"v": "only"})], replace=True)
    assert [[one["v"] for one in inputs_of(dataset, version)] for version in range(5)] == [
        [],
        ["a", "b", "c"],
        ["edited", "b", "c", "d"],
        ["edited", "c", "d"],
        ["only"],
    ]
    assert [(v["added"], v["removed"]) for v in dataset.versions()] == [
        *[(3, 0), (2, 1), (0, 1), (1, 3)]
    ]
    with pytest.raises(NotFound, match="no version 9"):
        inputs_of(dataset, 9)


@pytest.mark.parametrize(
    ("bad", "error", "message"),
    [
        ({"id": "a", "inputs": {}}, Conflict, "id 'a' already"),
        ({"id": "0", "inputs": {}}, InvalidInput, "Item 51: An earlier item has the id '0'"),
        ({"input": {}}, InvalidInput, "Item 51: .*Did you mean 'inputs'"),
        ({"inputs": {"x": object()}}, InvalidInput, "Item 51: .*JSON"),
        ({"inputs": {"x": "\ud800"}}, InvalidInput, "Item 51: .*JSON"),
        ({"inputs": {"x": "x" * 2000}}, TooLarge, "Item 51: .*limit"),
    ],
)
def test_a_change_with_one_bad_item_changes_nothing(dataset, monkeypatch, bad, error, message):
    monkeypatch.setattr(wire, "BATCH_BYTES", 2000)
    monkeypatch.setattr(wire, "MAX_ROW_BYTES", 2000)
    dataset.insert([{"id": "a", "inputs": {}}])
    with pytest.raises(error, match=message):
        dataset.insert([*({"id": n, "inputs": {"n": n}} for n in range(50)), bad])
    assert (dataset.refresh().version, dataset.item_count) == (1, 1)
    query = "SELECT count(*) FROM stored.dataset_items WHERE dataset_id = ?"
    assert oe.sql(query, [dataset.id]).rows == [(1,)]


def test_more_items_than_a_page_come_back_in_order(dataset):
    dataset.insert({"inputs": {"n": n}} for n in range(50_010))
    assert [one["n"] for one in inputs_of(dataset)] == list(range(50_010))


def test_an_experiment_keeps_its_items_after_edits_and_deletion(numbers):
    dataset = numbers(3)
    experiment = oe.evaluate(dataset, lambda n: n, quiet=True).experiment
    dataset.upsert([{"id": "item-0", "inputs": {"n": 99}}])
    dataset.delete()
    assert [one.dataset_item.inputs["n"] for one in experiment.get_results()] == [0, 1, 2]
    query = "SELECT inputs ->> 'n' FROM experiment_results WHERE experiment_id = ? ORDER BY 1"
    assert oe.sql(query, [experiment.id]).rows == [("0",), ("1",), ("2",)]
    experiment.delete()
    assert not oe.sql("FROM dataset_item_history WHERE dataset_id = ?", [dataset.id]).rows


def test_a_dataframe_keeps_its_types_and_its_gaps(dataset):
    frame = pandas.DataFrame(
        {"question": ["00420", None], "n": [9007199254740993, 2], "x": [0.5, float("nan")]}
    )
    dataset.insert_from_pandas(
        df=frame, input_columns=["question"], expected_output_columns=["n"], metadata_columns=["x"]
    )
    assert [row[1:4] for row in content(dataset)] == [
        ({"question": "00420"}, {"n": 9007199254740993}, {"x": 0.5}),
        ({"question": None}, {"n": 2}, {"x": None}),
    ]
    assert dataset.df()["expected_outputs.n"].tolist() == [9007199254740993, 2]


def test_recorded_calls_become_linked_items_that_replay(dataset, project):
    @oe.observe
    def greet(name, times=1):
        return f"hi {name}" * times

    greet("Ada", times=2)
    [(trace_id, span_id)] = oe.sql(
        "SELECT trace_id, span_id FROM spans WHERE project = ?", [project]
    )
    dataset.add_items_from_spans(where="project = ?", params=[project])
    dataset.add_items_from_spans([trace_id])
    [item] = dataset.get_items()
    assert (item.source_trace_id, item.source_span_id) == (trace_id, span_id)
    assert item.inputs == {"name": "Ada", "times": 2}
    assert oe.evaluate(dataset, greet, ["exact_match"], quiet=True).summary["exact_match"].mean == 1
    query = "SELECT trace_id, output AS said FROM spans WHERE span_id = ?"
    dataset.insert_from_sql(query, ["said"], params=[span_id], replace=True)
    [item] = dataset.get_items()
    assert (item.inputs, item.source_trace_id) == ({"said": "hi Adahi Ada"}, trace_id)


TEXTS = st.text(max_size=8) | st.sampled_from(["=1+1", "-1", "", " ", "a\r\nb", "None", "007"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e9, 1e9) | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXTS, inner, max_size=2),
    max_leaves=3,
)
PART = st.dictionaries(st.sampled_from(["a", "A", "b c", "id", "x.y", "=k"]), VALUES, max_size=3)


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
@settings(max_examples=15)
@given(parts=st.lists(st.tuples(PART.filter(bool), PART), min_size=1, max_size=4))
def test_an_export_imports_as_the_same_items(dataset, tmp_path, kind, parts):
    dataset.insert([{"inputs": a, "metadata": b} for a, b in parts], replace=True)
    before = content(dataset)
    assert [(row[1], row[3]) for row in before] == parts
    dataset.export(file := tmp_path / f"items.{kind}")
    getattr(dataset, f"insert_from_{kind}_file")(file, replace=True)
    assert content(dataset) == before


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("POST", "/api/datasets", {"id": "x", "name": "n"}),
        ("GET", "/api/datasets/find", None),
        ("GET", "/api/datasets/{id}/items?after=x", None),
        ("PUT", "/api/datasets/{id}/changes/c/0", {"rows": [["a", "{", *["{}"] * 3, *[None] * 4]]}),
        ("PUT", "/api/datasets/{id}/changes/c/0", {"rows": [["a", "1", *["{}"] * 3, *[None] * 4]]}),
        ("PUT", "/api/experiments/e/results/r/1", [{"scores": [{"value": "high"}]}]),
        ("PUT", "/api/experiments/e/results/r/1", {"scores": 1}),
    ],
)
def test_a_malformed_request_is_refused_with_a_reason(collector, dataset, method, path, body):
    response = collector.http.request(method, path.format(id=dataset.id), json=body)
    assert response.status_code == 400
    assert response.json()["message"]
