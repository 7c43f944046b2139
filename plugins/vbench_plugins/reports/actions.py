"""A report's section on actions: their figures side by side, and the workload meanwhile."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from vbench.api import (
    AGGREGATE,
    Run,
    Summary,
    WindowRecord,
    describe_point,
    format_value,
    grouped,
)
from vbench_plugins.reports import charts
from vbench_plugins.reports.blocks import Block, Chart, Heading, Table, Text
from vbench_plugins.reports.findings import MAX_PANELS
from vbench_plugins.reports.wording import METRICS, capitalised

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A window, and one machine's rate over time in it.
Line = tuple[WindowRecord, Mapping[str, Any]]


def title(run: Run) -> str:
    return capitalised(" and ".join(run.actions()))


def actions(run: Run, summary: Summary) -> Iterator[Block]:
    names = list(dict.fromkeys(name for own in run.actions().values() for name in own))
    windows = [window for window in run.windows if window.actions]
    if not windows:
        return
    totals = (e for e in summary.estimates if e.metric in names and e.machine == AGGREGATE)
    rows = []
    for place, own in grouped(
        totals, lambda e: (f"{e.workload} {describe_point(e.params)}".strip(), e.variant)
    ).items():
        figures = {e.metric: format_value(e.value, e.unit) for e in own}
        rows.append([*place, *(figures.get(name, "") for name in names)])
    header = [
        "workload",
        "variant",
        *(METRICS.get(name, name).replace("{} ", "") for name in names),
    ]
    yield Table(header, rows, range(2, len(header)), has_headings=True)

    what = " and ".join(run.actions())
    order = {variant.name: place for place, variant in enumerate(run.info.variants)}
    lines = (
        (window, series)
        for window in sorted(windows, key=lambda window: order[window.variant])
        for series in window.series
        if window.valid and series["case"] == window.window
    )
    places = grouped(lines, lambda line: f"{line[0].window} {describe_point(line[0].params)}")
    for where, own_lines in list(places.items())[:MAX_PANELS]:
        name = f"The rate of {where.strip()} during the {what}"
        by_variant = grouped(own_lines, lambda line: line[0].variant)
        yield Heading(name)
        yield Chart(name, partial(draw, dict(list(by_variant.items())[:MAX_PANELS])))
    if places:
        yield Text(f"Each line is one window, and the shading is the time of its {what}.")


def draw(variants: Mapping[str, Sequence[Line]]) -> "Figure":
    figure, all_axes = charts.panels(list(variants), [1.0] * len(variants))
    every = [series for lines in variants.values() for _, series in lines]
    top = max(rate for series in every for _, rate in series["points"])
    for axes, lines in zip(all_axes, variants.values(), strict=True):
        for window, series in lines:
            for name in window.actions:
                start, end = (window.timing.get(f"{name}_{x}", 0.0) for x in ("start", "end"))
                shade = {"color": charts.PALETTE[1], "alpha": 0.25 / len(lines), "linewidth": 0}
                axes.axvspan(start, end, **shade)
            seconds, rates = zip(*series["points"], strict=True)
            axes.step(seconds, rates, color=charts.PALETTE[0], linewidth=0.9)
        axes.set_ylim(0, 1.05 * top or 1)
        axes.yaxis.set_major_formatter(lambda value, _: format_value(value, every[0]["unit"]))
    all_axes[-1].set_xlabel("seconds into the window")
    return figure
