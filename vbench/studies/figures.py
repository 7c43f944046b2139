"""Picks a metric's figures out of a search's windows, for its objective or for a limit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from vbench.analysis.table import Column, PointKey, point_key
from vbench.model.results.samples import AGGREGATE, LATENCY_MAX, PERCENTILES, Sample

# A case of the tool, a machine, and a point of the sweeps.
Place = tuple[str, str, PointKey]


@dataclass(frozen=True)
class Selection:
    workload: str
    metric: str
    case: str | None = None
    # Whether each guest's own figure counts, and not their total.
    is_for_each: bool = False

    def __str__(self) -> str:
        return f"{self.case or ''} {self.metric}".strip()

    def columns(self, samples: Iterable[Sample], without_axis: str = "") -> dict[Place, Column]:
        fitting = [
            s
            for s in samples
            if s.valid and s.workload == self.workload and self.case in (None, s.case)
        ]
        own = [s for s in fitting if s.metric == self.metric]
        if any(self.metric == metric.name for metric in PERCENTILES):
            # One that lies beyond its histogram is absent. It may be as bad as the longest.
            known = set(map(_window_of, own))
            longest = (s for s in fitting if s.metric == LATENCY_MAX.name)
            own += [
                replace(s, metric=self.metric, over_iterations=None)
                for s in longest
                if known and _window_of(s) not in known
            ]
        totals = [s for s in own if s.machine == AGGREGATE]
        single = [s for s in own if s.machine != AGGREGATE]
        columns: dict[Place, Column] = {}
        # A host's counter has no total, and a cost has nothing for each guest.
        for s in (single or totals) if self.is_for_each else (totals or single):
            point = {axis: label for axis, label in s.params.items() if axis != without_axis}
            place = s.case, s.machine, point_key(point)
            if place not in columns:
                columns[place] = Column.for_sample(s)
            columns[place].add(s)
        return columns


def _window_of(s: Sample) -> tuple[object, ...]:
    return s.variant, s.iteration, s.case, s.machine, point_key(s.params)
