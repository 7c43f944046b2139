"""One column against another: the change in the usual boot, and what it leaves out."""

import math
import operator
import statistics
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from vbench.analysis.statistics.intervals import (
    UNKNOWN_NOISE,
    Interval,
    Mean,
    Noise,
    exponential,
    noise_of,
    welch,
)
from vbench.analysis.statistics.outliers import outliers
from vbench.analysis.statistics.resolution import Rounding, rounding_of
from vbench.analysis.table import Column
from vbench.model.units import MAX_VALUE

# "log" is the logarithm of the ratio. "relative" is the difference as a share of the second side,
# for a metric such as loss that is often zero. "absolute" is the difference itself.
Scale = Literal["log", "relative", "absolute"]


class IterationSets(NamedTuple):
    """Some of each side's. In a paired change, both have the same."""

    of: Sequence[int]
    vs: Sequence[int]

    def without(self, *others: "IterationSets") -> "IterationSets":
        if others.count(NONE) == len(others):
            return self
        of, vs = ({i for other in others for i in other[side]} for side in (0, 1))
        return IterationSets(
            [i for i in self.of if i not in of], [i for i in self.vs if i not in vs]
        )


NONE = IterationSets((), ())
# A smaller difference comes of rounding in the arithmetic.
RESOLUTION = 1e-12


class Change(NamedTuple):
    scale: Scale
    # Without the outliers.
    usual: Mean
    # With those of them that would lower it, and with those that would raise it.
    lowered: Mean
    raised: Mean
    kept: IterationSets
    left_out: IterationSets
    # The least change that is possible.
    least: float
    # For a maximum: the change between the two sides' greatest values.
    peak: float | None

    def sharing(self, shared: Noise) -> "Change":
        """A mean that holds an outlier is unlike any other, so it shares nothing."""
        usual = self.usual._replace(shared=shared)
        lowered = usual if self.lowered is self.usual else self.lowered
        raised = usual if self.raised is self.usual else self.raised
        return self._replace(usual=usual, lowered=lowered, raised=raised)

    def interval(self, alpha: float) -> Interval:
        """Of `of / vs - 1`, or on the absolute scale of `of - vs`."""
        return self._spanning([self.usual], alpha)

    def same_within(self, alpha: float, precision: float) -> float | None:
        """How far the interval reaches from zero, if that is within the precision."""
        interval = self.interval(alpha)
        reach = max(abs(interval.low or 0.0), abs(interval.high or 0.0))
        # Nothing is within a percentage of zero but zero.
        limit = RESOLUTION if self.scale == "absolute" else precision
        return reach if reach <= limit else None

    def guarded(self, alpha: float) -> Interval:
        """The same for a gate or a limit: neither end gains by an outlier, or by its absence."""
        usual = self.interval(alpha)
        low = self._spanning([self.usual, self.lowered], alpha).low
        return Interval(usual.centre, low, self._spanning([self.usual, self.raised], alpha).high)

    def extremes(self) -> tuple[float, float]:
        """The change with the outliers that lower it, and with those that raise it."""
        return self._spanning([self.lowered]).centre, self._spanning([self.raised]).centre

    def _spanning(self, means: Sequence[Mean], alpha: float | None = None) -> Interval:
        if self.peak is not None:
            # It must hold for the usual window's maximum, and for the greatest of them all.
            means = [means[0]._replace(centre=self.peak), means[0]]
        interval = Interval(means[0].centre)
        if alpha is not None and means[0].n > 1:
            ends: list[float] = []
            for mean in means:
                margin = mean.margin(alpha)
                ends += (mean.centre - margin, mean.centre + margin)
            interval = Interval(interval.centre, min(ends), max(ends))
        if self.scale == "log":
            interval = exponential(interval).shifted(-1)
        return interval.within(self.least, math.inf)


def paired_change(of: Column, vs: Column, as_gap: bool = False) -> Change | None:
    """None if the two have no iteration in common. `as_gap` asks for the absolute scale."""
    common = of.common_iterations(vs)
    if not common:
        return None
    low = high = NONE
    if _can_have_outliers(of, common) and _can_have_outliers(vs, common):
        ratios = _differences(of.logarithms_in(common), vs.logarithms_in(common))
        below, above = _far_ones(ratios, common)
        if below or above:
            low, high = IterationSets(below, below), IterationSets(above, above)
    return _change(of, vs, IterationSets(common, common), low, high, _paired_mean, as_gap)


