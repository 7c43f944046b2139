"""How the search spends its trials. It knows nothing of guests, so it can be simulated.

A fractional factorial design screens all the tunings at once, which finds those that help only
together. Then each parameter's values race. Then each survivor must prove that leaving it out
costs something. Last, the winner meets the baseline in trials that had no part in choosing it.
"""

import itertools
import math
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from vbench.studies.tune.fitting import fit
from vbench.studies.tune.race import FALSE_KEEP, UNKNOWN, Config, Effect, Race, Result, Round
from vbench.studies.tune.reliability import Reliability

T = TypeVar("T")

SCREENING, VALUES, PRUNING, SHARING, CONFIRMING = "screening", "values", "pruning", "sharing", ""
MOST_ROUNDS, FEWEST_ROUNDS = 16, 2
# A tuning stays in the race if the screening puts its effect this many standard errors above 0.
PROMISING = 0.8


Steps = Generator[Round, Sequence[Result], T]


class LimitJudge(Protocol):
    """Both take a combination's trials, and the baseline's of the same rounds."""

    def excess(self, own: Sequence[Result], baseline: Sequence[Result]) -> float: ...

    def keeps_limits(self, own: Sequence[Result], baseline: Sequence[Result]) -> bool: ...


@dataclass
class SearchResult:
    winner: Config
    # Why each tuning that is off is off.
    dropped: dict[int, str] = field(default_factory=dict)
    # The winner against the baseline, in the confirming trials alone.
    gain: Effect = UNKNOWN
    # What rules it out whatever it gains, as a clause.
    objection: str = ""
    shares: dict[int, float] = field(default_factory=dict)
    # The least gain that the pruning would probably have kept.
    sensitivity: float = math.inf

    @property
    def is_confirmed(self) -> bool:
        return self.gain.is_real(0.025) and not self.objection


def design(factors: int) -> list[list[bool]]:
    """Resolution IV: no tuning's effect is confused with that of another, or of a pair."""
    bits = max(min(factors, 3), (2 * factors - 1).bit_length())
    masks = sorted((m for m in range(1 << bits) if m.bit_count() % 2), key=int.bit_count)[:factors]
    return [[bool((row & mask).bit_count() % 2) for mask in masks] for row in range(1 << bits)]


def only(config: Config, kept: Collection[int]) -> Config:
    return tuple(value if index in kept else None for index, value in enumerate(config))


def active(config: Config) -> list[int]:
    return [index for index, value in enumerate(config) if value is not None]


