"""Changes between variants, with intervals that hold together across the whole run."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from vbench.analysis.answers.advice import HowToSettle, Outlook, advise
from vbench.analysis.limits import MIN_PAIRS
from vbench.analysis.statistics import intervals, levels
from vbench.analysis.statistics.changes import Change, paired_change, unpaired_change
from vbench.analysis.statistics.failures import is_unfair
from vbench.analysis.statistics.intervals import Interval
from vbench.analysis.statistics.noise import PairedChanges
from vbench.analysis.table import Column, SampleTable
from vbench.model.grouping import grouped
from vbench.model.results.run import RunInfo
from vbench.model.results.samples import is_for_work
from vbench.model.results.summary import NO_DIFFERENCE, TOO_FEW, WITHHELD, Comparison, Outlier

# Each family's share of the run's chance of a false finding. Within one, all share alike.
WEIGHTS = {"headline": 0.5, "cost": 0.2, "step": 0.15, "other": 0.15}
# The part of that chance which a run leaves unspent, for any later extensions.
EXTENSION_RESERVE = 0.01
# A smaller difference comes of rounding in the arithmetic.
RESOLUTION = 1e-12
COUNTER_PRECISION = 0.02


class Pairing(NamedTuple):
    of: Column
    vs: Column
    family: str


def error_rate(info: RunInfo, extensions: int = 0) -> float:
    """The chance of a false finding that this look at the run may take, or a later one.

    Whoever extends a run has seen its answer, and gets another chance of a false one. So each
    extension takes half of the reserve that is left, and all looks together stay within ALPHA.
    """
    if looks := len(info.looks) + extensions:
        return EXTENSION_RESERVE / 2.0**looks
    rate = intervals.ALPHA - EXTENSION_RESERVE
    # When the data chose where to stop, a narrow interval is partly luck.
    return rate / 2 if info.adaptive else rate


def shares(families: Iterable[str]) -> dict[str, float]:
    """For each family, one comparison's share of the error rate (weighted Bonferroni)."""
    counts = Counter(families)
    total = sum(WEIGHTS[family] for family in counts)
    return {family: WEIGHTS[family] / total / count for family, count in counts.items()}


def family_of(column: Column, headlines: Mapping[str, str]) -> str:
    if column.quantity.metric == headlines[column.quantity.workload]:
        return "headline"
    return "cost" if is_for_work(column.unit) else "other"


@dataclass(frozen=True)
class Criteria:
    """What one comparison is judged by."""

    alpha: float
    precision: float
    # None where more iterations are no option.
    outlook: Outlook | None = None


class Comparer:
    """Compares the columns of one run."""

    def __init__(self, table: SampleTable, info: RunInfo) -> None:
        self._table = table
        self._info = info
        self._precision = table.recorded.run.iterations.precision
        totals = table.totals()
        self.pairings = [pairing for column in totals for pairing in self._pairings_of(column)]
        by_quantity = grouped(totals, lambda column: column.quantity)
        self._changes = {
            quantity: PairedChanges(columns, table.baseline_of(quantity))
            for quantity, columns in by_quantity.items()
        }
        self._shares = shares(pairing.family for pairing in self.pairings)

    def _pairings_of(self, column: Column) -> list[Pairing]:
        table = self._table
        family, baseline = family_of(column, table.headlines), table.baseline_of(column.quantity)
        if column.variant == baseline:
            return []
        families = {baseline: family}
        if family == "headline":
            families.setdefault(table.rung_below(column.variant) or baseline, "step")
        return [
            Pairing(column, other, kind)
            for variant, kind in families.items()
            for other in table.counterparts(column, variant)
        ]

    def all(self) -> list[Comparison]:
        return [self.compare(pairing) for pairing in self.pairings]

    def compare(self, pairing: Pairing) -> Comparison:
        change, info = self.change(pairing), self._info
        # Samples from elsewhere carry no record of having been looked at.
        extensions = 0 if info.status == "imported" else 1
        next_alpha = self._shares[pairing.family] * error_rate(info, extensions)
        is_paired = not self._numbered_apart(pairing.of, pairing.vs)
        iterations = len(self._table.iterations) if is_paired or not change else change.usual.n
        outlook = Outlook(
            next_alpha, self._precision, iterations, self._table.seconds, "emulated" in info.flags
        )
        criteria = Criteria(self.alpha(pairing), self._precision, outlook)
        return describe(pairing, change, criteria, is_paired)

    def is_better(self, pairing: Pairing, part: float) -> bool:
        """With this part of the error rate that each comparison of its family has."""
        change = self.change(pairing)
        interval = change.interval(part * self.alpha(pairing)) if change else None
        return _judge(pairing, interval, change.usual.n if change else 0) == "better"

    def alpha(self, pairing: Pairing) -> float:
        return self._shares.get(pairing.family, 1.0) * error_rate(self._info)

    def change(self, pairing: Pairing) -> Change | None:
        of, vs, _ = pairing
        if self._numbered_apart(of, vs):
            return unpaired_change(of, vs)
        return self._changes[of.quantity].between(of, vs)

    def _numbered_apart(self, of: Column, vs: Column) -> bool:
        """Whether samples from elsewhere have enough iterations, and too few numbers in common."""
        if self._info.status != "imported" or min(len(of.values), len(vs.values)) < MIN_PAIRS:
            return False
        numbers = ({*column.values, *column.attempts.failed} for column in (of, vs))
        return len(set.intersection(*numbers)) < MIN_PAIRS


