"""Which of a search's tunings keep making trials fail."""

import math
from collections import Counter
from collections.abc import Callable, Iterable

from vbench.analysis.statistics.failures import exceeds
from vbench.studies.tune.race import Config, Result

# The chance that a tuning is blamed for failures that are none of its doing.
FALSE_BLAME = 0.02
# A tuning's index, and that of its value.
Setting = tuple[int, int]


def settings_of(config: Config) -> set[Setting]:
    return {(index, value) for index, value in enumerate(config) if value is not None}


class Reliability:
    def __init__(self) -> None:
        self._trials: Counter[Config] = Counter()
        self._failed: Counter[Config] = Counter()

    def add(self, config: Config, result: Result) -> None:
        self._trials[config] += 1
        self._failed[config] += result.has_failed

    def complaint(self, config: Config, baseline: Config) -> str:
        """A clause, if it fails more often than the baseline by the rule for any run's variant."""
        failed, trials = self._failed[config], self._trials[config]
        theirs = self._failed[baseline], self._trials[baseline]
        if failed - theirs[0] > 1 and exceeds(failed, trials, *theirs):
            return f"failed in {failed} of its {trials} trials"
        return ""

    def culprits(self) -> dict[Setting, str]:
        """The likeliest is found first, so that those which ran beside it are not blamed."""
        found: dict[Setting, str] = {}
        configs = list(self._trials)
        while any(self._failed[config] for config in configs):
            blamed = {}
            for one in {one for config in configs for one in settings_of(config)}:
                own = self._counts(configs, lambda config, one=one: one in settings_of(config))
                rest = self._counts(configs, lambda config, one=one: one not in settings_of(config))
                if exceeds(*own, *rest) and (chance := _chance(*own, *rest)) < FALSE_BLAME:
                    blamed[one] = chance, own
            if not blamed:
                break
            worst = min(blamed, key=lambda one: (blamed[one][0], one))
            found[worst] = "{} of the {} trials with it failed".format(*blamed[worst][1])
            configs = [config for config in configs if worst not in settings_of(config)]
        return found

    def _counts(self, configs: Iterable[Config], counts: Callable[..., bool]) -> tuple[int, int]:
        chosen = list(filter(counts, configs))
        return sum(self._failed[c] for c in chosen), sum(self._trials[c] for c in chosen)


def _chance(failed: int, trials: int, other_failed: int, other_trials: int) -> float:
    """That so many of all the failures would fall on these trials (Fisher's exact test)."""
    failures = failed + other_failed
    ways = sum(
        math.comb(trials, n) * math.comb(other_trials, failures - n)
        for n in range(failed, failures + 1)
    )
    return ways / math.comb(trials + other_trials, failures)
