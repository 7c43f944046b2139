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


@functools.lru_cache(4096)
def critical(alpha: float, degrees: float) -> float:
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(degrees, 1 - alpha / 2))


def mean_interval(values: Sequence[float], alpha: float = ALPHA) -> Interval:
    n, mean = len(values), statistics.fmean(values)
    if n < 2:
        return Interval(mean)
    error = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (n - 1) / n)
    margin = critical(alpha, n - 1) * error
    return Interval(mean, mean - margin, mean + margin)


def _exp(interval: Interval, offset: float = 0.0) -> Interval:
    def back(value: float) -> float:
        return math.exp(min(value, 700)) + offset

    if interval.low is None or interval.high is None:
        return Interval(back(interval.centre))
    return Interval(back(interval.centre), back(interval.low), back(interval.high))


def level(values: Sequence[float], alpha: float = ALPHA) -> Interval:
    """The geometric mean; or the ordinary one, if a value such as zero loss has no logarithm."""
    if min(values) == max(values):
        return Interval(*[values[0]] * (3 if values[1:] else 1))
    if min(values) <= 0:
        return mean_interval(values, alpha)
    return _exp(mean_interval([math.log(value) for value in values], alpha))


def change(pairs: Sequence[tuple[float, float]], alpha: float = ALPHA) -> Interval | None:
    """`of / vs - 1` for pairs of (of, vs). None if the baseline is zero."""
    if all(of > 0 and vs > 0 for of, vs in pairs):
        return _exp(mean_interval([math.log(of / vs) for of, vs in pairs], alpha), -1)
    base = abs(statistics.fmean(vs for _, vs in pairs))
    return mean_interval([(of - vs) / base for of, vs in pairs], alpha) if base else None


def unpaired_change(of: Sequence[float], vs: Sequence[float], alpha: float) -> Interval | None:
    """`of / vs - 1` for separate runs, by Welch's interval."""
    in_logs = min(*of, *vs) > 0
    base = 1.0 if in_logs else abs(statistics.fmean(vs))
    if not base:
        return None
    sides = [[math.log(v) if in_logs else v / base for v in side] for side in (of, vs)]
    centre = statistics.fmean(sides[0]) - statistics.fmean(sides[1])
    interval = Interval(centre)
    if min(len(of), len(vs)) > 1:
        shares = [(statistics.variance(side) / len(side), len(side) - 1) for side in sides]
        variance = sum(share for share, _ in shares)
        degrees = variance**2 / sum(share**2 / n for share, n in shares) if variance > 1e-100 else 1
        margin = critical(alpha, degrees) * math.sqrt(variance)
        interval = Interval(centre, centre - margin, centre + margin)
    return _exp(interval, -1) if in_logs else interval


def quantile(values: Sequence[float], fraction: float) -> float:
    """Of sorted values, interpolated between the two nearest."""
    below, part = divmod(fraction * (len(values) - 1), 1)
    low = values[int(below)]
    return low + part * (values[int(below) + 1] - low) if part else low
