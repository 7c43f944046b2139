"""The noise of real hosts: slow boots, noisy neighbours, ties, failures and odd nights.

Each case makes one seeded trial through the real commands, and returns the share that succeeded.
"""

import math
import random
import re
import statistics
from dataclasses import dataclass
from functools import partial

from tests.simulation import commands
from tests.simulation.commands import series

# The method's constants were chosen with other seeds than this.
RUNS, SEED = 4000, 2027


def gauss(rng):
    return rng.gauss(0, 1)


def heavy(rng):
    """Student's t with three degrees of freedom."""
    return rng.gauss(0, 1) / math.sqrt(rng.gammavariate(1.5, 2 / 3))


def two_modes(rng):
    return rng.gauss(rng.choice((-7, 7)), 1)


def grid(rng, shape, changes=(), noises=(), noise=0.02, draw=gauss, level=1000):
    """Values by variant, point and iteration. Half of the variance comes from the boot."""
    variants, points, iterations = shape
    values = []
    for variant in range(variants):
        centre = level * (1 + dict(changes).get(variant, 0))
        size = dict(noises).get(variant, noise)
        boots = [draw(rng) for _ in range(iterations)]
        own = [
            [b if points == 1 else (b + draw(rng)) / math.sqrt(2) for b in boots]
            for _ in range(points)
        ]
        values.append([[centre * math.exp(size * x) for x in row] for row in own])
    return values


def samples(values, **metric):
    return [
        sample
        for variant, points in enumerate(values)
        for point, own in enumerate(points)
        for sample in series(
            f"v{variant}", own, **metric, **({"bs": f"p{point}"} if points[1:] else {})
        )
    ]


def comparisons(values, variant="v1", **metric):
    found = commands.report(samples(values, **metric)).found["comparisons"]
    return [c for c in found if variant in (None, c["variant"])]


def share(found, verdict):
    return statistics.fmean(c["verdict"] == verdict for c in found)


def covers(c, truth):
    return c["low"] <= truth <= c["high"]


def own_outlier(rng):
    values = grid(rng, (2, 1, 5), {1: -0.1})
    values[rng.randrange(2)][0][rng.randrange(5)] *= 2
    return share(comparisons(values), "worse")


def others_outlier(rng):
    values = grid(rng, (4, 2, 3), {1: -0.1})
    iteration = rng.randrange(3)
    for point in values[2][: rng.choice((1, 2))]:
        point[iteration] *= 2
    return share(comparisons(values), "worse")


def noisy_neighbours(rng):
    return share(comparisons(grid(rng, (4, 2, 3), {1: -0.15}, {2: 0.5, 3: 0.5})), "worse")


def with_slow_boots(rng, iterations, often, factor):
    values = grid(rng, (2, 1, iterations), {1: 0.1})
    values[1][0] = [x / factor if rng.random() < often else x for x in values[1][0]]
    return comparisons(values)


def slow_boots(rng):
    (c,) = with_slow_boots(rng, 5, 0.1, rng.uniform(1.3, 3))
    return c["verdict"] == "better" and covers(c, 0.1)


def frequent_stalls(rng):
    return share(with_slow_boots(rng, 20, 0.3, 3), "better")


def tied(rng, change):
    values = grid(rng, (2, 1, 5), {1: change}, noise=0.01, level=rng.uniform(18, 24))
    rounded = [[list(map(round, own)) for own in points] for points in values]
    return comparisons(rounded, metric="latency_p99", unit="us", better="lower")


def ties_cover(rng):
    truth = rng.uniform(-0.05, 0.05)
    return covers(tied(rng, truth)[0], truth)


def ties_find(rng):
    return share(tied(rng, -0.15), "better")


def rare_failures(rng):
    values = grid(rng, (2, 1, 30), {1: -0.1})
    failing = [[[None if rng.random() < 0.01 else x for x in own]] for (own,) in values]
    return share(comparisons(failing), "worse")


