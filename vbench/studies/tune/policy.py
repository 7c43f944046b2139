"""A tuning for each level of load. Like the strategy, it knows nothing of guests.

Each level is searched by itself. Then the winners all race at every level, so that one of them can
be kept across the levels where it does as well as any. Last, each level's choice meets the baseline
in fresh trials.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from vbench.studies.tune.race import UNKNOWN, Config, Effect, Race
from vbench.studies.tune.strategy import Steps, Strategy, active

# The chance that a tuning is changed for one that is no better.
NEEDLESS_CHANGE = 0.025


@dataclass(frozen=True)
class LevelChoice:
    """One level's part of the policy."""

    config: Config
    why: str
    # What met the baseline in the fresh trials, if anything did, and how it fared.
    tested: Config
    gain: Effect = UNKNOWN

    @property
    def is_confirmed(self) -> bool:
        return bool(active(self.config)) and self.gain.is_real(0.025)


class Policy:
    def __init__(self, strategies: Mapping[str, Strategy], off: Config) -> None:
        """`strategies` has one for each level, in the order of the loads."""
        self._strategies = strategies
        self._off = off
        self.choices: dict[str, LevelChoice] = {}

    @property
    def spent(self) -> int:
        return sum(strategy.spent for strategy in self._strategies.values())

    def winner_at(self, level: str) -> Config:
        return self._strategies[level].finding.winner

    def run(self) -> Steps[None]:
        for strategy in self._strategies.values():
            yield from strategy.choose()
        winners = [config for level in self._strategies if active(config := self.winner_at(level))]

        options: list[Mapping[Config, float]] = []
        for level, strategy in self._strategies.items():
            if winners and len(self._strategies) > 1:
                race, allowed = yield from strategy.weigh(winners)
                options.append(self._as_good_as_any(race, allowed, self.winner_at(level)))
            else:
                options.append({self.winner_at(level): 0.0})

        for (level, strategy), config in zip(
            self._strategies.items(), steadiest(options), strict=True
        ):
            if active(config):
                yield from strategy.confirm_whole(config)
                self.choices[level] = self._judged(strategy, config)
            else:
                self.choices[level] = LevelChoice(config, "nothing was found to help", config)

        if not any(choice.is_confirmed for choice in self.choices.values()):
            why = "what led the search did not beat the baseline afresh"
            for level, choice in self.choices.items():
                if active(choice.config):
                    self.choices[level] = LevelChoice(self._off, why, choice.tested, choice.gain)

    def _as_good_as_any(
        self, race: Race, allowed: Sequence[Config], own: Config
    ) -> dict[Config, float]:
        """Those that the best is not shown to beat, each with its score."""
        means = {config: race.mean(config) or 0.0 for config in allowed}
        best = max(means, key=means.__getitem__, default=self._off)
        kept = {
            config: mean
            for config, mean in means.items()
            if not race.effect(best, config).is_real(NEEDLESS_CHANGE)
        }
        # The level's own search has shown, in more trials, that doing nothing loses something.
        if active(own) and own in kept and best != self._off:
            kept.pop(self._off, None)
        return kept or {self._off: 0.0}

    def _judged(self, strategy: Strategy, config: Config) -> LevelChoice:
        finding = strategy.finding
        gain = finding.gain
        if gain is UNKNOWN:
            return LevelChoice(self._off, "what led the search gave no valid figure", config, gain)
        if finding.objection:
            return LevelChoice(self._off, f"what led the search {finding.objection}", config, gain)
        if gain.size + gain.margin(0.025) < 0:
            return LevelChoice(self._off, "what led the search did worse afresh", config, gain)
        if gain.is_real(0.025):
            return LevelChoice(config, "it beat the baseline in fresh trials", config, gain)
        return LevelChoice(
            config, "no gain is shown here, and no loss that calls for a change", config, gain
        )


def steadiest(options: Sequence[Mapping[Config, float]]) -> list[Config]:
    """One of each level's options: with the fewest changes, then tunings, then the best scores."""
    Cost = tuple[int, int, float]
    # The cheapest way to each option of the latest level.
    ways: list[tuple[Cost, list[Config]]] = [((0, 0, 0.0), [])]
    for own in options:
        onward = []
        for config, score in own.items():
            candidates = []
            for (changes, tunings, loss), path in ways:
                is_change = bool(path) and path[-1] != config
                cost = (changes + is_change, tunings + len(active(config)), loss - score)
                candidates.append((cost, [*path, config]))
            onward.append(min(candidates, key=lambda way: way[0]))
        ways = onward
    return min(ways, key=lambda way: way[0])[1]
