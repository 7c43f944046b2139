"""What a run does next. A search is another scheduler through the same engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from vbench.analysis.statistics.stopping import is_precise
from vbench.engine.schedule import RecordedWindows, Schedule, ScheduledTrial
from vbench.model.results.run import Run, RunInfo, WindowRecord, samples_of
from vbench.model.spec.trial import TrialSpec
from vbench.plan.planner import Plan


@dataclass(frozen=True)
class Ending:
    is_complete: bool
    # Fewer iterations than the scenario asks for.
    is_short: bool = False
    notes: Sequence[str] = ()
    # Fields of run.json that are known only now.
    info: Mapping[str, Any] = field(default_factory=dict)


class Study(Protocol):
    """It decides from the history alone, so that resuming is just running."""

    # Trials that between them need all that any of its trials needs.
    plan: Plan

    def next(self, history: RecordedWindows) -> ScheduledTrial | None: ...

    def left(self, history: RecordedWindows) -> tuple[int, float]:
        """The windows that may still run, and the seconds that the plan allows for them."""

    def ending(self, history: RecordedWindows) -> Ending: ...

    def results(self) -> Sequence[TrialSpec]:
        """The trials of the variants that the results name."""

    @property
    def budget(self) -> float | None: ...


class IterationStudy:
    """Every variant in every iteration, for a count, a precision or a budget."""

    def __init__(self, plan: Plan, info: RunInfo) -> None:
        assert info.seed is not None
        self.plan = plan
        self._info = info
        self._rule, self.budget = plan.rule, plan.budget
        enough = self._is_enough if self._rule.adaptive else None
        first, count = info.shard or (1, 1)
        self._schedule = Schedule(
            plan.trials,
            plan.iterations,
            info.seed,
            self.budget,
            enough,
            (first, count),
            plan.cost,
            self._rule.min if self._rule.adaptive or self.budget else None,
        )
        self._iteration = 1

    def next(self, history: RecordedWindows) -> ScheduledTrial | None:
        step = self._schedule.next(history, self._iteration)
        self._iteration = step.iteration if step else self._iteration
        return step

    def _is_enough(self, records: Sequence[WindowRecord], iterations: int) -> bool:
        run = Run(self._info, records, samples_of(records))
        return is_precise(run, iterations, self._rule.min, self._rule.precision)

    def left(self, history: RecordedWindows) -> tuple[int, float]:
        # Iterations that haven't begun are all alike, so only one of them is looked at.
        latest = max(self._iteration, history.latest)
        later = self._schedule.own(latest + 1)
        windows, seconds = 0, 0.0
        for step in self._schedule.remaining(history, self._iteration):
            if later and step.iteration > later[0]:
                break
            times = len(later) if step.iteration > latest else 1
            windows += times * len(step.windows)
            seconds += times * self.plan.cost(step.trial, step.windows)
        return windows, seconds

    def ending(self, history: RecordedWindows) -> Ending:
        why = self._schedule.outcome(history)
        done = len({record.iteration for record in history.records})
        precision = f"a precision of {self._rule.precision:.1%}"
        notes = []
        if why == "precision":
            notes.append(f"Stopped after {done} iterations, having reached {precision}.")
        elif why == "budget":
            notes.append(f"Stopped after {done} iterations, as another would overrun the budget.")
        elif why == "all" and self._rule.adaptive:
            notes.append(f"Stopped at the most of {done} iterations, asked for {precision}.")
        return Ending(bool(why), done < self._rule.min, notes)

    def results(self) -> Sequence[TrialSpec]:
        return self.plan.trials