def false_finding(rng, shape, **options):
    return any(c["significant"] for c in comparisons(grid(rng, shape, **options), None))


def advice_comes_true(rng, change, noise, iterations=5):
    """None unless the first run names a number of iterations that is worth making."""
    values = grid(rng, (2, 1, iterations), {1: change}, noise=noise)
    (first,) = comparisons(values)
    if not first["needed_iterations"] or first["remedy"]:
        return None
    more = grid(rng, (2, 1, first["needed_iterations"] - iterations), {1: change}, noise=noise)
    (then,) = comparisons([[old + new] for (old,), (new,) in zip(values, more, strict=True)])
    return then["significant"] or then["same_within"] is not None


def a_change_that_is_real_shows(rng):
    """None unless the first run says how many iterations would show the change that it saw."""
    values = grid(rng, (2, 1, 5), {1: 0.1}, noise=0.1)
    (first,) = comparisons(values)
    if not (advised := re.search(r"(\d+) iterations should show it", first["noise"])):
        return None
    more = grid(rng, (2, 1, int(advised[1]) - 5), {1: first["change"]}, noise=0.1)
    (then,) = comparisons([[old + new] for (old,), (new,) in zip(values, more, strict=True)])
    return then["significant"]


def two_runs(rng, shape=(1, 1, 5), change=0.0, noise=0.02, outlier=False, shift=0.0):
    old, new = (
        grid(rng, shape, noise=noise, level=1000 * (1 + own) * math.exp(rng.gauss(0, shift)))
        for own in (0, change)
    )
    if outlier:
        rng.choice((old, new))[0][0][rng.randrange(shape[2])] *= rng.choice((2, 0.1))
    return commands.compare(samples(old), samples(new))


def compare_exits(rng, status, **options):
    return two_runs(rng, **options).status == status


def compare_finds(rng):
    return share(two_runs(rng, (4, 2, 3), -0.1).found["comparisons"], "worse")


def independent(rng, count=40, noise=0.015):
    return [rng.gauss(0, noise) for _ in range(count)]


def wandering(rng):
    logs = [rng.gauss(0, 0.015)]
    for fresh in independent(rng, 39, 0.015 * math.sqrt(0.75)):
        logs.append(logs[-1] / 2 + fresh)
    return logs


def weekends(rng):
    first = rng.randrange(7)
    return [x - 0.06 * ((first + n) % 7 >= 5) for n, x in enumerate(independent(rng))]


def odd_nights(rng):
    return [x - rng.uniform(0.1, 0.4) * (rng.random() < 0.1) for x in independent(rng)]


def tied_nights(rng):
    level = rng.uniform(20, 21)
    return [math.log(round(level * math.exp(x)) / 1000) for x in independent(rng, noise=0.01)]


def nightly(logs, *options):
    return commands.history([series("v", [round(1000 * math.exp(x), 9)]) for x in logs], *options)


def false_step(rng, nights):
    return bool(nightly(nights(rng)).found["changes"])


def dated(rng, nights, places=(5, 36), within=2):
    place = rng.randrange(*places)
    logs = [x + math.log(0.93) * (n >= place) for n, x in enumerate(nights(rng))]
    steps = [step["place"] for step in nightly(logs).found["changes"]]
    return len(steps) == 1 and abs(steps[0] - place) <= within


def history_fails(rng):
    logs = [x + math.log(0.95) * (n >= 30) for n, x in enumerate(independent(rng, 33, 0.02))]
    return any(nightly(logs[:count], "--fail-over", "3%").status == 3 for count in (33, 32, 31))


def history_passes(rng):
    return nightly(independent(rng, 30, 0.02), "--fail-over", "3%").status == 0


@dataclass(frozen=True)
class Case:
    trial: object
    least: float = 0.0
    most: float = 1.0

    def outcomes(self, runs, seed=SEED):
        rng = random.Random(seed)
        return [found for _ in range(runs) if (found := self.trial(rng)) is not None]