def unpaired_change(of: Column, vs: Column) -> Change:
    """For separate runs, by Welch's method."""
    (of_below, of_above), (vs_below, vs_above) = map(own_outliers, (of, vs))
    low, high = IterationSets(of_below, vs_above), IterationSets(of_above, vs_below)
    return _change(of, vs, IterationSets(list(of.values), list(vs.values)), low, high, _welch_mean)


def own_outliers(column: Column) -> tuple[list[int], list[int]]:
    """The iterations that are far below its others, and those far above."""
    iterations = column.iterations
    if not _can_have_outliers(column, iterations):
        return [], []
    return _far_ones(column.logarithms_in(iterations), iterations)


def _can_have_outliers(column: Column, iterations: Sequence[int]) -> bool:
    """A maximum is there to show them, and so is a count that is often zero."""
    if column.average == "mean":
        return min(column.values_in(iterations)) > 0
    return column.average == "geometric" and column.has_logarithms


def _far_ones(logs: Sequence[float], iterations: Sequence[int]) -> tuple[list[int], list[int]]:
    places = outliers(logs)
    median = statistics.median(logs) if places else 0.0
    below = [iterations[place] for place in places if logs[place] < median]
    return below, [iterations[place] for place in places if logs[place] > median]


def _differences(of: Iterable[float], vs: Iterable[float]) -> list[float]:
    return list(map(operator.sub, of, vs))


def _paired_mean(of: Sequence[float], vs: Sequence[float]) -> Mean:
    return Mean.of(_differences(of, vs))


def _welch_mean(of: Sequence[float], vs: Sequence[float]) -> Mean:
    centre, n = statistics.fmean(of) - statistics.fmean(vs), min(len(of), len(vs))
    if n < 2:
        return Mean(centre, n, UNKNOWN_NOISE)
    error = welch([Noise(noise_of(side).variance / len(side), len(side) - 1) for side in (of, vs)])
    return Mean(centre, n, Noise(error.variance * n, error.degrees))


def _change(
    of: Column,
    vs: Column,
    everything: IterationSets,
    low: IterationSets,
    high: IterationSets,
    estimate: Callable[[Sequence[float], Sequence[float]], Mean],
    as_gap: bool = False,
) -> Change:
    kept = everything.without(low, high)
    scale, base = _scale(of, vs, kept, as_gap)

    def on_scale(column: Column, iterations: Sequence[int]) -> list[float]:
        if scale == "log":
            return column.logarithms_in(iterations)
        return [value / base for value in column.values_in(iterations)]

    rounding = [_rounding(of, kept.of, vs, scale, base), _rounding(vs, kept.vs, of, scale, base)]

    def mean_of(some: IterationSets) -> Mean:
        mean = estimate(on_scale(of, some.of), on_scale(vs, some.vs))
        variance = max(mean.own.variance, sum(one.variance for one in rounding))
        own = Noise(variance, mean.own.degrees)
        return Mean(mean.centre, mean.n, own, rounding=sum(one.bias for one in rounding))

    usual = mean_of(kept)
    lowered = mean_of(everything.without(high)) if any(low) else usual
    raised = mean_of(everything.without(low)) if any(high) else usual
    peak = None
    if of.average == "max":
        peak = max(on_scale(of, kept.of)) - max(on_scale(vs, kept.vs))
    is_positive = min(of.least, vs.least) >= 0
    least = -1.0 if is_positive and scale != "absolute" else -math.inf
    left_out = NONE if kept is everything else everything.without(kept)
    return Change(scale, usual, lowered, raised, kept, left_out, least, peak)


def _scale(of: Column, vs: Column, kept: IterationSets, as_gap: bool) -> tuple[Scale, float]:
    """With what a difference is divided by."""
    if as_gap:
        return "absolute", 1.0
    if of.has_logarithms and vs.has_logarithms:
        return "log", 1.0
    average = max if vs.average == "max" else statistics.fmean
    base = abs(average(vs.values_in(kept.vs)))
    # A share of anything smaller would overflow.
    if max(of.greatest, vs.greatest, -of.least, -vs.least) < base * MAX_VALUE:
        return "relative", base
    return "absolute", 1.0


def _rounding(
    column: Column, iterations: Sequence[int], other: Column, scale: Scale, base: float
) -> Rounding:
    resolution = column.resolution
    if not column.stated_resolution and any(other.values.values()):
        # One tool printed both, so the other's digits count too.
        resolution = min(resolution, other.resolution)
    if not resolution:
        return Rounding(0.0, 0.0)
    values = column.values_in(iterations)
    unit = (statistics.fmean(values) or resolution) if scale == "log" else base
    variance, bias = rounding_of(values, resolution)
    return Rounding(variance / unit / unit, bias / unit)
