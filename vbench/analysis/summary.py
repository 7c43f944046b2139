"""All the answers that a run gives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vbench.analysis import comparisons, intervals
from vbench.analysis.claims import judge_claims
from vbench.analysis.comparisons import Pairing
from vbench.analysis.table import STATISTICS, Column, Table
from vbench.model.claims import Selector
from vbench.model.params import validate
from vbench.model.run import Run, RunInfo
from vbench.model.samples import AGGREGATE
from vbench.model.summary import Best, Estimate, Spread, Summary

METHOD = (
    "The iteration is the unit: each runs every variant once. A change is the geometric mean of"
    " the ratios within iterations, with a t interval on their logarithms. The intervals are"
    " widened so that all of a run's hold together with 95% confidence (weighted Bonferroni)."
    " An invalid window drops its pair, and unequal numbers of them withhold the verdict."
)


def summarise(run: Run) -> Summary:
    table, info = Table(run), run.info
    compared = comparisons.compare_all(table, info)
    by_guest = table.by_guest()
    # Single guests' results are in the spreads, and hosts' counters here.
    guests = {id(column) for members in by_guest for column in members}
    return Summary(
        flags=info.flags,
        method=METHOD,
        baseline=info.baseline,
        headlines=table.headlines,
        estimates=[_estimate(column) for column in table.in_order() if id(column) not in guests],
        comparisons=[c for c in compared if c.family != "step"],
        steps=[c for c in compared if c.family == "step"],
        best=list(_leaders(table, comparisons.error_rate(info))),
        spreads=list(map(_spread, by_guest)),
        claims=judge_claims(table, info),
        normalised=list(_normalised(table, info)),
    )


def _normalised(table: Table, info: RunInfo) -> Iterator[Estimate]:
    given = info.scenario.get("report", {}).get("relative_to")
    if given is None:
        return
    anchor = validate(Selector, given)
    at = {axis: str(label) for axis, label in anchor.at.items()}
    for column in table.totals():
        if comparisons.family_of(column, table.headlines) == "other":
            continue
        there = replace(column, params={a: at.get(a, label) for a, label in column.params.items()})
        for other in table.counterparts(there, anchor.variant or info.baseline)[:1]:
            ratios = [own / theirs for own, theirs in column.pairs(other) if theirs]
            if ratios:
                yield _estimate(replace(column, unit="", values=dict(enumerate(ratios))))


def _estimate(column: Column) -> Estimate:
    level = intervals.level(list(column.values.values()))
    n = len(column.values)
    return Estimate(*column.series(), column.variant, level.centre, n, level.low, level.high)


def _spread(members: Sequence[Column]) -> Spread:
    first = members[0]
    values = sorted(value for column in members for value in column.values.values())
    figures = {name: measure(values) for name, measure in STATISTICS.items()}
    quantity = first.quantity._replace(machine=AGGREGATE)
    return Spread(
        *quantity, first.params, first.unit, first.better, first.variant, len(values), figures
    )


def _leaders(table: Table, alpha: float) -> Iterator[Best]:
    fields: dict[tuple[object, ...], list[Column]] = {}
    for column in table.totals():
        fields.setdefault((column.quantity, frozenset(column.params.items())), []).append(column)
    for rivals in (field for field in fields.values() if len(field) > 1 and field[0].better):
        levels = {c.variant: intervals.level(list(c.values.values())).centre for c in rivals}
        leader = (max if rivals[0].better == "higher" else min)(
            rivals, key=lambda c: levels[c.variant]
        )
        # The leader was picked from the data, so every pair of variants counts as compared.
        share = alpha / (len(rivals) * (len(rivals) - 1) / 2)
        duels = (
            comparisons.compare(Pairing(leader, c, "other"), share)
            for c in rivals
            if c is not leader
        )
        tied = [duel.baseline for duel in duels if duel.verdict != "better"]
        yield Best(*leader.series(), leader.variant, levels[leader.variant], tied)
