import csv
import io
import json
import signal
import subprocess
import sys
import textwrap

import pytest

import otel_evals as oe
from tests.harness import CLI, clean_env, eventually, run
from tests.mock_llm import MockLLM

MINE = """
import os, time

def shout(input, end=""):
    print("noise")
    return input.upper() + end

def longer_than(output, size):
    return len(output) > size

def slow(n):
    with open("calls", "a") as calls:
        print(n, file=calls)
    while n == 3 and not os.path.exists("go"):
        time.sleep(0.01)
    return n
"""
REGISTERED = """
from otel_evals.tasks import Task, TaskRegistry, TaskResult

@TaskRegistry.register("my_task")
class Mine(Task):
    def __init__(self, config):
        self.config = config

    def execute(self, dataset_row):
        return TaskResult(dataset_row=dataset_row, output=self.config["say"])
"""


@pytest.fixture
def cli(collector, project, tmp_path):
    """Commands in a folder whose .env names the collector."""
    (tmp_path / ".env").write_text(
        f"OTEL_EVALS_URL={collector.url}\nOTEL_EVALS_PROJECT={project}\n"
    )
    (tmp_path / "mine.py").write_text(MINE)
    (tmp_path / "items.csv").write_text('input,expected\n=1+1,=1+1\n"\x1b[2Jb",B\n')

    def cli(words, *more, status=0):
        done = run([CLI, *words.split(), *more], tmp_path, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr if status == 2 else done.stdout

    return cli


def test_from_a_file_to_a_gated_run_and_its_export(cli, tmp_path):
    assert "Added 2 items" in cli("create-dataset --name d --path-to-csv items.csv")
    report = cli("run -n first -d d -t echo -e exact_match --tag k=v=w --tag team=a")
    assert "2 of 2" in report
    verdict = json.loads(
        cli(
            "run --name second --dataset d --task mine.py:shout --task-option end=! --json"
            " --evaluator exact_match --evaluator mine:longer_than --baseline first"
            " --evaluator-option longer_than.size=5 --fail-under longer_than=0.8"
            " --junit out/junit.xml --markdown out/report.md --evaluator",
            "{type: regex_search, pattern: '\\d'}",
            status=1,
        )
    )
    means = {score["name"]: score["mean"] for score in verdict["summary"]["scores"]}
    assert means == {"exact_match": 0, "longer_than": 0.5, "regex_search": 1}
    assert [gate["name"] for gate in verdict["gates"] if not gate["passed"]] == [
        "longer_than >= 0.8"
    ]
    assert 'failures="1"' in (tmp_path / "out/junit.xml").read_text()
    assert "| FAILED |" in (tmp_path / "out/report.md").read_text()
    assert json.loads(cli("compare first second --json"))["scores"][0]["losses"] == 1
    listed = json.loads(cli("experiments list -d d --json"))
    assert [(one["name"], one["tags"]) for one in listed] == [
        *(("second", {}), ("first", {"k": "v=w", "team": "a"}))
    ]
    cli("experiments score first -e valid_json")
    rows = [*csv.DictReader(io.StringIO(cli("experiments export first -f csv")))]
    assert (rows[0]["output"], rows[0]["scores.valid_json"]) == ("'=1+1", "0.0")
    shown = cli("datasets show d") + cli("experiments show first") + cli("datasets")
    assert "\x1b" not in shown
    assert "\\u001b[2Jb" in shown
    cli("datasets export d -o back.jsonl")
    cli("experiments delete second")
    cli("datasets delete d")
    assert (
        json.loads(cli("create-dataset -n d --path-to-jsonl back.jsonl --json"))["item_count"] == 2
    )
    assert "second" not in [
        one.name for one in oe.Experiment.list(dataset_id=listed[0]["dataset_id"])
    ]


def test_a_run_with_a_failed_item_exits_with_1(cli, numbers, tmp_path):
    (tmp_path / "bad.py").write_text("def task(n): return 1 / n")
    assert "ZeroDivisionError" in cli(f"run -d {numbers(2).name} -t bad:task", status=1)


def test_a_task_registered_in_the_tasks_folder_is_found_by_name(cli, numbers, tmp_path):
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks/my_task.py").write_text(REGISTERED)
    cli(
        f"run -d {numbers(1).name} -t my_task --task-option say=0 -e exact_match",
        "--fail-under",
        "exact_match=1",
    )
    assert "my_task" in cli("tasks --import tasks/my_task.py")
    assert "exact_match" in [one["name"] for one in json.loads(cli("evaluators --json"))]


def test_a_built_in_task_and_its_judge_run_from_the_settings_in_dotenv(cli, tmp_path):
    (tmp_path / "reviews.csv").write_text("input\nLovely\n")
    with MockLLM() as llm, (tmp_path / ".env").open("a") as settings:
        print(*(f"{name}={value}" for name, value in llm.env.items()), sep="\n", file=settings)
        settings.flush()
        llm.script("positive")
        cli("create-dataset --name reviews --path-to-csv reviews.csv")
        judge = "sentiment_classification_is_accurate"
        assert "1 of 1" in cli(f"run -n r -d reviews -t classify_sentiment -e {judge}")
    assert "Lovely" in llm.requests[1].text


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("create-dataset -n new -p absent.csv", "No such file"),
        ("create-dataset -n new -p items.csv --input inpt", "Did you mean 'input'"),
        ("create-dataset -n {d} -p items.csv", "Use --append or --replace"),
        ("run -d {d} -t ecko", "Did you mean 'echo'"),
        ("run -d {d} -t mine:shout", "No input is called 'input'"),
        ("run -d {d} -t echo --fail-under exact_match=high", "must be a number"),
        ("run -d {d} -t echo --baseline nowhere", "no experiment 'nowhere'"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_nothing(cli, numbers, project, command, message):
    dataset = numbers(1)
    assert message in cli(command.format(d=dataset.name), status=2)
    assert [one.id for one in oe.Dataset.list() if one.project == project] == [dataset.id]
    assert not [*oe.Experiment.list(dataset_id=dataset.id)]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_ended_resumes_with_only_what_is_missing(cli, numbers, tmp_path, how):
    dataset = numbers(6)
    command = f"run -n long -d {dataset.name} -t mine:slow -e exact_match"
    with subprocess.Popen(
        [CLI, *command.split()],
        cwd=tmp_path,
        env=clean_env(),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            eventually(
                lambda: [e.result_count for e in oe.Experiment.list(None, dataset.id)] == [3]
            )
        finally:
            process.send_signal(how)
    assert process.returncode != 0
    eventually(lambda: oe.Experiment.get_by_name("long").status == "interrupted", every_s=0.25)
    (tmp_path / "go").touch()
    assert "6 of 6" in cli(command, "--resume")
    assert (tmp_path / "calls").read_text().split() == [*"0123345"]


def test_a_restart_of_the_collector_costs_a_run_nothing(start_collector):
    collector = start_collector()
    (collector.folder / "mine.py").write_text(MINE)
    script = """
        import mine, otel_evals as oe
        dataset = oe.Dataset.create("d")
        dataset.insert({"inputs": {"n": n}} for n in range(6))
        oe.evaluate(dataset, mine.slow, [lambda output: 1]).assert_passed()
    """
    command = [sys.executable, "-c", textwrap.dedent(script)]
    with subprocess.Popen(command, cwd=collector.folder, env=clean_env(**collector.env)) as process:
        try:
            eventually(lambda: collector.value("SELECT count(*) FROM experiment_results") == 3)
            collector.kill()
        finally:
            (collector.folder / "go").touch()
        collector.start()
    assert process.returncode == 0
    assert collector.value("SELECT count(*) FROM scores JOIN traces USING (trace_id)") == 6


def test_help_loads_no_heavy_library(tmp_path):
    done = run([sys.executable, "-X", "importtime", CLI, "run", "--help"], tmp_path)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--fail-under" in done.stdout
    assert not loaded & {"pyarrow", "httpx", "duckdb", "numpy"}


def test_the_names_in_the_tasks_folder_are_listed_and_suggested(cli, tmp_path):
    (tmp_path / "tasks").mkdir()
    (tmp_path / "tasks" / "mine.py").write_text(REGISTERED)
    assert "my_task" in cli("tasks")
    assert "Did you mean 'my_task'?" in cli("run -d d -t my_tsk", status=2)


def test_a_call_that_is_stuck_in_a_thread_pool_does_not_hold_the_command(cli, numbers, tmp_path):
    (tmp_path / "stuck.py").write_text(
        "import time\nfrom concurrent.futures import ThreadPoolExecutor\n"
        "def task(): return ThreadPoolExecutor().submit(time.sleep, 1000).result()\n"
    )
    assert "timed out" in cli(f"run -d {numbers(1).id} -t stuck:task --timeout 0.2", status=1)


def test_output_that_cannot_hold_a_character_gets_its_escape(cli, dataset, tmp_path):
    dataset.insert([{"inputs": {"input": "\N{SNOWMAN}"}}])
    done = run([CLI, "datasets", "show", dataset.id], tmp_path, PYTHONIOENCODING="ascii")
    assert "\\u2603" in done.stdout
