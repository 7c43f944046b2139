"""Failed windows: measured again within a quarter of the run, and a finding if they keep failing."""

import itertools
import random
from collections import Counter
from xml.etree import ElementTree

import pytest

from tests.helpers import MINIMAL, plan, samples
from tests.simulated_runs import KILLED, simulate
from tests.simulation import commands
from tests.simulation.commands import series
from vbench.studies.iterations import IterationStudy

SCENARIO = (
    MINIMAL
    + """
[report]
recommend = true
[sweep.bs]
key = "workloads.io.bs"
values = ["4k", "8k"]
[variants.plain]
[variants.fast]
tune.iothread = {}
"""
)


def run(out, fails, iterations=6, text=SCENARIO):
    """`fails` is given a window's variant and block size, and how often that has run before."""
    dice, counts = random.Random(1), Counter()

    def system(trial, window):
        key = trial.variant, window.point["bs"]
        counts[key] += 1
        if fails(*key, counts[key] - 1):
            return "the guest crashed"
        return {"iops": (1200 if trial.variant == "fast" else 1000) * dice.gauss(1, 0.01)}

    made = plan(text, sets=[f"run.iterations={iterations}"])
    return simulate(IterationStudy(made, 1), system, out)


def junit(out):
    commands.run("report", out, "--format", "junit")
    suite = ElementTree.parse(out / "junit.xml").find("testsuite")
    return int(suite.get("failures")), int(suite.get("errors"))


@pytest.mark.parametrize("when", [0, 3, 5])
def test_a_failed_window_is_measured_again_in_its_own_iteration(tmp_path, when):
    found = run(tmp_path / "out", lambda *window: window == ("fast", "8k", when))
    own = [w for w in found.record.windows if (w.variant, w.params["bs"]) == ("fast", "8k")]
    assert [w.valid for w in own if w.iteration == when + 1] == [False, True]
    iterations = [window.iteration for window in found.record.windows]
    assert len(iterations) == 25 and iterations == sorted(iterations)
    assert found.is_whole and junit(found.path) == (0, 0) and not found.summary.failures
    assert [(c.verdict, c.n) for c in found.summary.comparisons] == [("better", 6)] * 2
    assert len(samples(found.path)) == 24


@pytest.mark.parametrize("iterations", [4, 20])
def test_repeats_add_about_a_quarter_at_most(tmp_path, iterations):
    turns = itertools.cycle((False, True))
    found = run(tmp_path / "out", lambda *_: next(turns), iterations)
    assert 4 * iterations < len(found.record.windows) <= 1.25 * 4 * iterations + 1
    assert not found.is_whole and junit(found.path) == (0, len(found.record.lost_windows()))


def test_a_variant_that_always_fails_leaves_repeats_for_the_others(tmp_path):
    found = run(tmp_path / "out", lambda name, bs, n: name == "fast" or (bs, n) == ("4k", 9), 12)
    assert {window.variant for window in found.record.lost_windows()} == {"fast"}
    assert Counter(window.variant for window in found.record.windows) == {"plain": 25, "fast": 6}
    assert "In io, fast failed 3 of its 3 windows at bs=" in found.summary.answers[-2].lines[0]


def test_resuming_measures_the_lost_windows_again(tmp_path):
    found = run(
        tmp_path / "out", lambda name, bs, n: (name, bs) == ("fast", "4k") and 1 <= n <= 3, 12
    )
    assert [window.iteration for window in found.record.lost_windows()] == [2]
    resumed = run(found.path, lambda *_: False, 12)
    assert len(resumed.record.windows) == len(found.record.windows) + 1
    assert resumed.is_whole and [c.n for c in resumed.summary.comparisons] == [12, 12]


def test_a_variant_that_keeps_failing_is_a_finding_though_its_repeats_succeed(tmp_path):
    gate = (
        '[[claims]]\nid = "c"\nmetric = "iops"\nof.variant = "fast"\nchange.min = 0\ngate = true\n'
    )
    found = run(
        tmp_path / "out",
        lambda name, bs, n: (name, bs, n % 3) == ("fast", "8k", 1),
        text=SCENARIO + gate,
    )
    assert found.is_whole and found.summary.claims[0].verdict == "inconclusive"
    (failure,) = found.summary.failures
    assert (failure.clause, failure.reason) == (
        "failed 3 of its 9 windows at bs=8k",
        "the guest crashed",
    )
    advice = found.summary.answers[-1].lines[0]
    assert advice.startswith("io: keep plain.")
    assert "fast leads, but is not recommended, because it failed 3 of its 9" in advice
    assert "Caution: fast failed 3 of its 9" in commands.run("export", found.path, "fast").said


@pytest.mark.parametrize(("lost", "verdict"), [(1, "worse"), (5, "worse"), (6, "withheld")])
def test_a_verdict_is_withheld_only_beyond_a_tenth(lost, verdict):
    dice = random.Random(1)
    a, b = ([level * dice.gauss(1, 0.02) for _ in range(50)] for level in (1000, 900))
    done = commands.report(series("a", a) + series("b", [None] * lost + b[lost:]))
    assert [(c["verdict"], c["n"]) for c in done.found["comparisons"]] == [(verdict, 50 - lost)]
    assert ("b failed 6 of its 50 windows" in done.said) == (verdict == "withheld")


def test_a_run_that_is_too_short_for_a_repeat_gets_it_by_resuming(tmp_path):
    text = SCENARIO.partition("[variants.fast]")[0]
    found = run(tmp_path / "out", lambda name, bs, n: bs == "4k", 1, text)
    assert len(found.record.windows) == 2 and not found.is_whole
    assert run(found.path, lambda *_: False, 1, text).is_whole


def test_a_guest_that_is_killed_for_want_of_memory_is_a_result(tmp_path):
    def system(trial, window):
        return KILLED if trial.variant == "fast" else {"iops": 1000 + random.random()}

    study = IterationStudy(plan(SCENARIO, sets=["run.iterations=5"]), 1)
    found = simulate(study, system, tmp_path / "out")
    assert len(found.record.windows) == 20 and found.is_whole and junit(found.path) == (0, 0)
    assert any(KILLED in line for answer in found.summary.answers for line in answer.lines)


def test_one_kill_in_many_iterations_rules_a_variant_out(tmp_path):
    dice, fates = random.Random(1), iter([KILLED])

    def system(trial, window):
        figures = {"iops": (1200 if trial.variant == "fast" else 1000) * dice.gauss(1, 0.01)}
        return next(fates, figures) if trial.variant == "fast" else figures

    study = IterationStudy(plan(SCENARIO, sets=["run.iterations=20"]), 1)
    (advice,) = simulate(study, system, tmp_path / "out").summary.answers[-1].lines
    assert "fast leads, but is not recommended, because it failed 1 of its 20" in advice
