"""Verdicts on claims."""

import itertools
from collections import Counter
from collections.abc import Sequence

from vbench.analysis import limits
from vbench.analysis.claims.coverage import Coverage, cover
from vbench.analysis.limits import MIN_PAIRS, Limit, LimitedFigure
from vbench.analysis.statistics import comparisons
from vbench.analysis.statistics.changes import RESOLUTION, Change, own_outliers
from vbench.analysis.statistics.failures import is_unfair, keeps_failing, lost_more
from vbench.analysis.statistics.intervals import Interval
from vbench.analysis.statistics.noise import PairedChanges
from vbench.analysis.table import STATISTICS, Column, Quantity, SampleTable, across, agree
from vbench.model.grouping import grouped
from vbench.model.results.claims import (
    CONTRADICTED,
    INCONCLUSIVE,
    NOT_TESTED,
    REPRODUCED,
    Claim,
    Selector,
)
from vbench.model.results.samples import AGGREGATE
from vbench.model.results.summary import TOO_FEW, ClaimResult, Evidence
from vbench.model.spec.window import Point, describe_point
from vbench.model.units import format_value

VERDICTS = {"kept": REPRODUCED, "broken": CONTRADICTED, "open": INCONCLUSIVE}


def judge_claims(table: SampleTable) -> list[ClaimResult]:
    return [ClaimJudge(claim, table).result() for claim in table.recorded.claims]


