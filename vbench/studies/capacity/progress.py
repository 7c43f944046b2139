"""One variant's trials in a search for capacity, and what they say so far."""

from collections.abc import Sequence
from dataclasses import dataclass

from vbench.model.results.capacity import FAILURE, KILLED
from vbench.model.results.run import WindowRecord
from vbench.model.units import format_value
from vbench.scenario.tables.capacity import Number
from vbench.studies.capacity.judge import Judgement, LoadJudge
from vbench.studies.capacity.strategy import FRESH, LoadChoice, LoadStrategy, Outcome, Verdict


@dataclass(frozen=True)
class Tried:
    iteration: int
    probe: LoadChoice
    windows: Sequence[WindowRecord]
    judgement: Judgement

    @property
    def outcome(self) -> Outcome:
        is_peak = any(one.is_peak and one.approach.excess > 0 for one in self.judgement.nearest)
        return Outcome(self.probe, self.judgement.excess, self.iteration, is_peak)


@dataclass(frozen=True)
class CapacityProgress:
    tried: Sequence[Tried]
    limits: LoadJudge
    values: Sequence[Number]
    most: int

    def together(self, trials: Sequence[Tried]) -> Judgement:
        least = [window for one in self.tried if not one.probe.place for window in one.windows]
        return self.limits.judge([window for one in trials for window in one.windows], least)

    def next(self) -> LoadChoice | None:
        return self._strategy().next([one.outcome for one in self.tried])

    def verdict(self) -> Verdict:
        return self._strategy().verdict([one.outcome for one in self.tried])

    def breach(self, place: int) -> tuple[str, str]:
        """The limit that the trials at one value broke by most, and how."""
        own = [one for one in self.tried if one.probe.place == place]
        failures = [one.judgement.failure for one in own if one.judgement.failure]
        valid = [one for one in self.tried if not one.judgement.failure]
        judgement, remark = self.together([one for one in valid if one.probe.place == place]), ""
        if (judgement.excess or 0) <= 0:
            if killed := [one for one in own if any(window.killed for window in one.windows)]:
                return (
                    KILLED,
                    f"in {len(killed)} of {len(own)} trials {killed[-1].judgement.failure}",
                )
            if failures:
                return FAILURE, f"{len(failures)} of {len(own)} trials failed: {failures[-1]}"
            with_lighter = self.together([one for one in valid if one.probe.place <= place])
            if (with_lighter.excess or 0) > 0:
                judgement, remark = with_lighter, " with the stalls of lighter loads"
        worst = max(judgement.nearest, key=lambda one: one.approach.excess)
        figure = format_value(worst.approach.figure, worst.unit) + remark
        bound = format_value(worst.approach.bound, worst.unit)
        return (
            worst.metric,
            f"{worst.metric} of {worst.workload} is {figure}, and its limit is {bound}",
        )

    def _strategy(self) -> LoadStrategy:
        by_number = {one.iteration: one for one in self.tried}

        def excess(outcomes: Sequence[Outcome]) -> float:
            return self.together([by_number[one.iteration] for one in outcomes]).excess or 0.0

        return LoadStrategy(
            self.values, self.most, FRESH if self.limits.are_relative else 1, excess
        )
