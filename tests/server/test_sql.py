import csv
import io
import json
import threading
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.harness import Collector


@pytest.fixture(scope="module")
def limited(tmp_path_factory):
    config = "limits: {query_rows: 1000, query_seconds: 2, query_result_mb: 8}"
    with Collector(tmp_path_factory.mktemp("limited"), config) as running:
        yield running


def ask(collector, sql, **more):
    return collector.http.post("/api/sql", json={"sql": sql, **more})


def test_answers_with_columns_and_rows(collector):
    answer = ask(collector, "SELECT ? AS n, sum(x) AS total FROM range(4) t(x)", params=["東京"])
    assert answer.json() == {"columns": ["n", "total"], "rows": [["東京", 6]]}


def test_answers_with_arrow_when_asked(collector):
    answer = collector.http.post(
        "/api/sql",
        json={"sql": "SELECT $n::BIGINT AS n", "params": {"n": 2**63 - 1}},
        headers={"accept": "application/vnd.apache.arrow.stream"},
    )
    assert pa.ipc.open_stream(answer.content).read_all().to_pylist() == [{"n": 2**63 - 1}]


def test_odd_values_have_a_json_form(collector):
    [row] = collector.sql(
        "SELECT 'nan'::DOUBLE, 1.10::DECIMAL(4,2), 'ab'::BLOB, TIMESTAMPTZ '2027-01-02 03:04:05Z',"
        " {'a': [1]}, NULL"
    )
    assert row == [None, 1.1, "YWI=", "2027-01-02T03:04:05+00:00", {"a": [1]}, None]


def test_types_that_arrow_lacks_keep_their_meaning(collector):
    answer = ask(
        collector,
        "SELECT INTERVAL 90 SECONDS AS a, MAP {'k': 1} AS a, '101'::BIT AS a_1, 7::BIGNUM AS a,"
        " '12:00:00+02'::TIMETZ AS t, ~0::UHUGEINT AS u FROM range(2) ORDER BY range",
    ).json()
    assert answer["columns"] == ["a", "a_2", "a_1", "a_3", "t", "u"]
    assert answer["rows"] == [[90, {"k": 1}, "101", "7", "12:00:00+02", str(2**128 - 1)]] * 2
    assert "column never" in ask(collector, "SELECT 'infinity'::DATE AS never").json()["message"]


def test_parameters_keep_their_python_types(collector):
    collector.script(
        """
        from datetime import UTC, date, datetime, timedelta
        from decimal import Decimal
        import otel_evals as oe

        now = datetime.now(UTC)
        values = [now, date.today(), timedelta(hours=-1), b"\\0", Decimal("1.10"), float("inf")]
        values += [None, [now], {"a": 1}, "text", 2**63 - 1]
        assert oe.sql("SELECT " + ", ".join("?" * len(values)), values).rows == [tuple(values)]
        ago = oe.sql("SELECT $now - $gap", {"now": now, "gap": timedelta(1)})
        assert ago.rows == [(now - timedelta(1),)]
        """
    )
    assert ask(collector, "SELECT ?", arrow_params="AAAA").status_code == 400


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM stored.migrations",
        "DROP VIEW spans",
        "CREATE TABLE mine AS SELECT 1",
        "WITH d AS (DELETE FROM stored.migrations RETURNING *) SELECT * FROM d",
        "COMMIT; DELETE FROM stored.migrations",
        "SELECT 1; SELECT 2",
        "SET memory_limit = '1TB'",
        "PRAGMA threads = 1",
        "CHECKPOINT",
        "FROM checkpoint()",
        "FROM query('SELECT 1')",
        "INSTALL httpfs",
        "ATTACH '{folder}/other.duckdb'",
        "COPY (SELECT 1) TO '{folder}/out.csv'",
        "FROM read_text('{folder}/otel-evals.yaml')",
        "FROM '{folder}/data/owner.json'",
        "FROM glob('{folder}/*')",
        "",
    ],
)
def test_cannot_write_read_files_or_change_settings(collector, sql):
    before = set(collector.folder.iterdir())
    answer = ask(collector, sql.replace("{folder}", str(collector.folder)))
    assert answer.status_code == 400, answer.text
    assert collector.value("SELECT count(*) FROM stored.migrations") >= 1
    assert set(collector.folder.iterdir()) == before


