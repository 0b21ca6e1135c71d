import asyncio
import re
import sqlite3
import sys
import threading
import time
from collections import Counter
from types import SimpleNamespace

import pytest

import otel_evals as oe
from otel_evals.errors import Conflict, InvalidInput
from otel_evals.evaluators import EvalFn, Evaluator, RegexSearch, Score
from tests.harness import run


def right(output, expected):
    return output == expected


def evaluate(dataset, task, evaluators=(right,), **options):
    return oe.evaluate(dataset, task, evaluators, quiet=True, **options)


def either(kind, function):
    async def coroutine(n):
        return function(n)

    return coroutine if kind == "async" else function


class Politeness(Evaluator):
    def score(self, output: str):
        value = float("please" in output)
        return Score(
            name=f"{self.score_name_prefix}politeness", evaluator_name=self.name, value=value
        )


def test_mappings_prefixes_and_details_are_stored(dataset, capsys):
    dataset.insert([oe.NewDatasetItem(inputs={"question": "What is 2 + 2?"})])
    result = oe.evaluate(
        dataset=dataset,
        task=lambda inputs, extras, metadata: {"answer": "Four, please"},
        evaluators=[
            Politeness(score_name_prefix="quality", score_fn_kwargs_mapping={"output": "answer"}),
            *(
                RegexSearch(
                    pattern=r"\d+",
                    score_name_prefix=side,
                    score_name="has_number",
                    score_fn_kwargs_mapping={"output": side},
                )
                for side in ("question", "answer")
            ),
        ],
        name_prefix="mine",
        description="A try",
        metadata={"temperature": 0.7},
        tags={"branch": "main"},
        score_fn_kwargs_mapping={"question": lambda x: x["inputs"]["question"]},
    )
    scores = {"quality_politeness": 1, "question_has_number": 1, "answer_has_number": 0}
    assert {score.name: score.value for score in result.results[0].scores} == scores
    stored = oe.Experiment.get_by_id(result.experiment.id)
    assert stored.name.startswith("mine-")
    assert (stored.status, stored.description) == ("completed", "A try")
    assert (stored.metadata, stored.tags) == ({"temperature": 0.7}, {"branch": "main"})
    assert stored.get_results() == result.results
    joined = (
        "SELECT s.name, value FROM scores s JOIN traces USING (experiment_id, trace_id)"
        " WHERE experiment_id = ?"
    )
    assert dict(oe.sql(joined, [stored.id]).rows) == scores
    assert re.search(r"quality_politeness +1.000 +- +1 of 1", capsys.readouterr().out)
    assert result.df().loc[0, ["outputs.answer", "scores.answer_has_number"]].tolist() == [
        *("Four, please", 0)
    ]


@pytest.mark.parametrize("kind", ["sync", "async"])
@pytest.mark.parametrize("workers", [1, 3])
def test_one_score_and_four_failures_read_as_one_of_five(numbers, kind, workers):
    errors = [None, KeyError("k"), SystemExit(3), asyncio.CancelledError(), ValueError("\ud800")]

    def task(n):
        if errors[n]:
            raise errors[n]
        return n

    result = evaluate(numbers(5), either(kind, task), max_workers=workers)
    score = result.summary["right"]
    assert (score.mean, score.count, score.total, score.failed, score.low) == (1, 1, 5, 4, None)
    assert "1 of 5" in str(result)
    with pytest.raises(AssertionError, match="1 of 5, and 4 failed"):
        result.assert_passed({"right": 0.5})
    query = "SELECT count(*) FROM traces WHERE experiment_id = ? AND status = 'error'"
    assert oe.sql(query, [result.experiment.id]).rows == [(4,)]


