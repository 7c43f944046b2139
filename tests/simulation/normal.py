"""Noise that is normal or nearly so, in runs that may be adaptive or extended."""

import math
import random
import statistics
from dataclasses import dataclass, replace

from vbench.analysis.statistics.comparisons import Comparer
from vbench.analysis.stopping import Standing
from vbench.analysis.table import SampleTable
from vbench.model.results.run import Run, RunInfo, VariantInfo, WindowRecord
from vbench.model.results.samples import Sample

# The method's constants were chosen with other seeds than this.
SEED = 2027


def normal(rng, variant):
    return rng.gauss(0, 1)


def skewed(rng, variant):
    return rng.expovariate(1) - 1


def outliers(rng, variant):
    """Skewed, and one value in 50 is a further five deviations slow."""
    return skewed(rng, variant) + 5 * ((rng.random() < 0.02) - 0.02)


def lopsided(rng, variant):
    return (skewed if variant else normal)(rng, variant)


def alike(rng, variant):
    return 1


def unequal(rng, variant):
    """Variants' noise differs by factors of about 1.6."""
    return math.exp(rng.gauss(0, math.log(1.6)))


def one_noisy(rng, variant):
    return 5 if variant == 1 else 1


def noisy_baseline(rng, variant):
    return 5 if variant == 0 else 1


def two_noisy(rng, variant):
    return 3 if variant in (1, 2) else 1


@dataclass(frozen=True)
class System:
    variants: int = 2
    points: int = 1
    # None: from 5 to `most`, to a precision of 2%.
    iterations: int | None = 5
    # Of every variant but the baseline, or of each of them in turn.
    effect: float | tuple = 0.0
    noise: float = 0.02
    shape: object = normal
    # Each variant's noise, as a multiple.
    spread: object = alike
    # The share of the variance that all windows of a trial have in common.
    boot: float = 0.5
    # How often a run without a finding is extended to the fewest iterations that it asks for.
    extensions: int = 0
    # A ladder, with a cost and another metric. Its headline then has half of the error rate.
    is_whole: bool = False
    most: int = 30

    def noises(self, rng):
        return [self.noise * self.spread(rng, n) for n in range(self.variants)]

    def effect_of(self, variant):
        if not variant:
            return 0.0
        return self.effect[variant - 1] if isinstance(self.effect, tuple) else self.effect

    def measure(self, rng, noises):
        names = [f"v{n}" for n in range(self.variants)]
        parents = [None, *names] if self.is_whole else [None] * self.variants
        variants = [VariantInfo(name, parent=parents[n]) for n, name in enumerate(names)]
        run = Run(RunInfo("", "v0", variants, adaptive=not self.iterations), [], [])
        for iteration in range(1, (self.iterations or self.most) + 1):
            settled = []
            if not self.iterations and run.samples:
                standing = Standing(run, 5, 0.02)
                if standing.is_precise():
                    break
                settled = standing.settled
            self._add(run, iteration, self.iteration(rng, iteration, noises), settled)
        return run

    def _add(self, run, iteration, samples, settled):
        left = {one.variant for one in settled}
        run.samples.extend(sample for sample in samples if sample.variant not in left)
        if settled or run.windows:
            run.windows.append(WindowRecord("v0", iteration, "w", {}, True, settled=settled))

    def _extended(self, run, rng, noises, goal):
        done = run.samples[-1].iteration
        info = replace(run.info, looks=[*run.info.looks, done], extended_to=goal, status="running")
        run = replace(run, info=info)
        run.windows.append(WindowRecord("v0", done, "w", {}, True))
        for iteration in range(done + 1, goal + 1):
            standing = Standing(run, 5, 0.02)
            if standing.is_all_settled():
                break
            self._add(run, iteration, self.iteration(rng, iteration, noises), standing.settled)
        return replace(run, info=replace(info, status="done"))

    def run(self, rng):
        """The comparisons at the last look."""
        noises = self.noises(rng)
        run = self.measure(rng, noises)
        found = Comparer(SampleTable(run), run.info).all()
        for _ in range(self.extensions):
            needed = [c.needed_iterations for c in found if c.needed_iterations and not c.remedy]
            if any(c.significant for c in found) or not needed:
                break
            run = self._extended(run, rng, noises, min(needed))
            found = Comparer(SampleTable(run), run.info).all()
        return found

    def iteration(self, rng, iteration, noises):
        metrics = {"m": "s", "cost": "s/op", "other": "s"} if self.is_whole else {"m": "s"}
        # The host drifts, which pairing takes out.
        level = math.exp(self.noise * iteration)
        for n, noise in enumerate(noises):
            centre = level * (1 + self.effect_of(n))
            for metric, unit in metrics.items():
                of_boot = math.sqrt(self.boot) * self.shape(rng, n)
                for point in range(self.points):
                    of_window = math.sqrt(1 - self.boot) * self.shape(rng, n)
                    value = centre * math.exp(noise * (of_boot + of_window))
                    quantity = ("w", "", "all", metric)
                    yield Sample(
                        f"v{n}", iteration, *quantity, value, unit, "lower", True, {"p": str(point)}
                    )

    def outcomes(self, runs):
        rng = random.Random(SEED)
        return (self.run(rng) for _ in range(runs))

    def false_findings(self, runs):
        """The share of runs in which any comparison is significant."""
        return statistics.fmean(any(c.significant for c in found) for found in self.outcomes(runs))

    def covers(self, found):
        """Whether all the intervals of a run hold their true changes."""
        return all(c.low <= self.effect_of(int(c.variant[1:])) <= c.high for c in found)

    def coverage(self, runs):
        return statistics.fmean(map(self.covers, self.outcomes(runs)))

    def power(self, runs):
        """The share of the headline comparisons that find the effect."""
        headline = (c for found in self.outcomes(runs) for c in found if c.family == "headline")
        return statistics.fmean(c.verdict == "worse" for c in headline)


