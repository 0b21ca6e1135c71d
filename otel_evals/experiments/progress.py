"""Showing how far a run is, on a terminal or in a notebook."""

import html
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from otel_evals.experiments.display import in_notebook

if TYPE_CHECKING:
    from rich.console import Console

Show = Callable[[int, str], None]  # how many results there are, and a word on the failures


@contextmanager
def progress(
    title: str, done: int, total: int, quiet: bool
) -> Iterator[Callable[[int, int], None]]:
    """Yields what to call with the number of further results, and how many of those failed."""
    if quiet:
        yield lambda *_: None
        return
    from otel_evals import terminal

    console, failures = terminal.console(stderr=True), 0
    title = terminal.printable(title[:40])
    bar = _html_bar(title, total) if console.is_jupyter else _text_bar(title, total, console)
    with bar as show:

        def advance(count: int, failed: int) -> None:
            nonlocal done, failures
            done, failures = done + count, failures + failed
            show(done, f"{failures} failed" if failures else "")

        advance(0, 0)
        yield advance


@contextmanager
def _html_bar(title: str, total: int) -> Iterator[Show]:
    """Rich's own bar needs ipywidgets, which many notebooks lack."""
    place = in_notebook({"text/plain": ""}, raw=True, display_id=True)

    def show(done: int, failed: str) -> None:
        bar = f'<progress value="{done}" max="{total}"></progress>'
        place.update({"text/html": f"{html.escape(title)} {bar} {done}/{total} {failed}"}, raw=True)

    try:
        yield show
    finally:
        place.update({"text/plain": ""}, raw=True)


@contextmanager
def _text_bar(title: str, total: int, console: "Console") -> Iterator[Show]:
    if not console.is_terminal:
        yield lambda *_: None
        return
    from rich import progress

    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[failed]}", style="red"),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        line = bar.add_task(title, total=total, failed="")
        yield lambda done, failed: bar.update(line, completed=done, failed=failed)
