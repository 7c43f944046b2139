"""`vbench tune` on simulated systems."""

import contextlib
import itertools
import math
import random
import statistics

import pytest

from vbench.search.strategy import Strategy, active, design


def search(truth, values=(1,) * 10, seed=0, noise=0.025, trials=256, **more):
    """`truth` gives a combination's factor on the objective, or that and its cost, or None."""
    dice = random.Random(seed)
    strategy = Strategy(values, lambda spent: trials, **more)
    steps, answers = strategy.run(), None
    with contextlib.suppress(StopIteration):
        while True:
            found = [truth(config) for config in steps.send(answers).configs]
            answers = [
                f
                and tuple(
                    math.log(x * dice.gauss(1, noise))
                    for x in (f if isinstance(f, tuple) else (f,))
                )
                for f in found
            ]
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


def test_a_limit_rules_out_the_costly_tuning():
    def truth(config):
        return 1.2 ** on(config, 0) * 1.06 ** on(config, 1), 1.5 ** on(config, 0)

    found = search(truth, (1,) * 3, excess=lambda own, base: max(0, own[1] - base[1] - 0.1))
    assert active(found.winner) == [1] and found.dropped[0] == "it breaks a limit"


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
