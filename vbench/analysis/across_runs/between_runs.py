"""One run against an earlier one: each variant with itself, and what can't be compared."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from vbench.analysis import limits
from vbench.analysis.answers.advice import Outlook
from vbench.analysis.answers.capacity import capacity_change, capacity_of
from vbench.analysis.limits import MIN_PAIRS, LimitedFigure
from vbench.analysis.statistics import intervals
from vbench.analysis.statistics.changes import Change, unpaired_change
from vbench.analysis.statistics.comparisons import Criteria, Pairing, describe, family_of, shares
from vbench.analysis.statistics.failures import keeps_failing, lost_more
from vbench.analysis.statistics.intervals import Interval
from vbench.analysis.statistics.noise import NoisePool, VariantNoise
from vbench.analysis.table import Column, SampleTable, point_key
from vbench.model.grouping import grouped
from vbench.model.results.summary import NO_DIFFERENCE, Comparison, Series
from vbench.model.spec.window import describe_point
from vbench.model.units import conversion_factor


@dataclass(frozen=True)
class Weighed:
    """A comparison, with what a gate needs to know of it."""

    comparison: Comparison
    # Its ends are bounds with 95% confidence on one side.
    reading: LimitedFigure
    # Of the usual boot. It holds together with those of all the other comparisons.
    interval: Interval
    # How far that reaches to either side, as the logarithm of a ratio.
    reach: float
    # Why it can't pass, whatever its figures are.
    doubt: str = ""


@dataclass(frozen=True)
class Gap:
    """What the later run ought to have and doesn't, or has in terms that can't be compared."""

    name: str
    reason: str
    # Empty if a whole variant is missing.
    metric: str = ""

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}"


@dataclass(frozen=True)
class RunComparison:
    weighed: Sequence[Weighed]
    gaps: Sequence[Gap]

    @property
    def comparisons(self) -> list[Comparison]:
        return [one.comparison for one in self.weighed]


def compare_runs(
    old: SampleTable, new: SampleTable, part: float = 1.0, chosen: Collection[str] = ()
) -> RunComparison:
    """With this part of the error rate. Any `chosen` metrics take the place of the headlines."""
    pairings, gaps = [], list(_missing(old, new))
    for column in new.totals():
        metric = column.quantity.metric
        for earlier in old.counterparts(column, column.variant):
            factor = conversion_factor(earlier.unit, column.unit)
            if factor is None:
                units = f"`{earlier.unit}` in A and `{column.unit}` in B"
                gaps.append(Gap(_name(column), f"its unit is {units}", metric))
            elif len({earlier.better, column.better} - {""}) > 1:
                both = f"{earlier.better} is better in A, and {column.better} in B"
                gaps.append(Gap(_name(column), both, metric))
            else:
                family = family_of(column, new.headlines)
                if chosen:
                    family = "headline" if metric in chosen else "other"
                pairings.append(Pairing(*_in_like_terms(column, earlier, factor), family))
    if new.info.seeks_capacity:
        return RunComparison([_weigh_capacities(p, old, new) for p in pairings], gaps)
    share = shares(pairing.family for pairing in pairings)
    precision = new.recorded.run.iterations.precision
    weighed = [
        _weigh(pairing, change, part * intervals.ALPHA * share[pairing.family], precision)
        for pairing, change in zip(pairings, _changes(pairings), strict=True)
    ]
    return RunComparison(weighed, gaps)


def _in_like_terms(later: Column, earlier: Column, factor: float) -> tuple[Column, Column]:
    stated = later.stated_average or earlier.stated_average
    later = replace(later, better=later.better or earlier.better, stated_average=stated)
    values = {i: value * factor for i, value in earlier.values.items()}
    resolution = earlier.stated_resolution if factor == 1 else earlier.resolution * factor
    return later, replace(
        earlier, values=values, stated_average=later.average, stated_resolution=resolution
    )


def _changes(pairings: Sequence[Pairing]) -> list[Change]:
    """Iterations of separate runs have nothing in common to pair, but they can share noise."""
    changes = [unpaired_change(of, vs) for of, vs, _ in pairings]
    points = [point_key({**vs.params, **of.params}) for of, vs, _ in pairings]
    for places in grouped(range(len(pairings)), lambda n: pairings[n].of.quantity).values():
        by_variant = grouped(places, lambda n: pairings[n].of.variant)
        noises = {
            variant: VariantNoise.of({points[n]: changes[n] for n in own})
            for variant, own in by_variant.items()
        }
        pool = NoisePool(noises.values())
        for n in places:
            changes[n] = pool.share(changes[n], noises[pairings[n].of.variant], points[n])
    return changes


def _weigh(pairing: Pairing, change: Change, alpha: float, precision: float) -> Weighed:
    of, vs, _ = pairing
    n = change.usual.n
    criteria = Criteria(alpha, precision, Outlook(alpha, precision, n))
    comparison = describe(pairing, change, criteria, is_paired=False)
    reading = limits.of_change(change, limits.ONE_SIDED)
    if n < MIN_PAIRS:
        doubt = f"too few iterations, as each run needs {MIN_PAIRS} valid ones"
        return Weighed(comparison, reading, Interval(0.0), math.inf, doubt)
    doubt = ""
    if lost_more(of, vs, is_paired=False) or keeps_failing(of.attempts, vs.attempts):
        doubt = "the later run has more invalid windows, so the rest are no fair sample"
    return Weighed(comparison, reading, change.interval(alpha), change.usual.margin(alpha), doubt)


def _weigh_capacities(pairing: Pairing, old: SampleTable, new: SampleTable) -> Weighed:
    """Each search has found its own range of values that the noise allows."""
    later, earlier = capacity_of(new.info, pairing.of), capacity_of(old.info, pairing.vs)
    interval = capacity_change(later, earlier)
    assert interval.low is not None and interval.high is not None
    verdict = "better" if interval.low > 0 else "worse" if interval.high < 0 else NO_DIFFERENCE
    comparison = Comparison(
        *pairing.of.series(),
        variant=later.variant,
        baseline=earlier.variant,
        value=later.value or 0,
        baseline_value=earlier.value or 0,
        n=min(later.trials, earlier.trials),
        change=interval.centre if earlier.value else None,
        low=interval.low if earlier.value else None,
        high=interval.high if earlier.value else None,
        significant=verdict != NO_DIFFERENCE,
        verdict=verdict,
        same_within=0.0 if interval.low == interval.high == 0 else None,
        paired=False,
    )
    reading = LimitedFigure(MIN_PAIRS, interval, interval, interval.centre, interval.centre)
    reach = math.log1p(interval.high - interval.centre)
    doubt = "" if later.confirmed else "fresh trials did not confirm the later capacity"
    return Weighed(comparison, reading, interval, reach, doubt)


def _missing(old: SampleTable, new: SampleTable) -> Iterator[Gap]:
    measured = {column.variant for column in new}
    failed = [variant for variant in new.combinations if variant not in measured]
    for variant in failed:
        yield Gap(variant, "it has no valid sample in B")
    expected = old.totals()
    for variant in dict.fromkeys(column.variant for column in expected):
        if variant not in measured and variant not in failed:
            yield Gap(variant, "it did not run in B")
    for column in expected:
        if column.variant in measured and not new.counterparts(column, column.variant):
            yield Gap(_name(column), "B has no valid sample of it", column.quantity.metric)


def _name(column: Column) -> str:
    title = Series(*column.series()).title
    return f"{column.variant} {title} {describe_point(column.params)}".strip()
