"""The gate of `vbench history`: it tests the last runs against those before them."""

import math
import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from vbench.analysis.across_runs.gate import NO_DIRECTION, loss_of
from vbench.analysis.across_runs.history import on_scale
from vbench.analysis.statistics.intervals import critical
from vbench.model.grouping import grouped
from vbench.model.results.gate import Gate, GateCheck, decide
from vbench.model.results.history import MIN_RUNS, History, Trend
from vbench.model.units import MAX_VALUE, format_change, format_share

# The chances that a steady history fails the gate, and that one odd run leaves it undecided.
FALSE_FAILURE, FALSE_DOUBT = 0.02, 0.015
# The gate can't tell if the noise would hide a step of this many margins.
HIDDEN_MARGINS = 3
# The fewest runs that the last ones are tested against.
FEWEST_EARLIER = 3


@dataclass(frozen=True)
class Reference:
    """The level that the last runs should have, on the trend's scale."""

    level: float
    # How far one more run may be expected to lie from it, and the degrees of freedom behind that.
    error: float
    degrees: int
    resolution: float

    def reach(self, alpha: float) -> float:
        """The least that is detectable, on one side."""
        return max(critical(2 * alpha, self.degrees) * self.error, self.resolution * (1 + 1e-9))


def history_gate(history: History, margin: float, latest: int, chosen: Collection[str]) -> Gate:
    """Any `chosen` metrics take the place of the headlines, and no other is looked at."""
    trends = [trend for trend in history.trends if not chosen or trend.metric in chosen]
    counts = Counter(trend.is_headline or bool(chosen) for trend in trends)
    steps = grouped(history.changes, lambda change: change.name)
    checks = []
    for trend in trends:
        is_required = trend.is_headline or bool(chosen)
        starts = [change.place for change in steps.get(trend.name, ())]
        test = _Test(history, trend, margin, 1 / len(counts) / counts[is_required], is_required)
        check = test.check(starts, latest)
        if is_required or check.outcome == "failed":
            checks.append(check)
    return decide(margin, checks)


@dataclass(frozen=True)
class _Test:
    history: History
    trend: Trend
    margin: float
    # Its share of the chance of a false failure.
    share: float
    is_required: bool

    def check(self, starts: Sequence[int], latest: int) -> GateCheck:
        """`starts` has the first place after each of the trend's steps."""
        trend, runs = self.trend, self.history.runs
        if len(runs) - 1 not in trend.values:
            lacking = f"{runs[-1].name} has no valid sample of it"
            return self._undecided(f"{lacking}. If that is meant, leave out the runs that have")
        if len(trend.values) < MIN_RUNS:
            return self._undecided(f"it takes {MIN_RUNS} runs to know the spread between runs")
        if not trend.better:
            return self._undecided(NO_DIRECTION)
        usual = [place for place in trend.values if place not in trend.odd]
        first = min(len(runs) - 1, max(len(runs) - latest, usual[:FEWEST_EARLIER][-1] + 1))
        earlier = [place for place in usual if place < first]
        return self._weigh(earlier, [place for place in trend.values if place >= first], starts)

    def _weigh(self, earlier: list[int], recent: list[int], starts: Sequence[int]) -> GateCheck:
        trend = self.trend
        values, resolution, is_log = on_scale(trend)
        reference = _reference(values, earlier, starts, resolution)
        sign = -1 if trend.better == "higher" else 1

        def as_share(loss: float) -> float:
            if is_log:
                return loss_of(loss, trend.better)
            return min(loss / abs(reference.level), MAX_VALUE) if reference.level else MAX_VALUE

        losses = {place: sign * (values[place] - reference.level) for place in recent}
        beyond = {
            p: loss for p, loss in losses.items() if loss > 0 and as_share(loss) > self.margin
        }
        # Each of several runs needs less evidence, since chance would have to move them all.
        most = len(recent) // 2 + 1
        alpha = (self.share * FALSE_FAILURE / math.comb(len(recent), most)) ** (1 / most)
        reach = reference.reach(min(alpha, 0.25))
        worse = [loss for loss in beyond.values() if loss > reach]
        if len(worse) >= most:
            size = _size(as_share(statistics.median(worse)), sign)
            reason = f"it is {size} in {len(worse)} of the last {len(recent)} runs"
            return GateCheck(trend.name, "failed", reason, self.is_required)
        if trend.is_failing:
            return self._undecided(f"its windows kept failing in {self.history.runs[-1].name}")
        smallest = as_share(reach)
        if reference.level and smallest > HIDDEN_MARGINS * self.margin:
            reason = (
                f"the smallest change that these runs could have shown is {format_share(smallest)}"
            )
            return self._undecided(reason, smallest)
        alone = reference.reach(self.share * FALSE_DOUBT / len(recent))
        for place, loss in beyond.items():
            if loss > alone:
                name, size = self.history.runs[place].name, _size(as_share(loss), sign)
                return self._undecided(f"it is {size} in {name}, which may be one odd run")
        return GateCheck(trend.name, "passed")

    def _undecided(self, reason: str, smallest: float | None = None) -> GateCheck:
        return GateCheck(self.trend.name, "undecided", reason, self.is_required, smallest)


def _size(loss: float, sign: int) -> str:
    return format_change(sign * loss) if loss < MAX_VALUE else "worse than zero"


def _reference(
    values: dict[int, float], earlier: Sequence[int], starts: Sequence[int], resolution: float
) -> Reference:
    """The level since the last step among the earlier runs, and the spread round all levels."""
    parts = grouped(earlier, lambda place: sum(start <= place for start in starts)).values()
    levels = [[values[place] for place in part] for part in parts]
    degrees = len(earlier) - len(levels)
    if degrees < 1:
        return Reference(levels[-1][-1], math.inf, 1, resolution)
    squares = sum(statistics.pvariance(own) * len(own) for own in levels)
    error = math.sqrt(squares / degrees * (1 + 1 / len(levels[-1])))
    return Reference(statistics.fmean(levels[-1]), error, degrees, resolution)
