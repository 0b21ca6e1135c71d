import json
import re

from tests.harness import CLI, run
from tests.mock_llm import MockLLM


def query(folder, sql):
    return json.loads(run([CLI, "sql", "--format", "json", sql], folder).stdout)


def test_the_demo_prints_what_it_stored_and_can_run_again(tmp_path):
    printed = run([CLI, "demo"], tmp_path).stdout
    assert "the company card number is [Stream stopped (pii)" in printed
    assert not re.search(r"\d{4} \d{4}", printed)
    scores = query(
        tmp_path,
        "SELECT name, count(value) AS n, round(avg(value), 2) AS mean FROM scores"
        " WHERE source = 'online' GROUP BY name",
    )
    assert len(scores) == 3
    for score in scores:
        assert re.search(rf"{score['name']} +16 +{score['mean']:g}\b", printed)

    run([CLI, "demo"], tmp_path)
    assert query(tmp_path, "SELECT item_count FROM datasets") == [{"item_count": 30}]
    assert query(tmp_path, "SELECT count(*) AS n FROM experiment_results") == [{"n": 120}]


def test_the_demo_answers_with_a_model_server_and_leaves_a_users_config_alone(tmp_path):
    (tmp_path / "otel-evals.yaml").write_text("rules: []\n")
    with MockLLM(lambda request: request.body["messages"][0]["content"].partition(": ")[2]) as llm:
        printed = run([CLI, "demo", "--model", "any"], tmp_path, **llm.env).stdout
    assert "Stream stopped (pii)" in printed
    assert "otel-evals --data-dir .otel-evals/demo ui" in printed
    assert len(llm.requests) > 60
