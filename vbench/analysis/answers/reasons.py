"""For each real difference, the counters that moved with it. A counter proves no cause."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vbench.analysis.statistics import intervals
from vbench.analysis.statistics.comparisons import Pairing, compare_alone
from vbench.analysis.table import Column, SampleTable, across, agree
from vbench.model.grouping import grouped
from vbench.model.results.samples import AGGREGATE, IOPS, TRANSACTIONS
from vbench.model.results.summary import Comparison, MovedWith

# A counter that more machines than this have is given as their mean.
MOST_MACHINES = 2


def moved_with(table: SampleTable, comparisons: Sequence[Comparison]) -> Iterator[MovedWith]:
    real = [c for c in comparisons if c.significant and c.family in ("headline", "step")]
    if not real:
        return
    counters = grouped(_counters(table), lambda c: (c.quantity.workload, c.variant))
    for one in real:
        own, others = (
            {
                c.quantity: c
                for c in counters.get((one.workload, name), ())
                if agree(c.params, one.params)
            }
            for name in (one.variant, one.baseline)
        )
        pairings = [
            Pairing(column, others[quantity], "other")
            for quantity, column in own.items()
            if quantity in others and column.unit == others[quantity].unit
        ]
        if pairings:
            found = (compare_alone(p, intervals.ALPHA / len(pairings)) for p in pairings)
            yield MovedWith(one, [c for c in found if c.significant], len(pairings))


def _counters(table: SampleTable) -> Iterator[Column]:
    """What the monitors gave for single machines, which no other comparison covers."""
    totals = [column for column in table if column.quantity.machine == AGGREGATE]
    measured = {column.quantity for column in totals}
    whole = {column.quantity.workload for column in totals}
    work = grouped(
        (c for c in totals if c.quantity.metric in (IOPS.name, TRANSACTIONS.name)), _place
    )
    own = (
        column
        for column in table
        if column.quantity.workload in whole
        and column.quantity._replace(machine=AGGREGATE) not in measured
    )
    for alike in grouped(own, lambda c: (_place(c), c.quantity.case, c.quantity.metric)).values():
        for column in [across(alike, "mean")] if len(alike) > MOST_MACHINES else alike:
            plain = replace(column, better="", stated_average=column.average)
            yield _per_operation(plain, work.get(_place(column), []))


def _place(column: Column) -> tuple[object, ...]:
    return column.quantity.workload, column.variant, *sorted(column.params.items())


def _per_operation(counter: Column, work: Sequence[Column]) -> Column:
    """A guest that does more work has more exits a second, which would explain nothing."""
    parts = [column for column in work if column.quantity.case != "total"]
    done = {i: sum(column.values.get(i, 0) for column in parts) for i in counter.values}
    if counter.unit != "1/s" or not all(done.values()):
        return counter
    values = {i: value / done[i] for i, value in counter.values.items()}
    return replace(counter, unit="/op", values=values, stated_resolution=0.0)
