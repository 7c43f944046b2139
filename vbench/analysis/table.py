"""A run's samples, arranged by series, variant and iteration."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

from vbench.analysis import recorded
from vbench.analysis.statistics.intervals import quantile
from vbench.analysis.statistics.resolution import last_digit
from vbench.model.results.run import Run, RunInfo
from vbench.model.results.samples import AGGREGATE, Average, Sample, usual_average
from vbench.model.results.summary import Combination
from vbench.model.spec.window import Point, describe_point
from vbench.model.units import MAX_VALUE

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
class Attempts:
    """How one variant's windows of one workload went, at one point."""

    # The iterations that have a valid window.
    valid: set[int] = field(default_factory=set)
    # By iteration, how many were invalid. That is more than one where repeats failed too.
    failed: Counter[int] = field(default_factory=Counter)
    reason: str = ""
    # Whether a guest was killed for want of memory in any of them.
    has_kill: bool = False
    # False for bare samples, which don't say what was tried.
    are_windows: bool = False

    def iterations(self) -> set[int]:
        return self.valid | self.failed.keys()


@dataclass
class Column:
    """One variant's valid values of one quantity at one point, by iteration."""

    quantity: Quantity
    variant: str
    params: Point
    unit: str
    better: str
    attempts: Attempts = field(default_factory=Attempts)
    values: dict[int, float] = field(default_factory=dict)
    # What its metric and its parser said, if they did.
    stated_average: Average | None = None
    stated_resolution: float = 0.0

    @classmethod
    def for_sample(cls, s: Sample) -> "Column":
        quantity = Quantity(s.workload, s.case, s.machine, s.metric)
        return cls(quantity, s.variant, s.params, s.unit, s.better)

    def add(self, sample: Sample) -> None:
        # Arithmetic on anything smaller would underflow.
        self.values[sample.iteration] = sample.value if abs(sample.value) > 1 / MAX_VALUE else 0.0
        self.stated_average = sample.over_iterations or self.stated_average
        # Where buckets grow with the value, a stall's is far wider than the usual one.
        if sample.resolution:
            self.stated_resolution = min(sample.resolution, self.stated_resolution or math.inf)

    @cached_property
    def average(self) -> Average:
        """How its iterations combine."""
        return self.stated_average or usual_average(self.quantity.metric, self.unit, self.better)

    @cached_property
    def resolution(self) -> float:
        return self.stated_resolution or last_digit(self.values.values())

    def series(self) -> tuple[str, str, str, str, Point, str, str]:
        return (*self.quantity, self.params, self.unit, self.better)

    def common_iterations(self, other: "Column") -> list[int]:
        return [i for i in self.values if i in other.values]

    def lost(self) -> int:
        """How many iterations were tried, and gave it no value."""
        attempts = self.attempts
        tried = attempts.iterations() if attempts.are_windows else attempts.failed.keys()
        return len(tried - self.values.keys())