def test_an_evaluators_failure_is_no_zero_and_counts_against_its_score(numbers):
    summary = evaluate(numbers(3), lambda n: "please" if n else None, [Politeness()]).summary
    [score] = summary.scores
    assert (score.name, score.mean, score.count, score.failed) == ("politeness", 1, 2, 1)
    assert summary.incomplete == 1


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_a_late_call_times_out_and_a_failed_one_is_retried(numbers, kind):
    calls, over = Counter(), threading.Event()

    def flaky(n):
        calls[n] += 1
        if calls[n] == 1:
            raise ConnectionError
        return n

    [retried] = evaluate(numbers(1), either(kind, flaky), retries=3).results
    assert (retried.experiment_item.attempts, retried.scores[0].value) == (2, 1)

    async def hangs(n):
        await asyncio.Event().wait()

    [late] = evaluate(
        numbers(1), hangs if kind == "async" else lambda n: over.wait(), timeout_s=0.05
    ).results
    over.set()
    assert late.experiment_item.error == "TimeoutError: The task timed out after 0.05 s."


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_exactly_max_workers_items_run_at_once(numbers, kind):
    running, most = set(), []
    meeting, async_meeting = threading.Barrier(4, timeout=60), asyncio.Barrier(4)

    def task(n):
        running.add(n)
        meeting.wait()
        most.append(len(running))
        running.remove(n)
        return n

    async def async_task(n):
        running.add(n)
        await async_meeting.wait()
        most.append(len(running))
        running.remove(n)
        return n

    result = evaluate(numbers(12), async_task if kind == "async" else task, max_workers=4)
    assert (max(most), result.summary["right"].count) == (4, 12)
    assert [one.experiment_item.output for one in result.results] == list(range(12))


def test_the_rate_limit_holds_across_workers(numbers):
    dataset, began = numbers(10), time.monotonic()
    result = evaluate(dataset, lambda n: time.monotonic(), [], max_workers=10, rate_limit=40)
    times = sorted(one.experiment_item.output for one in result.results)
    assert all(when >= began + turn / 40 for turn, when in enumerate(times))


def test_by_default_a_task_runs_in_the_callers_thread(numbers):
    database = sqlite3.connect(":memory:")
    result = evaluate(numbers(2), lambda n: database.execute("SELECT ?", [n]).fetchone()[0])
    assert result.summary["right"].mean == 1


def test_both_twins_work_inside_an_event_loop(numbers):
    dataset, loops = numbers(3), set()

    async def task(n):
        loops.add(asyncio.get_running_loop())
        return n

    async def check(output):
        loops.add(asyncio.get_running_loop())
        return True

    async def main():
        twin = await oe.aevaluate(dataset, task, [check, right], quiet=True)
        assert loops == {asyncio.get_running_loop()}
        return twin, evaluate(dataset, task), evaluate(dataset, lambda n: asyncio.run(task(n)))

    assert [result.summary["right"].mean for result in asyncio.run(main())] == [1, 1, 1]


def test_a_cancelled_async_run_keeps_what_finished(numbers):
    dataset = numbers(4)

    async def main():
        async def task(n):
            if n == 2:
                running.cancel()
                await asyncio.Event().wait()
            return n

        running = asyncio.create_task(oe.aevaluate(dataset, task, [right], max_workers=1))
        await asyncio.wait([running])
        assert running.cancelled()

    asyncio.run(main())
    [experiment] = oe.Experiment.list(dataset_id=dataset.id)
    assert (experiment.status, experiment.result_count) == ("interrupted", 2)


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_resuming_after_ctrl_c_runs_only_what_is_missing(numbers, kind):
    dataset, calls = numbers(3), []

    def task(n):
        calls.append(n)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return 1 / n and n if len(calls) == 1 else n

    options = {"name": "long", "max_workers": 1, "resume": True}
    with pytest.raises(KeyboardInterrupt):
        evaluate(dataset, either(kind, task), repetitions=2, **options)
    stopped = oe.Experiment.get_by_name("long")
    assert (stopped.status, stopped.result_count, bool(stopped.check())) == (
        "interrupted",
        4,
        False,
    )
    dataset.insert([{"inputs": {"n": 9}}])
    with pytest.raises(Conflict, match="its evaluators"):
        evaluate(dataset, either(kind, task), [], **options)
    result = evaluate(dataset, either(kind, task), **options)
    assert (calls[5:], len(result.results), result.experiment.id) == ([1, 2], 6, stopped.id)
    assert result.summary["right"].failed == 1
    evaluate(dataset, either(kind, task), retry_failed=True, **options).assert_passed({"right": 1})
    assert calls[7:] == [0]


def test_a_run_that_is_resumed_elsewhere_stops_and_doubles_nothing(numbers):
    dataset, began = numbers(3), []

    def task(n):
        if not began:
            began.append(True)
            evaluate(dataset, task, name="shared", resume=True)
        return n

    with pytest.raises(Conflict, match="Another process has resumed"):
        evaluate(dataset, task, name="shared")
    [experiment] = oe.Experiment.list(dataset_id=dataset.id)
    assert (experiment.status, experiment.result_count) == ("completed", 3)


