"""A benchmark's figures, and how they are printed."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass

from otel_evals import terminal


@dataclass(frozen=True)
class Figure:
    """One measurement. With a peer, `goal` is for the ratio; without, for the value itself."""

    name: str
    value: float
    unit: str
    lower_is_better: bool = False
    peer: str | None = None
    peer_value: float | None = None
    goal: float | None = None

    @property
    def ratio(self) -> float | None:
        """How many times better than the peer."""
        if self.peer_value is None:
            return None
        return (
            self.peer_value / self.value if self.lower_is_better else self.value / self.peer_value
        )

    @property
    def met(self) -> bool | None:
        if self.goal is None:
            return None
        if self.ratio is not None:
            return self.ratio >= self.goal
        return self.value <= self.goal if self.lower_is_better else self.value >= self.goal


def show(figures: list[Figure]) -> None:
    rows = [
        (
            figure.name,
            f"{_number(figure.value)} {figure.unit}",
            f"{figure.peer}: {_number(figure.peer_value)}" if figure.peer_value else "",
            f"{figure.ratio:.1f}x" if figure.ratio else "",
            "" if figure.goal is None else _number(figure.goal) + ("x" if figure.ratio else ""),
            {None: "", True: "met", False: "MISSED"}[figure.met],
        )
        for figure in figures
    ]
    terminal.console().print(terminal.table(["Work", "Ours", "Peer", "Ratio", "Goal", ""], rows))


def main(run: Callable[[bool], list[Figure]]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--quick", action="store_true", help="small inputs, as a smoke test")
    show(run(parser.parse_args().quick))


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
