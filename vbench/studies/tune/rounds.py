"""Runs the rounds of a search among tunings as trials."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

from vbench.engine.schedule import REPEAT_SHARE, RecordedWindows, Schedule, ScheduledTrial, repeats
from vbench.engine.study import Conclusion, Study
from vbench.model.errors import InputError, VbenchError
from vbench.model.grouping import grouped
from vbench.model.results.run import WINNER
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import WindowSpec
from vbench.model.units import counted, format_duration
from vbench.plan.planner import Plan
from vbench.plan.storage.shortcuts import shortcuts
from vbench.studies.tune.goal import Goal
from vbench.studies.tune.race import Config, Effect, Round
from vbench.studies.tune.space import Space
from vbench.studies.tune.strategy import CONFIRMING, Steps, Strategy

# After this many rounds in a row without a figure, the search stops until it is resumed.
MOST_BLANKS = 2


class Chooser(Protocol):
    """What decides the rounds: a strategy, or a policy."""

    @property
    def spent(self) -> int: ...

    def run(self) -> Steps[None]: ...

    def winner_at(self, level: str) -> Config: ...


class Rounds(Study):
    """A resumed search replays its rounds from the record, and so makes the same choices."""

    def __init__(self, space: Space, seed: int) -> None:
        self.plan = space.plan
        self._space = space
        self._seed = seed
        self._goal = Goal(self.plan)
        table, run = self.plan.scenario.header.search, self.plan.scenario.header.run
        self._most, self.budget = table.trials, table.budget or run.budget
        baseline = [t for t in self.plan.trials if t.variant == self.plan.baseline]
        # For one combination, at all levels.
        self._windows = sum(len(self._wanted(trial)) for trial in baseline)
        self._estimate = sum(self.plan.cost(trial, self._wanted(trial)) for trial in baseline)
        self._seconds = 0.0
        self._levels = self._find_levels(baseline)
        self._chooser = self._make_chooser()
        self._steps = self._chooser.run()
        self._round: Round | None = next(self._steps)
        self._number = 1
        # How many rounds in a row have given no figure at all, since the run was last started.
        self._blanks = 0
        self._plans: dict[Round, Plan] = {}
        # The variants that the results name.
        self._confirming = replace(
            self.plan, trials=baseline, variants=self.plan.variants[:1], cpu_maps=()
        )
        fewest = Strategy.fewest_trials(len(space.factors))
        if self._allowance(0) < fewest:
            time = format_duration(fewest * self._estimate)
            factors = counted(len(space.factors), "factor")
            message = f"a search among {factors} takes at least {fewest} trials, and about {time}"
            error = InputError(
                message, "Allow more `trials` and `budget`, or try fewer.", ("search",)
            )
            raise self.plan.scenario.document.locate(error)

    @abstractmethod
    def _find_levels(self, baseline: Sequence[TrialSpec]) -> list[str]: ...

    @abstractmethod
    def _make_chooser(self) -> Chooser: ...

    @abstractmethod
    def _found(self) -> dict[str, Any]:
        """For run.json, once the last round is over."""

    def _strategy_for(self, level: str) -> Strategy:
        values = [len(factor.choices) for factor in self._space.factors]
        return Strategy(values, self._allowance, self._space.needs, self._goal, level)

    def _wanted(self, trial: TrialSpec) -> list[WindowSpec]:
        return [
            n for n in trial.windows if any(w.name in self._goal.workloads for w in n.workloads)
        ]

    def _allowance(self, spent: int) -> int:
        """The trials for each level. A level's own `spent` says too little of their length."""
        each = self._estimate
        if self._seconds and self._chooser.spent:
            each = self._seconds / self._chooser.spent * len(self._levels)
        return min(self._most, int(self.budget / each)) if self.budget else self._most

    def _names(self, round_: Round) -> list[str]:
        """Of what is run for each of its combinations. Two may come to the same."""
        winner = self._chooser.winner_at(round_.level) if round_.stage == CONFIRMING else None
        space = self._space
        return [WINNER if c == winner else space.name(space.possible(c)) for c in round_.configs]

    def next(self, recorded: RecordedWindows) -> ScheduledTrial | None:
        while round_ := self._round:
            names = self._names(round_)
            if round_ not in self._plans:
                configs = dict(zip(names, map(self._space.possible, round_.configs), strict=True))
                self._plans = {round_: self._space.plan_of(configs, round_.level)}
            plan = self._plans[round_]
            if round_.stage == CONFIRMING:
                self._confirming = plan
            trials = [
                replace(t, windows=self._wanted(t)) for t in plan.trials if t.variant in names
            ]
            self._refuse_another_course(round_, recorded)
            steps = Schedule(trials, self._number, self._seed).steps(self._number)
            for step in steps:
                missing = [w for w in step.windows if not recorded.has(self._number, step.trial, w)]
                if missing:
                    return replace(step, windows=missing, stage=round_.stage)
            # The search itself can do without a trial, and the results can't. A round that later
            # ones were chosen from must stay as it was.
            if round_.stage == CONFIRMING and recorded.latest == self._number:
                for step in repeats(steps, recorded) if self._has_room(recorded) else ():
                    return step
            self._answer(round_, recorded)
        return None

    def _refuse_another_course(self, round_: Round, recorded: RecordedWindows) -> None:
        """Another release may have drawn other conclusions from the same rounds."""
        seen = {(r.stage, r.variant) for r in recorded.records if r.iteration == self._number}
        if not seen <= {(round_.stage, name) for name in self._names(round_)}:
            message = f"the search's round {self._number} is not the one that vbench would now run"
            raise InputError(message, "Another release began it. Start a new search.")

    def _has_room(self, recorded: RecordedWindows) -> bool:
        return recorded.repeats.total() < REPEAT_SHARE * len(recorded.records)

    def _answer(self, round_: Round, recorded: RecordedWindows) -> None:
        records = [record for record in recorded.records if record.iteration == self._number]
        by_variant = grouped(records, lambda record: record.variant)
        answers = [self._goal.result(by_variant.get(name, ())) for name in self._names(round_)]
        self._seconds += sum(record.seconds for record in records)
        self._number += 1
        if all(answer.score is None for answer in answers):
            # That says nothing of any combination, so the same round is run again.
            self._blanks += any(r is records[-1] for r in recorded.records[recorded.inherited :])
            if self._blanks >= MOST_BLANKS:
                raise VbenchError(f"no combination gave a valid figure: {self._goal.failure}")
            return
        self._blanks = 0
        try:
            self._round = self._steps.send(answers)
        except StopIteration:
            self._round = None

    def left(self, recorded: RecordedWindows) -> tuple[int, float]:
        most = self._allowance(0) * self._windows
        windows = max(1, most - len(recorded.records)) if self._round else 0
        return windows, windows / self._windows * self._estimate

    def results(self) -> Sequence[TrialSpec]:
        return self._confirming.trials

    def conclusion(self, recorded: RecordedWindows) -> Conclusion:
        found = None if self._round else self._found()
        plan = self._confirming
        known: dict[str, Any] = {"variants": plan.variants, "cpu_maps": plan.cpu_maps}
        known["shortcuts"] = shortcuts(plan.trials)
        if found is None:
            return Conclusion(False, info=known)
        trials = {(r.stage or "confirming", r.iteration, r.variant): None for r in recorded.records}
        found["trials"] = dict(Counter(stage for stage, _, _ in trials))
        return Conclusion(True, notes=[found["verdict"]], info={**known, "search": found})

    def _change(self, gain: Effect) -> list[float] | None:
        """The change in the objective, and its 95% interval."""
        if not math.isfinite(gain.error):
            return None
        ends = (self._goal.change(gain.size + side * gain.margin(0.025)) for side in (-1, 1))
        return [self._goal.change(gain.size), *sorted(ends)]

    def _settings(self, config: Config) -> list[dict[str, Any]]:
        return [
            {"tuning": factor.name, "label": choice.label, "params": choice.params}
            for factor, choice in self._space.chosen(self._space.possible(config))
        ]
