"""Changes between variants, with intervals that hold together across the whole run."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from vbench.analysis.answers.advice import HowToSettle, Outlook, advise
from vbench.analysis.limits import MIN_PAIRS
from vbench.analysis.statistics import intervals
from vbench.analysis.statistics.changes import RESOLUTION, Change, paired_change, unpaired_change
from vbench.analysis.statistics.failures import is_unfair
from vbench.analysis.statistics.intervals import Interval
from vbench.analysis.statistics.noise import PairedChanges
from vbench.analysis.table import Column, Quantity, SampleTable
from vbench.model.grouping import grouped
from vbench.model.results.run import RunInfo
from vbench.model.results.samples import is_for_work
from vbench.model.results.summary import NO_DIFFERENCE, TOO_FEW, WITHHELD, Comparison, Outlier

# Each family's share of the run's chance of a false finding. Within one, all share alike.
WEIGHTS = {"headline": 0.5, "cost": 0.2, "step": 0.15, "other": 0.15}
# The part of that chance which a run leaves unspent, for any later extensions.
EXTENSION_RESERVE = 0.01
FIXED_RATE = intervals.ALPHA - EXTENSION_RESERVE
# When the data chose where to stop, a narrow interval is partly luck.
ADAPTIVE_RATE = FIXED_RATE / 2
# A variant leaves a run at whichever iteration settles it, so it has had many chances to look
# settled by luck. Its comparisons get only this part of their error rate.
LEAVING_PART = 1 / 3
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
    return ADAPTIVE_RATE if info.adaptive else FIXED_RATE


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
        self._columns = grouped(totals, lambda column: column.quantity)
        self._changes: dict[Quantity, PairedChanges] = {}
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
        of, vs, _ = pairing
        is_paired = not self._numbered_apart(of, vs)
        change = (
            self._paired(of.quantity).among_rivals(of, vs) if is_paired else self.change(pairing)
        )
        interval = change.interval(part * self.alpha(pairing)) if change else None
        return _judge(pairing, interval, change.usual.n if change else 0, is_paired) == "better"

    def alpha(self, pairing: Pairing) -> float:
        if self._table.leavers.isdisjoint((pairing.of.variant, pairing.vs.variant)):
            return self.staying_alpha(pairing)
        return self.leaving_alpha(pairing)

    def staying_alpha(self, pairing: Pairing) -> float:
        """Its error rate, if both variants stay until the run ends."""
        return self._shares.get(pairing.family, 1.0) * error_rate(self._info)

    def leaving_alpha(self, pairing: Pairing) -> float:
        """Its error rate, if either leaves before then."""
        rate = min(error_rate(self._info), ADAPTIVE_RATE)
        return self._shares.get(pairing.family, 1.0) * rate * LEAVING_PART

    def change(self, pairing: Pairing) -> Change | None:
        of, vs, _ = pairing
        if self._numbered_apart(of, vs):
            return unpaired_change(of, vs)
        return self._paired(of.quantity).between(of, vs)

    def _paired(self, quantity: Quantity) -> PairedChanges:
        if quantity not in self._changes:
            baseline = self._table.baseline_of(quantity)
            self._changes[quantity] = PairedChanges(self._columns[quantity], baseline)
        return self._changes[quantity]

    def _numbered_apart(self, of: Column, vs: Column) -> bool:
        """Whether samples from elsewhere have enough iterations, and too few numbers in common."""
        if self._info.status != "imported" or min(len(of.values), len(vs.values)) < MIN_PAIRS:
            return False
        if of.iterations == vs.iterations:
            return False
        numbers = ({*column.values, *column.attempts.failed} for column in (of, vs))
        return len(set.intersection(*numbers)) < MIN_PAIRS


def compare_alone(pairing: Pairing, alpha: float) -> Comparison:
    """From its own pairs alone, outside the run's families."""
    change = paired_change(pairing.of, pairing.vs)
    return describe(pairing, change, Criteria(alpha, COUNTER_PRECISION))


def leader_of(rivals: Sequence[Column]) -> Column:
    """Each meets the leader so far in the iterations that both have, so drift favours none."""
    leader, sign = rivals[0], 1 if rivals[0].better == "higher" else -1
    for rival in rivals[1:]:
        if common := leader.common_iterations(rival):
            lead = rival.level_in(common) - leader.level_in(common)
        else:
            lead = rival.level - leader.level
        if sign * lead > 0:
            leader = rival
    return leader


def _judge(pairing: Pairing, interval: Interval | None, n: int, is_paired: bool) -> str:
    if is_unfair(pairing.of, pairing.vs, is_paired):
        return WITHHELD
    if n < MIN_PAIRS or interval is None or interval.low is None or interval.high is None:
        return TOO_FEW
    if interval.low <= RESOLUTION and interval.high >= -RESOLUTION:
        return NO_DIFFERENCE
    direction = "higher" if interval.low > 0 else "lower"
    if not pairing.of.better:
        return direction
    return "better" if direction == pairing.of.better else "worse"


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
    verdict = _judge(pairing, interval, n, is_paired)
    same_within, advice = None, HowToSettle()
    if verdict == NO_DIFFERENCE and change:
        same_within = change.same_within(criteria.alpha, criteria.precision)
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
        value=of.level_in(change.kept.of) if change else of.level,
        baseline_value=vs.level_in(change.kept.vs) if change else vs.level,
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
