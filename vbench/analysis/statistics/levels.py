"""The interval of a column's level."""

import math
import statistics
from collections.abc import Sequence

from vbench.analysis.statistics.intervals import ALPHA, Interval, Mean, Noise, exponential
from vbench.analysis.statistics.resolution import rounding_of
from vbench.analysis.table import Column
from vbench.model.units import conversion_factor


def level(column: Column, alpha: float = ALPHA) -> Interval:
    """Its level, with an interval. A maximum has none, since the next iteration may pass it."""
    if column.average == "max":
        return Interval(column.level)
    if not column.has_logarithms:
        return ordinary_mean(column, alpha)
    centre, values = column.level, list(column.values.values())
    logs = column.logarithms
    bias = rounding_of(values, column.resolution).bias / statistics.fmean(values)
    interval = exponential(Mean.of(logs, bias).interval(alpha))
    if interval.low is None or interval.high is None:
        return Interval(centre)
    return Interval(centre, min(interval.low, centre), max(interval.high, centre))


def ordinary_mean(column: Column, alpha: float) -> Interval:
    values = list(column.values.values())
    bias = rounding_of(values, column.resolution).bias
    # The arithmetic must not move equal values past a bound that they are equal to.
    if min(values) == max(values):
        mean = Mean(values[0], len(values), Noise(0.0, len(values) - 1), rounding=bias)
    else:
        mean = Mean.of(values, bias)
    return mean.interval(alpha).within(*_possible(values, column.unit))


def _possible(values: Sequence[float], unit: str) -> tuple[float, float]:
    """A metric is taken to stay above zero, and a share below the whole, unless it has not."""
    whole = conversion_factor("fraction", unit) or math.inf
    return 0.0 if min(values) >= 0 else -math.inf, whole if max(values) <= whole else math.inf
