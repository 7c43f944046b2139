"""t intervals across iterations."""

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

ALPHA = 0.05


@dataclass(frozen=True)
class Interval:
    centre: float
    # None with a single value, which says nothing of the spread.
    low: float | None = None
    high: float | None = None


@functools.cache
def _critical(alpha: float, degrees: int) -> float:
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(degrees, 1 - alpha / 2))


def mean_interval(values: Sequence[float], alpha: float = ALPHA) -> Interval:
    n, mean = len(values), statistics.fmean(values)
    if n < 2:
        return Interval(mean)
    error = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (n - 1) / n)
    margin = _critical(alpha, n - 1) * error
    return Interval(mean, mean - margin, mean + margin)


def _exp(interval: Interval, offset: float = 0.0) -> Interval:
    def back(value: float) -> float:
        return math.exp(min(value, 700)) + offset

    if interval.low is None or interval.high is None:
        return Interval(back(interval.centre))
    return Interval(back(interval.centre), back(interval.low), back(interval.high))


def level(values: Sequence[float], alpha: float = ALPHA) -> Interval:
    """The geometric mean; or the ordinary one, if a value such as zero loss has no logarithm."""
    if min(values) <= 0 or min(values) == max(values):
        return mean_interval(values, alpha)
    return _exp(mean_interval([math.log(value) for value in values], alpha))


def change(pairs: Sequence[tuple[float, float]], alpha: float = ALPHA) -> Interval | None:
    """`of / vs - 1` for pairs of (of, vs). None if the baseline is zero."""
    if all(of > 0 and vs > 0 for of, vs in pairs):
        return _exp(mean_interval([math.log(of / vs) for of, vs in pairs], alpha), -1)
    base = abs(statistics.fmean(vs for _, vs in pairs))
    return mean_interval([(of - vs) / base for of, vs in pairs], alpha) if base else None
