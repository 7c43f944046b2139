"""Whether one point's figures keep to a limit. Claims, gates and both searches ask here."""

import math
import statistics
from dataclasses import dataclass, replace
from typing import Literal

from vbench.analysis.statistics import levels
from vbench.analysis.statistics.changes import Change, own_outliers, paired_change
from vbench.analysis.statistics.intervals import Interval, Noise
from vbench.analysis.statistics.resolution import EXACT
from vbench.analysis.table import Column
from vbench.model.units import MAX_VALUE

# With fewer iterations, no interval is trusted.
MIN_PAIRS = 3
# For a bound that has 95% confidence on one side.
ONE_SIDED = 0.1

Standing = Literal["kept", "broken", "open"]


@dataclass(frozen=True)
class LimitedFigure:
    """What a limit is held against, in the limit's own unit."""

    n: int
    # This must lie within the limit to keep it. No stall has moved either end inwards.
    guarded: Interval
    # This must lie outside to break it. It is that of the usual boot.
    usual: Interval
    # The best guess with the stalls in: the figure for a `min`, and that for a `max`.
    lower: float
    upper: float
    # Whether it is a maximum, which is no estimate.
    is_exact: bool = False

    def shifted(self, offset: float) -> "LimitedFigure":
        guarded, usual = self.guarded.shifted(offset), self.usual.shifted(offset)
        return LimitedFigure(self.n, guarded, usual, self.lower + offset, self.upper + offset)


@dataclass(frozen=True)
class Limit:
    min: float | None = None
    max: float | None = None

    def standing(self, reading: LimitedFigure) -> Standing:
        least = -math.inf if self.min is None else self.min
        most = math.inf if self.max is None else self.max
        if reading.is_exact and reading.upper > most:
            return "broken"
        if reading.n < MIN_PAIRS:
            return "open"
        low, high = _ends(reading.guarded)
        if least <= low and high <= most:
            return "kept"
        low, high = _ends(reading.usual)
        return "broken" if high < least or low > most else "open"

    def nearest(self, reading: LimitedFigure) -> "Approach":
        """To the bound that it is nearest to breaking, or furthest beyond."""
        found = []
        if self.max is not None:
            found.append(Approach(reading.upper, self.max, reading.upper - self.max))
        if self.min is not None:
            found.append(Approach(reading.lower, self.min, self.min - reading.lower))
        return max(found, key=lambda approach: approach.excess)


@dataclass(frozen=True)
class Approach:
    """How near a figure came to a bound."""

    figure: float
    bound: float
    # Above zero, it is this far beyond.
    beyond: float

    @property
    def excess(self) -> float:
        """The same as a share of the bound. No figure is near one of zero, such as "no loss"."""
        if self.bound:
            return self.beyond / abs(self.bound)
        return math.inf if self.beyond > 0 else -math.inf


def _ends(interval: Interval) -> tuple[float, float]:
    if interval.low is None or interval.high is None:
        return interval.centre, interval.centre
    return interval.low, interval.high


def of_value(column: Column, alpha: float) -> LimitedFigure:
    """The ordinary mean, since a geometric one would play a stall down; or else the maximum."""
    n = len(column.values)
    if column.average == "max":
        peak = levels.level(column)
        return LimitedFigure(n, peak, peak, peak.centre, peak.centre, is_exact=True)
    # The limit is on the figure as its tool gives it, so that 1 keeps to a `min` of 1.
    column = replace(column, stated_resolution=EXACT)
    mean = levels.ordinary_mean(column, alpha)
    below, above = own_outliers(column)

    def without(iterations: list[int]) -> Column:
        kept = {i: value for i, value in column.values.items() if i not in iterations}
        return replace(column, values=kept)

    lowered = levels.ordinary_mean(without(above), alpha) if above else mean
    raised = levels.ordinary_mean(without(below), alpha) if below else mean
    usual = levels.level(without([*below, *above]), alpha)
    if usual.low is not None and usual.high is not None:
        # A limit that the mean itself keeps to is not broken.
        usual = Interval(mean.centre, min(usual.low, mean.centre), max(usual.high, mean.centre))
    guarded = Interval(mean.centre, lowered.low, raised.high)
    return LimitedFigure(n, guarded, usual, lowered.centre, raised.centre)


def of_change(change: Change, alpha: float) -> LimitedFigure:
    """Of `of / vs - 1`. Any move away from zero, such as from no loss, is beyond every share."""
    reading = _of_difference(change, alpha)
    if change.scale != "absolute":
        return reading

    def share(difference: float) -> float:
        return math.copysign(MAX_VALUE, difference) if difference else 0.0

    guarded, usual = (
        Interval(share(one.centre), *map(share, _ends(one)))
        for one in (reading.guarded, reading.usual)
    )
    return LimitedFigure(reading.n, guarded, usual, share(reading.lower), share(reading.upper))


def of_gap(of: Column, vs: Column, change: Change, alpha: float) -> LimitedFigure:
    """Of `of - vs`. Each side is taken to bring half of the noise that `change` shares."""
    gap = paired_change(of, vs, as_gap=True)
    assert gap
    if change.scale == "log":
        shared = change.usual.shared
        square = statistics.fmean((of.values[i] ** 2 + vs.values[i] ** 2) / 2 for i in gap.kept.of)
        gap = gap.sharing(Noise(shared.variance * square, shared.degrees))
    return _of_difference(gap, alpha)


def _of_difference(change: Change, alpha: float) -> LimitedFigure:
    n = change.usual.n
    return LimitedFigure(n, change.guarded(alpha), change.interval(alpha), *change.extremes())