def false_findings(shape, **options):
    return Case(partial(false_finding, shape=shape, **options), most=0.06)


def advice(change, noise, iterations=5):
    return Case(partial(advice_comes_true, change=change, noise=noise, iterations=iterations), 0.8)


def gate(status, least=0.0, most=1.0, **options):
    return Case(partial(compare_exits, status=status, **options), least, most)


CASES = {
    "-10% is found despite one value at twice the level": Case(own_outlier, 0.88),
    "-10% is found beside another variant's outlier, 4 × 2 × 3": Case(others_outlier, 0.85),
    "-15% is found beside two variants with 50% noise, 4 × 2 × 3": Case(noisy_neighbours, 0.72),
    "The usual change is found and covered, where a tenth of the boots are slow": Case(
        slow_boots, 0.82
    ),
    "A variant is called better, though 30% of its 20 boots take three times as long": Case(
        frequent_stalls, most=0.05
    ),
    "With ties, the interval covers the truth": Case(ties_cover, 0.95),
    "With ties, -15% is found": Case(ties_find, 0.95),
    "-10% is found in 30 iterations with 1% failures": Case(rare_failures, 0.97),
    "False findings with 20% noise": false_findings((2, 1, 5), noise=0.2),
    "False findings with heavy tails": false_findings((2, 1, 5), noise=0.05, draw=heavy),
    "False findings with two modes": false_findings((2, 1, 5), draw=two_modes),
    "False findings with one variant 25 times as noisy, 4 × 2 × 3": false_findings(
        (4, 2, 3), noises={1: 0.5}
    ),
    "The advised iterations settle equal variants": advice(0, 0.02),
    "The same from three iterations": advice(0, 0.02, 3),
    "The advised iterations settle a change of 1%": advice(0.01, 0.02),
    "The advised iterations settle a change of 5%, with 4% noise": advice(0.05, 0.04),
    "The iterations for a change that is as large as it looks show it, with 10% noise": Case(
        a_change_that_is_real_shows, 0.8
    ),
    "`compare` at 5% passes -10% with an outlier": gate(0, most=0.01, change=-0.1, outlier=True),
    "It passes -10% with 5% noise": gate(0, most=0.01, change=-0.1, noise=0.05),
    "It fails -10% with an outlier": gate(3, 0.92, change=-0.1, outlier=True),
    "It fails -10%": gate(3, 0.9, change=-0.1),
    "It passes equal runs": gate(0, 0.95),
    "It passes equal runs of 4 × 2 × 5, with 1% noise": gate(0, 0.96, shape=(4, 2, 5), noise=0.01),
    "It fails equal runs whose levels shift by 3.5%": gate(3, most=0.06, shift=0.035),
    "It finds -10% at 4 × 2 × 3": Case(compare_finds, 0.94),
    "`history` at 3% fails within three nights of -5%, with 2% between nights": Case(
        history_fails, 0.85
    ),
    "It passes a steady night": Case(history_passes, 0.95),
    "It shows a step in 40 steady nights": Case(partial(false_step, nights=independent), most=0.05),
    "The same with an autocorrelation of 0.5": Case(
        partial(false_step, nights=wandering), most=0.08
    ),
    "The same with weekends that are 6% off": Case(partial(false_step, nights=weekends), most=0.08),
    "The same where a tenth of the nights are odd": Case(
        partial(false_step, nights=odd_nights), most=0.08
    ),
    "The same with ties": Case(partial(false_step, nights=tied_nights), most=0.08),
    "It dates -7% to its very night, wherever that is": Case(
        partial(dated, nights=independent, places=(1, 40), within=0), 0.9
    ),
    "It dates -7% within two nights, among odd nights": Case(
        partial(dated, nights=odd_nights), 0.86
    ),
    "It dates -7% within two nights, with an autocorrelation of 0.5": Case(
        partial(dated, nights=wandering), 0.86
    ),
}
