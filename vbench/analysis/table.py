"""A run's samples, arranged by series, variant and iteration."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from vbench.analysis.intervals import quantile
from vbench.model.run import Run
from vbench.model.samples import AGGREGATE
from vbench.model.window import Point

PointKey = frozenset[tuple[str, str]]
# Each takes sorted values.
STATISTICS: dict[str, Callable[[Sequence[float]], float]] = {
    "mean": statistics.fmean,
    "min": min,
    **{f"p{rank}": partial(quantile, fraction=rank / 100) for rank in (50, 90, 95, 99)},
    "max": max,
}


class Quantity(NamedTuple):
    workload: str
    case: str
    machine: str
    metric: str


@dataclass
class Column:
    """One variant's valid values of one quantity at one point, by iteration."""

    quantity: Quantity
    variant: str
    params: Point
    unit: str
    better: str
    # The iterations in which its window was invalid.
    failures: set[int]
    values: dict[int, float] = field(default_factory=dict)

    def series(self) -> tuple[str, str, str, str, Point, str, str]:
        return (*self.quantity, self.params, self.unit, self.better)

    def pairs(self, other: "Column") -> list[tuple[float, float]]:
        return [(value, other.values[i]) for i, value in self.values.items() if i in other.values]


class Table:
    def __init__(self, run: Run) -> None:
        self._info = run.info
        self._columns: dict[tuple[Quantity, str], dict[PointKey, Column]] = {}
        # The first metric of each workload, which is the one that its parser puts first.
        self.headlines: dict[str, str] = {}
        failures: dict[tuple[str, str, PointKey], set[int]] = {}
        for s in run.samples:
            point = frozenset(s.params.items())
            failed = failures.setdefault((s.variant, s.workload, point), set())
            if not s.valid:
                failed.add(s.iteration)
            elif s.workload not in run.info.background:
                self.headlines.setdefault(s.workload, s.metric)
                quantity = Quantity(s.workload, s.case, s.machine, s.metric)
                points = self._columns.setdefault((quantity, s.variant), {})
                if point not in points:
                    points[point] = Column(quantity, s.variant, s.params, s.unit, s.better, failed)
                points[point].values[s.iteration] = s.value
        sharing: dict[str, set[str]] = {}
        for window in run.windows:
            sharing.setdefault(window.window, set()).update(s["workload"] for s in window.samples)
        for window in (window for window in run.windows if not window.valid):
            for workload in sharing[window.window]:
                key = (window.variant, workload, frozenset(window.params.items()))
                failures.setdefault(key, set()).add(window.iteration)

    def __iter__(self) -> Iterator[Column]:
        return (column for points in self._columns.values() for column in points.values())

    def in_order(self) -> list[Column]:
        """As the scenario lists them, whatever order they ran in."""
        variants = {variant.name: place for place, variant in enumerate(self._info.variants)}
        axes = {axis: {x: n for n, x in enumerate(xs)} for axis, xs in self._info.axes.items()}
        first: dict[tuple[str, ...], int] = {}
        listed = list(self._info.scenario.get("workloads", ()))
        for workload, metric in (*((name, "") for name in listed), *self.headlines.items()):
            first.setdefault((workload,), len(first))
            first.setdefault((workload, metric), len(first))

        def place(column: Column) -> tuple[object, ...]:
            workload, case, machine, metric = column.quantity
            ranks = [
                first.setdefault(key, len(first))
                for key in ((workload,), (workload, metric), (workload, "", case))
            ]
            point = [labels.get(column.params.get(axis, ""), -1) for axis, labels in axes.items()]
            return ranks, machine, point, variants[column.variant]

        return sorted(self, key=place)

    def totals(self) -> list[Column]:
        """What is compared: the aggregates, or each machine's of a workload that has none."""
        whole = {
            quantity.workload for quantity, _ in self._columns if quantity.machine == AGGREGATE
        }
        return [
            c
            for c in self.in_order()
            if c.quantity.machine == AGGREGATE or c.quantity.workload not in whole
        ]

    def counterparts(self, column: Column, variant: str) -> list[Column]:
        """The other variant's columns at the same point. Either may have axes of its own."""
        points = self._columns.get((column.quantity, variant), {})
        same = points.get(frozenset(column.params.items()))
        return [same] if same else [c for c in points.values() if agree(c.params, column.params)]

    def by_guest(self) -> list[list[Column]]:
        """For each aggregate that is made of machines' own results: those machines' columns."""
        members: dict[tuple[object, ...], list[Column]] = {}
        for column in self.in_order():
            whole = column.quantity._replace(machine=AGGREGATE)
            if column.quantity != whole and (whole, column.variant) in self._columns:
                members.setdefault((whole, column.variant, *column.params.items()), []).append(
                    column
                )
        return list(members.values())


def agree(one: Point, other: Point) -> bool:
    return all(other.get(axis, label) == label for axis, label in one.items())


def across(members: Sequence[Column], statistic: str) -> Column:
    """A statistic across guests, taken within each iteration: guests are no independent repeats."""
    first, measure = members[0], STATISTICS[statistic]
    values = {
        i: measure(sorted(m.values[i] for m in members if i in m.values)) for i in first.values
    }
    return replace(first, quantity=first.quantity._replace(machine=statistic), values=values)
