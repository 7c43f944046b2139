"""The choice for each workload, and what keeps a fast variant from being it."""

import random

import pytest

from tests.helpers import MINIMAL, plan
from tests.simulated_runs import simulate
from tests.simulation import commands
from tests.unit.analysis.test_answers import noisy
from tests.unit.analysis.test_statistics import run_of
from vbench.analysis.summary import summarise
from vbench.model.results.run import Shortcut
from vbench.studies.iterations import IterationStudy

UNSAFE = [Shortcut("unsafe", {}, "w", kind, "") for kind in ("ram", "durability")]


def answers(latencies, shortcuts=(), noise=0.003):
    """`latencies` has each variant's at the depths 1 and 32."""
    samples = [
        sample
        for variant, levels in latencies.items()
        for depth, level in zip(("1", "32"), levels, strict=True)
        for sample in noisy(variant, level, noise, depth=depth)
    ]
    run = run_of(samples, scenario={"report": {"recommend": True}}, shortcuts=shortcuts)
    return {answer.title: " ".join(answer.lines) for answer in summarise(run).answers}


def advice(*arguments, **options):
    return answers(*arguments, **options)["each workload, as a recommendation"]


def test_the_greatest_gain_with_no_loss_is_recommended():
    said = advice({"base": (10, 10), "even": (8, 8), "slight": (9, 9), "uneven": (2, 12)})
    assert said.startswith("w: use even. Its latency is better than that of base (from -")


def test_a_rival_that_is_as_good_is_named():
    assert "not clearly ahead of" in advice({"base": (10, 10), "a": (8, 8), "b": (8, 8)})


def test_opposite_winners_are_given_by_place():
    said = advice({"base": (10, 10), "shallow": (8, 12), "deep": (12, 8)})
    assert "it depends" in said and "shallow for depth=1; deep for depth=32" in " ".join(
        said.split()
    )


def test_no_difference_is_told_from_noise():
    same = {"base": (10, 10), "other": (10, 10)}
    assert advice(same) == "w: keep base. Nothing that can be recommended is better."
    assert advice(same, noise=0.1).startswith("w: keep base for now.")


def test_a_variant_that_gives_up_durability_is_called_that_and_is_not_recommended():
    found = answers({"base": (10, 10), "safe": (9, 9), "unsafe": (1, 1)}, UNSAFE)
    said = found.pop("each workload, as a recommendation")
    assert said.startswith("w: use safe.")
    assert "unsafe leads, but is not recommended, because it gives up durability" in said
    assert any("gives up durability" in text for text in found.values())


def test_what_the_baseline_does_too_rules_nobody_out():
    cached = [Shortcut(variant, {}, "w", "ram", "") for variant in ("base", "other")]
    said = advice({"base": (10, 10), "other": (8, 8)}, cached)
    assert said.startswith("w: use other.") and "The baseline measures the host's RAM" in said


def test_one_risk_in_the_baseline_does_not_excuse_another():
    risks = {"base": ["late"], "same": ["late"], "worse": ["late", "corrupt"]}
    marks = [Shortcut(v, {}, "w", "durability", note) for v in risks for note in risks[v]]
    said = advice({"base": (10, 10), "same": (8, 8), "worse": (1, 1)}, marks)
    assert said.startswith("w: use same.") and "worse leads, but is not recommended" in said


@pytest.mark.parametrize(
    ("tail", "noise", "start", "words"),
    [
        (10, 0.01, "w: keep base.", "because it has a longer tail, with 9."),
        (10, 0.6, "w: keep base.", "because it has a longer tail"),
        (1.1, 0.001, "w: use quick.", "It has a longer tail, with 1.1 s against"),
        (0.5, 0.001, "w: use quick.", "Its latency_p99 is better, with 500 ms against"),
        (1, 0.001, "w: use quick.", "Its latency_p99 is not shown to be worse, with"),
    ],
)
def test_a_tail_that_loses_more_than_the_headline_gains_rules_a_variant_out(
    tail, noise, start, words
):
    samples = noisy("base", 1, 0.003) + noisy("quick", 0.8, 0.003)
    samples += noisy("base", 1, 0.001, metric="latency_p99") + noisy(
        "quick", tail, noise, metric="latency_p99"
    )
    run = run_of(samples, scenario={"report": {"recommend": True}})
    (said,) = summarise(run).answers[-1].lines
    assert said.startswith(start) and words in said


@pytest.mark.parametrize(
    ("level", "tail", "words"),
    [
        (1, 0.5, "For a shorter tail, use other: its latency_p99 is 500 ms against"),
        (1.3, 0.5, "None shortens latency_p99"),
        (1, 1, "None shortens latency_p99"),
    ],
)
def test_where_no_headline_wins_the_p99_is_weighed(level, tail, words):
    samples = noisy("base", 1, 0.003) + noisy("other", level, 0.003)
    for variant, own in (("base", 1), ("other", tail)):
        samples += noisy(variant, own, 0.001, metric="latency_p99")
    run = run_of(samples, scenario={"report": {"recommend": True}})
    (said,) = summarise(run).answers[-1].lines
    assert said.startswith("w: keep base.") and words in said


EXPORTED = (
    MINIMAL
    + """
[variants.plain]
[variants.good]
tune.iothread = {}
[variants.slow]
set."guests.vm.vcpus" = 2
[variants.alike]
set."guests.vm.vcpus" = 3
[variants.broken]
set."guests.vm.vcpus" = 4
[variants.risky]
set."guests.vm.disks.test.cache" = "unsafe"
"""
)


def test_an_export_says_what_speaks_against_its_variant(tmp_path):
    dice, levels = random.Random(1), {"good": 1200, "slow": 700, "risky": 3000}

    def system(trial, window):
        if trial.variant == "broken":
            return "it did not boot"
        return {"iops": levels.get(trial.variant, 1000) * dice.gauss(1, 0.01)}

    made = IterationStudy(plan(EXPORTED), 1)
    out = simulate(made, system, tmp_path / "out").path
    assert "Caution" not in commands.run("export", out, "good").said
    for variant, caution in {
        "slow": "is worse than plain in io iops, by -",
        "alike": "has not been shown to be better than plain",
        "broken": "has no valid window",
        "risky": "gives up durability",
    }.items():
        assert f"Caution: {variant} {caution}" in commands.run("export", out, variant).said
