"""How near the figures of some trials at one load came to the scenario's limits."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vbench.analysis import limits
from vbench.analysis.limits import Approach, Limit
from vbench.analysis.table import Column
from vbench.model.grouping import grouped
from vbench.model.results.run import WindowRecord, samples_of
from vbench.scenario.tables.capacity import CapacityLimitTable
from vbench.studies.figures import Selection


@dataclass(frozen=True)
class Nearest:
    """One limit's worst figure, of all its cases, machines and points."""

    workload: str
    metric: str
    unit: str
    approach: Approach
    # Whether the metric is a maximum, which no trial is forgiven.
    is_peak: bool


@dataclass(frozen=True)
class Judgement:
    """One for each limit, or else why there are none."""

    nearest: Sequence[Nearest] = ()
    failure: str = ""

    @property
    def excess(self) -> float | None:
        return None if self.failure else max(one.approach.excess for one in self.nearest)


class Limits:
    def __init__(
        self, given: Sequence[CapacityLimitTable], default_workload: str, axis: str
    ) -> None:
        self._limits = [
            (Selection(x.workload or default_workload, x.metric, x.case, x.machine == "each"), x)
            for x in given
        ]
        self._axis = axis
        self.workloads = {selection.workload for selection, _ in self._limits}
        self.are_relative = any(limit.change for limit in given)

    def judge(self, windows: Sequence[WindowRecord], least: Sequence[WindowRecord]) -> Judgement:
        """`least` are the windows at the range's least value, from which a change is counted."""
        for record in windows:
            if not record.valid:
                return Judgement(failure=record.reason)
        found, samples = [], samples_of(windows)
        for selection, limit in self._limits:
            references = selection.columns(samples_of(least), self._axis) if limit.change else {}
            # There are other guests at another load, so all of them are each one's reference.
            usual = grouped(references.items(), lambda item: (item[0][0], item[0][2]))
            own = [
                one
                for (case, _, point), column in selection.columns(samples, self._axis).items()
                for one in _held(limit, column, [c for _, c in usual.get((case, point), ())])
            ]
            if not own:
                lack = f"`{selection.workload}` gave no {selection} to hold against its limit"
                return Judgement(failure=lack)
            found.append(max(own, key=lambda one: one.approach.excess))
        return Judgement(found)


def _held(
    given: CapacityLimitTable, column: Column, references: Sequence[Column]
) -> Iterator[Nearest]:
    bounds = given.value or given.change
    assert bounds
    ends = [bounds.min, bounds.max]
    if given.change:
        if not references:
            return
        # The median, since a stall at the least load must not loosen the limit.
        usual = statistics.median(v for one in references for v in one.values.values())
        ends = [None if end is None else (1 + end) * usual for end in ends]
    approach = Limit(*ends).nearest(limits.of_value(column, limits.ONE_SIDED))
    workload, _, _, metric = column.quantity
    yield Nearest(workload, metric, column.unit, approach, column.average == "max")
