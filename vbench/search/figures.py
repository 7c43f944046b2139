"""Picks a metric's figures out of a search's windows, for its objective or for a limit."""

from collections.abc import Iterable
from dataclasses import dataclass

from vbench.analysis.table import Column, PointKey, point_key
from vbench.model.results.samples import AGGREGATE, Sample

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
        own = [
            s
            for s in samples
            if s.valid
            and (s.workload, s.metric) == (self.workload, self.metric)
            and self.case in (None, s.case)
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