class SampleTable:
    """The labels of `compared_axes` leave the points, and join the variants' names."""

    def __init__(self, run: Run, compared_axes: Sequence[str] = ()) -> None:
        self.info = run.info
        self.recorded = recorded.tables(run.info)
        self.seconds = sum(window.seconds for window in run.windows)
        self._has_windows = bool(run.windows)
        self._compared_axes = compared_axes
        self._variants = {variant.name: variant for variant in run.info.variants}
        self._columns: dict[tuple[Quantity, str], dict[PointKey, Column]] = {}
        # What each column's `variant` stands for. Without compared axes, just that variant.
        self.combinations: dict[str, Combination] = {}
        # By default a workload's first metric, which is the one that its parser puts first.
        self.headlines: dict[str, str] = {}
        self.iterations: set[int] = set()
        # By variant, workload and point. They are there even if no window gave a figure.
        self.attempts: dict[tuple[str, str, PointKey], Attempts] = {}
        self._add_samples(run)
        self._add_windows(run)
        self._sort_combinations()
        own = (name for name, c in self.combinations.items() if c.variant == run.info.baseline)
        self.baselines = list(own) or [run.info.baseline]

    def _attempts_of(self, variant: str, workload: str, point: PointKey) -> Attempts:
        if (variant, workload, point) not in self.attempts:
            self.attempts[variant, workload, point] = Attempts(are_windows=self._has_windows)
        return self.attempts[variant, workload, point]

    def _add_samples(self, run: Run) -> None:
        wanted = self.recorded.report.headline
        for s in run.samples:
            variant, params = self._combine(s.variant, s.params)
            point = point_key(params)
            attempts = self._attempts_of(variant, s.workload, point)
            self.iterations.add(s.iteration)
            if not s.valid:
                # A run's own windows say more, since one that failed may have left no sample.
                if not run.windows:
                    attempts.failed[s.iteration] = 1
            elif s.workload not in run.info.background:
                if s.workload not in self.headlines or s.metric == wanted.get(s.workload):
                    self.headlines[s.workload] = s.metric
                quantity = Quantity(s.workload, s.case, s.machine, s.metric)
                points = self._columns.setdefault((quantity, variant), {})
                if point not in points:
                    points[point] = Column(quantity, variant, params, s.unit, s.better, attempts)
                points[point].add(s)
                attempts.valid.add(s.iteration)

    def _add_windows(self, run: Run) -> None:
        sharing: dict[str, set[str]] = {}
        for window in run.windows:
            sharing.setdefault(window.window, set()).update(s["workload"] for s in window.samples)
        for window in (w for w in run.windows if not w.valid and not w.disturbed):
            variant, params = self._combine(window.variant, window.params)
            self.iterations.add(window.iteration)
            for workload in sharing[window.window] or [window.window]:
                attempts = self._attempts_of(variant, workload, point_key(params))
                attempts.failed[window.iteration] += 1
                attempts.reason = window.reason
                attempts.has_kill |= window.killed

    def _combine(self, variant: str, params: Point) -> tuple[str, Point]:
        """The name of the combination, and what is left of the point."""
        labels = {axis: params[axis] for axis in self._compared_axes if axis in params}
        name = self._name(variant, labels)
        if name not in self.combinations:
            self.combinations[name] = Combination(variant, labels)
        if not labels:
            return name, params
        return name, {axis: label for axis, label in params.items() if axis not in labels}

    def _name(self, variant: str, labels: Point) -> str:
        if not labels:
            return variant
        if len(self._variants) == 1:
            return describe_point(labels)
        return f"{variant} {describe_point(labels)}"

    def _sort_combinations(self) -> None:
        variants = {name: place for place, name in enumerate(self._variants)}
        point_place = point_order(self.info)

        def place(name: str) -> tuple[object, ...]:
            own = self.combinations[name]
            return variants[own.variant], point_place(own.params)

        self.combinations = {n: self.combinations[n] for n in sorted(self.combinations, key=place)}

    def baseline_of(self, quantity: Quantity) -> str:
        """The baseline's first combination that has it. An axis may not reach every workload."""
        having = (name for name in self.baselines if (quantity, name) in self._columns)
        return next(having, self.baselines[0])

    def rung_below(self, name: str) -> str | None:
        """The nearest ancestor that ran, with the same labels."""
        own = self.combinations[name]
        parent = self._variants[own.variant].parent
        while parent in self._variants and self._variants[parent].skipped:
            parent = self._variants[parent].parent
        return self._name(parent, own.params) if parent in self._variants else None

    def __iter__(self) -> Iterator[Column]:
        return (column for points in self._columns.values() for column in points.values())

    def in_order(self) -> list[Column]:
        """As the scenario lists them, whatever order they ran in."""
        variants = {name: place for place, name in enumerate(self.combinations)}
        point_place = point_order(self.info)
        first: dict[tuple[str, ...], int] = {}
        listed = list(self.info.scenario.get("workloads", ()))
        for workload, metric in (*((name, "") for name in listed), *self.headlines.items()):
            first.setdefault((workload,), len(first))
            first.setdefault((workload, metric), len(first))

        def place(column: Column) -> tuple[object, ...]:
            workload, case, machine, metric = column.quantity
            ranks = [
                first.setdefault(key, len(first))
                for key in ((workload,), (workload, metric), (workload, "", case))
            ]
            return ranks, machine, point_place(column.params), variants[column.variant]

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
        return at_point(self._columns.get((column.quantity, variant), {}), column.params)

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


def point_order(info: RunInfo) -> Callable[[Point], list[int]]:
    """A key that sorts points as the scenario lists their labels."""
    axes = {axis: {label: n for n, label in enumerate(own)} for axis, own in info.axes.items()}
    return lambda point: [places.get(point.get(axis, ""), -1) for axis, places in axes.items()]


def point_key(point: Point) -> PointKey:
    return frozenset(point.items())


def at_point(columns: Mapping[PointKey, Column], point: Point) -> list[Column]:
    same = columns.get(point_key(point))
    return [same] if same else [c for c in columns.values() if agree(c.params, point)]


def agree(one: Point, other: Point) -> bool:
    return all(other.get(axis, label) == label for axis, label in one.items())


def across(members: Sequence[Column], statistic: str) -> Column:
    """A statistic across guests, taken within each iteration: guests are no independent repeats."""
    first, measure = members[0], STATISTICS[statistic]
    values = {
        i: measure(sorted(m.values[i] for m in members if i in m.values)) for i in first.values
    }
    return replace(first, quantity=first.quantity._replace(machine=statistic), values=values)
