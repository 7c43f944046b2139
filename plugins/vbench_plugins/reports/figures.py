"""Chooses the charts in absolute units that a quantity's results call for."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from vbench.api import Estimate, Run, Summary, describe_point, format_value, grouped
from vbench_plugins.reports import levels
from vbench_plugins.reports.blocks import Block, Chart, Heading, Text
from vbench_plugins.reports.charts import in_pages
from vbench_plugins.reports.wording import TONES, in_words, quantity

MOST_PANELS, MOST_VARIANTS, MOST_BARS = 6, 16, 60
LOPSIDED = 8
DEPTH = r"(io|queue[_-]?)?depth|qd"


def in_absolute_units(estimates: Sequence[Estimate], run: Run, summary: Summary) -> Iterator[Block]:
    first = estimates[0]
    name, what, marks = in_words(first, summary), quantity(first), _marks(first, run, summary)
    leading = {
        (b.variant, describe_point(b.params)) for b in summary.best if b.title == first.title
    }
    leaders = {id(e) for e in estimates if (e.variant, describe_point(e.params)) in leading}
    swept = _axes(estimates)
    plain = [e for e in estimates if not e.params.keys() & swept.keys()]
    if 0 < len(plain) <= MOST_BARS:
        for page in in_pages({"": plain}):
            yield Chart(name, partial(levels.bars, page[""], plain, summary.baseline, marks, what))
    if len({e.variant for e in estimates}) > MOST_VARIANTS or _is_lopsided(estimates, swept):
        yield from _bars_at_each_point(estimates, summary, leaders, name, what)
        swept = {}
    for axis, labels in swept.items():
        if len(labels) > levels.MOST_MARKED and not levels.is_scale(labels):
            yield Text(f"{axis} has too many labels for a chart. The table has all.")
            continue
        having = (e for e in estimates if axis in e.params)
        by_panel = grouped(having, partial(_without, axis=axis))
        shown = dict(list(by_panel.items())[:MOST_PANELS])
        draw = partial(levels.against_axis, shown, axis, labels, leaders, marks, what)
        yield Chart(f"{name} by {axis}", draw)
        if len(shown) < len(by_panel):
            yield Text(f"That chart has {len(shown)} of {len(by_panel)} panels. The table has all.")
    yield from _under_load(first, _axes(estimates), run, summary)
    yield from _ladder(estimates, run, summary, name, what)


def _is_lopsided(estimates: Sequence[Estimate], swept: dict[str, list[str]]) -> bool:
    """Whether a few groups of bars would differ so much that the low ones couldn't be read."""
    if len(swept) != 1 or levels.is_scale(*swept.values()):
        return False
    by_point = grouped((e for e in estimates if e.params), lambda e: describe_point(e.params))
    tops = [max(e.value for e in own) for own in by_point.values()]
    return len(tops) <= MOST_PANELS and max(tops) > LOPSIDED * min(tops)


def _bars_at_each_point(
    estimates: Sequence[Estimate], summary: Summary, leaders: set[int], name: str, what: str
) -> Iterator[Block]:
    by_point = grouped((e for e in estimates if e.params), lambda e: describe_point(e.params))
    if by_point:
        yield Text("Each point has a scale of its own. ★ marks its best figure, which is no test.")
    for point, own in list(by_point.items())[:MOST_PANELS]:
        for page in in_pages({"": own}) if len(own) <= MOST_BARS else ():
            label = f"{what} at {point}"
            draw = partial(levels.bars, page[""], own, summary.baseline, {}, label, leaders)
            yield Chart(f"{name} at {point}", draw)


def _axes(estimates: Sequence[Estimate]) -> dict[str, list[str]]:
    """The labels of each axis that has several."""
    labels: dict[str, dict[str, None]] = {}
    for estimate in estimates:
        for axis, label in estimate.params.items():
            labels.setdefault(axis, {})[label] = None
    return {axis: list(own) for axis, own in labels.items() if len(own) > 1}


def _without(estimate: Estimate, axis: str) -> str:
    return describe_point({name: label for name, label in estimate.params.items() if name != axis})


def _marks(first: Estimate, run: Run, summary: Summary) -> dict[str, float]:
    """The levels that the paper reports. Its changes and ratios are in the chart of the claims."""
    tables = {table.get("id"): table for table in run.info.scenario.get("claims", ())}
    marks = {}
    for claim in summary.claims:
        table = tables.get(claim.id, {})
        of = table.get("of", {})
        is_about = table.get("metric") == first.metric and of.get("case", first.case) == first.case
        is_about &= table.get("workload", first.workload) == first.workload
        if is_about and claim.kind == "value" and claim.paper is not None and not of.get("machine"):
            text = f"the paper's {of.get('variant')}: {format_value(claim.paper, first.unit)}"
            marks[text] = claim.paper
    return marks


def _under_load(
    first: Estimate, swept: dict[str, list[str]], run: Run, summary: Summary
) -> Iterator[Block]:
    sweeps = run.info.scenario.get("sweep", {})
    axis = next(
        (a for a in swept if re.fullmatch(DEPTH, a) or "iodepth" in str(sweeps.get(a))), None
    )
    if axis is None:
        return
    own = (
        e
        for e in summary.estimates
        if (e.workload, e.case, e.machine) == (first.workload, first.case, first.machine)
    )
    by_metric = grouped((e for e in own if axis in e.params), lambda e: e.metric)
    latencies = {
        (e.variant, describe_point(e.params)): e for e in by_metric.get("latency_mean", ())
    }
    pairs = [
        (iops, latencies[key])
        for iops in by_metric.get("iops", ())
        if (key := (iops.variant, describe_point(iops.params))) in latencies
    ]
    by_panel = grouped(pairs, lambda pair: _without(pair[0], axis))
    for point, alike in list(by_panel.items())[:MOST_PANELS]:
        title = f"Latency against IOPS {point}".strip()
        yield Heading(title)
        yield Chart(f"{first.workload} {title}", partial(levels.load_curves, alike, axis))


def _ladder(
    estimates: Sequence[Estimate], run: Run, summary: Summary, name: str, what: str
) -> Iterator[Block]:
    """The longest line of variants in which each extends the one before."""
    compared = (*summary.comparisons, *summary.steps)
    # A variant's step comes later than its comparison with the baseline, and so takes its place.
    steps = {
        (c.variant, describe_point(c.params)): c for c in compared if c.title == estimates[0].title
    }
    ladders, tones = {}, {}
    for point, own in grouped(estimates, lambda e: describe_point(e.params)).items():
        by_variant = {e.variant: e for e in own}
        lines = []
        for estimate in own:
            line = [estimate]
            while (step := steps.get((line[0].variant, point))) and step.baseline in by_variant:
                if by_variant[step.baseline] in line:
                    break
                tones[id(line[0])] = TONES.get(step.verdict, "plain")
                line.insert(0, by_variant[step.baseline])
            lines.append(line)
        if len(longest := max(lines, key=len)) > 2:
            ladders[point] = longest
    if not ladders:
        return
    points = list(ladders)
    # The first, the middle and the last, where there are many.
    shown = dict.fromkeys((points[0], points[len(points) // 2], points[-1]))
    yield Heading("Step by step")
    yield Text("Each bar is what a variant adds to the one above. A hollow one is no clear change.")
    draw = partial(levels.waterfall, {point: ladders[point] for point in shown}, tones, what)
    yield Chart(f"{name} step by step", draw)
