"""A report's section on the distributions of latency."""

from collections.abc import Iterator
from functools import partial

from vbench.api import Histogram, Run, Summary, WindowRecord, describe_point, merge_histograms
from vbench_plugins.reports import charts
from vbench_plugins.reports.blocks import Block, Chart, Heading
from vbench_plugins.reports.findings import MAX_PANELS

PAGE_PANELS = 4


def distributions(run: Run, summary: Summary) -> Iterator[Block]:
    # The estimates come in the scenario's order, and the windows in none.
    places = dict.fromkeys((describe_point(e.params), e.variant) for e in summary.estimates)
    order = {place: number for number, place in enumerate(places)}
    placed = ((place_of(window, summary), window) for window in run.windows if window.valid)
    found: dict[str, dict[str, dict[str, list[Histogram]]]] = {}
    for (point, variant), window in sorted(placed, key=lambda pair: order.get(pair[0], 0)):
        for one in window.histograms:
            points = found.setdefault(f"{one['workload']} {one['case']} latency", {})
            points.setdefault(point, {}).setdefault(variant, []).append(dict(one["bins"]))
    for name, points in found.items():
        panels = [
            (point, {variant: merge_histograms(parts) for variant, parts in own.items()})
            for point, own in list(points.items())[:MAX_PANELS]
        ]
        yield Heading(name)
        for start in range(0, len(panels), PAGE_PANELS):
            page = dict(panels[start : start + PAGE_PANELS])
            yield Chart(name, partial(charts.distributions, page))


def place_of(window: WindowRecord, summary: Summary) -> tuple[str, str]:
    """Its point and its variant. Labels that are compared belong to the variant's name."""
    fitting = (
        (name, one.params)
        for name, one in summary.combinations.items()
        if one.variant == window.variant and one.params.items() <= window.params.items()
    )
    name, labels = max(fitting, key=lambda pair: len(pair[1]), default=(window.variant, {}))
    return describe_point({k: v for k, v in window.params.items() if k not in labels}), name
