"""All the answers that a run gives."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vbench.analysis import recorded
from vbench.analysis.across_runs.differences import by_kind
from vbench.analysis.across_runs.reproduction import reproduction
from vbench.analysis.answers import capacity
from vbench.analysis.answers.drawbacks import Drawbacks
from vbench.analysis.answers.reasons import moved_with
from vbench.analysis.answers.recommendation import recommendation
from vbench.analysis.answers.sentences import answers, iterations_answer
from vbench.analysis.claims.verdicts import judge_claims
from vbench.analysis.statistics import comparisons, levels
from vbench.analysis.statistics.comparisons import Comparer, Pairing
from vbench.analysis.statistics.failures import failures
from vbench.analysis.statistics.resolution import EXACT
from vbench.analysis.table import STATISTICS, Column, SampleTable
from vbench.model.grouping import grouped
from vbench.model.results.claims import Selector
from vbench.model.results.run import Run, RunInfo
from vbench.model.results.samples import AGGREGATE, WATTS
from vbench.model.results.summary import Best, Comparison, Estimate, Normalisation, Spread, Summary
from vbench.model.units import MAX_VALUE

METHOD = (
    "The iteration is the unit: it runs each variant once, unless that has left the run as settled."
    " A change is the geometric mean of the ratios within iterations, with a t interval on their"
    " logarithms. The comparisons of one metric share what they know of its noise, where that is"
    " alike (a moderated t). The intervals are widened so that all of a run's hold together with"
    " 95% confidence (weighted Bonferroni), even if the run is extended or variants leave it. From"
    " five iterations on, a rare ratio far from the others is left out and named, so the interval"
    " is about the usual boot. A maximum is never left out or averaged. An invalid window is"
    " measured again, and the verdict is withheld if the windows that stay lost differ by over a"
    " tenth of the iterations."
)


def summarise(
    run: Run, given: Sequence[Comparison] | None = None, baseline: str | None = None
) -> Summary:
    """`given` takes the place of the run's own comparisons.

    Another `baseline` is for the comparisons alone. A claim stays about what it was written about.
    """
    # Claims and anchors name variants and points as the scenario does, and no combinations.
    as_named = SampleTable(run)
    claims = judge_claims(as_named)
    reproduced = reproduction(run)
    if baseline:
        run = replace(run, info=replace(run.info, baseline=baseline))
        as_named = SampleTable(run)
    info, compared_axes = run.info, recorded.compared_axes(run.info)
    table = SampleTable(run, compared_axes) if compared_axes else as_named
    comparer = Comparer(table, info)
    compared = given
    if compared is None:
        compared = [] if info.seeks_capacity else comparer.all()
    by_guest = [members for members in table.by_guest() if not _is_hosts_power(members[0], info)]
    # Single guests' results are in the spreads, and hosts' counters here.
    guests = {id(column) for members in by_guest for column in members}
    report = table.recorded.report
    summary = Summary(
        flags=info.flags,
        method=METHOD,
        baseline=table.baselines[0],
        headlines=table.headlines,
        estimates=[_estimate(column) for column in table.in_order if id(column) not in guests],
        comparisons=[c for c in compared if c.family != "step"],
        steps=[c for c in compared if c.family == "step"],
        best=list(_leaders(table, comparer)),
        spreads=list(map(_spread, by_guest)),
        claims=claims,
        normalised=_normalised(as_named, report.relative_to).estimates
        if report.relative_to
        else [],
        also_normalised=[_normalised(as_named, anchor) for anchor in report.also_relative_to],
        combinations=table.combinations if compared_axes else {},
        moved_with=list(moved_with(table, compared)) if run.windows else [],
        reproduction=reproduced,
        differences=by_kind(run.original.info, info) if run.original else [],
    )
    if info.seeks_capacity and given is None:
        # Its variants meet at few values, and in no fair order, so none is ranked at any.
        said = capacity.capacity_answers(info.capacity, info.baseline)
        return replace(
            summary, method=capacity.METHOD, best=[], answers=said, capacity=info.capacity
        )
    summary = replace(summary, failures=list(failures(table)), iterations=table.iteration_counts())
    drawbacks = Drawbacks(info, summary)
    found = answers(summary, report.headline, drawbacks)
    if any(window.settled for window in run.windows) and given is None:
        found.append(iterations_answer(summary.iterations))
    if report.recommend and summary.headlines:
        found.append(recommendation(summary, drawbacks))
    return replace(summary, answers=found)


def _normalised(table: SampleTable, anchor: Selector) -> Normalisation:
    variant = anchor.variant or table.info.baseline
    at = {axis: str(label) for axis, label in anchor.at.items()}
    estimates = []
    for column in table.totals():
        if comparisons.family_of(column, table.headlines) == "other":
            continue
        there = replace(column, params={a: at.get(a, label) for a, label in column.params.items()})
        for other in table.counterparts(there, variant)[:1]:
            ratios = {
                i: column.values[i] / other.values[i]
                for i in column.common_iterations(other)
                if abs(column.values[i]) < abs(other.values[i]) * MAX_VALUE
            }
            if ratios and column.average == "max":
                own, theirs = column.level, other.level
                ratios = dict.fromkeys(ratios, own / theirs) if theirs else {}
            if ratios:
                multiples = replace(column, unit="", values=ratios, stated_average=column.average)
                # A ratio has no last digit.
                estimates.append(_estimate(replace(multiples, stated_resolution=EXACT)))
    return Normalisation(variant, at, estimates)


def _estimate(column: Column) -> Estimate:
    level = levels.level(column)
    n = len(column.values)
    return Estimate(*column.series(), column.variant, level.centre, n, level.low, level.high)


def _is_hosts_power(column: Column, info: RunInfo) -> bool:
    return column.unit == WATTS and column.quantity.machine in info.hosts


def _spread(members: Sequence[Column]) -> Spread:
    first = members[0]
    values = sorted(value for column in members for value in column.values.values())
    figures = {name: measure(values) for name, measure in STATISTICS.items()}
    quantity = first.quantity._replace(machine=AGGREGATE)
    return Spread(
        *quantity, first.params, first.unit, first.better, first.variant, len(values), figures
    )


def _leaders(table: SampleTable, comparer: Comparer) -> Iterator[Best]:
    fields = grouped(table.totals(), lambda column: (column.quantity, column.point))
    for rivals in (field for field in fields.values() if len(field) > 1 and field[0].better):
        leader = comparisons.leader_of(rivals)
        family = comparisons.family_of(leader, table.headlines)
        # The leader was picked from the data, so all pairs of variants count as compared. They
        # divide what the comparisons with the baseline have, which are 2 in len(rivals) of them.
        tied = [
            rival.variant
            for rival in rivals
            if rival is not leader
            and not comparer.is_better(Pairing(leader, rival, family), 2 / len(rivals))
        ]
        yield Best(*leader.series(), leader.variant, leader.level, tied)
