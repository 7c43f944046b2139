"""The study of `vbench run`."""

from collections.abc import Sequence

from vbench.analysis.statistics.stopping import is_precise
from vbench.engine.schedule import RecordedWindows, Schedule, ScheduledTrial
from vbench.engine.study import Conclusion, Study
from vbench.model.results.run import Run, WindowRecord, samples_of
from vbench.model.units import counted, format_duration
from vbench.plan.planner import Plan
from vbench.scenario.loader import FULL


class IterationStudy(Study):
    """Every variant in every iteration, for a count, a precision or a budget."""

    def __init__(self, plan: Plan, seed: int, shard: Sequence[int] = ()) -> None:
        self.plan = plan
        self._info = plan.as_info()
        self._rule, self.budget = plan.rule, plan.budget
        enough = self._is_enough if self._rule.adaptive else None
        first, count = shard or (1, 1)
        self._schedule = Schedule(
            plan.trials,
            plan.iterations,
            seed,
            self.budget,
            enough,
            (first, count),
            plan.cost,
            self._rule.min if self._rule.adaptive or self.budget else None,
        )
        self._iteration = 1

    def next(self, recorded: RecordedWindows) -> ScheduledTrial | None:
        step = self._schedule.next(recorded, self._iteration)
        self._iteration = step.iteration if step else self._iteration
        return step

    def _is_enough(self, records: Sequence[WindowRecord], iterations: int) -> bool:
        run = Run(self._info, records, samples_of(records))
        return is_precise(run, iterations, self._rule.min, self._rule.precision)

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
        if why == "precision":
            notes.append(f"Stopped after {done} iterations, having reached {precision}.")
        elif why == "budget":
            notes.append(f"Stopped after {done} iterations, as another would overrun the budget.")
        elif why == "all" and self._rule.adaptive:
            notes.append(f"Stopped at the most of {done} iterations, asked for {precision}.")
        return Conclusion(bool(why), done < self._rule.min, notes)

    def extent(self) -> str:
        plan, share = self.plan, len(self._schedule.own())
        running = counted(sum(not variant.skipped for variant in plan.variants), "variant")
        windows = counted(share * sum(len(trial.windows) for trial in plan.trials), "window")
        most = "up to " if self._rule.adaptive else ""
        length = format_duration(plan.seconds * share / plan.iterations)
        text = f"{running}, {most}{windows}, about {length}"
        if plan.scenario.scale != FULL and plan.full_seconds:
            text += f"\n--scale full would take about {format_duration(plan.full_seconds)}"
        return text
