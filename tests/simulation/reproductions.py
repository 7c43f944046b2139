"""Pairs of runs, of which the second is judged as a reproduction of the first."""

import random
from dataclasses import replace

from tests.simulation.normal import SEED, System, outliers, unequal
from vbench.analysis.across_runs.reproduction import reproduction

RUNS = 4000
GAIN = System(effect=-0.1)
# Each is one system, run twice.
UNCHANGED = {
    "2 × 1 × 5, no effect": System(),
    "2 × 1 × 5, 3% effect": System(effect=-0.03),
    "2 × 1 × 5, 5% effect": System(effect=-0.05),
    "2 × 1 × 5, 10% effect": GAIN,
    "2 × 1 × 5, 3% effect, skewed with outliers": System(effect=-0.03, shape=outliers),
    "2 × 1 × 5, no effect, 0.5% noise": System(noise=0.005),
    "2 × 1, adaptive, 3% effect": System(iterations=None, effect=-0.03),
    "4 × 2 × 3, 5% effect": System(4, 2, 3, -0.05),
    "9 × 7 × 5, 5% effect, unequal noise": System(9, 7, 5, -0.05, spread=unequal),
}
# In each, the second run has no effect.
VANISHED = {
    "2 × 1 × 5": GAIN,
    "2 × 1 × 5, as a loss": System(effect=0.1),
    "4 × 2 × 5": System(4, 2, 5, -0.1),
    "9 × 7 × 5": System(9, 7, 5, -0.1),
}


def verdicts(first, second, runs):
    """For each pair of runs, the verdicts on the first one's findings."""
    rng = random.Random(SEED)
    for _ in range(runs):
        # Both have the same variants, so the same ones are the noisy ones.
        noises = first.noises(rng)
        original = first.measure(rng, noises)
        run = replace(second.measure(rng, noises), original=original)
        yield [one.verdict for one in reproduction(run)]


def false_contradictions(system, runs):
    """The share of the pairs that have any."""
    return sum("contradicted" in own for own in verdicts(system, system, runs)) / runs


def share(verdict, first, second, runs):
    """Among all the findings of all the originals."""
    found = [one for own in verdicts(first, second, runs) for one in own]
    return found.count(verdict) / len(found)


def caught(system, runs):
    return share("contradicted", system, replace(system, effect=0), runs)


def table():
    for name, system in UNCHANGED.items():
        runs = RUNS // (4 if system.variants > 4 else 1)
        yield f"| One system contradicts itself: {name} | {false_contradictions(system, runs):.1%} |"
    for name, system in VANISHED.items():
        runs = RUNS // (4 if system.variants > 4 else 1)
        yield f"| A vanished 10% is contradicted: {name} | {caught(system, runs):.1%} |"
    yield f"| A 10% that is still there is reproduced | {share('reproduced', GAIN, GAIN, RUNS):.1%} |"