class Strategy:
    def __init__(
        self,
        values: Sequence[int],
        allowance: Callable[[int], int],
        needs: Mapping[int, int] | None = None,
        limits: LimitJudge | None = None,
        level: str = "",
    ) -> None:
        """`values` is how many each tuning has. `allowance` says, once some trials are spent, how
        many there may be in all. `needs` gives the tuning that another can't go without.
        `level` is the load, if it is one of a policy's.
        """
        self._values = values
        self._allowance = allowance
        self._needs = needs or {}
        self._limits = limits
        self._reliability = Reliability()
        self._level = level
        self._off: Config = (None,) * len(values)
        self.spent = 0
        self.finding = SearchResult(self._off)

    @staticmethod
    def fewest_trials(factors: int) -> int:
        return len(design(factors)) + FEWEST_ROUNDS * (2 + min(factors, 2)) + 3 * 2

    def run(self) -> Steps[None]:
        losses = yield from self.choose()
        if active(self.finding.winner):
            yield from self._confirm(self.finding.winner, losses)

    def choose(self) -> Steps[dict[int, float]]:
        """Finds the winner. Returns what leaving out each of its tunings would lose."""
        config = yield from self._screen()
        config = yield from self._choose_values(config)
        config, losses = yield from self._prune(config)
        self.finding.winner = config
        return losses

    def weigh(self, rivals: Sequence[Config]) -> Steps[tuple[Race, list[Config]]]:
        """Races the winners of other loads too. Returns the race, and those within the limits."""
        race = Race(SHARING, [self._off, *rivals], self._level)
        yield from self._race(race, min(10, self._rounds(race, 0.7)))
        alive = (config for config in race.round.configs if race.mean(config) is not None)
        return race, [
            config
            for config in alive
            if not self._over_limits(race, config)
            and not self._reliability.complaint(config, self._off)
        ]

    def confirm_whole(self, winner: Config) -> Steps[None]:
        """Without the trials that would divide the gain among its tunings."""
        self.finding.winner = winner
        yield from self._confirm(winner, {})

    def winner_at(self, level: str) -> Config:
        return self.finding.winner

    def _left(self) -> int:
        return self._allowance(self.spent) - self.spent

    def _rounds(self, race: Race, share: float, fewest: int = FEWEST_ROUNDS) -> int:
        return max(fewest, min(MOST_ROUNDS, int(share * self._left() / len(race.round.configs))))

    def _race(
        self, race: Race, rounds: int, is_settled: Callable[[], bool] = lambda: False
    ) -> Steps[Race]:
        while len(race.rounds) < rounds and not (len(race.rounds) >= 4 and is_settled()):
            answers = yield race.round
            self.spent += len(answers)
            race.add(answers)
            for config, result in race.rounds[-1].items():
                self._reliability.add(config, result)
        return race

    def _whole(self, config: Config, known: Config | None = None) -> Config:
        """With what its tunings need, at the values in `known`."""
        whole = list(config)
        for index in active(config):
            if (needed := self._needs.get(index)) is not None and whole[needed] is None:
                whole[needed] = (known[needed] if known else 0) or 0
        return tuple(whole)

    def _without(self, config: Config, gone: Collection[int]) -> Config:
        """Nor with what needs those."""
        return only(
            config, [i for i in active(config) if i not in gone and self._needs.get(i) not in gone]
        )

    def _screen(self) -> Steps[Config]:
        rows = design(len(self._values))
        turns = [itertools.cycle(range(count)) for count in self._values]
        configs = [
            self._whole(tuple(next(t) if on else None for on, t in zip(row, turns, strict=True)))
            for row in rows
        ]
        race = Race(SCREENING, configs, self._level)
        yield from self._race(race, min(self._rounds(race, 0.26, 1), -(-64 // len(rows))))
        trials = race.trials()
        switches = [[True, *(value is not None for value in config)] for _, config, _ in trials]
        found = fit(switches, [score for _, _, score in trials], race.owners())
        culprits, kept = self._reliability.culprits(), {}
        for index, count in enumerate(self._values):
            sound = [value for value in range(count) if (index, value) not in culprits]
            if not any(row[index + 1] for row in switches):
                self.finding.dropped[index] = "no trial with it was valid"
            elif not sound:
                self.finding.dropped[index] = culprits[index, 0]
            # One good value among several hardly shows in their average.
            elif found.effects[index + 1] > PROMISING * found.errors[index + 1] or count > 1:
                kept[index] = sound[0]
            else:
                self.finding.dropped[index] = "it showed no promise in the screening"
        return self._whole(tuple(map(kept.get, range(len(self._values)))))

    def _over_limits(self, race: Race, config: Config) -> float:
        if self._limits is None:
            return 0.0
        return self._limits.excess(race.results(config), race.results(self._off))

    def _without_culprits(self, config: Config) -> Config:
        for (index, value), why in self._reliability.culprits().items():
            if config[index] == value:
                config = self._drop(config, [index], why)
        return config

    def _choose_values(self, config: Config) -> Steps[Config]:
        varied = [index for index in active(config) if self._values[index] > 1]
        for done, index in enumerate(varied):
            rivals = [
                (*config[:index], n, *config[index + 1 :]) for n in range(self._values[index])
            ]
            race = Race(VALUES, [self._off, *rivals], self._level)
            yield from self._race(race, self._rounds(race, 0.3 / (len(varied) - done), 1))
            culprits = self._reliability.culprits()
            sound = [rival for rival in rivals if (index, rival[index]) not in culprits]
            means = {rival: mean for rival in sound if (mean := race.mean(rival)) is not None}
            # A limit that all the values break is for the pruning to mend.
            within = [rival for rival in means if not self._over_limits(race, rival)]
            config = max(within or means, key=means.__getitem__, default=config)
        return config

    def _prune(self, config: Config) -> Steps[tuple[Config, dict[int, float]]]:
        """Returns what is left, and what leaving out each of those would lose."""
        losses: dict[int, Effect] = {}
        while active(config):
            lacking = {index: self._without(config, [index]) for index in active(config)}
            race = Race(PRUNING, [self._off, config, *lacking.values()], self._level)

            def weigh(
                race: Race = race, of: Config = config, others: Mapping[int, Config] = lacking
            ) -> dict[int, Effect]:
                return {index: race.effect(of, other) for index, other in others.items()}

            def is_clear(weigh: Callable[[], dict[int, Effect]] = weigh) -> bool:
                return all(
                    e.is_real(1e-5) or e.size + e.margin(0.005) < 0.005 for e in weigh().values()
                )

            yield from self._race(race, self._rounds(race, 0.62), is_clear)
            losses = weigh()
            if (sound := self._without_culprits(config)) != config:
                config = sound
                if self._left() > 0:
                    continue
                break
            self.finding.sensitivity = max(e.margin(FALSE_KEEP) + e.error for e in losses.values())
            idle = [index for index, effect in losses.items() if not effect.is_real()]
            # Of two that do the same, neither is missed alone, so what the rest gives is checked.
            if idle[1:] and race.effect(config, self._off).is_real(0.05):
                check = Race(PRUNING, [config, rest := self._without(config, idle)], self._level)
                yield from self._race(check, min(8, self._rounds(check, 0.25)))
                if check.effect(config, rest).is_real(0.01) and self._left() > 0:
                    weakest = min(idle, key=lambda index: losses[index].size)
                    config = self._drop(config, [weakest], "another tuning does the same")
                    continue
            pruned = self._drop(config, idle, "leaving it out lost nothing that could be shown")
            if not active(pruned) or not self._over_limits(race, config):
                return pruned, {index: losses[index].size for index in active(pruned)}
            if not idle:
                # The one that brings the limits nearest for what it loses.
                over = self._over_limits(race, config)
                relief = {
                    i: (over - self._over_limits(race, lacking[i])) / losses[i].size for i in losses
                }
                pruned = self._drop(
                    config, [max(relief, key=relief.__getitem__)], "it breaks a limit"
                )
            config = pruned
            if self._left() <= 0:
                break
        return config, {index: losses[index].size for index in active(config)}

    def _drop(self, config: Config, gone: Collection[int], why: str) -> Config:
        rest = self._without(config, gone)
        self.finding.dropped |= dict.fromkeys(set(active(config)) - set(active(rest)), why)
        return rest

    def _confirm(self, winner: Config, losses: Mapping[int, float]) -> Steps[None]:
        alone = {index: self._whole(only(winner, [index]), winner) for index in losses}
        race = Race(CONFIRMING, [self._off, winner, *alone.values()], self._level)
        if self._left() < 3 * len(race.round.configs):
            race = Race(CONFIRMING, [self._off, winner], self._level)
        yield from self._race(race, min(10, self._rounds(race, 1, 3)))
        self.finding.gain = race.effect(winner, self._off)
        self.finding.objection = self._objection(race, winner)
        # The mean of what a tuning gives first and last. Two that help only together get half each.
        parts = {}
        for index, loss in losses.items():
            first = race.effect(alone[index], self._without(alone[index], [index]))
            parts[index] = max(0.0, loss if first is UNKNOWN else (loss + first.size) / 2)
        self.finding.shares = {i: part / (sum(parts.values()) or 1) for i, part in parts.items()}

    def _objection(self, race: Race, winner: Config) -> str:
        own, baseline = race.results(winner), race.results(self._off)
        if complaint := self._reliability.complaint(winner, self._off):
            return complaint
        if self._over_limits(race, winner):
            return "broke a limit afresh"
        if self._limits and not self._limits.keeps_limits(own, baseline):
            return "was not shown to keep to the limits afresh"
        if race.is_of_peaks() and race.worst(winner) < race.worst(self._off):
            return "had a worse maximum than the baseline afresh"
        return ""
