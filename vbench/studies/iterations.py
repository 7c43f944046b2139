"""The study of `vbench run`."""

from collections.abc import Sequence
from dataclasses import replace

from vbench.analysis import recorded as tables
from vbench.analysis.stopping import Standing
from vbench.engine.schedule import RecordedWindows, Review, Schedule, ScheduledTrial
from vbench.engine.study import Conclusion, Study
from vbench.model.results.run import Run, WindowRecord, samples_of
from vbench.model.units import counted, format_duration
from vbench.plan.planner import Plan
from vbench.scenario.loader import FULL


class IterationStudy(Study):
    """Iterations of the variants, for a count, a precision or a budget."""

    def __init__(
        self, plan: Plan, seed: int, shard: Sequence[int] = (), looks: Sequence[int] = ()
    ) -> None:
        self.plan = plan
        self._info = replace(plan.as_info(), looks=looks)
        self._rule, self.budget = plan.rule, plan.budget
        # A shard sees too little of the results to settle anything.
        self._may_settle = self._rule.adaptive or bool(plan.extended_to and not shard)
        self._latest_review = Review()
        self._reviewed_records = 0
        # Whether an extension began with nothing to settle. None until the record shows it.
        self._began_settled: bool | None = None
        first, count = shard or (1, 1)
        self._schedule = Schedule(
            plan.trials,
            plan.iterations,
            seed,
            self.budget,
            self._review,
            (first, count),
            plan.cost,
            self._rule.min if self._rule.adaptive or self.budget else None,
            tables.compared_axes(self._info),
        )
        self._iteration = 1

    def next(self, recorded: RecordedWindows) -> ScheduledTrial | None:
        step = self._schedule.next(recorded, self._iteration)
        self._iteration = step.iteration if step else self._iteration
        return step

    def _review(self, records: Sequence[WindowRecord]) -> Review:
        if not self._may_settle:
            return Review()
        # The record only grows, and the schedule asks several times between two iterations.
        if len(records) != self._reviewed_records:
            self._latest_review, self._reviewed_records = self._reviewed(records), len(records)
        return self._latest_review

    def _reviewed(self, records: Sequence[WindowRecord]) -> Review:
        if not self.plan.extended_to:
            standing = self._standing(records)
            return Review(standing.is_precise(), standing.settled)
        if self._began_settled is None:
            begun = self._info.looks[-1] if self._info.looks else 0
            earlier = [one for one in records if one.iteration <= begun]
            self._began_settled = self._standing(earlier).is_all_settled()
        # Whoever extends a run that has nothing to settle wants more of every variant.
        if self._began_settled:
            return Review()
        standing = self._standing(records)
        return Review(standing.is_all_settled(), standing.settled)

    def _standing(self, records: Sequence[WindowRecord]) -> Standing:
        asked = self.plan.scenario.header.run.iterations
        return Standing(Run(self._info, records, samples_of(records)), asked.min, asked.precision)

    def left(self, recorded: RecordedWindows) -> tuple[int, float]:
        # Iterations that haven't begun are all alike, so only one of them is looked at.
        latest = max(self._iteration, recorded.latest)
        later = self._schedule.own(latest + 1)
        windows, seconds = 0, 0.0
        for step in self._schedule.remaining(recorded, self._iteration):
            if later and step.iteration > later[0]:
                break
            times = len(later) if step.iteration > latest else 1
            windows += times * len(step.windows)
            seconds += times * self.plan.cost(step.trial, step.windows)
        return windows, seconds

    def conclusion(self, recorded: RecordedWindows) -> Conclusion:
        why = self._schedule.outcome(recorded)
        done = len({record.iteration for record in recorded.records})
        precision = f"a precision of {self._rule.precision:.1%}"
        notes = []
        if why == "precision" and self.plan.extended_to:
            notes.append(f"Stopped after {done} iterations, with every comparison settled.")
        elif why == "precision":
            outcome = f"each comparison settled or known to {precision}"
            notes.append(f"Stopped after {done} iterations, with {outcome}.")
        elif why == "budget":
            notes.append(f"Stopped after {done} iterations, as another would overrun the budget.")
        elif why == "all" and self._rule.adaptive:
            notes.append(f"Stopped at the most of {done} iterations, asked for {precision}.")
        return Conclusion(bool(why), why != "precision" and done < self._rule.min, notes)

    def extent(self) -> str:
        plan, share = self.plan, len(self._schedule.own())
        running = counted(sum(not variant.skipped for variant in plan.variants), "variant")
        windows = counted(share * sum(len(trial.windows) for trial in plan.trials), "window")
        most = "up to " if self._may_settle else ""
        length = format_duration(plan.seconds * share / plan.iterations)
        text = f"{running}, {most}{windows}, about {length}"
        if plan.scenario.scale != FULL and plan.full_seconds:
            text += f"\n--scale full would take about {format_duration(plan.full_seconds)}"
        return text
