"""Seeded simulations of the analysis. `python -m tests.simulation` prints the table in the docs."""

import math
import random
import statistics
from dataclasses import dataclass

from vbench.analysis.comparisons import compare_all
from vbench.analysis.stopping import is_precise
from vbench.analysis.table import Table
from vbench.model.run import Run, RunInfo, VariantInfo
from vbench.model.samples import Sample


def normal(rng, variant):
    return rng.gauss(0, 1)


def skewed(rng, variant):
    return rng.expovariate(1) - 1


def outliers(rng, variant):
    """Skewed, and one window in 50 is a further five deviations slow."""
    return skewed(rng, variant) + 5 * ((rng.random() < 0.02) - 0.02)


def lopsided(rng, variant):
    return (skewed if variant else normal)(rng, variant)


def wild(rng, variant):
    """One window in 10 is ten deviations slow."""
    return skewed(rng, variant) + 10 * ((rng.random() < 0.1) - 0.1)


@dataclass(frozen=True)
class System:
    shape: object = outliers
    noise: float = 0.02
    effect: float = 0.0
    variants: int = 2
    # None: from 5 to 30, to a precision of 2%.
    iterations: int | None = 5
    # For each trial, as a share of the noise.
    drift: float = 0.25

    def run(self, rng):
        names = [f"v{n}" for n in range(self.variants)]
        info = RunInfo("", "v0", list(map(VariantInfo, names)), adaptive=not self.iterations)
        run, clock = Run(info, (), []), 0
        for iteration in range(1, (self.iterations or 30) + 1):
            for n in rng.sample(range(self.variants), self.variants):
                clock += 1
                value = math.exp(self.noise * (self.shape(rng, n) + self.drift * clock)) * (
                    1 + self.effect * bool(n)
                )
                run.samples.append(
                    Sample(names[n], iteration, "w", "", "all", "m", value, "s", "lower", True, {})
                )
            if not self.iterations and is_precise(run, iteration, 5, 0.02):
                break
        return compare_all(Table(run), info)

    def study(self, runs):
        """The shares of runs with a finding, and with every interval on the truth; and mean iterations."""
        rng = random.Random(1)
        outcomes = [self.run(rng) for _ in range(runs)]
        return (
            statistics.fmean(any(c.significant for c in found) for found in outcomes),
            statistics.fmean(
                all(c.low <= self.effect <= c.high for c in found) for found in outcomes
            ),
            statistics.fmean(found[0].n for found in outcomes),
        )


IDENTICAL = {
    "Identical, 3 iterations": System(iterations=3),
    "Identical, 5 iterations": System(),
    "Identical, 8 variants, 5 iterations": System(variants=8),
    "Identical, adaptive": System(iterations=None),
    "Identical, adaptive, 1% noise": System(iterations=None, noise=0.01),
    "Identical, adaptive, normal noise": System(normal, iterations=None),
}
OTHERS = {
    "10% effect, 5 iterations": System(effect=0.1),
    "10% effect, 8 variants, 5 iterations": System(effect=0.1, variants=8),
    "10% effect, 3 iterations": System(effect=0.1, iterations=3),
    "10% effect, 5 iterations, a tenth of windows 20% slow": System(wild, effect=0.1),
    "Equal means, one variant alone skewed, 5 iterations": System(lopsided),
    "Equal means, one variant alone skewed, adaptive": System(lopsided, iterations=None),
}

if __name__ == "__main__":
    for name, system in (IDENTICAL | OTHERS).items():
        found, covered, iterations = system.study(10_000)
        print(f"| {name} | {found:.1%} | {covered:.1%} | {iterations:.1f} |", flush=True)
