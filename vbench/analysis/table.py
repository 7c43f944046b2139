"""A run's samples, arranged by series, variant and iteration."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

from vbench.analysis import recorded
from vbench.analysis.statistics.intervals import quantile
from vbench.analysis.statistics.resolution import last_digit
from vbench.model.grouping import grouped
from vbench.model.results.run import Run, RunInfo
from vbench.model.results.samples import AGGREGATE, Average, Sample, usual_average
from vbench.model.results.summary import Combination
from vbench.model.spec.window import Point, describe_point
from vbench.model.units import MAX_VALUE

PointKey = frozenset[tuple[str, str]]
# Arithmetic on anything smaller would underflow.
TINY = 1 / MAX_VALUE
# A zero counts as no less than this share of the column's greatest value.
LEAST_SHARE = 1e-3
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

    def add(self, samples: Iterable[Sample]) -> None:
        """Only before anything is read from it."""
        for sample in samples:
            # The sum is a copy, which lies beside the column's other values in memory.
            self.values[sample.iteration] = sample.value + 0.0 if abs(sample.value) > TINY else 0.0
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

    @cached_property
    def iterations(self) -> list[int]:
        return list(self.values)

    @cached_property
    def least(self) -> float:
        return min(self.values.values())

    @cached_property
    def greatest(self) -> float:
        return max(self.values.values())

    @cached_property
    def point(self) -> PointKey:
        return point_key(self.params)

    @property
    def has_logarithms(self) -> bool:
        """Whether it varies by factors, and so is compared by ratios."""
        return self.average != "mean" and self.least >= 0 and self.greatest > 0

    @cached_property
    def logarithms(self) -> list[float]:
        """A zero is a figure that was too small for the tool to show, so it counts as half that."""
        values: Iterable[float] = self.values.values()
        if not self.least:
            smallest = min(filter(None, values))
            zero = min(smallest, max(self.resolution, LEAST_SHARE * self.greatest)) / 2
            values = [value or zero for value in values]
        return list(map(math.log, values))

    def logarithms_in(self, iterations: Sequence[int]) -> list[float]:
        if iterations == self.iterations:
            return self.logarithms
        logarithms = dict(zip(self.iterations, self.logarithms, strict=True))
        return [logarithms[i] for i in iterations]

    def values_in(self, iterations: Sequence[int]) -> list[float]:
        if iterations == self.iterations:
            return list(self.values.values())
        return [self.values[i] for i in iterations]

    @cached_property
    def level(self) -> float:
        """One figure for all its iterations."""
        return self._combined(self.iterations)

    def level_in(self, iterations: Sequence[int]) -> float:
        return self.level if iterations == self.iterations else self._combined(iterations)

    def _combined(self, iterations: Sequence[int]) -> float:
        values = self.values_in(iterations)
        if self.average == "max" or min(values) == max(values):
            return max(values)
        mean = statistics.fmean(values)
        if not self.has_logarithms:
            return mean
        return min(mean, math.exp(statistics.fmean(self.logarithms_in(iterations))))

    def series(self) -> tuple[str, str, str, str, Point, str, str]:
        return (*self.quantity, self.params, self.unit, self.better)

    def common_iterations(self, other: "Column") -> list[int]:
        if self.iterations == other.iterations:
            return self.iterations
        return [i for i in self.values if i in other.values]

    def lost(self) -> set[int]:
        """The iterations that were tried, and gave it no value."""
        attempts = self.attempts
        tried = attempts.iterations() if attempts.are_windows else attempts.failed.keys()
        return tried - self.values.keys()


class Points(dict[PointKey, Column]):
    """One variant's columns of one quantity. It must be complete before it is searched."""

    @cached_property
    def _by_axes(self) -> dict[frozenset[str], list[Column]]:
        return grouped(self.values(), lambda column: frozenset(column.params))

    def beside(self, other: Column) -> list[Column]:
        """Those at the same point as the other. Either may have axes of its own."""
        if same := self.get(other.point):
            return [same]
        unlike = (own for axes, own in self._by_axes.items() if axes != other.params.keys())
        return [column for own in unlike for column in own if agree(column.params, other.params)]


