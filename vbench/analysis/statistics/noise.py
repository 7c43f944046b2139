"""What the comparisons of one quantity know, between them, of its noise.

A few iterations say little about one comparison's noise, and an interval that rests on them alone
is very wide. So each borrows from the others, but only from those whose noise is like its own.
"""

import bisect
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from vbench.analysis.statistics.changes import Change, paired_change
from vbench.analysis.statistics.intervals import UNKNOWN_NOISE, Noise, critical_ratio
from vbench.analysis.table import Column, PointKey, Points, point_key

# tests/simulation shows what the values on this page give.
# Variants differ in their noise, so the others' degrees of freedom are discounted. They are capped
# too: in all, and for each degree that the borrowing variant has beyond its first.
TRUST, MOST_DEGREES, MOST_FOR_EACH = 0.9, 10.0, 2.5
# A variant's points share their boots, so their variances are taken to be this much alike.
POINT_CORRELATION = 0.25
# The level of the F test by which one variance is too great to be pooled with another.
UNLIKE = 0.003
# A few iterations make that test weak. So a variance is also too great if it is this many times
# the other, and is wild by any standard.
FAR, WILD = 25.0, 0.3**2
# A variant borrows less the further its variance is above this multiple of the usual one.
NOISY = 2.0
# A greater number of lenders is rounded up, or each borrower would go through all of them anew.
MOST_EXACT_LENDERS = 256
# With more points, two variants that are compared only to rank them borrow from none of those.
MOST_RIVALS_POINTS = 30


@dataclass(frozen=True)
class VariantNoise:
    """The noise of one variant's changes, at all its points."""

    points: Mapping[PointKey, Noise]
    variance: float
    # Their geometric mean, in which no single point dominates.
    typical: float
    degrees: float

    @classmethod
    def of(cls, changes: Mapping[PointKey, Change]) -> "VariantNoise":
        points = {
            point: change.usual.own
            for point, change in changes.items()
            if change.usual.own.degrees and change.scale != "absolute"
        }
        noises = list(points.values())
        if not noises:
            return cls({}, 0.0, 0.0, 0.0)
        logs = [math.log(noise.variance) for noise in noises if noise.variance]
        typical = math.exp(statistics.fmean(logs)) if logs else 0.0
        degrees = sum(n.degrees for n in noises) / (1 + (len(noises) - 1) * POINT_CORRELATION)
        return cls(points, _pooled(noises), typical, degrees)


@dataclass
class _Lenders:
    variants: Sequence[VariantNoise]
    _by_point: dict[PointKey, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.degrees = sum(variant.degrees for variant in self.variants)
        self.variance = _pooled([n for variant in self.variants for n in variant.points.values()])
        self.usual = statistics.median([variant.variance for variant in self.variants] or [0.0])

    def variance_at(self, point: PointKey) -> float:
        if point not in self._by_point:
            noises = [one.points[point] for one in self.variants if point in one.points]
            self._by_point[point] = _pooled(noises)
        return self._by_point[point]


class NoisePool:
    def __init__(self, variants: Iterable[VariantNoise]) -> None:
        self._variants = sorted((v for v in variants if v.degrees), key=lambda v: v.typical)
        self._lenders: dict[int, _Lenders] = {}

    def share(self, change: Change, own: VariantNoise, point: PointKey) -> Change:
        """With what the pool says of its noise. It is the change of `own` at that point."""
        if not change.usual.own.degrees or change.scale == "absolute":
            return change
        if point not in own.points:
            own = VariantNoise.of({point: change})
        lenders = self._lenders_to(own)
        degrees = TRUST * (lenders.degrees - change.usual.own.degrees)
        degrees = min(degrees, MOST_DEGREES, MOST_FOR_EACH * (own.degrees - 1))
        if own.variance > NOISY * lenders.usual:
            degrees *= NOISY * lenders.usual / own.variance
        # Its own other points are always like it.
        degrees = max(degrees, min(MOST_DEGREES, TRUST * (own.degrees - change.usual.own.degrees)))
        # A variant or a point that is noisy throughout must not pass for as quiet as the rest.
        variance = max(lenders.variance, own.variance, lenders.variance_at(point))
        return change.sharing(Noise(variance, degrees) if degrees > 0 else UNKNOWN_NOISE)

    def _lenders_to(self, own: VariantNoise) -> _Lenders:
        by_test = own.typical * critical_ratio(UNLIKE, own.degrees, own.degrees)
        most = min(by_test, max(FAR * own.typical, WILD))
        count = bisect.bisect_right(self._variants, most, key=lambda variant: variant.typical)
        if count > MOST_EXACT_LENDERS:
            step = 2 ** count.bit_length() // 32
            count = min(len(self._variants), math.ceil(count / step) * step)
        if count not in self._lenders:
            self._lenders[count] = _Lenders(self._variants[:count])
        return self._lenders[count]


class PairedChanges:
    """The changes between the columns of one quantity in one run, each with the shared noise.

    The pool is made of every variant's changes from the baseline, or else from the first variant.
    """

    def __init__(self, columns: Iterable[Column], baseline: str) -> None:
        self._points: dict[str, Points] = {}
        for column in columns:
            self._points.setdefault(column.variant, Points())[column.point] = column
        self._changes: dict[tuple[int, int], Change | None] = {}
        self._noises: dict[tuple[str, str], VariantNoise] = {}
        reference = baseline if baseline in self._points else next(iter(self._points))
        self._pool = NoisePool(self._noise(name, reference) for name in self._points)

    def among_rivals(self, of: Column, vs: Column) -> Change | None:
        """For any two variants. A long sweep has too many such pairs to go through all points."""
        if len(self._points[of.variant]) <= MOST_RIVALS_POINTS:
            return self.between(of, vs)
        change = self._changes.get((id(of), id(vs))) or paired_change(of, vs)
        own = self._noises.get((of.variant, vs.variant)) or VariantNoise.of({})
        return change and self._pool.share(change, own, _point_of(of, vs))

    def between(self, of: Column, vs: Column) -> Change | None:
        change = self._unshared(of, vs)
        if change is None:
            return None
        point = _point_of(of, vs)
        return self._pool.share(change, self._noise(of.variant, vs.variant), point)

    def _unshared(self, of: Column, vs: Column) -> Change | None:
        if (id(of), id(vs)) not in self._changes:
            self._changes[id(of), id(vs)] = paired_change(of, vs)
        return self._changes[id(of), id(vs)]

    def _noise(self, variant: str, other: str) -> VariantNoise:
        if (variant, other) not in self._noises:
            changes = {
                _point_of(of, vs): change
                for of in self._points.get(variant, Points()).values()
                for vs in self._points.get(other, Points()).beside(of)
                if variant != other and (change := self._unshared(of, vs))
            }
            self._noises[variant, other] = VariantNoise.of(changes)
        return self._noises[variant, other]


def _point_of(of: Column, vs: Column) -> PointKey:
    """Either may have axes of its own."""
    return of.point if of.point == vs.point else point_key({**vs.params, **of.params})


def _pooled(noises: Sequence[Noise]) -> float:
    """Their mean variance, without a minority that is far noisier (after Phipson et al., 2016)."""
    squares = degrees = 0.0
    for count, noise in enumerate(sorted(noises, key=lambda noise: noise.variance)):
        if count > len(noises) / 2 and squares:
            ratio = critical_ratio(UNLIKE, noise.degrees, degrees)
            if noise.variance > ratio * squares / degrees:
                break
        squares, degrees = squares + noise.variance * noise.degrees, degrees + noise.degrees
    return squares / degrees if degrees else 0.0
