"""Which load to try next. It knows nothing of guests, so it can be simulated.

It goes only by the trials so far, so a resumed search needs no other state.
"""

import bisect
import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vbench.analysis.statistics import intervals
from vbench.model.grouping import grouped

# A trial counts as no further from the limit than this share of it, so that one far out can't
# outvote the others while the border is sought. One that failed counts for as much as three that
# were far within.
FAR, FAILED = 0.3, 1.0
# Trials on each side of a border: before it is thought worth confirming, and to confirm it.
REPEATS, FRESH = 2, 3
# The most trials in which the load rises from the range's one end to the other.
RISES = 8


@dataclass(frozen=True)
class LoadChoice:
    """A trial to make. `place` is an index into the values."""

    place: int
    is_fresh: bool = False


@dataclass(frozen=True)
class Outcome:
    probe: LoadChoice
    # The share of its bound by which the worst figure was beyond it. None if the trial failed.
    excess: float | None
    # The number of its trial.
    iteration: int = 0
    # Whether that figure is a maximum, which is broken by one trial.
    is_peak: bool = False

    @property
    def vote(self) -> float:
        return FAILED if self.excess is None else max(-FAR, min(FAR, self.excess))


@dataclass(frozen=True)
class Border:
    """The places that were tried on either side of it. Where none was, that beyond the range."""

    within: int
    broken: int


@dataclass(frozen=True)
class Verdict:
    border: Border
    is_confirmed: bool
    # The least and the greatest place that could be the last within the limits. -1 is none.
    low: int
    high: int


def mean_excess(outcomes: Sequence[Outcome]) -> float:
    return statistics.fmean(outcome.excess or 0.0 for outcome in outcomes)


class LoadStrategy:
    def __init__(
        self,
        values: Sequence[float],
        most: int,
        references: int = 1,
        together: Callable[[Sequence[Outcome]], float] = mean_excess,
    ) -> None:
        """`references` is how many trials the least value needs before any other is tried.

        `together` gives the excess of several valid trials, taken as one.
        """
        self._values = values
        self._most = most
        self._references = references
        self._together = together

    def next(self, outcomes: Sequence[Outcome]) -> LoadChoice | None:
        earlier, fresh = _latest_confirmation(outcomes)
        if fresh:
            sides = self._sides(self._border(earlier))
            if len(fresh) < FRESH * len(sides):
                return LoadChoice(sides[len(fresh) % len(sides)], is_fresh=True)
            if self._is_confirmed(outcomes):
                return None
        left = self._most - len(outcomes)
        if left <= 0:
            return None
        if len(outcomes) < self._references:
            return LoadChoice(0)

        # While heavier loads are untried, one stall must not keep the search from them.
        border = self._by_votes(outcomes)
        if border.broken - border.within == 1:
            border = self._border(outcomes)
        if border.broken - border.within > 1:
            return LoadChoice(self._between(border))
        sides = self._sides(border)
        counts = {side: sum(o.probe.place == side for o in outcomes) for side in sides}
        least_known = min(sides, key=counts.__getitem__)
        # A trial in between also tells one confirmation from the next.
        if fresh or counts[least_known] < REPEATS or left < FRESH * len(sides):
            return LoadChoice(least_known)
        return LoadChoice(sides[0], is_fresh=True)

    def verdict(self, outcomes: Sequence[Outcome]) -> Verdict:
        is_confirmed = self._is_confirmed(outcomes)
        border = self._border(_latest_confirmation(outcomes)[0] if is_confirmed else outcomes)
        margin = self._margin(outcomes, border)
        low = min(border.within, self._by_votes(outcomes, margin).within)
        high = max(border.broken, self._by_votes(outcomes, -margin).broken) - 1
        return Verdict(border, is_confirmed, low, high)

    def _by_votes(self, outcomes: Sequence[Outcome], shift: float = 0.0) -> Border:
        """Where a rising curve through all the votes crosses zero.

        That is after the place up to which their sum is least.
        """
        by_place = grouped(outcomes, lambda outcome: outcome.probe.place)
        places = [-1, *sorted(by_place), len(self._values)]
        votes = (sum(o.vote + shift for o in by_place[place]) for place in places[1:-1])
        sums = list(itertools.accumulate(votes, initial=0.0))
        last = max(range(len(sums)), key=lambda n: (-sums[n], n))
        return Border(places[last], places[last + 1])

    def _border(self, outcomes: Sequence[Outcome]) -> Border:
        """The same, or else just under the loads that stalls rule out."""
        border = self._by_votes(outcomes)
        while border.within >= 0 and self._is_ruled_out(border.within, outcomes):
            lighter = (o.probe.place for o in outcomes if o.probe.place < border.within)
            border = Border(max(lighter, default=-1), border.within)
        return border

    def _is_ruled_out(self, place: int, outcomes: Sequence[Outcome]) -> bool:
        """By the figures as they were, of its own trials or with those of the lighter loads."""
        valid = [o for o in outcomes if o.excess is not None and o.probe.place <= place]
        own = [o for o in valid if o.probe.place == place]
        if not any((o.excess or 0) > FAR or (o.is_peak and o.vote > 0) for o in valid):
            return False  # The votes say all that there is to say.
        lighter = sorted((o for o in valid if o not in own), key=lambda o: o.excess or 0)
        # One odd trial at a lighter load doesn't decide, unless the limit is on a maximum.
        if lighter and not lighter[-1].is_peak:
            lighter.pop()
        return any(some and self._together(some) > 0 for some in (own, [*lighter, *own]))

    def _sides(self, border: Border) -> list[int]:
        return [place for place in (border.within, border.broken) if 0 <= place < len(self._values)]

    def _between(self, border: Border) -> int:
        """Until a limit breaks it rises from below, so as never to load a host far beyond that."""
        values = self._values
        if border.broken < len(values):
            return (border.within + border.broken) // 2
        factor = max(2.0, (values[-1] / (values[0] or values[1])) ** (1 / RISES))
        place = bisect.bisect_left(values, factor * values[border.within])
        return min(max(place, border.within + 1), len(values) - 1)

    def _is_confirmed(self, outcomes: Sequence[Outcome]) -> bool:
        earlier, fresh = _latest_confirmation(outcomes)
        border = self._border(earlier)
        for side in self._sides(border):
            votes = [outcome.vote for outcome in fresh if outcome.probe.place == side]
            if len(votes) < FRESH:
                return False
            is_broken = statistics.fmean(votes) > 0 or self._is_ruled_out(side, outcomes)
            if is_broken != (side == border.broken):
                return False
        return bool(fresh)

    def _margin(self, outcomes: Sequence[Outcome], border: Border) -> float:
        """How far the mean vote beside the border may be off."""
        noises = [
            intervals.noise_of([o.vote for o in outcomes if o.probe.place == side])
            for side in self._sides(border)
        ]
        degrees = sum(noise.degrees for noise in noises)
        if not degrees:
            return 0.0
        variance = sum(noise.variance * noise.degrees for noise in noises) / degrees
        error = math.sqrt(variance / (degrees + len(noises)))
        return intervals.critical(intervals.ALPHA, degrees) * error


def _latest_confirmation(
    outcomes: Sequence[Outcome],
) -> tuple[Sequence[Outcome], Sequence[Outcome]]:
    """The trials before the fresh ones at the end, and those."""
    start = len(outcomes)
    while start and outcomes[start - 1].probe.is_fresh:
        start -= 1
    return outcomes[:start], outcomes[start:]
