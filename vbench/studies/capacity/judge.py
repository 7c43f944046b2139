"""How near the figures of some trials at one load came to the scenario's limits."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vbench.analysis import limits
from vbench.analysis.limits import Approach, Limit
from vbench.analysis.table import Column
from vbench.model.grouping import grouped
from vbench.model.results.run import WindowRecord, samples_of
from vbench.studies.limits import StudyLimit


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


class LoadJudge:
    def __init__(self, given: Sequence[StudyLimit], axis: str) -> None:
        self._limits = given
        self._axis = axis
        self.workloads = {limit.selection.workload for limit in given}
        self.are_relative = any(limit.is_change for limit in given)

    def judge(self, windows: Sequence[WindowRecord], least: Sequence[WindowRecord]) -> Judgement:
        """`least` are the windows at the range's least value, from which a change is counted."""
        for record in windows:
            if not record.valid:
                return Judgement(failure=record.reason)
        found, samples = [], samples_of(windows)
        for limit in self._limits:
            selection = limit.selection
            references = selection.columns(samples_of(least), self._axis) if limit.is_change else {}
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


def _held(given: StudyLimit, column: Column, references: Sequence[Column]) -> Iterator[Nearest]:
    ends = [given.bounds.min, given.bounds.max]
    if given.is_change:
        if not references:
            return
        # The median, since a stall at the least load must not loosen the limit.
        usual = statistics.median(v for one in references for v in one.values.values())
        ends = [None if end is None else (1 + end) * usual for end in ends]
    approach = Limit(*ends).nearest(limits.of_value(column, limits.ONE_SIDED))
    workload, _, _, metric = column.quantity
    yield Nearest(workload, metric, column.unit, approach, column.average == "max")
