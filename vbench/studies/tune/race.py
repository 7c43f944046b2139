"""Combinations that are measured side by side, and the effects that this shows."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from vbench.analysis.statistics.intervals import Noise, critical
from vbench.model.results.samples import Sample
from vbench.studies.tune.fitting import fit

# For each tuning, the index of its values, or None if it is off.
Config = tuple[int | None, ...]
# The chance, for each tuning that does nothing, that it passes for helpful.
FALSE_KEEP = 0.005


@dataclass(frozen=True)
class Result:
    """One trial of a combination."""

    # The logarithm of the objective, signed so that more is better. None without a valid figure.
    score: float | None
    # What the limits are held against.
    samples: Sequence[Sample] = ()
    # Whether a window of it had to be measured again.
    was_repeated: bool = False
    # Whether the objective is a maximum, so that no trial is left out as an outlier.
    is_peak: bool = False

    @property
    def has_failed(self) -> bool:
        return self.score is None or self.was_repeated


@dataclass(frozen=True)
class Round:
    """Each combination once."""

    stage: str
    configs: Sequence[Config]
    # For a policy: the label of the load at which they run.
    level: str = ""


@dataclass(frozen=True)
class Effect:
    """A difference of scores, with its standard error."""

    size: float
    error: float
    degrees: int

    def margin(self, alpha: float) -> float:
        """For one side."""
        return critical(2 * alpha, self.degrees) * self.error if self.degrees > 0 else math.inf

    def is_real(self, alpha: float = FALSE_KEEP) -> bool:
        return self.size > self.margin(alpha)


UNKNOWN = Effect(0.0, math.inf, 0)


class Race:
    """Combinations that have been measured in the same rounds."""

    def __init__(self, stage: str, configs: Iterable[Config], level: str = "") -> None:
        self.round = Round(stage, tuple(dict.fromkeys(configs)), level)
        self.rounds: list[dict[Config, Result]] = []
        # Each round's scores without the outliers, and the noise of one.
        self._usual: list[dict[Config, float]] = []
        self._noise = Noise()

    def add(self, results: Sequence[Result]) -> None:
        """The noise is estimated from all the combinations, which is steadier than from two."""
        self.rounds.append(dict(zip(self.round.configs, results, strict=True)))
        self._usual = [{} for _ in self.rounds]
        trials = self.trials()
        if not trials:
            return
        # What is left once each round's level, and each combination's, is taken off.
        design = [
            [
                *(n == number for n in range(len(self.rounds))),
                *(c == config for c in self.round.configs),
            ]
            for number, config, _ in trials
        ]
        found = fit(design, [score for _, _, score in trials], self.owners())
        self._noise = Noise(found.variance, found.degrees)
        for number, config, score in (trials[place] for place in found.kept):
            self._usual[number][config] = score

    def trials(self) -> list[tuple[int, Config, float]]:
        """Those that have a score, each with the number of its round."""
        return [
            (number, config, result.score)
            for number, results in enumerate(self.rounds)
            for config, result in results.items()
            if result.score is not None
        ]

    def owners(self) -> list[Config]:
        """Those trials' combinations, if an outlier among them may be left out."""
        return [] if self.is_of_peaks() else [config for _, config, _ in self.trials()]

    def is_of_peaks(self) -> bool:
        return any(result.is_peak for results in self.rounds for result in results.values())

    def results(self, config: Config) -> list[Result]:
        return [results[config] for results in self.rounds if results[config].score is not None]

    def mean(self, config: Config) -> float | None:
        own = [scores[config] for scores in self._usual if config in scores]
        return statistics.fmean(own) if own else None

    def worst(self, config: Config) -> float:
        return min((score for _, c, score in self.trials() if c == config), default=-math.inf)

    def effect(self, of: Config, vs: Config) -> Effect:
        pairs = [r[of] - r[vs] for r in self._usual if of in r and vs in r]
        if not pairs:
            return UNKNOWN
        variance, degrees = self._noise.variance, int(self._noise.degrees)
        error = math.sqrt(2 * variance / len(pairs)) if degrees else math.inf
        return Effect(statistics.fmean(pairs), error, degrees)
