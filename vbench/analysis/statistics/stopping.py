"""When a run has iterations enough. It looks at widths alone, never at which side wins."""

import math

from vbench.analysis import recorded
from vbench.analysis.statistics import levels
from vbench.analysis.statistics.changes import Change
from vbench.analysis.statistics.comparisons import Comparer, error_rate
from vbench.analysis.table import Column, SampleTable
from vbench.model.results.run import Run

# With fewer, a narrow interval is too often luck.
EARLIEST_STOP = 5


def is_precise(run: Run, iterations: int, least: int, precision: float) -> bool:
    if iterations < max(least, EARLIEST_STOP):
        return False
    table = SampleTable(run, recorded.compared_axes(run.info))
    comparer = Comparer(table, run.info)
    if headline := [pairing for pairing in comparer.pairings if pairing.family == "headline"]:
        return all(_is_narrow(comparer.change(p), comparer.alpha(p), precision) for p in headline)
    # With nothing to compare, it is the levels that must be precise.
    columns = [
        column
        for column in table.totals()
        if column.quantity.metric == table.headlines[column.quantity.workload]
    ]
    return bool(columns) and all(_is_level(c, error_rate(run.info), precision) for c in columns)


def _is_narrow(change: Change | None, alpha: float, precision: float) -> bool:
    """The part of the interval that is due to ties doesn't count, since it would never shrink."""
    if change is None or change.usual.n < EARLIEST_STOP:
        return False
    # One stall in five iterations may be one of many, which only more iterations can show.
    if 10 * len(change.left_out.of) > change.usual.n + len(change.left_out.of):
        return False
    margin = change.usual.random_margin(alpha)
    if change.scale == "absolute":
        # Against a baseline of zero, such as no loss, no interval is a percentage wide.
        return not margin
    if change.scale == "relative":
        return margin <= precision * max(1, abs(1 + change.usual.centre))
    return margin <= math.asinh(precision)


def _is_level(column: Column, alpha: float, precision: float) -> bool:
    if len(set(column.values.values())) == 1:
        return len(column.values) > 1
    # A maximum has no interval, so the windows' own maxima must agree.
    steady = levels.ordinary_mean if column.average == "max" else levels.level
    level = steady(column, alpha)
    return (level.high or 0.0) - (level.low or 0.0) <= 2 * precision * abs(level.centre)
