"""The gate of `vbench compare`: a test of non-inferiority, with three outcomes."""

import math
from collections.abc import Collection, Iterator

from vbench.analysis.across_runs.between_runs import RunComparison, Weighed
from vbench.analysis.limits import Limit
from vbench.model.results.gate import GateCheck
from vbench.model.spec.window import describe_point
from vbench.model.units import format_change, format_share

# Two runs of one system differ by about this much, which their own iterations can't show.
BETWEEN_RUNS = 0.033
NO_DIRECTION = "nothing says whether higher or lower is better"


def tolerance(better: str, margin: float) -> Limit:
    """Without a direction, a change either way may be a regression."""
    return Limit(None if better == "lower" else -margin, None if better == "higher" else margin)


def loss_of(logarithm: float, better: str) -> float:
    """The share by which a figure is worse, if it is worse by this logarithm."""
    return -math.expm1(-logarithm) if better == "higher" else math.expm1(min(logarithm, 230))


def checks(found: RunComparison, margin: float, chosen: Collection[str]) -> Iterator[GateCheck]:
    """Of the `chosen` metrics, or else of all."""
    for gap in found.gaps:
        if not chosen or not gap.metric or gap.metric in chosen:
            yield GateCheck(gap.name, "undecided", gap.reason)
    for one in found.weighed:
        if (not chosen or one.comparison.metric in chosen) and (check := _check(one, margin)):
            yield check


def _check(one: Weighed, margin: float) -> GateCheck | None:
    """None for a metric that needn't be ruled out, and that gives no cause for concern."""
    c, reading = one.comparison, one.reading
    name = f"{c.variant} {c.title} {describe_point(c.params)}".strip()
    limit, is_headline = tolerance(c.better, margin), c.family == "headline"
    sign = -1 if c.better == "higher" else 1
    shown_from = margin + BETWEEN_RUNS * (1 + sign * margin)
    size = "it has moved from zero" if c.change is None else f"it is {format_change(c.change)}"
    outliers = f"; it has an outlier in {c.left_out}" if c.outliers else ""

    is_worse = all(sign * (end or 0.0) > 0 for end in (one.interval.low, one.interval.high))
    if c.better and is_worse and sign * reading.usual.centre > shown_from:
        return GateCheck(name, "failed", size + outliers, is_headline)
    if not one.doubt and limit.standing(reading) == "kept":
        return GateCheck(name, "passed") if is_headline else None
    if not is_headline and limit.nearest(reading).beyond <= 0:
        return None
    if one.doubt or not c.better:
        return GateCheck(name, "undecided", one.doubt or NO_DIRECTION)
    if c.change is None:
        return GateCheck(name, "undecided", f"{size}, but not detectably", is_headline)
    worst = (reading.guarded.low if sign < 0 else reading.guarded.high) or 0.0
    smallest = max(shown_from, loss_of(one.reach, c.better))
    reason = (
        f"{size}, and could be {format_change(worst)}{outliers}. The smallest change that"
        f" these runs could have shown is {format_share(smallest)}"
    )
    return GateCheck(name, "undecided", reason, is_headline, smallest)
