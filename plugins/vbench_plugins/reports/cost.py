"""A report's section on what the results cost, with the hosts' counters."""

from collections.abc import Container, Iterator, Sequence
from functools import partial

from vbench.api import (
    Estimate,
    Run,
    Summary,
    describe_point,
    format_value,
    grouped,
    is_cost,
)
from vbench_plugins.reports import charts
from vbench_plugins.reports.blocks import Block, Chart, Fold, Heading, matrix
from vbench_plugins.reports.findings import (
    MAX_PANELS,
    compared,
    comparison_table,
)
from vbench_plugins.reports.wording import in_words, is_of_power


def cost(run: Run, summary: Summary) -> Iterator[Block]:
    shown = compared(summary)
    for estimates, changes in shown.values():
        first = estimates[0]
        if not is_cost(first.unit):
            continue
        points = bars(estimates, summary)
        name = in_words(first, summary)
        yield Heading(name)
        if len(points) <= MAX_PANELS:
            for page in charts.in_pages({point: list(own) for point, own in points.items()}, 3):
                yield Chart(name, partial(charts.costs, page, points, first.unit))
        yield comparison_table(estimates, changes, summary.baseline)
    for estimates, changes in shown.values():
        first = estimates[0]
        if is_of_power(first.unit) and first.metric != summary.headlines[first.workload]:
            yield Heading(in_words(first, summary))
            yield comparison_table(estimates, changes, summary.baseline)
    yield from _counters(run, summary, shown)


def bars(totals: Sequence[Estimate], summary: Summary) -> dict[str, dict[str, dict[str, float]]]:
    """By point and variant, the parts of a cost, scaled so that they add up to its total.

    A total is a geometric mean. Its parts' own means don't add up to that, and a bar made of them
    could rank two variants the other way round.
    """
    first = totals[0]
    parts = grouped(
        (e for e in summary.estimates if e.case and e.workload == first.workload),
        lambda e: (e.metric, e.variant, describe_point(e.params)),
    )
    points: dict[str, dict[str, dict[str, float]]] = {}
    for total in totals:
        point = describe_point(total.params)
        own = parts.get((total.metric, total.variant, point), [])
        if whole := sum(part.value for part in own):
            points.setdefault(point, {})[total.variant] = {
                name: sum(part.value for part in on_hosts) * total.value / whole
                for name, on_hosts in grouped(own, lambda e: e.case).items()
            }
    return points


def _counters(run: Run, summary: Summary, shown: Container[str]) -> Iterator[Block]:
    counters = (e for e in summary.estimates if e.title not in shown and not is_cost(e.unit))
    ran = (variant.name for variant in run.info.variants if not variant.skipped)
    variants = list(summary.combinations or ran)
    rows = []
    for (name, point), alike in grouped(
        counters, lambda e: (e.title, describe_point(e.params))
    ).items():
        values = {e.variant: format_value(e.value, e.unit) for e in alike}
        rows.append([name, point, *(values.get(variant, "") for variant in variants)])
    if rows:
        yield Fold("Counters", matrix(["", "", *variants], rows, 2))
    lines = (
        (w, one)
        for w in run.windows
        if w.valid
        for one in w.series
        if one["machine"] in run.info.hosts and one["case"] not in summary.headlines
    )
    timelines: list[Block] = []
    for name, found in grouped(
        lines,
        lambda x: f"{x[0].window} {describe_point(x[0].params)} {x[1]['machine']} {x[1]['metric']}",
    ).items():
        if any(value for _, one in found for _, value in one["points"]):
            draw = partial(
                charts.timeline,
                [(w.variant, one["points"]) for w, one in found],
                found[0][1]["unit"],
            )
            timelines += [Heading(name), Chart(name, draw)]
    if timelines:
        yield Fold("Time series", timelines[: 4 * MAX_PANELS])