class SampleTable:
    """The labels of `compared_axes` leave the points, and join the variants' names."""

    def __init__(self, run: Run, compared_axes: Sequence[str] = ()) -> None:
        self.info = run.info
        self.recorded = recorded.tables(run.info)
        self.seconds = sum(window.seconds for window in run.windows)
        self._has_windows = bool(run.windows)
        self._compared_axes = compared_axes
        self._variants = {variant.name: variant for variant in run.info.variants}
        self._columns: defaultdict[tuple[Quantity, str], Points] = defaultdict(Points)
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
        # The variants that left the run before its end, because they were settled.
        self.leavers = self._leavers(run)

    def _leavers(self, run: Run) -> set[str]:
        info, last = run.info, max((window.iteration for window in run.windows), default=0)
        if info.status == "done" and last < (info.extended_to or 0) and not info.shard:
            # An extension ends early when the last of them leave.
            return set(self.combinations)
        named = (one for w in run.windows if w.iteration == last for one in w.settled)
        return {self._name(one.variant, one.params) for one in named}

    def _attempts_of(self, variant: str, workload: str, point: PointKey) -> Attempts:
        if (variant, workload, point) not in self.attempts:
            self.attempts[variant, workload, point] = Attempts(are_windows=self._has_windows)
        return self.attempts[variant, workload, point]

    def _add_samples(self, run: Run) -> None:
        self.iterations.update(sample.iteration for sample in run.samples)
        for samples in grouped(run.samples, _series_of).values():
            first = samples[0]
            variant, params = self._combine(first.variant, first.params)
            attempts = self._attempts_of(variant, first.workload, point_key(params))
            iterations = [sample.iteration for sample in samples]
            if not first.valid:
                # A run's own windows say more, since one that failed may have left no sample.
                if not run.windows:
                    attempts.failed |= Counter(set(iterations))
            elif first.workload not in run.info.background:
                self._column_for(first, variant, params, attempts).add(samples)
                attempts.valid.update(iterations)

    def _column_for(self, s: Sample, variant: str, params: Point, attempts: Attempts) -> Column:
        wanted = self.recorded.report.headline.get(s.workload)
        if s.workload not in self.headlines or s.metric == wanted:
            self.headlines[s.workload] = s.metric
        quantity = Quantity(s.workload, s.case, s.machine, s.metric)
        column = Column(quantity, variant, params, s.unit, s.better, attempts)
        return self._columns[quantity, variant].setdefault(column.point, column)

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

    def iteration_counts(self) -> dict[str, int]:
        """In how many iterations each variant ran."""
        ran: dict[str, set[int]] = {name: set() for name in self.combinations}
        for (name, _, _), attempts in self.attempts.items():
            ran[name].update(attempts.valid, attempts.failed)
        return {name: len(iterations) for name, iterations in ran.items()}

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

    @cached_property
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
            for c in self.in_order
            if c.quantity.machine == AGGREGATE or c.quantity.workload not in whole
        ]

    def counterparts(self, column: Column, variant: str) -> list[Column]:
        """The other variant's columns at the same point. Either may have axes of its own."""
        return self._columns.get((column.quantity, variant), Points()).beside(column)

    def by_guest(self) -> list[list[Column]]:
        """For each aggregate that is made of machines' own results: those machines' columns."""
        members: dict[tuple[object, ...], list[Column]] = {}
        for column in self.in_order:
            whole = column.quantity._replace(machine=AGGREGATE)
            if column.quantity != whole and (whole, column.variant) in self._columns:
                members.setdefault((whole, column.variant, *column.params.items()), []).append(
                    column
                )
        return list(members.values())


def _series_of(s: Sample) -> tuple[object, ...]:
    return s.variant, s.workload, s.case, s.machine, s.metric, s.valid, *s.params.items()


def point_order(info: RunInfo) -> Callable[[Point], list[int]]:
    """A key that sorts points as the scenario lists their labels."""
    axes = {axis: {label: n for n, label in enumerate(own)} for axis, own in info.axes.items()}
    return lambda point: [places.get(point.get(axis, ""), -1) for axis, places in axes.items()]


def point_key(point: Point) -> PointKey:
    return frozenset(point.items())


def agree(one: Point, other: Point) -> bool:
    return all(other.get(axis, label) == label for axis, label in one.items())


def across(members: Sequence[Column], statistic: str) -> Column:
    """A statistic across guests, taken within each iteration: guests are no independent repeats."""
    first, measure = members[0], STATISTICS[statistic]
    values = {
        i: measure(sorted(m.values[i] for m in members if i in m.values)) for i in first.values
    }
    return replace(first, quantity=first.quantity._replace(machine=statistic), values=values)