def test_the_traces_go_to_the_project_of_the_datasets_application(project):
    own = oe.Project.create(f"{project}-own")
    dataset = oe.Dataset.create("cases", oe.Application.create("bot", own.id).id)
    dataset.insert([{"inputs": {"n": 1}}])
    evaluate(dataset, oe.observe(lambda n: n), [])
    assert oe.sql("SELECT count(*) FROM spans WHERE project = ?", [own.name]).rows == [(2,)]


def test_a_pending_experiment_is_run_by_resuming_it(numbers):
    dataset = numbers(2)
    pending = oe.Experiment.create("planned", dataset_id=dataset.id, metadata={"k": 1})
    assert oe.Experiment.get_or_create("planned", dataset_id=dataset.id) == pending
    done = evaluate(dataset, lambda n: n, resume=pending).experiment
    assert (pending.status, done.status, done.id) == ("pending", "completed", pending.id)


def test_an_old_run_is_scored_anew_without_its_task(numbers):
    calls = []
    experiment = evaluate(numbers(4), lambda n: calls.append(n) or {"token": n}, []).experiment

    def even(token):
        return token % 2 == 0

    for _ in range(2):
        score = experiment.score([even], quiet=True).summary["even"]
    assert (score.mean, score.count, len(calls)) == (0.5, 4, 4)
    other = EvalFn(lambda token: True, score_name="even")
    with pytest.raises(Conflict, match="from another evaluator"):
        experiment.score([other])
    result = experiment.score([other], replace=True, quiet=True)
    assert [[score.value for score in one.scores] for one in result.results] == [[1]] * 4


def test_evaluators_see_the_spans_and_the_cost_of_the_task(numbers):
    def task(n):
        with oe.span("search", kind="retriever", documents=[f"page {n}"]):
            pass
        with oe.span("ask", kind="llm", model="gpt-4o", input_tokens=1000, output_tokens=n):
            return n

    def steps(spans, documents, cost_usd):
        label = " ".join([*(span["name"] for span in spans), documents[0]["content"]])
        return Score(value=cost_usd, label=label)

    result = evaluate(numbers(2), task, [steps])
    assert [one.scores[0].label for one in result.results] == [
        "search ask page 0",
        "search ask page 1",
    ]
    usage = result.summary.usage
    assert (usage.input_tokens, usage.output_tokens) == (2000, 1)
    assert usage.cost_usd == pytest.approx(2 * result.summary["steps"].mean)
    again = result.experiment.score([steps], quiet=True)
    assert [one.scores for one in again.results] == [one.scores for one in result.results]


def test_a_batch_evaluator_gets_several_items_at_once(numbers):
    sizes, all_ran = [], threading.Event()

    def together(output):
        all_ran.wait(60)
        sizes.append(len(output))
        return [n % 2 == 0 for n in output]

    def task(n):
        if n == 19:
            all_ran.set()
        return n

    result = evaluate(numbers(20), task, [EvalFn(together, batch=True)])
    assert [one.scores[0].passed for one in result.results] == [True, False] * 10
    assert max(sizes) > 1


def test_any_output_can_be_stored(numbers):
    loop = []
    loop.append(loop)
    outputs = [object(), 2**80, "\ud800", loop, {1: float("nan")}, b"\xff", None]
    stored = evaluate(numbers(7), lambda n: outputs[n], []).experiment.get_results()
    assert [one.experiment_item.output for one in stored] == [
        *("<object>", 2**80, "\ufffd", ["[circular]"], {"1": "NaN"}, "<1 bytes>", None)
    ]


@pytest.mark.parametrize("privacy", [{"capture": False}, {"mask": lambda text: "hidden"}])
def test_results_follow_the_privacy_settings_of_init(numbers, collector, privacy):
    dataset = numbers(2)
    oe.init(collector.url, **privacy)

    def task(n):
        return {}["secret"] if n else "secret"

    result = evaluate(dataset, task, [lambda output: Score(value=1, reasoning=output)])
    assert result.summary["lambda"].mean == 1
    assert "secret" not in repr(result.experiment.get_results())


