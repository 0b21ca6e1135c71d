"""`otel-evals replay-policy`."""

import math
import sys
from collections import Counter
from typing import Annotated, Any, Literal

import typer

app = typer.Typer()


@app.command("replay-policy")
def replay_policy(
    name: Annotated[str, typer.Argument(help="The name of a policy in the collector's config.")],
    since: Annotated[
        str | None, typer.Option(help="How long ago, like 1d, or a date. By default, everything.")
    ] = None,
    until: Annotated[str | None, typer.Option(help="Leave out what started from then on.")] = None,
    project: Annotated[str | None, typer.Option(help="Only this project's traffic.")] = None,
    threshold: Annotated[
        list[str] | None, typer.Option(help="CHECK=VALUE: try this threshold. May be repeated.")
    ] = None,
    limit: Annotated[int, typer.Option(min=0, help="How many stops the table lists.")] = 20,
    format: Annotated[Literal["table", "json"], typer.Option("--format", "-f")] = "table",
) -> None:
    """Show what a policy would have stopped among recorded streams and LLM outputs."""
    from otel_evals import connection, formats, terminal
    from otel_evals.options import number
    from otel_evals.units import moment

    pairs = (each.rpartition("=")[::2] for each in threshold or ())
    asked: dict[str, Any] = {
        "policy": name,
        "since": moment(since) if since else None,
        "until": moment(until or "0s"),  # so that a busy collector's replay ends
        "project": project,
        "thresholds": {check: number("--threshold", value, -math.inf) for check, value in pairs},
    }
    counts = Counter(streams=0, outputs=0, without_text=0)
    stops: list[dict[str, Any]] = []
    with terminal.console(stderr=True).status("Replaying") as status:
        while asked.get("cursor", True):
            page = connection.current().call("POST", "/api/replay-policy", asked, timeout_s=None)
            counts[f"{page['source']}s"] += page["checked"]
            counts["without_text"] += page["without_text"]
            stops += page["stops"]
            asked["cursor"] = page["cursor"]
            status.update(f"{counts.total():,} read, {len(stops):,} would have been stopped")
    saved = sum(stop["tokens_saved"] for stop in stops)
    report = {"policy": name, **counts, "stopped": len(stops), "tokens_saved": saved}
    if format == "json":
        sys.stdout.buffer.write(formats.to_json(report | {"stops": stops}) + b"\n")
    else:
        _show(report, stops, limit)


def _show(report: dict[str, Any], stops: list[dict[str, Any]], limit: int) -> None:
    from otel_evals import terminal

    console = terminal.console()
    total = report["streams"] + report["outputs"]
    about = "about " if any(stop["estimated"] for stop in stops) else ""
    console.print(
        f"{terminal.printable(report['policy'])} would have stopped {len(stops):,} of {total:,}"
        f" ({len(stops) / max(total, 1):.1%}), saving {about}{report['tokens_saved']:,} tokens."
        f" Streams: {report['streams']:,}. Other LLM outputs: {report['outputs']:,}."
    )
    if report["without_text"]:
        console.print(f"Left out, since their text was not recorded: {report['without_text']:,}.")
    if not stops:
        return
    causes = Counter((stop["reason"], stop["check"]) for stop in stops).most_common()
    console.print()
    console.print(terminal.table(["reason", "check", "stops"], [(*c, n) for c, n in causes]))
    rows = [
        (
            *(stop[key] for key in ("trace_id", "name", "offset")),
            f"{stop['stopped_at_token']} of {stop['tokens']}",
            stop["detail"],
        )
        for stop in stops[:limit]
    ]
    if rows:
        console.print()
        console.print(terminal.table(["trace", "name", "from character", "at token", "why"], rows))
    if len(stops) > limit:
        console.print(f"{len(stops) - limit:,} more. Raise --limit, or use --format json.")