def compare_alone(pairing: Pairing, alpha: float) -> Comparison:
    """From its own pairs alone, outside the run's families."""
    change = paired_change(pairing.of, pairing.vs)
    return describe(pairing, change, Criteria(alpha, COUNTER_PRECISION))


def _judge(pairing: Pairing, interval: Interval | None, n: int) -> str:
    if is_unfair(pairing.of, pairing.vs):
        return WITHHELD
    if n < MIN_PAIRS or interval is None or interval.low is None or interval.high is None:
        return TOO_FEW
    if interval.low <= RESOLUTION and interval.high >= -RESOLUTION:
        return NO_DIFFERENCE
    direction = "higher" if interval.low > 0 else "lower"
    if not pairing.of.better:
        return direction
    return "better" if direction == pairing.of.better else "worse"


def _same_within(change: Change, interval: Interval, precision: float) -> float | None:
    """How far the interval reaches from zero, if that is within the run's precision."""
    reach = max(abs(interval.low or 0.0), abs(interval.high or 0.0))
    # Nothing is within a percentage of zero but zero.
    limit = RESOLUTION if change.scale == "absolute" else precision
    return reach if reach <= limit else None


def _outliers(pairing: Pairing, change: Change, is_paired: bool) -> list[Outlier]:
    of, vs, _ = pairing
    if is_paired:
        return [Outlier(i, of.values[i], vs.values[i]) for i in change.left_out.of]
    return [
        *(Outlier(i, of.values[i], None) for i in change.left_out.of),
        *(Outlier(i, None, vs.values[i]) for i in change.left_out.vs),
    ]


def describe(
    pairing: Pairing, change: Change | None, criteria: Criteria, is_paired: bool = True
) -> Comparison:
    of, vs, family = pairing
    n = change.usual.n if change else 0
    interval = change.interval(criteria.alpha) if change else None
    verdict = _judge(pairing, interval, n)
    same_within, advice = None, HowToSettle()
    if verdict == NO_DIFFERENCE and change and interval:
        same_within = _same_within(change, interval, criteria.precision)
        if same_within is None and criteria.outlook:
            advice = advise(of, vs, change, criteria.outlook)
    # A baseline of zero, such as no loss, has no relative change. The difference gave the verdict.
    relative = interval if change and change.scale != "absolute" else None
    return Comparison(
        *of.quantity,
        params={**vs.params, **of.params},
        unit=of.unit,
        better=of.better,
        variant=of.variant,
        baseline=vs.variant,
        value=levels.figure(of, change.kept.of if change else None),
        baseline_value=levels.figure(vs, change.kept.vs if change else None),
        n=n,
        change=relative.centre if relative else None,
        low=relative.low if relative else None,
        high=relative.high if relative else None,
        significant=verdict not in (TOO_FEW, NO_DIFFERENCE, WITHHELD),
        verdict=verdict,
        family=family,
        same_within=same_within,
        needed_iterations=advice.needed_iterations,
        paired=is_paired,
        outliers=_outliers(pairing, change, is_paired) if change else (),
        noise=advice.noise,
        remedy=advice.remedy,
    )
