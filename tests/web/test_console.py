import csv
import io

import pyarrow.parquet as pq
import pytest

from tests.web.reading import page


def test_a_result_shows_each_kind_of_value_and_links_to_traces(site):
    console = page(
        site,
        "/sql",
        q="SELECT trace_id, 9007199254740993, NULL, [1, 2], {'a': true}, 1.50, 'x', 'x'"
        " FROM traces WHERE input = 'Where is order 5?'",
    )
    [[trace_id, *rest]] = console.rows
    assert rest == ["9007199254740993", "NULL", "[1,2]", '{"a":true}', "1.50", "x", "x"]
    assert console.one("td", "clip").one("a")["href"] == f"/traces/{trace_id}"


def test_every_example_finds_rows(site):
    examples = page(site, "/sql").one("section").all("a")
    assert len(examples) >= 5
    for example in examples:
        assert page(site, example["href"]).rows, example.text


def test_the_schema_is_that_of_the_api(site):
    shown = [summary.text for summary in page(site, "/sql").one("aside").all("summary")]
    assert shown == [relation["name"] for relation in site.http.get("/api/schema").json()]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("DELETE FROM stored.spans", "read-only"),
        ("SELECT nmae FROM spans", "nmae"),
        ("FROM read_text('otel-evals.yaml')", "not allowed"),
        ("SELECT 'infinity'::TIMESTAMP", "Cast it"),
    ],
)
def test_a_refused_query_is_explained_and_stays_in_the_editor(site, query, words):
    console = page(site, "/sql", 400, q=query)
    assert words in console.one("pre").text
    assert console.one("textarea").text == query


def test_a_csv_download_tells_a_spreadsheet_that_it_is_utf_8(site):
    response = site.http.get("/sql", params={"q": "SELECT 'Grüße' AS a", "download": "csv"})
    assert response.content == "\ufeffa\r\nGrüße\r\n".encode()


def test_a_download_has_every_row_and_no_formula(site):
    query = "SELECT range AS n, '=1+1' AS text FROM range(700)"
    console = page(site, "/sql", q=query)
    assert "700 rows" in console.text and len(console.rows) == 500
    links = console.all("a", having="download")
    as_csv, as_json, as_parquet = (site.http.get(link["href"]) for link in links)
    assert pq.read_table(io.BytesIO(as_parquet.content))["n"].to_pylist() == list(range(700))
    rows = list(csv.reader(io.StringIO(as_csv.content.decode("utf-8-sig"))))
    assert (len(rows), rows[0], rows[-1]) == (701, ["n", "text"], ["699", "'=1+1"])
    assert as_json.json()["rows"][-1] == [699, "=1+1"]
    assert "attachment" in as_csv.headers["content-disposition"]
