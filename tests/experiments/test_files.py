import json

import pytest

from otel_evals.errors import InvalidInput

CLEAN = 'question,answer\n"Two\nlines, really?",00420\nBig?,9007199254740993\nNo?,None\nBlank?,\n'
ROWS = [
    {"question": "Two\nlines, really?", "answer": "00420"},
    {"question": "Big?", "answer": "9007199254740993"},
    {"question": "No?", "answer": "None"},
    {"question": "Blank?", "answer": ""},
]


def delimited(by):
    return CLEAN.replace(", ", "\0").replace(",", by).replace("\0", ", ")


SAVED_AS = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons": delimited(";"),
    "tabs": delimited("\t"),
    "spaces after commas": delimited(", "),
    "blank rows": "\n" + CLEAN.replace("Big", "\n,\nBig") + "\n\n",
    "title": "Support questions\n" + CLEAN,
    "padded title": "Support questions;\n;\n" + delimited(";"),
    "title with a comma": "Support questions, first half\n\n" + CLEAN,
    "excel's hint": "sep=;\n" + delimited(";"),
    "header's case and spaces": CLEAN.replace("question,answer", " Question , ANSWER"),
    "no last line end": CLEAN.rstrip(),
}


@pytest.fixture
def load(dataset, tmp_path):
    def load(text, *columns, kind="csv", **options):
        file = tmp_path / f"items.{kind}"
        file.write_bytes(text if isinstance(text, bytes) else text.encode())
        getattr(dataset, f"insert_from_{kind}_file")(file, *columns, replace=True, **options)
        return [item.inputs | item.expected_outputs for item in dataset.get_items()]

    return load


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_csv_file_as_people_save_it_gives_the_clean_items(load, form):
    assert load(SAVED_AS[form], ["question"], ["answer"]) == ROWS
    assert load(SAVED_AS[form]) == ROWS


def test_cells_stay_as_typed(load):
    long = "x" * 200_000
    assert load(f'a, b\n{long},  padded \n"{{""k"": 1}}",NaN\n') == [
        {"a": long, "b": "  padded "},
        {"a": '{"k": 1}', "b": "NaN"},
    ]
    assert load("input\nGood, really\nBad; very\n") == [
        {"input": "Good, really"},
        {"input": "Bad; very"},
    ]


def test_json_in_a_cell_is_read_where_asked_for(load):
    assert load('a,b\n"[1, 2]","[3]"\n', json_columns="a") == [{"a": [1, 2], "b": "[3]"}]


def test_ordinary_ids_are_kept(load, dataset):
    load("id,q\n007,a\nq-2,b\n", ["q"])
    assert [item.id for item in dataset.get_items()] == ["007", "q-2"]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (CLEAN, ["qestion"], "no column 'qestion'. Did you mean 'question'"),
        (CLEAN + "a,b,c\n", None, "line 7: The row has 3 cells"),
        (CLEAN + '"open,b\n', None, "line 7: A quote is out of place"),
        ((CLEAN + "é,b\n").encode("cp1252"), None, "line 7: The file is not UTF-8"),
        (CLEAN.encode("utf-16"), None, "not UTF-8"),
        ("a,A \n1,2\n", None, "Two columns are called 'a'"),
        ("Reviews of May\ninput\ngood\n", None, "header could be line 1"),
        ("", None, "is empty"),
    ],
)
def test_a_bad_csv_file_is_refused_whole_with_its_cause(load, dataset, text, columns, message):
    with pytest.raises(InvalidInput, match=message):
        load(text, columns)
    assert dataset.refresh().version == 0


def test_jsonl_keeps_values_exact(load):
    rows = [{"q": "00420", "a": 2**70 + 1}, {"q": "\u2028", "a": None}]
    text = "\ufeff" + "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    assert load(text, ["q"], ["a"], kind="jsonl") == rows


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (
            '{"question": "b", "anwser": 2}',
            "line 2: There is no key 'answer'. Did you mean 'anwser'",
        ),
        ('{"answer": 2}', "line 2: There is no key 'question'"),
        ('{"question": "b",}', "line 2: This is not JSON: trailing comma"),
        ("[1]", "line 2: This is JSON, but not an object"),
    ],
)
def test_a_bad_jsonl_line_is_named(load, second, message):
    with pytest.raises(InvalidInput, match=message):
        load(f'{{"question": "a", "answer": 1}}\n{second}\n', "question", "answer", kind="jsonl")


def test_the_row_numbers_that_pandas_writes_are_no_input(dataset, tmp_path):
    (file := tmp_path / "frame.csv").write_text(",input\n0,a\n1,b\n")
    dataset.insert_from_csv_file(file)
    assert [item.inputs for item in dataset.get_items()] == [{"input": "a"}, {"input": "b"}]


def test_a_title_as_wide_as_the_header_is_not_taken_for_it(dataset, tmp_path):
    (file := tmp_path / "titled.csv").write_text("Refunds, March 2026\nquestion,answer\nWhy?,So\n")
    with pytest.raises(InvalidInput, match=r"could be line 1 .* or line 2"):
        dataset.insert_from_csv_file(file)
    with pytest.raises(InvalidInput, match=r"titled\.csv, line 2: .*Did you mean 'question'"):
        dataset.insert_from_csv_file(file, ["qestion"])
    dataset.insert_from_csv_file(file, ["question"])
    assert [item.inputs for item in dataset.get_items()] == [{"question": "Why?"}]
