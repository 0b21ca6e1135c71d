"""The geometry of charts over time. Places are percentages, so a chart fits any width."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Literal

from otel_evals_collector.web import display

MAX_BUCKETS = 48
COLOURS = ("c1", "c2", "c3", "c4", "c5", "c6")  # classes of the stylesheet
_STEPS = [
    *(timedelta(seconds=n) for n in (0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30)),
    *(timedelta(minutes=n) for n in (1, 2, 5, 10, 15, 30)),
    *(timedelta(hours=n) for n in (1, 2, 3, 6, 12)),
]
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Values = Sequence[float | None]


class Buckets:
    """Equal stretches of time, of a round length, that cover `first` to `last`."""

    def __init__(self, first: datetime, last: datetime) -> None:
        start, end = (max(moment, _EPOCH) - _EPOCH for moment in (first, last))
        least = (end - start) / MAX_BUCKETS
        days = timedelta(days=math.ceil(least / timedelta(days=1)))
        self.step = next((step for step in _STEPS if step >= least), days)
        # A handful of traces from one moment should not be one bar as wide as the chart.
        self.count = max(12, end // self.step - start // self.step + 1)
        self._start = (end // self.step - self.count + 1) * self.step
        self.edges = [_EPOCH + self._start + place * self.step for place in range(self.count + 1)]
        self.labels = [display.iso(edge) for edge in self.edges]

    def of(self, column: str) -> str:
        """SQL for the number of the bucket that a time falls in."""
        start, step = (span // timedelta(microseconds=1) for span in (self._start, self.step))
        return f"(epoch_us({column}) - {start}) // {step}"

    def spread(self, by_bucket: Mapping[int, float | None]) -> Values:
        return [by_bucket.get(place) for place in range(self.count)]


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    values: Values


class Chart:
    """Bars are stacked. A line breaks where a bucket has no value."""

    def __init__(
        self,
        kind: Literal["bars", "lines"],
        series: Sequence[Series],
        unit: Callable[[float | None], str],
        reach: float = 0,
        is_by_label: bool = False,
    ) -> None:
        """The axis covers the values and zero, and goes at least to `reach`."""
        self.kind = kind
        self.unit = unit
        self.is_by_label = is_by_label  # then even a lone series needs its name shown
        self.series = [
            Series(one.name, one.colour, [_drawable(value) for value in one.values])
            for one in series
        ]
        self._columns = list(zip(*(one.values for one in self.series), strict=True))
        known = [[value for value in column if value is not None] for column in self._columns]
        self.is_empty = not any(known)
        heights = [sum(c) for c in known] if kind == "bars" else [v for c in known for v in c]
        self.low = -_round_up(-min([0, *heights]))
        self.high = _round_up(max([reach, *heights])) or (0 if self.low else 1)
        self.width = 100 / max(1, len(self._columns))

    def ticks(self) -> list[str]:
        return [self.unit(value) for value in (self.high, (self.high + self.low) / 2, self.low)]

    def y(self, value: float) -> float:
        return round((self.high - value) / (self.high - self.low) * 100, 2)

    def bars(self, place: int) -> str:
        """The SVG path of one series' bars, which stand on those of the series before it."""
        parts = []
        for index, column in enumerate(self._columns):
            if value := column[place]:
                base = sum(below or 0 for below in column[:place])
                left, width = (index + 0.14) * self.width, 0.72 * self.width
                top = min(self.y(base + value), self.y(base) - 1)
                parts.append(f"M{left:.2f} {self.y(base)}V{top:.2f}h{width:.2f}V{self.y(base)}z")
        return "".join(parts)

    def line(self, place: int) -> str:
        """The SVG path of one series' line."""
        return "".join("M" + "L".join(run) for run in self._runs(place) if len(run) > 1)

    def bridge(self, place: int) -> str:
        """The SVG path through every point, drawn faintly, which leads the eye over the gaps."""
        runs = self._runs(place)
        return "M" + "L".join(point for run in runs for point in run) if len(runs) > 1 else ""

    def dots(self, place: int) -> str:
        """The SVG path of the points that have no neighbour to be joined to."""
        return "".join(f"M{run[0]}h0" for run in self._runs(place) if len(run) == 1)

    def tips(self) -> list[str]:
        """For each bucket, its values in words."""
        return [
            "\n".join(
                f"{one.name}: {self.unit(value)}"
                for one, value in zip(self.series, column, strict=True)
                if value is not None
            )
            for column in self._columns
        ]

    def _runs(self, place: int) -> list[list[str]]:
        points = [
            None if value is None else f"{(index + 0.5) * self.width:.2f} {self.y(value)}"
            for index, value in enumerate(self.series[place].values)
        ]
        return [list(map(str, run)) for drawn, run in groupby(points, bool) if drawn]


def _drawable(value: float | None) -> float | None:
    return value if value is not None and abs(value) < 1e100 else None


def _round_up(value: float) -> float:
    """The next number that is round, and whose half is round too."""
    if value < 1e-100:
        return 0
    scale = 10.0 ** math.floor(math.log10(value))
    return next(step * scale for step in (1, 2, 3, 4, 6, 8, 10, 20) if step * scale >= value)
