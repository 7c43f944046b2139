"""The sections of a history's report."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from vbench.api import (
    History,
    StepChange,
    Trend,
    describe_point,
    display_scale,
    format_change,
    format_interval,
    format_value,
    grouped,
)
from vbench_plugins.reports import gate
from vbench_plugins.reports.blocks import (
    Block,
    Chart,
    Fold,
    Heading,
    Section,
    Table,
    TableCell,
    Text,
)
from vbench_plugins.reports.charts import PALETTE, TONE_COLOURS, legend, panels
from vbench_plugins.reports.wording import TONES, capitalised, quantity

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CHARTS = 60
ODD_HEADER = ["run", "metric", "variant", "level"]


def outline(history: History) -> list[Section]:
    sections = [
        Section("The gate", list(gate.blocks(history.gate))),
        Section("Steps", list(_steps(history))),
        Section("Odd runs", list(_odd_runs(history))),
        Section("Over time", list(_charts(history))),
        Section("Method", [Text(history.method)]),
    ]
    return [section for section in sections if section.blocks]


def _name(one: Trend | StepChange) -> str:
    return f"{capitalised(quantity(one))} {describe_point(one.params)}".strip() + (
        f" in {one.workload}" if one.workload else ""
    )


def _steps(history: History) -> Iterator[Block]:
    if not history.changes:
        yield Text("No step has been found.")
    for place, changes in grouped(history.changes, lambda change: change.place).items():
        run = history.runs[place]
        yield Heading(f"From {run.name} {run.date[:10]}".strip())
        rows: list[list[str | TableCell]] = [
            [
                _name(one),
                one.variant,
                TableCell(one.verdict, TONES.get(one.verdict, "plain")),
                format_value(one.before, one.unit),
                format_value(one.after, one.unit),
                "" if one.change is None else format_change(one.change),
                format_interval(one.low, one.high),
            ]
            for one in changes
        ]
        header = ["metric", "variant", "verdict", "before", "after", "change", "95% interval"]
        yield Table(header, rows, (3, 4, 5, 6), has_headings=True)
        if changes[0].environment:
            yield Table(["what changed then", "before", "after"], changes[0].environment)
        else:
            yield Text("Nothing that the runs record had changed.")


def _odd_runs(history: History) -> Iterator[Block]:
    rows = [
        [history.runs[place].name, _name(t), t.variant, format_value(t.values[place], t.unit)]
        for t in history.trends
        for place in t.odd
    ]
    if rows:
        yield Fold("These stand out alone, and are no steps", [Table(ODD_HEADER, rows, (3,))])


def _charts(history: History) -> Iterator[Block]:
    steps = grouped(history.changes, _name)
    metrics = grouped(history.trends, _name)
    names = sorted(metrics, key=lambda name: (name not in steps, not metrics[name][0].is_headline))
    for name in names[:MOST_CHARTS]:
        yield Heading(name)
        yield Chart(name, partial(_draw, history, metrics[name], steps.get(name, [])))
    if names[MOST_CHARTS:]:
        yield Text(f"{len(names) - MOST_CHARTS} more metrics have no chart. otava.csv has them.")


def _draw(history: History, trends: Sequence[Trend], steps: Sequence[StepChange]) -> "Figure":
    figure, (axes,) = panels([""], [1.6])
    divisor, unit = display_scale(
        max(abs(v) for t in trends for v in t.values.values()), trends[0].unit
    )
    drawn = {}
    for number, trend in enumerate(trends):
        (drawn[trend.variant],) = axes.plot(
            list(trend.values),
            [value / divisor for value in trend.values.values()],
            color=PALETTE[number % len(PALETTE)],
            linewidth=0.9,
            marker="o" if len(history.runs) <= 100 else "",
            markersize=2,
        )
    for step in steps:
        colour = TONE_COLOURS[TONES.get(step.verdict, "plain")]
        axes.axvline(step.place - 0.5, color=colour, linewidth=0.8, linestyle="--")
    last = len(history.runs) - 1
    ticks = sorted({round(last * share / 3) for share in range(4)})
    axes.set_xticks(ticks, [history.runs[n].date[:10] or f"run {n + 1}" for n in ticks])
    better = f"\n{trends[0].better} is better" if trends[0].better else ""
    axes.set_ylabel(unit + better)
    axes.grid(axis="y", color="#e5e7eb")
    legend(figure, drawn)
    return figure
