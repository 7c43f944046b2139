"""A report's section on each workload's rate over time, where no action's section has it."""

from collections.abc import Iterator
from functools import partial

from vbench.api import Run, Summary, grouped
from vbench_plugins.reports import charts
from vbench_plugins.reports.blocks import Block, Chart, Heading, Text
from vbench_plugins.reports.distributions import place_of
from vbench_plugins.reports.findings import MAX_PANELS

# More would hide one another, and make the page large.
MOST_LINES = 3


def progress(run: Run, summary: Summary) -> Iterator[Block]:
    lines = [
        (*place_of(window, summary), series)
        for window in run.windows
        if window.valid and not window.actions and not window.stage
        for series in window.series
        if series["case"] in summary.headlines and series["points"]
    ]
    places = grouped(lines, lambda line: f"{line[2]['case']} {line[0]}".strip())
    for where, own in list(places.items())[:MAX_PANELS]:
        by_variant = grouped(own, lambda line: line[1])
        drawn = [
            (variant, series["points"])
            for variant, alike in by_variant.items()
            for _, _, series in alike[:MOST_LINES]
        ]
        name, first = f"The rate of {where}", own[0][2]
        yield Heading(name)
        yield Chart(name, partial(charts.timeline, drawn, f"{first['metric']} ({first['unit']})"))
    if places:
        yield Text(f"Each line is one client in one window, and a variant has up to {MOST_LINES}.")
