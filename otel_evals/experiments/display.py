"""A report, written once and shown on a terminal, in a notebook or as Markdown."""

from __future__ import annotations

import html
import io
import re
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from rich.console import RenderableType

_MARKDOWN_SIGNS = re.compile(r"[\\`*\[\]|~#$@]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)")


class Heading(NamedTuple):
    text: str


class Grid(NamedTuple):
    columns: list[str]
    rows: list[list[str]]


Document = list[Heading | Grid | str]


class Displayed:
    """Prints as its `document`. In every form, stored text stays text."""

    def document(self) -> Document:
        raise NotImplementedError

    def show(self) -> None:
        """Print it to the terminal, or display it in a notebook."""
        from otel_evals import terminal

        if (console := terminal.console()).is_jupyter:
            in_notebook(self)
        else:
            console.print(self)

    def markdown(self) -> str:
        """The report for a pull request or a CI summary."""
        return "\n\n".join(map(_markdown, self.document())) + "\n"

    def __rich__(self) -> RenderableType:
        from rich.console import Group
        from rich.padding import Padding
        from rich.text import Text

        from otel_evals import terminal

        def shown(block: Heading | Grid | str) -> Any:
            if isinstance(block, Grid):
                return Padding(terminal.table(*block), (1, 0), expand=False)
            if isinstance(block, Heading):
                return Text(terminal.printable(block.text), style="bold")
            return Text(terminal.printable(block))

        return Group(*map(shown, self.document()))

    def __str__(self) -> str:
        from rich.console import Console

        text = io.StringIO()
        Console(file=text, width=400, color_system=None, force_jupyter=False).print(self)
        return "\n".join(line.rstrip() for line in text.getvalue().splitlines())

    def _repr_html_(self) -> str:
        return "".join(map(_html, self.document()))

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def in_notebook(shown: Any, **options: Any) -> Any:
    """IPython's `display`. A notebook has it, and nothing else needs it."""
    return import_module("IPython.display").display(shown, **options)


def _markdown(block: Heading | Grid | str) -> str:
    if isinstance(block, Grid):
        rows = [block.columns, ["---"] * len(block.columns), *block.rows]
        return "\n".join(f"| {' | '.join(map(_markdown, row))} |" for row in rows)
    if isinstance(block, Heading):
        return f"### {_markdown(block.text)}"
    from otel_evals.terminal import printable

    line = printable(" ".join(block.split()))
    return html.escape(_MARKDOWN_SIGNS.sub(r"\\\g<0>", line), quote=False)


def _html(block: Heading | Grid | str) -> str:
    def cells(tag: str, row: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"

    if isinstance(block, Grid):
        body = "".join(cells("td", row) for row in block.rows)
        return f"<table>{cells('th', block.columns)}{body}</table>"
    if isinstance(block, Heading):
        return f"<h4>{html.escape(block.text)}</h4>"
    return f"<p>{html.escape(block)}</p>"
