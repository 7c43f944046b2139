"""Which variants have had iterations enough, and when the whole run has."""

import math
from collections.abc import Iterator
from functools import cached_property

from vbench.analysis import recorded
from vbench.analysis.claims.verdicts import ClaimJudge
from vbench.analysis.shortcuts import Shortcuts
from vbench.analysis.statistics import levels
from vbench.analysis.statistics.changes import Change
from vbench.analysis.statistics.comparisons import Comparer, Pairing, error_rate, leader_of
from vbench.analysis.statistics.failures import is_unfair, keeps_failing
from vbench.analysis.table import Column, SampleTable
from vbench.model.grouping import grouped
from vbench.model.results.run import Run
from vbench.model.results.summary import Combination

# With fewer, a narrow interval is too often luck.
EARLIEST_STOP = 5
# A large change is known well enough once its interval reaches only this share of it.
SHARE_OF_CHANGE = 0.25
# A difference ends a variant's trials only if it is this many times its interval's reach.
FIRM = 1.25
# A claim lets its variants leave only if it is decided with this part of its error rate.
CLAIM_PART = 0.05


class Standing:
    """A run between two iterations. It goes by the record alone, so a variant can return."""

    def __init__(self, run: Run, least: int, precision: float) -> None:
        self._run = run
        self._precision = precision
        self._table = SampleTable(run, recorded.compared_axes(run.info))
        self._comparer = Comparer(self._table, run.info)
        self._shortcuts = Shortcuts(run.info, self._table.combinations)
        self._headline = [one for one in self._comparer.pairings if one.family == "headline"]
        self._is_too_early = len(self._table.iterations) < max(least, EARLIEST_STOP)

    @property
    def settled(self) -> list[Combination]:
        """The variants that the next iteration can do without. The baseline is never one."""
        return [one for name, one in self._table.combinations.items() if name in self._leavers]

    def is_all_settled(self) -> bool:
        baselines = {pairing.vs.variant for pairing in self._headline}
        return bool(self._leavers) and self._table.combinations.keys() <= self._leavers | baselines

    def is_precise(self) -> bool:
        """Of the variants that are left. It looks at widths alone, never at which side wins."""
        if self._is_too_early:
            return False
        if self._headline:
            left = (one for one in self._headline if one.of.variant not in self._leavers)
            return all(map(self._is_narrow, left))
        # With nothing to compare, it is the levels that must be precise.
        columns, alpha = self._headline_columns(), error_rate(self._run.info)
        return bool(columns) and all(_is_level(c, alpha, self._precision) for c in columns)

    @cached_property
    def _leavers(self) -> set[str]:
        if self._is_too_early:
            return set()
        names = {pairing.of.variant for pairing in self._headline}
        for pairing in self._open_pairings():
            names -= {pairing.of.variant, pairing.vs.variant}
        names -= {pairing.vs.variant for pairing in self._headline}
        compared = {id(pairing.of) for pairing in self._headline}
        names -= {c.variant for c in self._headline_columns() if id(c) not in compared}
        names -= {key[0] for key, own in self._table.attempts.items() if keeps_failing(own)}
        if names and self._table.recorded.claims:
            claimed = self._in_open_claims()
            return {name for name in names if self._table.combinations[name].variant not in claimed}
        return names

    def _headline_columns(self) -> list[Column]:
        table = self._table
        return [
            c for c in table.totals() if c.quantity.metric == table.headlines[c.quantity.workload]
        ]

    def _open_pairings(self) -> Iterator[Pairing]:
        for pairing in self._comparer.pairings:
            if pairing.family in ("headline", "step") and not self._is_settled(pairing):
                yield pairing
        # The answer names the best variant, so those that compete for that place must be told
        # apart, or be shown to be the same.
        wins = (one.of for one in self._headline if self._comparer.is_better(one, 1))
        for winners in grouped(wins, lambda c: (c.quantity, c.point)).values():
            yield from self._open_races(winners)
            # The recommendation passes over a variant that measures RAM or risks data.
            if self._run.info.shortcuts:
                yield from self._open_races([c for c in winners if not self._has_shortcut(c)])

    def _open_races(self, rivals: list[Column]) -> Iterator[Pairing]:
        if len(rivals) < 2:
            return
        leader = leader_of(rivals)
        for rival in rivals:
            pairing = Pairing(leader, rival, "headline")
            if rival is not leader and not self._has_firm_verdict(pairing):
                yield pairing

    def _has_shortcut(self, column: Column) -> bool:
        return bool(
            self._shortcuts.taken(column.variant, column.quantity.workload, [column.params])
        )

    def _in_open_claims(self) -> set[str]:
        # Claims name variants as the scenario does, and no combinations.
        as_named = SampleTable(self._run)
        judges = (ClaimJudge(claim, as_named) for claim in as_named.recorded.claims)
        return {variant for judge in judges for variant in judge.undecided_variants(CLAIM_PART)}

    def _is_settled(self, pairing: Pairing) -> bool:
        change = self._comparer.change(pairing)
        if change is None or not self._has_firm_verdict(pairing):
            return False
        margin = change.usual.random_margin(self._comparer.leaving_alpha(pairing))
        is_large = margin <= SHARE_OF_CHANGE * abs(change.usual.centre)
        return is_large or _is_within(change, margin, self._precision)

    def _has_firm_verdict(self, pairing: Pairing) -> bool:
        """A maximum has none, since the next iteration may pass it."""
        change, alpha = self._comparer.change(pairing), self._comparer.leaving_alpha(pairing)
        if change is None or change.peak is not None or not _is_steady(change):
            return False
        if is_unfair(pairing.of, pairing.vs):
            return False
        if abs(change.usual.centre) > FIRM * change.usual.margin(alpha):
            return True
        return change.same_within(alpha, self._precision) is not None

    def _is_narrow(self, pairing: Pairing) -> bool:
        """The part of the interval that is due to ties doesn't count, since it never shrinks."""
        change = self._comparer.change(pairing)
        if change is None or not _is_steady(change):
            return False
        margin = change.usual.random_margin(self._comparer.staying_alpha(pairing))
        return _is_within(change, margin, self._precision)


def _is_steady(change: Change) -> bool:
    """One stall in five iterations may be one of many, which only more iterations can show."""
    usual, outliers = change.usual.n, len(change.left_out.of)
    return usual >= EARLIEST_STOP and 10 * outliers <= usual + outliers


def _is_within(change: Change, margin: float, precision: float) -> bool:
    if change.scale == "absolute":
        # Against a baseline of zero, such as no loss, no interval is a percentage wide.
        return not margin
    if change.scale == "relative":
        return margin <= precision * max(1, abs(1 + change.usual.centre))
    return margin <= math.asinh(precision)


def _is_level(column: Column, alpha: float, precision: float) -> bool:
    if len(set(column.values.values())) == 1:
        return len(column.values) > 1
    # A maximum has no interval, so the windows' own maxima must agree.
    steady = levels.ordinary_mean if column.average == "max" else levels.level
    level = steady(column, alpha)
    return (level.high or 0.0) - (level.low or 0.0) <= 2 * precision * abs(level.centre)
