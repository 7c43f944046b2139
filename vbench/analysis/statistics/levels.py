"""One figure for a column's iterations."""

import math
import statistics
from collections.abc import Iterable, Sequence

from vbench.analysis.statistics.intervals import ALPHA, Interval, Mean, Noise, exponential
from vbench.analysis.statistics.resolution import rounding_of
from vbench.analysis.table import Column
from vbench.model.units import conversion_factor

# A zero counts as no less than this share of the column's greatest value.
LEAST_SHARE = 1e-3


def has_logarithms(column: Column) -> bool:
    """Whether it varies by factors, and so is compared by ratios."""
    values = column.values.values()
    return column.average != "mean" and min(values) >= 0 and max(values) > 0


def logarithms(column: Column, iterations: Iterable[int]) -> list[float]:
    """A zero is a figure that was too small for the tool to show, so it counts as half of that."""
    values = [column.values[i] for i in iterations]
    if not all(values):
        positive = list(filter(None, column.values.values()))
        zero = min(min(positive), max(column.resolution, LEAST_SHARE * max(positive))) / 2
        values = [value or zero for value in values]
    return [math.log(value) for value in values]


def figure(column: Column, iterations: Iterable[int] | None = None) -> float:
    """Its level, in these iterations or in all."""
    chosen = list(column.values if iterations is None else iterations)
    values = [column.values[i] for i in chosen]
    if column.average == "max" or min(values) == max(values):
        return max(values)
    mean = statistics.fmean(values)
    if not has_logarithms(column):
        return mean
    return min(mean, math.exp(statistics.fmean(logarithms(column, chosen))))


def level(column: Column, alpha: float = ALPHA) -> Interval:
    """The same with its interval. A maximum has none, since the next iteration may pass it."""
    if column.average == "max":
        return Interval(figure(column))
    if not has_logarithms(column):
        return ordinary_mean(column, alpha)
    centre, values = figure(column), list(column.values.values())
    logs = logarithms(column, column.values)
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