def test_the_collectors_masking_covers_results(start_collector):
    collector = start_collector("masking: [{type: pii}]")
    collector.script("""
        import otel_evals as oe
        dataset = oe.Dataset.create("one")
        dataset.insert([{"inputs": {}}])
        explain = lambda output: oe.Score(value=1, reasoning=output)
        oe.evaluate(dataset, lambda: "Write to ada@example.com", [explain])
    """)
    query = "SELECT output ->> '$', reasoning FROM experiment_results JOIN scores USING (trace_id)"
    assert collector.sql(query) == [["Write to [EMAIL]"] * 2]


def test_the_git_commit_is_recorded(numbers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    run([*git, "init"], tmp_path)
    run([*git, "commit", "--allow-empty", "-m", "Start"], tmp_path)
    experiment = evaluate(numbers(1), lambda n: n).experiment
    head = run(["git", "rev-parse", "HEAD"], tmp_path).stdout.strip()
    assert (experiment.git_commit, experiment.git_dirty) == (head, False)


def test_a_terminal_gets_a_progress_bar(numbers, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    oe.evaluate(numbers(3), lambda n: n)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_workers": 0}, InvalidInput, "max_workers must be"),
        ({"repetitions": 1.5}, InvalidInput, "whole number"),
        ({"timeout": 3}, TypeError, "Did you mean 'timeout_s'"),
        ({"resume": True}, InvalidInput, "give the experiment's name"),
        ({"evaluators": [right, right]}, InvalidInput, "both write"),
        ({"dataset_version": 0}, InvalidInput, "has no items"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_stored(numbers, options, error, message):
    dataset = numbers(1)
    with pytest.raises(error, match=message):
        evaluate(dataset, lambda n: n, **options)
    assert not [*oe.Experiment.list(dataset_id=dataset.id)]


def test_an_output_is_scored_as_it_was_when_the_task_returned(numbers):
    state = {}

    async def reusing(n):
        state["expected"] = n
        return state

    result = evaluate(numbers(20), reusing, [lambda outputs, n: outputs["expected"] == n])
    assert result.summary["lambda"].mean == 1
    assert [r.experiment_item.output["expected"] for r in result.results] == [*range(20)]


def test_what_an_evaluator_changes_reaches_no_repetition_and_no_stored_output(dataset):
    def meddling(inputs, outputs):
        inputs["turns"].append(outputs.pop("length"))
        return len(inputs["turns"])

    dataset.insert([{"inputs": {"turns": ["hi"]}}])
    result = evaluate(dataset, lambda turns: {"length": len(turns)}, [meddling], repetitions=3)
    stored = result.experiment.get_results()
    assert [(r.experiment_item.output, r.scores[0].value) for r in stored] == [
        ({"length": 1}, 2)
    ] * 3


def test_any_result_can_be_exported(numbers, tmp_path):
    def task(n):
        if n == 2:
            raise ValueError("\ud83d")
        looped = []
        looped.append(looped)
        return ["\ud83d", looped][n]

    result = evaluate(numbers(3), task, [lambda: Score("s", value=1, reasoning="\ud83d")])
    assert result.df()["output"][0] == "\ufffd"
    for name in ("out.csv", "out.jsonl"):
        result.export(tmp_path / name)
        assert (tmp_path / name).read_text().count("\ufffd") == 4


def test_an_async_task_gets_a_thread_for_each_of_its_workers(numbers):
    together = threading.Barrier(40, timeout=60)

    async def task(n):
        await asyncio.to_thread(together.wait)
        return n

    assert evaluate(numbers(40), task, max_workers=40).summary["right"].count == 40


def test_a_report_as_text_is_plain_even_where_colour_is_forced(numbers, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert "\x1b" not in str(evaluate(numbers(2), lambda n: n))


def test_a_notebook_gets_a_bar_and_a_table_with_no_widgets(numbers, monkeypatch):
    shown = []

    def display(what, **_):
        shown.append(what)
        return SimpleNamespace(update=display)

    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    oe.evaluate(numbers(3), lambda n: n, [right], name="<b>")
    *_, bar, _, summary = shown
    assert bar["text/html"].startswith('&lt;b&gt; <progress value="3" max="3">')
    assert "<td>3 of 3</td>" in summary._repr_html_()
