"""`vbench tune` on simulated systems."""

import contextlib
import itertools
import math
import random
import statistics

import pytest

from vbench.studies.tune.race import Result
from vbench.studies.tune.strategy import Strategy, active, design


def search(truth, values=(1,) * 10, seed=0, noise=0.025, trials=256, **more):
    """`truth` gives a combination's factor on the objective, or None if its trial fails."""
    dice = random.Random(seed)
    strategy = Strategy(values, lambda spent: trials, **more)
    steps, answers = strategy.run(), None
    with contextlib.suppress(StopIteration):
        while True:
            found = [truth(config) for config in steps.send(answers).configs]
            answers = [Result(f and math.log(f * dice.gauss(1, noise))) for f in found]
    assert strategy.spent <= trials
    return strategy.finding


def on(config, *indices):
    return all(config[index] is not None for index in indices)


def test_it_finds_one_that_helps_alone_and_two_that_help_together():
    hits, shares = 0, []
    for seed in range(100):
        alone, *pair = random.Random(seed).sample(range(10), 3)
        found = search(lambda c, a=alone, p=pair: 1.05 ** (on(c, a) + on(c, *p)), seed=seed)
        if found.is_confirmed and active(found.winner) == sorted([alone, *pair]):
            hits += 1
            shares.append([found.shares[index] for index in (alone, *pair)])
    print(f"exactly those three in {hits} of 100")
    assert hits >= 90
    assert list(map(statistics.fmean, zip(*shares, strict=True))) == pytest.approx(
        [0.5, 0.25, 0.25], abs=0.03
    )


def test_where_nothing_helps_it_says_so():
    assert sum(search(lambda c: 1.0, seed=seed).is_confirmed for seed in range(100)) <= 2


def test_of_two_that_do_the_same_it_keeps_one():
    for seed in range(10):
        found = search(lambda c: 1.1 if on(c, 0) or on(c, 1) else 1, (1,) * 4, seed, 0.01)
        assert found.is_confirmed and active(found.winner) in ([0], [1])


def test_it_finds_a_parameter_s_best_value():
    found = search(lambda c: 1 if c[1] is None else (0.9, 1.02, 1.12, 0.95)[c[1]], (1, 4, 1))
    assert found.winner == (None, 2, None) and found.is_confirmed


def test_one_trial_at_half_speed_does_not_decide():
    hits = 0
    for seed in range(50):
        dice = random.Random(seed)
        (alone, *pair), unlucky, trials = (
            dice.sample(range(10), 3),
            dice.randrange(220),
            itertools.count(),
        )

        def truth(c, alone=alone, pair=pair, unlucky=unlucky, trials=trials):
            return 1.05 ** (on(c, alone) + on(c, *pair)) / (2 if next(trials) == unlucky else 1)

        found = search(truth, seed=seed)
        hits += found.is_confirmed and active(found.winner) == sorted([alone, *pair])
    print(f"exactly those three in {hits} of 50")
    assert hits >= 45


def test_a_tuning_that_often_stalls_is_not_confirmed():
    dice = random.Random(1)

    def truth(config):
        return 1.1 / (3 if dice.random() < 0.3 else 1) if on(config, 0) else 1

    assert sum(search(truth, (1,) * 3, seed).is_confirmed for seed in range(40)) <= 2


@pytest.mark.parametrize("tunings", [2, 10])
def test_a_tuning_that_crashes_one_trial_in_three_is_dropped(tunings):
    dice, kept = random.Random(1), []

    def truth(config):
        if on(config, 0) and dice.random() < 1 / 3:
            return None
        return 1.3 ** on(config, 0) * 1.1 ** on(config, 1)

    for seed in range(20):
        found = search(truth, (1,) * tunings, seed)
        assert not (found.is_confirmed and on(found.winner, 0))
        kept.append(found.is_confirmed and active(found.winner) == [1])
    assert sum(kept) >= 17 and "trials with it failed" in found.dropped[0]


def test_failures_that_fall_on_all_alike_blame_no_tuning():
    dice = random.Random(1)

    def truth(config):
        return None if dice.random() < 0.03 else 1.1 ** on(config, 0)

    assert sum(search(truth, (1,) * 4, seed).is_confirmed for seed in range(40)) >= 37


def test_a_needed_tuning_stays_and_one_that_always_fails_goes():
    def truth(config):
        assert on(config, 0) or not on(config, 1)
        return None if on(config, 2) else 1.1 ** on(config, 1)

    found = search(truth, (1,) * 4, needs={1: 0})
    assert active(found.winner) == [0, 1] and found.dropped[2] == "no trial with it was valid"


@pytest.mark.parametrize("factors", range(1, 33))
def test_no_effect_is_confused_with_a_pair_s(factors):
    columns = [[1 if x else -1 for x in column] for column in zip(*design(factors), strict=True)]
    assert len(columns) == factors
    for count in (1, 2, 3):
        for chosen in itertools.combinations(columns[-12:], count):
            assert sum(map(math.prod, zip(*chosen, strict=True))) == 0
