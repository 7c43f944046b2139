"""The search for one combination of tunings, and what it found."""

import math
from collections.abc import Sequence
from typing import Any

from vbench.model.results.run import WINNER
from vbench.model.spec.trial import TrialSpec
from vbench.studies.tune.rounds import Rounds
from vbench.studies.tune.strategy import Strategy, active


class TuneStudy(Rounds):
    def _find_levels(self, baseline: Sequence[TrialSpec]) -> list[str]:
        return [""]

    def _make_chooser(self) -> Strategy:
        self._strategy = self._strategy_for("")
        return self._strategy

    def _found(self) -> dict[str, Any]:
        finding, factors, goal = self._strategy.finding, self._space.factors, self._goal
        winner = self._space.possible(finding.winner)
        name = self._space.name(winner)
        if finding.is_confirmed:
            verdict = f"The best combination is {name}, which the results call `{WINNER}`."
        elif not active(finding.winner):
            verdict = f"Nothing was found to help {goal.description}."
            if math.isfinite(finding.sensitivity):
                least = abs(goal.change(finding.sensitivity))
                verdict += f" A gain of less than about {least:.1%} could have been missed."
        else:
            objection = finding.objection or "did not beat the baseline afresh"
            verdict = f"Nothing is confirmed: {name} led the search, and {objection}."
        kept = zip(active(winner), self._settings(winner), strict=True)
        dropped = {
            factors[index].name: why
            for index, why in finding.dropped.items()
            if finding.winner[index] is None
        }
        return {
            "verdict": verdict,
            "objective": goal.description,
            "confirmed": finding.is_confirmed,
            "change": self._change(finding.gain),
            "kept": [{**setting, "share": finding.shares.get(index)} for index, setting in kept],
            "dropped": {**dropped, **self._space.unusable},
        }
