"""t intervals across iterations."""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

ALPHA = 0.05
# The part of a mean's error rate that is kept for an interval from its own values alone. With it,
# a quiet comparison among noisy ones loses little by their company.
OWN_SHARE = 0.1


class Interval(NamedTuple):
    centre: float
    # None with a single value, which says nothing of the spread.
    low: float | None = None
    high: float | None = None

    def within(self, least: float, most: float) -> "Interval":
        """Without the values that are impossible."""
        if self.low is None or self.high is None:
            return self
        return Interval(self.centre, max(self.low, least), min(self.high, most))

    def shifted(self, offset: float) -> "Interval":
        if self.low is None or self.high is None:
            return Interval(self.centre + offset)
        return Interval(self.centre + offset, self.low + offset, self.high + offset)


class Noise(NamedTuple):
    """The variance of one iteration's value, and the degrees of freedom behind that estimate."""

    variance: float = 0.0
    degrees: float = 0.0


UNKNOWN_NOISE = Noise()


@functools.lru_cache(1 << 14)
def critical(alpha: float, degrees: float) -> float:
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(degrees, 1 - alpha / 2))


@functools.lru_cache(1 << 14)
def critical_ratio(alpha: float, degrees: float, other_degrees: float) -> float:
    """The ratio of two estimates of one variance that is passed with this chance (an F test)."""
    from scipy.special import fdtri  # slow to import

    return float(fdtri(degrees, other_degrees, 1 - alpha))


def noise_of(values: Sequence[float]) -> Noise:
    if len(values) < 2:
        return UNKNOWN_NOISE
    mean, degrees = statistics.fmean(values), len(values) - 1
    return Noise(math.dist(values, [mean] * len(values)) ** 2 / degrees, degrees)


def welch(errors: Sequence[Noise]) -> Noise:
    """The variance of a difference between means that have these, and its degrees of freedom."""
    variance = sum(error.variance for error in errors)
    if not variance:
        return Noise(0.0, min(error.degrees for error in errors))
    return Noise(variance, 1 / sum((one.variance / variance) ** 2 / one.degrees for one in errors))


class Mean(NamedTuple):
    """The mean of `n` iterations' values. `shared` is the run's other evidence on its noise."""

    centre: float
    n: int
    own: Noise
    shared: Noise = UNKNOWN_NOISE
    # How far the tool's rounding may have moved it, however many values there are.
    rounding: float = 0.0

    @classmethod
    def of(cls, values: Sequence[float], rounding: float = 0.0) -> "Mean":
        return cls(statistics.fmean(values), len(values), noise_of(values), rounding=rounding)

    def margin(self, alpha: float) -> float:
        """How far the interval reaches to either side."""
        return self.random_margin(alpha) + self.rounding

    def random_margin(self, alpha: float) -> float:
        """The part of the margin that more values shrink. This is a moderated t (Smyth, 2004)."""
        own, shared = self.own, self.shared
        own_error = math.sqrt(own.variance / self.n)
        if not shared.degrees:
            return critical(alpha, own.degrees) * own_error
        moderated = self.moderated()
        moderated_error = math.sqrt(moderated.variance / self.n)
        return min(
            critical(alpha * (1 - OWN_SHARE), moderated.degrees) * moderated_error,
            critical(alpha * OWN_SHARE, own.degrees) * own_error,
        )

    def moderated(self) -> Noise:
        """Never below its own, since it may really be noisier than the others."""
        own, shared = self.own, self.shared
        degrees = own.degrees + shared.degrees
        pooled = (own.variance * own.degrees + shared.variance * shared.degrees) / degrees
        return Noise(max(own.variance, pooled), degrees)

    def interval(self, alpha: float) -> Interval:
        if self.n < 2:
            return Interval(self.centre)
        margin = self.margin(alpha)
        return Interval(self.centre, self.centre - margin, self.centre + margin)


def exponential(interval: Interval) -> Interval:
    def back(value: float) -> float:
        return math.exp(min(value, 700))

    if interval.low is None or interval.high is None:
        return Interval(back(interval.centre))
    return Interval(back(interval.centre), back(interval.low), back(interval.high))


def quantile(values: Sequence[float], fraction: float) -> float:
    """Of sorted values, interpolated between the two nearest."""
    below, part = divmod(fraction * (len(values) - 1), 1)
    low = values[int(below)]
    return low + part * (values[int(below) + 1] - low) if part else low
