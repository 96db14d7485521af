"""Line charts as coordinates. The SVG stretches, so its labels are HTML and stay legible on a phone."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from eventstore._redis.samples import SPARSE_EVERY_MS

WIDTH, HEIGHT = 600, 100


class Line(NamedTuple):
    name: str
    path: str
    area: str
    latest: str


class Column(NamedTuple):
    """What the pointer finds at one time."""

    x: float
    width: float
    text: str


class Chart(NamedTuple):
    lines: list[Line]
    columns: list[Column]
    top: str
    start: str
    end: str
    target_y: float | None


def chart(
    times: Sequence[datetime],
    series: Mapping[str, Sequence[float]],
    show: Callable[[float], str],
    target: float | None = None,
) -> Chart | None:
    if len(times) < 2 or times[0] == times[-1]:
        return None
    top = _round_up(max((target or 0) * 1.1, *(max(values) for values in series.values())))
    xs = [round((at - times[0]) / (times[-1] - times[0]) * WIDTH, 1) for at in times]
    clock = "%H:%M:%S" if times[0].date() == times[-1].date() else "%a %H:%M"

    def y(value: float) -> float:
        return round(HEIGHT * (1 - value / top), 1)

    lines, runs = [], _unbroken_runs(times)
    for name, values in series.items():
        drawn = [(run, "L".join(f"{xs[i]} {y(values[i])}" for i in run)) for run in runs]
        path = "".join(f"M{points}h0" for _, points in drawn)
        area = "".join(f"M{xs[run[0]]} {HEIGHT}L{points}V{HEIGHT}Z" for run, points in drawn)
        lines.append(Line(name, path, area, show(values[-1])))
    edges = [0, *((left + right) / 2 for left, right in pairwise(xs)), WIDTH]
    columns = [
        Column(
            round(left, 1),
            round(right - left, 1),
            f"{times[i]:{clock}}: " + ", ".join(f"{name} {show(each[i])}" for name, each in series.items()),
        )
        for i, (left, right) in enumerate(pairwise(edges))
    ]
    start, end = f"{times[0]:{clock}}", f"{times[-1]:{clock}} UTC"
    return Chart(lines, columns, show(top), start, end, y(target) if target else None)


def _unbroken_runs(times: Sequence[datetime]) -> list[list[int]]:
    """A line across a time with no samples would invent values."""
    gaps = [(later - earlier).total_seconds() for earlier, later in pairwise(times)]
    longest = max(3 * median_low(gaps), 1.5 * SPARSE_EVERY_MS / 1000)
    runs = [[0]]
    for index, gap in enumerate(gaps, 1):
        if gap > longest:
            runs.append([])
        runs[-1].append(index)
    return runs


def _round_up(value: float) -> float:
    if value <= 1:
        return 1
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 3, 5, 8, 10) if step * power >= value)