class ClaimJudge:
    """Weighs one claim. It has the run's whole error rate, for all its points together."""

    def __init__(self, claim: Claim, table: SampleTable) -> None:
        self._claim = claim
        self._table = table
        self._by_machine: dict[str, dict[str, list[Column]]] = {}
        self._changes: dict[Quantity, PairedChanges] = {}
        # The outliers and the failures that the evidence has met.
        self._remarks: dict[str, None] = {}
        self._coverage: Coverage = cover(claim, table.info, table.recorded, self._points())

    def _own_columns(self) -> list[Column]:
        return self._select(self._claim.of.model_copy(update={"variant": self._coverage.of}))

    def _judge(self, error_rate: float) -> tuple[str, list[Evidence]]:
        columns = self._own_columns()
        found = [self._weigh(column, error_rate / len(columns)) for column in columns]
        evidence = [one for group in found for one in group]
        missing = self._coverage.missing_points * len({column.quantity for column in columns})
        return _verdict(self._claim, evidence, missing + found.count([])), evidence

    def undecided_variants(self, part: float) -> list[str]:
        """Those that it is about, unless this part of its error rate is enough to decide it."""
        coverage = self._coverage
        if coverage.lacks:
            return []
        verdict, evidence = self._judge(part * comparisons.error_rate(self._table.info))
        is_open = verdict == INCONCLUSIVE and any(one.verdict == verdict for one in evidence)
        # The next iteration may pass a maximum.
        is_of_maximum = any(column.average == "max" for column in self._own_columns())
        if is_open or (is_of_maximum and verdict != CONTRADICTED):
            return [coverage.of, coverage.vs, *coverage.rivals]
        return []

    def result(self) -> ClaimResult:
        claim, coverage = self._claim, self._coverage
        verdict, evidence = self._judge(comparisons.error_rate(self._table.info))
        if coverage.lacks or not evidence or (verdict == INCONCLUSIVE and coverage.gaps):
            verdict, reasons = NOT_TESTED, [*coverage.lacks, *coverage.gaps] or ["no valid samples"]
        elif verdict == INCONCLUSIVE:
            reasons = [*_why_undecided(evidence, self._claim), *self._remarks, *coverage.caveats]
        else:
            reasons = [
                *coverage.gaps,
                *coverage.caveats,
                *self._remarks,
                *self._shortfall(evidence),
            ]
        units = (column.unit for column in self._table if column.quantity.metric == claim.metric)
        unit = {"change": "fraction", "ratio": "", "rank": ""}.get(claim.kind)
        return ClaimResult(
            id=claim.id,
            text=claim.text,
            verdict=verdict,
            reason="; ".join(reasons),
            gate=claim.gate,
            kind=claim.kind,
            unit=next(units, "") if unit is None else unit,
            min=claim.bounds.min,
            max=claim.bounds.max,
            paper=claim.bounds.paper,
            evidence=evidence,
            over=claim.over,
        )

    def _shortfall(self, evidence: Sequence[Evidence]) -> list[str]:
        """For a run that ended early, or lost windows."""
        if "iterations" not in self._table.info.scenario.get("run", {}):
            return []
        n, asked = min(one.n for one in evidence), self._table.recorded.run.iterations.min
        return [f"it rests on {n} of {asked} iterations"] if n < asked else []

    def _columns(self, machine: str | None) -> dict[str, list[Column]]:
        """Each variant's columns of the claim's metric."""
        machine = machine or AGGREGATE

        def fits(column: Column) -> bool:
            workload, _, _, metric = column.quantity
            return metric == self._claim.metric and self._claim.workload in (None, workload)

        if machine not in self._by_machine:
            table = self._table
            if machine in STATISTICS:
                found = [across(group, machine) for group in table.by_guest() if fits(group[0])]
            else:
                found = [c for c in table.in_order if c.quantity.machine == machine and fits(c)]
            self._by_machine[machine] = grouped(found, lambda column: column.variant)
        return self._by_machine[machine]

    def _points(self) -> dict[str, list[Point]]:
        """For each variant that ran the workload, the points at which it gave the metric."""
        claim = self._claim
        points: dict[str, list[Point]] = {
            variant: []
            for variant, workload, _ in self._table.attempts
            if claim.workload in (None, workload)
        }
        for machine in {claim.of.machine, claim.vs.machine if claim.vs else None}:
            for variant, columns in self._columns(machine).items():
                points[variant] += [column.params for column in columns]
        return points

    def _select(self, selector: Selector) -> list[Column]:
        return [
            column
            for column in self._columns(selector.machine).get(selector.variant or "", ())
            if selector.case in (None, column.quantity.case) and selector.covers(column.params)
        ]

    def _change(self, of: Column, vs: Column) -> Change | None:
        if of.quantity not in self._changes:
            by_variant = self._columns(self._claim.of.machine).values()
            alike = (c for columns in by_variant for c in columns if c.quantity == of.quantity)
            self._changes[of.quantity] = PairedChanges(alike, self._table.info.baseline)
        change = self._changes[of.quantity].between(of, vs)
        for iteration in change.left_out.of if change else ():
            self._note_outlier(iteration, of, vs)
        return change

    def _note_outlier(self, iteration: int, *columns: Column) -> None:
        figures = " and ".join(
            f"{_name(c)} has {format_value(c.values[iteration], c.unit)}" for c in columns
        )
        self._remarks[f"iteration {iteration} stands out, where {figures}"] = None

    def _is_sound(self, of: Column, vs: Column | None) -> bool:
        """Whether what was measured is a fair sample, and `of` works as reliably as `vs`."""
        is_fair = not is_unfair(of, vs) if vs else not lost_more(of)
        if is_fair and not keeps_failing(of.attempts, vs.attempts if vs else None):
            return True
        worse = vs if vs and lost_more(vs, of) else of
        self._remarks[f"{_name(worse)} too often gave no valid figure"] = None
        return False

    def _weigh(self, of: Column, alpha: float) -> list[Evidence]:
        claim = self._claim
        if claim.kind == "value":
            for iteration in itertools.chain(*own_outliers(of)):
                self._note_outlier(iteration, of)
            # A level drifts along with every other, so those say nothing new about its noise.
            return [self._evidence(of, limits.of_value(of, alpha), self._is_sound(of, None))]
        own = Selector(at=dict(of.params), case=of.quantity.case, machine=claim.of.machine)
        if claim.kind == "rank":
            rivals = [
                column
                for variant in self._coverage.rivals
                for column in self._select(own.model_copy(update={"variant": variant}))
                if agree(column.params, of.params)
            ]
            return [self._rank(of, rivals, alpha)] if rivals else []
        given = claim.vs.model_dump(exclude_unset=True) if claim.vs else {}
        given |= {"variant": self._coverage.vs, "at": {**own.at, **given.get("at", {})}}
        others = self._select(own.model_copy(update=given))
        found = []
        for vs in others:
            if change := self._change(of, vs):
                if claim.kind == "gap":
                    reading = limits.of_gap(of, vs, change, alpha / len(others))
                else:
                    reading = limits.of_change(change, alpha / len(others))
                reading = reading.shifted(1) if claim.kind == "ratio" else reading
                found.append(self._evidence(of, reading, self._is_sound(of, vs)))
        return found

    def _rank(self, of: Column, rivals: Sequence[Column], alpha: float) -> Evidence:
        """Its likeliest, best and worst places. A rival that didn't run could be ahead."""
        sign = 1 if of.better == "higher" else -1
        place, best, worst = 1, 1, 1 + self._coverage.missing_rivals
        n = min(len(of.common_iterations(rival)) for rival in rivals)
        for rival in rivals:
            change = self._change(rival, of)
            if change is None:
                worst += 1
                continue
            lead = change.guarded(alpha / len(rivals))
            tie = 0.0 if change.scale == "absolute" else self._claim.tie
            place += sign * lead.centre > tie
            if lead.low is None or lead.high is None or not self._is_sound(of, rival):
                worst += 1
                continue
            least, most = sorted((sign * lead.low, sign * lead.high))
            best += least > tie + RESOLUTION
            worst += most >= tie
        places = Interval(place, best, worst)
        return self._evidence(of, LimitedFigure(n, places, places, place, place), True)

    def _evidence(self, of: Column, reading: LimitedFigure, is_sound: bool) -> Evidence:
        bounds = self._claim.bounds
        verdict = VERDICTS[Limit(bounds.min, bounds.max).standing(reading)]
        # A maximum that was seen stands, whatever the lost windows would have shown.
        if not is_sound and not (reading.is_exact and verdict == CONTRADICTED):
            verdict = INCONCLUSIVE
        shown = reading.usual if verdict == CONTRADICTED else reading.guarded
        return Evidence(
            of.params, reading.n, shown.centre, shown.low, shown.high, verdict, of.quantity.case
        )


def _name(column: Column) -> str:
    return f"{column.variant} {describe_point(column.params)}".strip()


def _verdict(claim: Claim, evidence: Sequence[Evidence], unknown: int) -> str:
    """`unknown` more points could each have gone either way."""
    counts = Counter(one.verdict for one in evidence)
    points = len(evidence) + unknown
    needed = claim.over if isinstance(claim.over, int) else {"each": points, "any": 1}[claim.over]
    if counts[REPRODUCED] >= needed:
        return REPRODUCED
    return CONTRADICTED if points - counts[CONTRADICTED] < needed else INCONCLUSIVE


def _why_undecided(evidence: Sequence[Evidence], claim: Claim) -> list[str]:
    """Failures are among the remarks."""
    if any(one.n < MIN_PAIRS for one in evidence):
        return [TOO_FEW]
    bounds = [end for end in (claim.bounds.min, claim.bounds.max) if end is not None]
    for one in evidence:
        low, high = (one.value if end is None else end for end in (one.low, one.high))
        if any(low <= bound <= high for bound in bounds):
            return ["the interval allows both"]
    return []