def test_a_mistake_is_explained(collector):
    assert "trace_id" in ask(collector, "SELECT trace_idd FROM spans").json()["message"]
    assert "SELEC" in ask(collector, "SELEC 1").json()["message"]
    assert "sql" in collector.http.post("/api/sql", json={"query": "SELECT 1"}).json()["message"]


def test_a_result_over_the_limit_is_an_error_and_can_be_paged(limited):
    assert len(limited.sql("FROM range(1000)")) == 1000
    refused = ask(limited, "FROM range(1001)")
    assert refused.status_code == 413
    assert "1,000 rows" in refused.json()["message"]
    assert limited.sql("FROM range(1001) ORDER BY 1 LIMIT 1000 OFFSET 1000") == [[1000]]


def test_endless_queries_are_stopped_and_others_go_on(limited):
    answers = []
    endless = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t) SELECT max(n) FROM t"
    runner = threading.Thread(target=lambda: answers.append(ask(limited, endless)))
    runner.start()
    assert limited.value("SELECT 1") == 1
    runner.join()
    assert "time limit of 2 s" in answers[0].json()["message"]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT repeat('x', 4000000000) FROM range(10)",
        "SELECT len(range(3000000000))",
        "SELECT string_agg(md5(x::VARCHAR)) FROM range(1000000000) t(x)",
    ],
)
def test_a_huge_query_does_not_take_the_process_down(limited, sql):
    assert ask(limited, sql).status_code in (400, 413)
    assert limited.value("SELECT 1") == 1


def test_the_schema_has_the_promised_relations(collector):
    found = {r["name"]: r["columns"] for r in collector.http.get("/api/schema").json()}
    promised = {
        "spans": "project service trace_id span_id parent_span_id name kind start_time end_time"
        " duration_ms status error input output messages model provider input_tokens"
        " output_tokens cached_tokens cost_usd tool_calls documents session_id user_id attributes",
        "traces": "project trace_id name start_time duration_ms status input output span_count"
        " input_tokens output_tokens cost_usd session_id user_id",
        "scores": "trace_id span_id experiment_id name evaluator value label passed reasoning"
        " status error source",
        "streams": "trace_id span_id policy token_count ttft_ms stopped stop_reason",
        "chunks": "trace_id span_id",
        "tokens": "trace_id span_id",
        "sessions": "session_id",
        "datasets": "name",
        "dataset_items": "inputs",
        "experiments": "name",
        "experiment_results": "trace_id",
    }
    for relation, columns in promised.items():
        assert set(columns.split()) <= {column["name"] for column in found[relation]}


def test_the_library_gives_rows_arrow_and_a_frame(collector):
    printed = collector.script(
        """
        import otel_evals as oe
        result = oe.sql("SELECT ? AS a, TIMESTAMPTZ '2027-01-02' AS b", [1])
        print(result.columns, result.rows[0][0], result.rows[0][1].isoformat())
        print(result.arrow().num_rows, list(result.df()))
        try:
            oe.sql("DROP VIEW spans")
        except oe.OtelEvalsError as error:
            print(error)
        """
    ).stdout.splitlines()
    assert printed == [
        f"['a', 'b'] 1 {datetime(2027, 1, 2, tzinfo=UTC).isoformat()}",
        "1 ['a', 'b']",
        "Queries are read-only: send exactly one SELECT.",
    ]


def test_the_command_writes_each_format(collector, tmp_path):
    query = "SELECT '=1+1' AS text, -2 AS n, chr(27) || '[2J' AS control"
    row = {"text": "=1+1", "n": -2, "control": "\x1b[2J"}

    def printed(form):
        return collector.cli("sql", query, "--format", form).stdout

    assert json.loads(printed("json")) == [row]
    assert json.loads(printed("jsonl")) == row
    assert list(csv.reader(io.StringIO(printed("csv"))))[1][:2] == ["'=1+1", "-2"]
    assert "\\u001b[2J" in printed("table")
    collector.cli("sql", query, "--format", "parquet", "--output", tmp_path / "out.parquet")
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == [row]


def test_a_mistake_on_the_command_line_gets_no_traceback(collector):
    done = collector.cli("sql", "FROM nowhere", check=False)
    assert done.returncode == 2
    assert "nowhere" in done.stderr and "Traceback" not in done.stderr
