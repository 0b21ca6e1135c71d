"""`otel-evals rules` and `backfill`."""

import sys
import time
from collections.abc import Iterator
from typing import Annotated, Any

import typer

app = typer.Typer()

POLL_S = 0.1
LOG_EVERY_S = 5


@app.command()
def rules(
    wait: Annotated[
        bool, typer.Option("--wait", help="First wait until all that has arrived is scored.")
    ] = False,
    timeout: Annotated[str, typer.Option(help="How long to wait, like 30s or 10m.")] = "10m",
) -> None:
    """Show the collector's rules, with their backlog and what their judges spent today."""
    from otel_evals import connection, terminal
    from otel_evals.rules import wait_for_collector
    from otel_evals.units import duration

    if wait:
        wait_for_collector(duration(timeout).total_seconds())
    answer = connection.current().call("GET", "/api/rules")
    rows = [
        (r["name"], r["target"], e["name"], e["backlog"], _spend(r), e["waiting_for"] or "")
        for r in answer["rules"]
        for e in r["evaluators"]
    ]
    columns = ["rule", "target", "score", "backlog", "rule's spend today", "waiting for"]
    terminal.console().print(terminal.table(columns, rows) if rows else "The config has no rules.")
    if error := answer["config_error"]:
        print(f"The latest edit was refused. {terminal.printable(error)}", file=sys.stderr)


@app.command()
def backfill(
    rule: Annotated[str, typer.Argument(help="The name of a rule in the collector's config.")],
    since: Annotated[
        str | None, typer.Option(help="How long ago, like 7d, or a date. By default, everything.")
    ] = None,
    until: Annotated[str | None, typer.Option(help="Leave out what started from then on.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also replace the scores that are up to date.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count the work.")] = False,
    detach: Annotated[bool, typer.Option("--detach", help="Start it, and do not wait.")] = False,
    cancel: Annotated[bool, typer.Option("--cancel", help="Stop the rule's backfills.")] = False,
) -> None:
    """Score what is already stored with a rule. The same command again resumes it."""
    from otel_evals import connection

    collector = connection.current()
    if cancel:
        count = collector.call("POST", "/api/backfills/cancel", {"rule": rule})["cancelled"]
        print("Cancelled." if count else "No backfill of this rule is running.")
        return
    asked = {"rule": rule, "since": since, "until": until, "force": force, "dry_run": dry_run}
    state = collector.call("POST", "/api/backfills", asked, timeout_s=None)
    if dry_run:
        print(f"Up to {state['total']:,} evaluations.")
        return
    print(f"{'Resuming' if state['resumed'] else 'Starting'} {state['total']:,} evaluations.")
    if detach:
        return

    def states() -> Iterator[dict[str, Any]]:
        while True:
            state.update(collector.call("GET", f"/api/backfills/{state['id']}"))
            yield state
            if state["state"] != "running":
                return
            time.sleep(POLL_S)

    try:
        _show_progress(states(), state["total"])
    except KeyboardInterrupt:
        print("It goes on while the collector runs. Follow it with the same command, or --cancel.")
        raise typer.Exit(130) from None
    print(
        f"{state['state'].capitalize()}: {state['scored']:,} scored, {state['failed']:,} failed,"
        f" {state['kept']:,} already scored."
    )
    if state["state"] != "done":
        raise typer.Exit(1)


def _show_progress(states: Iterator[dict[str, Any]], total: int) -> None:
    """A bar on a terminal, and elsewhere a line now and then."""
    from rich import progress

    from otel_evals import terminal

    console = terminal.console(stderr=True)
    columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn())
    hindrance, next_line = None, time.monotonic() + 1
    bar = progress.Progress(*columns, console=console, disable=not console.is_terminal)
    with bar:
        task = bar.add_task("", total=total)
        for state in states:
            done = state["scored"] + state["failed"] + state["kept"]
            bar.update(task, completed=done, total=state["total"])
            if state["waiting_for"] not in (None, hindrance):
                console.print(f"Waiting. {terminal.printable(state['waiting_for'])}")
            hindrance = state["waiting_for"]
            if bar.disable and time.monotonic() > next_line:
                console.print(f"{done:,} of {state['total']:,}")
                next_line = time.monotonic() + LOG_EVERY_S


def _spend(rule: dict[str, Any]) -> str:
    cap = rule["daily_budget_usd"]
    return f"${rule['spent_today_usd']:.4f}" + ("" if cap is None else f" of ${cap:g}")
