"""A search's objective and limits, and the figures in its windows that they are about."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vbench.analysis.limits import Limit
from vbench.analysis.table import Column, PointKey, point_key
from vbench.model.errors import InputError, Key, choose_from
from vbench.model.plugins.workload import Workload
from vbench.model.results.samples import AGGREGATE, ELAPSED, LATENCY_MAX, PERCENTILES, Sample
from vbench.plan.planner import Plan
from vbench.scenario.loader import located
from vbench.scenario.tables.search import LimitTable, Objective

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
            columns[place].add([s])
        return columns


def _window_of(s: Sample) -> tuple[object, ...]:
    return s.variant, s.iteration, s.case, s.machine, point_key(s.params)


@dataclass(frozen=True)
class StudyLimit:
    selection: Selection
    bounds: Limit
    # Whether the bounds are on a change, and not on the figure itself.
    is_change: bool


def limits_of(
    plan: Plan, tables: Sequence[LimitTable], key: str, workload: str = ""
) -> list[StudyLimit]:
    """Those of the scenario's table `key`. By default they are about `workload`, or the first."""
    found = []
    for number, table in enumerate(tables):
        name = checked_workload(plan, table, (key, "limits", number), workload)
        bounds = table.value or table.change
        assert bounds
        selection = Selection(name, table.metric, table.case, table.is_for_each())
        found.append(StudyLimit(selection, Limit(bounds.min, bounds.max), table.value is None))
    return found


def checked_workload(plan: Plan, table: Objective, key: Key, default: str = "") -> str:
    """The workload that a table is about. Refuses one that names what the plan doesn't measure."""
    specs = {w.name: w for trial in plan.trials for w in trial.workloads() if not w.background}
    scenario, name = plan.scenario, table.workload or default or next(iter(specs))
    with located(scenario.document):
        if name not in specs:
            hint = choose_from(name, specs)
            raise InputError(f"there is no workload `{name}`", hint, (*key, "workload"))
        plugin: Workload[Any] = scenario.registry.get(Workload, specs[name].plugin)
        metrics = [*plugin.metric_names(specs[name].params), ELAPSED.name]
        metrics += scenario.registry.monitored()
        if table.metric not in (None, *metrics):
            hint = choose_from(str(table.metric), metrics)
            raise InputError(f"there is no metric `{table.metric}`", hint, (*key, "metric"))
    return name
