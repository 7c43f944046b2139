"""The search for a combination of tunings at each level of load, and what it found."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vbench.model.errors import InputError, choose_from
from vbench.model.results.run import WINNER, CpuMap, VariantInfo
from vbench.model.spec.trial import TrialSpec
from vbench.studies.tune.policy import Policy
from vbench.studies.tune.race import Config
from vbench.studies.tune.rounds import Rounds
from vbench.studies.tune.strategy import active

NO_TUNING = "no tuning"


class PolicyStudy(Rounds):
    def _find_levels(self, baseline: Sequence[TrialSpec]) -> list[str]:
        """Without those that these hosts have no room for."""
        scenario = self.plan.scenario
        self._per = per = scenario.header.search.per or ""
        points = [window.point for trial in baseline for window in self._wanted(trial)]
        axes = {name for point in points for name in point}
        if per not in axes:
            message = f"the baseline's workloads have no sweep axis `{per}`"
            error = InputError(message, choose_from(per, axes), ("search", "per"))
            raise scenario.document.locate(error)
        (axis,) = (axis for axis in scenario.axes if axis.name == per)
        return [label for label in axis.points if any(point.get(per) == label for point in points)]

    def _make_chooser(self) -> Policy:
        strategies = {level: self._strategy_for(level) for level in self._levels}
        self._policy = Policy(strategies, (None,) * len(self._space.factors))
        return self._policy

    def _tuning(self, config: Config) -> str:
        return self._space.name(self._space.possible(config)) if active(config) else NO_TUNING

    def _found(self) -> dict[str, Any]:
        choices, objective = self._policy.choices, self._goal.description
        self._plan_results()
        is_confirmed = any(choice.is_confirmed for choice in choices.values())
        verdict = f"Nothing was found to help {objective} at any level of {self._per}."
        if is_confirmed:
            spans = (
                f"{self._tuning(config)} at {self._per} = {' and '.join(levels)}"
                for config, levels in itertools.groupby(choices, lambda x: choices[x].config)
            )
            verdict = (
                f"The policy for {objective} is {'; '.join(spans)}. The results call it `{WINNER}`."
            )
        policy = [
            {
                "level": level,
                "tuning": self._tuning(choice.config),
                "settings": self._settings(choice.config),
                "confirmed": choice.is_confirmed,
                "change": self._change(choice.gain) if active(choice.config) else None,
                "why": choice.why,
            }
            for level, choice in choices.items()
        ]
        return {
            "verdict": verdict,
            "objective": objective,
            "confirmed": is_confirmed,
            "change": None,
            "kept": [],
            "dropped": self._space.unusable,
            "per": self._per,
            "policy": policy,
        }

    def _plan_results(self) -> None:
        """`winner` is another combination at each level. Its trials are what an export applies."""
        trials: list[TrialSpec] = []
        maps: list[CpuMap] = []
        changes = []
        for level, choice in self._policy.choices.items():
            where = f"{self._per}={level}"
            plan = self._space.plan_of({WINNER: self._space.possible(choice.config)}, level)
            trials += [self._labelled(trial, level) for trial in plan.trials]
            changes += [f"{where}: {line}" for line in plan.variants[-1].changes or [NO_TUNING]]
            if choice.tested != choice.config:
                changes.append(f"{where}: measured with {self._tuning(choice.tested)}, and dropped")
            maps += plan.cpu_maps
        baseline = self.plan.variants[0]
        winner = VariantInfo(WINNER, "The policy", baseline.name, changes)
        self._confirming = replace(
            self.plan, trials=trials, variants=[baseline, winner], cpu_maps=maps
        )

    def _labelled(self, trial: TrialSpec, level: str) -> TrialSpec:
        """An axis of a workload's own, such as its rate, is no part of a trial's point."""
        return replace(trial, point={**trial.point, self._per: level})
