"""The small table of an answer: each variant's verdict, its change, its cost and its energy."""

import math
import statistics
from collections.abc import Callable, Collection, Mapping, Sequence

from vbench.analysis.answers.drawbacks import gain
from vbench.analysis.table import PointKey, point_key
from vbench.model.grouping import grouped
from vbench.model.results.samples import is_cost, is_energy
from vbench.model.results.summary import AnswerRow, Comparison
from vbench.model.spec.window import describe_point
from vbench.model.units import format_change, format_interval, format_value

MOST_ROWS = 12
SAME = "the same"
# For a workload, a variant and a point: what a unit of work takes, against the baseline's.
Costs = Mapping[tuple[str, str, PointKey], Sequence[Comparison]]


def rows_of(
    compared: Sequence[Comparison], costs: Costs, winners: Collection[str]
) -> list[AnswerRow]:
    """Of one quantity. Where there would be too many, a variant's points share one row."""
    variants = grouped(compared, lambda c: c.variant)
    if len(variants) > MOST_ROWS:
        ranked = sorted(variants.items(), key=lambda one: -statistics.fmean(map(gain, one[1])))
        ranked.sort(key=lambda one: one[0] not in winners)
        variants = dict(ranked[:MOST_ROWS])
        compared = [c for own in variants.values() for c in own]
    if len(compared) <= MOST_ROWS:
        return [_at_one_point(c, costs) for c in compared]
    return [_across_points(own, costs) for own in variants.values()]


def _at_one_point(c: Comparison, costs: Costs) -> AnswerRow:
    if c.change is None:
        change = f"{format_value(c.value, c.unit)} against {format_value(c.baseline_value, c.unit)}"
    else:
        change = format_change(c.change)
    interval, spent = format_interval(c.low, c.high), _spent([c], costs)
    return AnswerRow(c.variant, describe_point(c.params), c.conclusion, change, interval, *spent)


def _across_points(own: Sequence[Comparison], costs: Costs) -> AnswerRow:
    if len(own) == 1:
        return _at_one_point(own[0], costs)
    kinds = grouped(own, lambda c: SAME if c.same_within is not None else c.conclusion)
    verdict = ", ".join(f"{kind} at {len(alike)}" for kind, alike in kinds.items())
    if len(kinds) == 1:
        verdict = f"{next(iter(kinds))} at each"
    point = f"the mean of {len(own)} points"
    return AnswerRow(own[0].variant, point, verdict, _mean_change(own), "", *_spent(own, costs))


def _mean_change(some: Sequence[Comparison]) -> str:
    """The geometric mean. Empty if any has no change, or has fallen to zero."""
    ratios = [c.change + 1 for c in some if c.change is not None]
    if len(some) == len(ratios) == 1:
        return format_change(ratios[0] - 1)
    if len(ratios) < len(some) or min(ratios) <= 0:
        return ""
    return format_change(math.expm1(statistics.fmean(map(math.log, ratios))))


def _spent(some: Sequence[Comparison], costs: Costs) -> tuple[str, str]:
    return _cost(some, costs, is_cost), _cost(some, costs, is_energy)


def _cost(some: Sequence[Comparison], costs: Costs, is_wanted: Callable[[str], bool]) -> str:
    spent = []
    for c in (c for c in some if not is_wanted(c.unit)):
        beside = costs.get((c.workload, c.variant, point_key(c.params)), ())
        spent += [one for one in beside if is_wanted(one.unit)][:1]
    if not spent:
        return ""
    if all(c.same_within is not None for c in spent):
        return SAME
    change = _mean_change(spent)
    return change if any(c.significant for c in spent) else f"{change} (unsure)".strip()
