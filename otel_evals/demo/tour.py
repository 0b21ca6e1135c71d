"""The demo's steps. Every figure shown is read back from the collector."""

import csv
import os
import shlex
import time
from collections.abc import Sequence
from pathlib import Path

from rich.padding import Padding

import otel_evals as oe
from otel_evals import connection, terminal
from otel_evals.demo.bot import Bot, Variant
from otel_evals.demo.checks import has_fact, on_topic
from otel_evals.folder import DEFAULT_CONFIG, DataFolder

HERE = Path(__file__).parent
QUESTIONS = HERE / "questions.csv"
LEAKY_QUESTION = "What is the company card number for courier fees?"

out = terminal.console()


def run(model: str | None) -> None:
    folder, flag = _folder()
    os.environ["OTEL_EVALS_CONFIG"] = str(HERE / DEFAULT_CONFIG)
    oe.init(project="demo", data_dir=folder)
    connection.current().address()
    bot = Bot("best-sentences", model)
    [(began,)] = oe.sql("SELECT now()").rows

    _heading("1. Trace: a support bot retrieves help pages and streams its answers")
    _chat(bot)
    _heading("2. Guard: one help page holds a card number, and a collector policy watches")
    _leak(bot)
    _heading("3. Replay: two variants of the same bot over a CSV dataset")
    runs = _replay(model)
    _heading("4. Score: the collector has run its rules on the live traces")
    oe.wait_for_scores()
    _show(
        "SELECT name, count(value) AS scored, round(avg(value), 2) AS mean\n"
        "FROM scores WHERE source = 'online' AND created_at > ? GROUP BY name ORDER BY name",
        [began],
    )
    _heading("5. Query: it is all in DuckDB")
    _show(
        "SELECT r.item_metadata->>'topic' AS topic,\n"
        "       round(avg(value) FILTER (r.experiment_id = ?), 2) AS page_opening,\n"
        "       round(avg(value) FILTER (r.experiment_id = ?), 2) AS best_sentences\n"
        "FROM experiment_results r JOIN scores s USING (trace_id)\n"
        "WHERE s.name = 'has_fact' GROUP BY topic ORDER BY topic",
        runs,
    )
    _heading("Next")
    out.print(f"  otel-evals {flag}ui")
    out.print(f'  otel-evals {flag}sql "SELECT name, output FROM traces LIMIT 5"')


def _folder() -> tuple[Path, str]:
    """The usual data folder, unless a config or a collector of the user's own is there."""
    folder = DataFolder()
    folder.create()
    taken = Path(DEFAULT_CONFIG).exists() or _stays_in_use(folder)
    path = folder.path / "demo" if taken else folder.path
    named = taken or os.environ.get("OTEL_EVALS_URL")
    return path, f"--data-dir {shlex.quote(os.path.relpath(path))} " if named else ""


def _stays_in_use(folder: DataFolder) -> bool:
    """A local collector that has no client is about to leave, so that is waited for."""
    while True:
        with folder.start_lock():
            owner = folder.owner()
            if owner is None or not owner.local or folder.has_clients():
                return owner is not None
        time.sleep(0.1)


def _chat(bot: Bot) -> None:
    with QUESTIONS.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))[:: 5 if bot.model else 2]
    for number, row in enumerate(rows):
        with oe.span(
            "chat", session_id=f"visit-{row['topic']}", user_id=f"rider-{number % 4}"
        ) as chat:
            answer = "".join(bot.answer(row["question"]))
            chat.annotate(input={"question": row["question"]}, output=answer)
        if number < 3:
            out.print(f"  Q: {row['question']}\n  A: {terminal.printable(answer)}")
    out.print(f"  ... and {len(rows) - 3} more.")


def _leak(bot: Bot) -> None:
    out.print(f"  Q: {LEAKY_QUESTION}\n  A: ", end="")
    try:
        for token in bot.answer(LEAKY_QUESTION):
            out.print(terminal.printable(token), end="")
        out.print("\n  The model did not repeat the number, so there was nothing to stop.")
    except oe.StreamStopped as stop:
        out.print(f"[{stop}]", style="bold red")
        _show(
            "SELECT policy, stop_reason, token_count, released_chars\n"
            "FROM streams WHERE stopped ORDER BY start_time DESC LIMIT 1"
        )


def _replay(model: str | None) -> list[str]:
    dataset = oe.Dataset.get_or_create(name="bike-shop-questions")
    if not dataset.item_count:
        dataset.insert_from_csv_file(
            QUESTIONS,
            input_columns=["question"],
            expected_output_columns=["fact"],
            metadata_columns=["topic"],
        )
    variants: list[Variant] = ["page-opening", "best-sentences"]
    before, after = (
        oe.evaluate(
            dataset=dataset,
            task=Bot(variant, model).answer,
            evaluators=[has_fact, on_topic],
            name=variant,
            max_workers=4,
            quiet=True,
        ).experiment
        for variant in variants
    )
    out.print(oe.compare(before, after))
    return [str(before.id), str(after.id)]


def _heading(text: str) -> None:
    out.print(f"\n{text}\n", style="bold")


def _show(query: str, params: Sequence[object] | None = None) -> None:
    result = oe.sql(query, params)
    out.print(Padding(query, (1, 2), style="dim", expand=False))
    out.print(Padding(terminal.table(result.columns, result.rows), (0, 2), expand=False))
