"""The verdict on a finding, from the samples of two runs."""

from dataclasses import replace

import pytest

from tests.simulation import reproductions
from tests.unit.analysis.test_answers import noisy, series
from tests.unit.analysis.test_statistics import run_of
from vbench.analysis.summary import summarise


def run_with(ratio, noise=0.003, level=1.0, n=5):
    return run_of(noisy("a", level, noise, n) + noisy("b", level * ratio, noise, n))


def judged(original, run, **options):
    return summarise(replace(run, original=original), **options).reproduction


@pytest.mark.parametrize(
    ("then", "now", "verdict", "reason"),
    [
        (0.8, run_with(0.8, level=7), "reproduced", ""),
        (0.8, run_with(0.86), "reproduced", "smaller here"),
        (0.8, run_with(0.7), "reproduced", "larger here"),
        (0.8, run_with(0.97), "contradicted", "less than half as large"),
        (0.8, run_with(1.0), "contradicted", "less than half as large"),
        (0.8, run_with(0.2), "contradicted", "more than twice as large"),
        (0.8, run_with(1.2), "contradicted", "it is worse here"),
        (0.8, run_with(0.9, noise=0.25), "inconclusive", "neither show"),
        (0.8, run_with(0.8, n=2), "inconclusive", "it takes 3 iterations"),
        (1.0, run_with(1.0, level=7), "reproduced", ""),
        (1.0, run_with(1.01, noise=0.0005), "reproduced", ""),
        (1.0, run_with(0.9), "contradicted", "it is better here"),
        (1.0, run_with(1.0, noise=0.1), "inconclusive", "can't rule out"),
    ],
)
def test_each_verdict(then, now, verdict, reason):
    (one,) = judged(run_with(then), now)
    assert one.verdict == verdict and reason in one.reason and bool(reason) == bool(one.reason)


def test_what_the_original_could_not_tell_is_no_finding():
    assert judged(run_with(1.0, noise=0.1), run_with(0.5)) == []


def test_another_baseline_in_a_report_changes_no_verdict():
    pair = run_with(0.8), run_with(0.8, level=2)
    assert judged(*pair, baseline="b") == judged(*pair)


def test_a_change_from_zero_is_judged_by_its_direction():
    def losing(losses):
        options = {"metric": "loss", "unit": "fraction"}
        return run_of(series("a", [0] * 5, **options) + series("b", losses, **options))

    original = losing([0.010, 0.011, 0.012, 0.011, 0.010])
    assert judged(original, losing([0.10, 0.11, 0.12, 0.11, 0.10]))[0].verdict == "reproduced"
    assert judged(original, losing([0] * 5))[0].verdict == "contradicted"


@pytest.mark.parametrize("name", reproductions.UNCHANGED)
def test_two_runs_of_one_system_seldom_contradict_each_other(name):
    system = reproductions.UNCHANGED[name]
    assert reproductions.false_contradictions(system, 40 if system.variants > 4 else 400) <= 0.05


@pytest.mark.parametrize("name", reproductions.VANISHED)
def test_an_effect_that_has_vanished_is_contradicted(name):
    system = reproductions.VANISHED[name]
    assert reproductions.caught(system, 40 if system.variants > 4 else 400) >= 0.85