DEMO, LADDER = System(4, 2, 3), System(9, 7, 5)
# Each with the least power that it must have.
EFFECTS = {
    "9 × 7 × 5": (replace(LADDER, effect=0.1, is_whole=True), 0.9),
    "4 × 2 × 3": (replace(DEMO, effect=0.1, is_whole=True), 0.7),
    "2 × 1 × 5": (System(effect=0.1, is_whole=True), 0.9),
    "9 × 7 × 5, unequal noise": (replace(LADDER, effect=0.1, is_whole=True, spread=unequal), 0.7),
    "9 × 7 × 5, skewed with outliers": (
        replace(LADDER, effect=0.1, is_whole=True, shape=outliers),
        0.7,
    ),
}
# Each with the most false findings that it may have.
IDENTICAL = {
    "2 × 1 × 5": (System(), 0.05),
    "4 × 2 × 3": (DEMO, 0.05),
    "4 × 2 × 3, with steps, cost and another metric": (replace(DEMO, is_whole=True), 0.05),
    "9 × 7 × 5": (LADDER, 0.05),
    "2 × 7 × 3, all noise from the boot": (System(2, 7, 3, boot=1), 0.05),
    "4 × 2 × 3, skewed with outliers": (replace(DEMO, shape=outliers), 0.05),
    "2 × 1 × 5, one variant alone skewed": (System(shape=lopsided), 0.05),
    "4 × 2 × 3, unequal noise": (replace(DEMO, spread=unequal), 0.05),
    "9 × 7 × 5, unequal noise": (replace(LADDER, spread=unequal), 0.05),
    "2 × 1, adaptive": (System(iterations=None), 0.05),
    "4 × 2, adaptive, skewed with outliers": (System(4, 2, None, shape=outliers), 0.05),
    "2 × 1 × 5, extended twice": (System(extensions=2), 0.05),
    "4 × 2 × 3, extended twice": (replace(DEMO, extensions=2), 0.05),
    "2 × 1, adaptive, then extended": (System(iterations=None, extensions=1), 0.05),
    "4 × 2 × 3, one variant five times as noisy": (replace(DEMO, spread=one_noisy), 0.06),
    "4 × 2 × 3, the baseline five times as noisy": (replace(DEMO, spread=noisy_baseline), 0.06),
    "9 × 1 × 3, one variant five times as noisy": (System(9, 1, 3, spread=one_noisy), 0.06),
    "9 × 7 × 5, one variant five times as noisy": (replace(LADDER, spread=one_noisy), 0.06),
}
# Two noisy variants keep these runs going, so the others can leave.
MIXED = System(9, 1, None, (0, 0, -0.2, 0.2, 0.25, 0, 0, 0), spread=two_noisy, most=100)
LEAVING = {
    "Three variants differ by 20% or more": MIXED,
    "No variant differs": replace(MIXED, effect=0.0),
    "All differ by 1%": replace(MIXED, effect=0.01),
    "All differ by the precision": replace(MIXED, effect=0.02),
    "Nine variants, 10% from the baseline, skewed with outliers": replace(
        MIXED, effect=0.1, shape=outliers, spread=alike
    ),
    "Two variants, 20% apart with 6% noise": System(2, 1, None, 0.2, 0.06, most=100),
}
# Only the noisy variants' slowest boots are left out, so their usual boot is not their mean one.
LONG_TAILS = replace(MIXED, effect=0.1, shape=outliers)
POWER_RUNS, FALSE_FINDING_RUNS, LEAVING_RUNS = 2000, 10_000, 1000
