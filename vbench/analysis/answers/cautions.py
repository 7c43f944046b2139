"""What to know of a variant before putting it into production, for `vbench export`."""

from collections.abc import Iterator, Sequence

from vbench.analysis.answers.drawbacks import REJECTED, Drawbacks, gain
from vbench.analysis.summary import summarise
from vbench.analysis.table import agree
from vbench.model.grouping import grouped
from vbench.model.results.run import WINNER, Run
from vbench.model.results.summary import Comparison, Summary
from vbench.model.spec.window import Point, describe_point
from vbench.model.units import format_change


def cautions(run: Run, variant: str, point: Point) -> list[str]:
    """Each is a clause, such as "gives up durability"."""
    summary, info = summarise(run), run.info
    # With compared axes, the variant goes by several names.
    names = [
        name
        for name, one in summary.combinations.items()
        if one.variant == variant and agree(one.params, point)
    ] or [variant]
    found = list(_of_the_run(run, variant, point))
    drawbacks = Drawbacks(info, summary)
    for name in names:
        for workload in dict.fromkeys(shortcut.workload for shortcut in info.shortcuts):
            found += drawbacks.shortcuts(name, workload, [point])
        failures = (one for one in summary.failures if one.variant == name)
        found += [one.clause for one in failures if agree(one.params, point)][:1]
        found += _of_the_comparisons(summary, drawbacks, name, point)
    return list(dict.fromkeys(found))


def _of_the_run(run: Run, variant: str, point: Point) -> Iterator[str]:
    info = run.info
    own = [w for w in run.windows if w.variant == variant]
    if info.seeks_capacity:
        capacities = [one for one in info.capacity if one.variant == variant]
        if any(one.value is None for one in capacities):
            yield "broke a limit at every load"
        elif not capacities or not all(one.confirmed for one in capacities):
            yield "has no confirmed capacity"
    else:
        own = [window for window in own if agree(window.params, point)]
    if not any(window.valid for window in own):
        yield "has no valid window, so nothing is known of it"
    if variant == WINNER and info.has_rejected_winner:
        yield REJECTED
    elif variant == WINNER and info.study == "tune" and not info.search:
        yield "is not confirmed, because the search has not ended"


def _of_the_comparisons(
    summary: Summary, drawbacks: Drawbacks, name: str, point: Point
) -> Iterator[str]:
    own = (c for c in summary.comparisons if c.variant == name and c.family == "headline")
    headlines = [c for c in own if c.better and agree(c.params, point)]
    if worse := [c for c in headlines if c.verdict == "worse"]:
        yield _worse(worse)
    elif headlines and not any(c.verdict == "better" for c in headlines):
        yield f"has not been shown to be better than {headlines[0].baseline}"
    for alike in grouped(headlines, lambda c: c.workload).values():
        yield from drawbacks.tails(alike, outweighing=True)
        yield from drawbacks.reservations(alike)


def _worse(worse: Sequence[Comparison]) -> str:
    c = min(worse, key=gain)
    name = f"{c.title} {describe_point(c.params)}".strip()
    size = "" if c.change is None else f", by {format_change(c.change)}"
    return f"is worse than {c.baseline} in {name}{size}"
