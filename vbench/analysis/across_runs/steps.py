"""Finds the steps in a series of runs' levels. The spread between the runs decides."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from vbench.analysis.statistics.intervals import Interval, Noise, critical
from vbench.model.results.history import MIN_RUNS
from vbench.model.units import MAX_VALUE

if TYPE_CHECKING:
    import numpy
    from numpy.typing import NDArray

    Values = NDArray[numpy.float64]

# For normal noise: the median distance between neighbours, in standard deviations.
MEDIAN_DISTANCE = 0.954
# A smaller spread, as a share of the values' range, comes of rounding.
LEAST_SPREAD = 1e-6
# A level must last for this many runs. A run is odd if it lies ODD standard deviations from the
# median of itself and so many neighbours on each side (Hampel's filter).
LASTING, ODD = 3, 4.5


@dataclass(frozen=True)
class LevelShift:
    # The place of the first value after it.
    place: int
    before: float
    difference: Interval


@dataclass(frozen=True)
class Course:
    """How a series went."""

    steps: Sequence[LevelShift] = ()
    # The places of the values that stand out alone.
    odd: Sequence[int] = ()


def course_of(values: Sequence[float], alpha: float, resolution: float = 0.0) -> Course:
    """`alpha` is the chance of finding any step in a steady series."""
    import numpy

    if len(values) < MIN_RUNS or min(values) == max(values):
        return Course()
    series = numpy.array(values)
    least = max(LEAST_SPREAD * float(numpy.ptp(series)), resolution / math.sqrt(12), 1 / MAX_VALUE)
    spread = max(float(numpy.median(abs(numpy.diff(series)))) / MEDIAN_DISTANCE, least)
    odd = set(_odd_places(series, ODD * spread))
    while True:
        places = [place for place in range(len(values)) if place not in odd]
        fit = _Fit(series[places], least, resolution, alpha / (len(values) - 1))
        starts = fit.best(_candidates(series[places], spread))
        brief = _brief(starts, len(places), has_odd=bool(odd))
        if not brief or len(places) - len(brief) < MIN_RUNS:
            break
        odd.update(places[number] for number in brief)
    steps = [LevelShift(places[s.place], s.before, s.difference) for s in fit.steps(starts)]
    return Course(steps, sorted(odd))


def _odd_places(series: "Values", reach: float) -> list[int]:
    """The values at either end are repeated, so that a step there doesn't pass for odd."""
    import numpy

    padded = numpy.pad(series, LASTING, "edge")
    windows = numpy.lib.stride_tricks.sliding_window_view(padded, 2 * LASTING + 1)
    return [
        int(place) for place in numpy.flatnonzero(abs(series - numpy.median(windows, 1)) > reach)
    ]


def _brief(starts: Sequence[int], count: int, has_odd: bool) -> list[int]:
    """The places of the levels that don't last.

    One at either end may have lasted beyond it, unless the series is known to have odd runs.
    """
    parts = [range(a, b) for a, b in zip([0, *starts], [*starts, count], strict=True)]
    if not has_odd:
        parts = parts[1:-1] if len(parts[0]) > 1 else parts[:-1]
    return [place for part in parts if len(part) < LASTING for place in part]


def _candidates(series: "Values", spread: float) -> list[int]:
    """Where the series may divide. It errs towards too many."""
    import ruptures  # slow to import

    if len(series) < 3 or series.min() == series.max():
        return []
    search = ruptures.KernelCPD(kernel="linear", min_size=1).fit((series - series.mean()) / spread)
    return [int(end) for end in search.predict(pen=2 * math.log(len(series)) + 2)[:-1]]


@dataclass(frozen=True)
class _Fit:
    """Explains a series as levels, round which the runs wander as an AR(1) process does."""

    series: "Values"
    # The least spread that it can be taken to have.
    least: float
    resolution: float
    # For one division.
    alpha: float

    def best(self, candidates: Sequence[int]) -> list[int]:
        """Drops the weakest division until none is left, and returns the best on the way."""
        starts = list(candidates)
        path = [starts]
        while starts:
            fewer = ([start for start in starts if start != gone] for gone in starts)
            starts = min(fewer, key=self._misfit)
            path.append(starts)
        return min(filter(self._is_resolved, reversed(path)), key=self._cost)

    def steps(self, starts: Sequence[int]) -> list[LevelShift]:
        means, sizes = self._levels(starts)
        noise, carried = self._wandering(starts)
        # The mean of runs that wander is less sure than that of independent ones.
        margin = critical(self.alpha, noise.degrees) * math.sqrt(noise.variance) / (1 - carried)
        steps = []
        for n, start in enumerate(starts):
            size = float(means[n + 1] - means[n])
            reach = margin * math.sqrt(1 / sizes[n] + 1 / sizes[n + 1])
            steps.append(
                LevelShift(start, float(means[n]), Interval(size, size - reach, size + reach))
            )
        return steps

    def _levels(self, starts: Sequence[int]) -> tuple["Values", "NDArray[numpy.int64]"]:
        import numpy

        edges = numpy.array([0, *starts, len(self.series)])
        sizes = edges[1:] - edges[:-1]
        return numpy.add.reduceat(self.series, edges[:-1]) / sizes, sizes

    def _wandering(self, starts: Sequence[int]) -> tuple[Noise, float]:
        """The noise that each run adds, and the share of the last run's that it carries on."""
        means, sizes = self._levels(starts)
        rest = self.series - means.repeat(sizes)
        squares = float(rest @ rest)
        carried = max(0.0, float(rest[1:] @ rest[:-1]) / squares) if squares else 0.0
        variance = max(squares * (1 - carried**2), len(rest) * self.least**2)
        degrees = self._degrees(len(starts))
        return Noise(variance / degrees, degrees), carried

    def _degrees(self, divisions: int) -> int:
        """Each division was chosen to fit, so it costs a degree of freedom for its place too."""
        return max(1, len(self.series) - 2 * divisions - 1)

    def _misfit(self, starts: Sequence[int]) -> float:
        noise, _ = self._wandering(starts)
        return math.log(noise.variance * noise.degrees)

    def _cost(self, starts: Sequence[int]) -> float:
        """Each division must lessen the misfit by as much as a t test would ask.

        The more that the runs wander, the more a division gains by chance, so it must gain more.
        """
        degrees = map(self._degrees, range(1, len(starts) + 1))
        price = sum(math.log1p(critical(self.alpha, d) ** 2 / d) for d in degrees)
        _, carried = self._wandering(starts)
        return self._misfit(starts) + price * (1 + carried**2)

    def _is_resolved(self, starts: Sequence[int]) -> bool:
        """A move to the tool's next bucket may be of any size, however small."""
        means, _ = self._levels(starts)
        return bool((abs(means[1:] - means[:-1]) > self.resolution * (1 + 1e-9)).all())
