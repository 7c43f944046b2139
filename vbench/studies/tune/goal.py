"""From a combination's windows to its score, and to how it stands against the limits."""

import math
import statistics
from collections.abc import Iterator, Sequence

from vbench.analysis import limits
from vbench.analysis.limits import LimitedFigure
from vbench.analysis.statistics.changes import paired_change
from vbench.model.results.run import WindowRecord, latest_attempts, samples_of
from vbench.model.results.samples import AGGREGATE, Sample
from vbench.plan.planner import Plan
from vbench.studies.limits import Selection, StudyLimit, checked_workload, limits_of
from vbench.studies.tune.race import Result


class Goal:
    def __init__(self, plan: Plan) -> None:
        self._table = plan.scenario.header.search
        self._headlines = plan.scenario.header.report.headline
        self._default = checked_workload(plan, self._table.objective, ("search", "objective"))
        self._limits = limits_of(plan, self._table.limits, "search", self._default)
        self.workloads = {self._default, *(limit.selection.workload for limit in self._limits)}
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
        for selection in (objective, *(limit.selection for limit in self._limits)):
            if not selection.columns(samples):
                self.failure = f"{selection.workload} gave no {selection}"
                return Result(None)
        columns = list(objective.columns(samples).values())
        self.description = f"{objective.workload} {objective.metric}"
        self.is_lower_better = columns[0].better == "lower"
        values = (value for column in columns for value in column.values.values())
        score = statistics.fmean(math.log(max(value, 1e-12)) for value in values)
        limited = {limit.selection.metric for limit in self._limits}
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
        for limit, figure in self._figures(own, baseline):
            approach = limit.bounds.nearest(figure)
            total += max(0.0, approach.beyond) / (
                1 if limit.is_change else abs(approach.bound) or 1
            )
        return total

    def keeps_limits(self, own: Sequence[Result], baseline: Sequence[Result]) -> bool:
        """Whether its trials show that it does, at every point."""
        standings = {limit.bounds.standing(one) for limit, one in self._figures(own, baseline)}
        return not self._limits or standings == {"kept"}

    def _figures(
        self, own: Sequence[Result], baseline: Sequence[Result]
    ) -> Iterator[tuple[StudyLimit, LimitedFigure]]:
        """Each limit, with its figure at each case, machine and point."""
        for limit in self._limits:
            columns, others = (
                limit.selection.columns(s for result in results for s in result.samples)
                for results in (own, baseline)
            )
            for place, column in columns.items():
                if not limit.is_change:
                    yield limit, limits.of_value(column, limits.ONE_SIDED)
                elif place in others and (change := paired_change(column, others[place])):
                    yield limit, limits.of_change(change, limits.ONE_SIDED)
