"""Samples arranged by series, variant and iteration."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from vbench.model.samples import Sample
from vbench.model.spec import Point


class Quantity(NamedTuple):
    workload: str
    case: str
    machine: str
    metric: str


@dataclass
class Column:
    """One variant's values of one quantity at one point, by iteration."""

    quantity: Quantity
    variant: str
    params: Point
    unit: str
    better: str
    values: dict[int, float] = field(default_factory=dict)

    def series(self) -> tuple[str, str, str, str, Point, str, str]:
        return (*self.quantity, self.params, self.unit, self.better)


class Table:
    def __init__(self, samples: Iterable[Sample]) -> None:
        self._columns: dict[tuple[Quantity, str], dict[frozenset[tuple[str, str]], Column]] = {}
        for s in samples:
            if s.valid:
                quantity = Quantity(s.workload, s.case, s.machine, s.metric)
                points = self._columns.setdefault((quantity, s.variant), {})
                point = frozenset(s.params.items())
                if point not in points:
                    points[point] = Column(quantity, s.variant, s.params, s.unit, s.better)
                points[point].values[s.iteration] = s.value

    def __iter__(self) -> Iterator[Column]:
        return (column for points in self._columns.values() for column in points.values())

    def counterparts(self, column: Column, variant: str) -> list[Column]:
        """The other variant's columns at the same point. Either may have axes of its own."""
        points = self._columns.get((column.quantity, variant), {})
        same = points.get(frozenset(column.params.items()))
        if same:
            return [same]
        return [
            other
            for other in points.values()
            if all(other.params.get(axis, label) == label for axis, label in column.params.items())
        ]
