"""A report's section on a search for capacity: each limit's curve, and its knee."""

import statistics
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from vbench.api import Capacity, Curve, Run, Summary, format_value, grouped
from vbench_plugins.reports import charts
from vbench_plugins.reports.blocks import Block, Chart, Heading, Table, TableCell, Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Figures that span more than this factor are drawn on a logarithmic scale.
WIDE = 20


def _number(value: float | None) -> str:
    return "none" if value is None else f"{value:,.12g}"


def capacity(run: Run, summary: Summary) -> Iterator[Block]:
    if not summary.capacity:
        return
    rows: list[list[str | TableCell]] = [
        [
            one.name,
            _number(one.value) + ("" if one.limit else " or more"),
            TableCell("yes", "good") if one.confirmed else TableCell("no", "bad"),
            "" if one.low == one.high else f"{_number(one.low)} to {_number(one.high)}",
            one.limit or "nothing",
            str(one.trials),
        ]
        for one in summary.capacity
    ]
    header = ["variant", "capacity", "confirmed", "the noise allows", "what broke", "trials"]
    yield Table(header, rows, (1, 3, 5))
    lines = ((n, one, curve) for one in summary.capacity for n, curve in enumerate(one.curves))
    for own in grouped(lines, lambda line: line[0]).values():
        _, first, curve = own[0]
        name = f"{curve.metric} of {curve.workload} by {first.axis}"
        yield Heading(name)
        yield Chart(name, partial(draw, [(one, curve) for _, one, curve in own]))
    yield Text("Each dot is a trial. A ring marks the knee: the last value within all the limits.")


def draw(lines: Sequence[tuple[Capacity, Curve]]) -> "Figure":
    figure, (axes,) = charts.panels([""], [2.2])
    drawn: dict[str, Any] = {}
    for number, (one, curve) in enumerate(lines):
        colour = charts.PALETTE[number % len(charts.PALETTE)]
        by_load = grouped(curve.points, lambda point: point[0])
        means = {load: statistics.fmean(y for _, y in own) for load, own in by_load.items()}
        axes.plot(*zip(*curve.points, strict=True), ".", color=colour, alpha=0.45)
        (line,) = axes.plot(list(means), list(means.values()), color=colour, linewidth=1.3)
        drawn[f"{one.name}: {_number(one.value)}"] = line
        if one.value is not None and one.value in means:
            axes.plot(one.value, means[one.value], "o", color=colour, fillstyle="none", ms=10)
            axes.axvline(one.value, color=colour, linewidth=0.6, linestyle=":")
    for bound in {curve.bound for _, curve in lines}:
        limit = axes.axhline(bound, color="#111", linewidth=0.8, linestyle="--")
    drawn["the limit"] = limit
    first, curve = lines[0]
    heights = [y for _, own in lines for y in (own.bound, *(y for _, y in own.points))]
    if 0 < WIDE * min(heights) < max(heights):
        axes.set_yscale("log")
        axes.minorticks_off()
    elif min(heights) >= 0:
        axes.set_ylim(bottom=0)
    is_count = all(load % 1 == 0 for _, own in lines for load, _ in own.points)
    axes.locator_params(axis="x", nbins=6, integer=is_count)
    axes.yaxis.set_major_formatter(lambda value, _: format_value(value, curve.unit))
    axes.set(xlabel=first.key, ylabel=curve.metric)
    axes.grid(color="#e5e7eb")
    charts.legend(figure, drawn)
    return figure
