import json

from hypothesis import given
from hypothesis import strategies as st

from otel_evals_collector.web import diff, display
from tests.ingest import otlp
from tests.web import world
from tests.web.reading import page


def items(comparison):
    return [item.one("div", "lead").text for item in comparison.all("article")]


def test_each_version_of_a_dataset_shows_its_own_items(site):
    path = f"/datasets/{site.data.dataset}"
    first = page(site, path, version=1).all("table", "prose")[-1]
    assert [row[:2] for row in first.rows] == [
        ["country France", "city Paris"],
        ["country Peru", "city Lima"],
    ]
    assert len(page(site, path).all("table", "prose")[-1].rows) == 5
    assert "newest version is 2" in page(site, path, 404, version=3).text


def test_adding_a_trace_twice_makes_one_item_that_links_back(site, project):
    span = world.root(project, '{"question": "Why?"}', "Because.")
    otlp.send(site, span)
    addition = {"dataset": "kept", "trace_id": span.trace_id.hex()}
    for _ in range(2):
        url = site.http.post("/datasets/additions", json=addition).json()["url"]
    table = page(site, url).one("table", "prose")
    [[inputs, expected, *_]] = table.rows
    assert inputs == "question Why?" and "Because." in expected
    assert "In kept" in page(site, table.one("a")["href"]).text


def test_an_experiment_shows_the_interval_that_the_api_gives(site):
    run = site.data.runs["after"]
    [score] = site.http.get(f"/api/experiments/{run}").json()["scores"]
    interval = f"{score['low']:.3g} to {score['high']:.3g}"
    assert page(site, f"/experiments/{run}").rows[0][:3] == ["correct", "0.75", interval]
    assert f"correct 0.75 {interval}" in page(site, "/experiments", project="lab").rows[0]


def test_results_can_be_narrowed_to_those_that_did_not_pass(site):
    results = page(site, f"/experiments/{site.data.runs['after']}", show="not passed")
    assert [row[0] for row in results.one("table", "prose").rows] == ["Japan", "Kenya"]


def test_a_comparison_puts_regressions_first_with_a_diff_and_both_traces(site):
    comparison = page(site, "/compare", a="before", b="after")
    assert items(comparison)[:3] == ["worse Kenya", "worse Japan", "better Peru"]
    japan = comparison.all("article")[1]
    assert (japan.one("del").text, japan.one("ins").text) == ("Tokyo", "Kyoto")
    for link, city in zip(japan.all("a"), ("Tokyo", "Kyoto"), strict=True):
        assert f"The capital is {city}" in page(site, link["href"]).text
    assert items(page(site, "/compare", a="after", b="before", show="worse")) == ["worse Peru"]


def test_a_comparison_pairs_by_content_and_knows_when_lower_is_better(site, project):
    site.script(
        """
        import otel_evals as oe

        def mistakes(output):
            return oe.Score(name="mistakes", value=output, higher_is_better=False)

        for name, made in (("old", {1: 5, 2: 5, 3: 5, 4: 5}), ("new", {3: 6, 2: 9, 1: 0, 7: 1})):
            dataset = oe.Dataset.create(name=name)
            dataset.insert([oe.NewDatasetItem(inputs={"n": n}) for n in made])
            oe.evaluate(dataset=dataset, task=lambda n: made[n], evaluators=[mistakes], name=name)
        """,
        OTEL_EVALS_PROJECT=project,
    )
    comparison = page(site, "/compare", a="old", b="new")
    assert items(comparison) == ["worse n: 2", "worse n: 3", "better n: 1"]
    assert comparison.rows[0][-3:] == ["2", "1", "0"]


@given(st.text("ab \n語", max_size=30), st.text("ab \n語", max_size=30))
def test_a_diff_keeps_both_texts_and_marks_all_that_differs(before, after):
    left, right = diff.side_by_side(before, after)
    assert ["".join(text for text, _ in side) for side in (left, right)] == [before, after]
    same = ["".join(text for text, differs in side if not differs) for side in (left, right)]
    assert same[0] == same[1]


@given(st.text(min_size=40, max_size=60), st.integers(20, 45))
def test_json_that_was_cut_short_is_previewed_by_its_text(text, length):
    preview = display.gist(json.dumps({"q": text}, ensure_ascii=False)[:length])
    assert preview and text.startswith(preview)
