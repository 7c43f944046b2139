"""From a combination's windows to its score, and to how it stands against the limits."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from vbench.analysis import limits
from vbench.analysis.limits import Limit, LimitedFigure
from vbench.analysis.statistics.changes import paired_change
from vbench.model.errors import InputError, Key, choose_from
from vbench.model.plugins.workload import Workload
from vbench.model.results.run import WindowRecord, latest_attempts, samples_of
from vbench.model.results.samples import AGGREGATE, ELAPSED, Sample
from vbench.model.spec.window import WorkloadSpec
from vbench.plan.planner import Plan
from vbench.scenario.loader import located
from vbench.scenario.tables.search import Objective
from vbench.studies.figures import Selection
from vbench.studies.tune.race import Result


def measured_workloads(plan: Plan) -> dict[str, WorkloadSpec]:
    specs = (spec for trial in plan.trials for window in trial.windows for spec in window.workloads)
    return {spec.name: spec for spec in specs if not spec.background}


def check_metrics(plan: Plan, parts: Mapping[Key, Objective], default_workload: str) -> None:
    """Refuses an objective or a limit, by its key, that names what the plan doesn't measure."""
    scenario, specs = plan.scenario, measured_workloads(plan)
    with located(scenario.document):
        for key, part in parts.items():
            name = part.workload or default_workload
            if name not in specs:
                hint = choose_from(name, specs)
                raise InputError(f"there is no workload `{name}`", hint, (*key, "workload"))
            plugin: Workload[Any] = scenario.registry.get(Workload, specs[name].plugin)
            metrics = [*plugin.metric_names(specs[name].params), ELAPSED.name]
            metrics += scenario.registry.monitored()
            if part.metric not in (None, *metrics):
                hint = choose_from(str(part.metric), metrics)
                raise InputError(f"there is no metric `{part.metric}`", hint, (*key, "metric"))


class Goal:
    def __init__(self, plan: Plan) -> None:
        self._table = plan.scenario.header.search
        self._headlines = plan.scenario.header.report.headline
        self._default = self._table.objective.workload or next(iter(measured_workloads(plan)))
        parts: dict[Key, Objective] = {("search", "objective"): self._table.objective}
        parts |= {("search", "limits", n): limit for n, limit in enumerate(self._table.limits)}
        check_metrics(plan, parts, self._default)
        self.workloads = {part.workload or self._default for part in parts.values()}
        self._limits = [
            (Selection(one.workload or self._default, one.metric, one.case), one)
            for one in self._table.limits
        ]
        # Known once a window has been scored.
        self.description = self._default
        self.is_lower_better = False
        # Why the latest trial without a score has none.
        self.failure = ""

    def result(self, records: Sequence[WindowRecord]) -> Result:
        """Its score is a mean of logarithms, over the points and cases of the objective."""
        windows, samples = latest_attempts(records), samples_of(records)
        if reasons := [window.reason for window in windows if not window.valid]:
            self.failure = reasons[-1]
            return Result(None)
        objective = self._objective(samples)
        for selection in (objective, *(selection for selection, _ in self._limits)):
            if not selection.columns(samples):
                self.failure = f"{selection.workload} gave no {selection}"
                return Result(None)
        columns = list(objective.columns(samples).values())
        self.description = f"{objective.workload} {objective.metric}"
        self.is_lower_better = columns[0].better == "lower"
        values = (value for column in columns for value in column.values.values())
        score = statistics.fmean(math.log(max(value, 1e-12)) for value in values)
        limited = {selection.metric for selection, _ in self._limits}
        return Result(
            -score if self.is_lower_better else score,
            [sample for sample in samples if sample.metric in limited],
            was_repeated=len(records) > len(windows),
            is_peak=columns[0].average == "max",
        )

    def _objective(self, samples: Sequence[Sample]) -> Selection:
        name, given = self._default, self._table.objective
        totals = (s.metric for s in samples if (s.workload, s.machine) == (name, AGGREGATE))
        metric = given.metric or self._headlines.get(name) or next(totals, "figure")
        return Selection(name, metric, given.case)

    def change(self, gain: float) -> float:
        """A difference of scores as a change in the objective."""
        return math.expm1(min(700, -gain if self.is_lower_better else gain))

    def excess(self, own: Sequence[Result], baseline: Sequence[Result]) -> float:
        """How far a combination's trials are beyond the limits, added over all points."""
        total = 0.0
        for limit, reading, is_change in self._readings(own, baseline):
            approach = limit.nearest(reading)
            total += max(0.0, approach.beyond) / (1 if is_change else abs(approach.bound) or 1)
        return total

    def keeps_limits(self, own: Sequence[Result], baseline: Sequence[Result]) -> bool:
        """Whether its trials show that it does, at every point."""
        standings = {limit.standing(one) for limit, one, _ in self._readings(own, baseline)}
        return not self._limits or standings == {"kept"}

    def _readings(
        self, own: Sequence[Result], baseline: Sequence[Result]
    ) -> Iterator[tuple[Limit, LimitedFigure, bool]]:
        """Each limit at each case, machine and point, with whether it is on a change."""
        for selection, given in self._limits:
            columns, others = (
                selection.columns(s for result in results for s in result.samples)
                for results in (own, baseline)
            )
            bounds = given.value or given.change
            assert bounds
            limit = Limit(bounds.min, bounds.max)
            for place, column in columns.items():
                if given.value:
                    yield limit, limits.of_value(column, limits.ONE_SIDED), False
                elif place in others and (change := paired_change(column, others[place])):
                    yield limit, limits.of_change(change, limits.ONE_SIDED), True
