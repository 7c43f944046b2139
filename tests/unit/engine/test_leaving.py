"""Variants that leave a run once they are settled, in whole runs with made-up figures."""

import math
import random
from collections import Counter

import pytest

from tests.helpers import MINIMAL, windows, write
from tests.simulated_runs import simulated_hosts
from tests.simulation import commands
from vbench import campaign

pytestmark = pytest.mark.usefixtures("own_cache")
ADAPTIVE = "[run]\niterations = { min = 5, max = 40 }\n"
# The noisy variant keeps a run going to its end.
LEVELS = {"plain": 1000, "noisy": 1000, "tenth": 100, "same": 1000}


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    monkeypatch.setattr("vbench_plugins.reports.charts.render", lambda *_: b"<svg/>")


def system(levels, metric="iops", noise=0.005, fails=lambda name, count: False):
    """A name is a variant's, or else a label's. Each has its own dice, whatever the order."""
    dice, counts = {name: random.Random(name) for name in levels}, Counter()

    def figures(trial, window):
        name = window.point.get("bs", trial.variant)
        counts[name] += 1
        if fails(name, counts[name]):
            return "the guest crashed"
        spread = 0.15 if name in ("noisy", "8k") else noise
        return {metric: levels[name] * math.exp(dice[name].gauss(0, spread))}

    return figures


def scenario(folder, levels, more="", head=ADAPTIVE):
    variants = "".join(f"[variants.{name}]\n" for name in levels if name not in more.split("."))
    return write(folder, MINIMAL + head + variants + more)


def run(folder, levels=LEVELS, more="", head=ADAPTIVE, **options):
    with simulated_hosts(system(levels, **options)):
        return campaign.run(scenario(folder, levels, more, head), out=folder / "run", seed=1)


def conclusions(summary):
    return {c.variant: c.conclusion.partition(",")[0] for c in summary.comparisons}


def test_settled_variants_leave_and_the_baseline_stays(tmp_path):
    done = run(tmp_path)
    counts = done.summary.iterations
    assert (counts["plain"], counts["noisy"], counts["tenth"]) == (40, 40, 5)
    assert 5 <= counts["same"] < 15
    assert counts == Counter(window["variant"] for window in windows(tmp_path / "run"))
    expected = {"noisy": "too noisy to tell", "tenth": "worse", "same": "the same"}
    assert conclusions(done.summary) == expected
    assert done.info.status == "done" and "partial" not in done.info.flags and done.is_whole


def test_every_report_says_how_many_iterations_each_variant_had(tmp_path):
    run(tmp_path)
    said = commands.run("report", tmp_path / "run", "--format", "html,markdown", "--redact").said
    pages = [(tmp_path / f"run/redacted/report.{kind}").read_text() for kind in ("html", "md")]
    for text in (said, *pages):
        assert "plain, noisy had 40 iterations" in text and "had 5 iterations" in text


def test_a_packed_run_has_the_same_intervals(tmp_path):
    done = run(tmp_path)
    commands.run("pack", tmp_path / "run")
    assert campaign.load(tmp_path / "run.tar.gz").summary.comparisons == done.summary.comparisons


def test_a_variant_that_left_has_a_wider_interval_than_its_pairs_alone_would_give(tmp_path):
    def width(summary):
        return next(c.high - c.low for c in summary.comparisons if c.variant == "tenth")

    left = run(tmp_path).summary
    record = tmp_path / "run/trials.jsonl"
    record.write_text(record.read_text().replace('"settled"', '"unknown"'))
    assert 1.05 < width(left) / width(campaign.load(tmp_path / "run").summary) < 1.4


def test_a_fixed_count_is_for_every_variant(tmp_path):
    done = run(tmp_path, head="[run]\niterations = 12\n")
    assert set(done.summary.iterations.values()) == {12}


def test_every_variant_gets_the_fewest_that_were_asked_for(tmp_path):
    done = run(tmp_path, head="[run]\niterations = { min = 9, max = 20 }\n")
    assert done.summary.iterations["tenth"] == 9


def test_a_tenfold_difference_need_not_be_known_to_two_percent(tmp_path):
    done = run(tmp_path, {"plain": 1000, "tenth": 100}, noise=0.05)
    assert done.summary.iterations == {"plain": 5, "tenth": 5}


def test_an_interrupted_run_goes_on_as_if_it_had_not_been(tmp_path):
    def order(folder):
        return [(window["iteration"], window["variant"]) for window in windows(folder / "run")]

    run(tmp_path)
    for stop in (20, 21, 33):
        folder, figures = tmp_path / str(stop), system(LEVELS)
        folder.mkdir()
        with simulated_hosts(figures, stop), pytest.raises(KeyboardInterrupt):
            campaign.run(scenario(folder, LEVELS), out=folder / "run", seed=1)
        with simulated_hosts(figures):
            campaign.resume(folder / "run")
        assert order(folder) == order(tmp_path)


def test_resuming_a_finished_run_does_not_fill_in_those_that_left(tmp_path):
    before = run(tmp_path).summary.iterations
    with simulated_hosts(system(LEVELS)):
        assert campaign.resume(tmp_path / "run").summary.iterations == before


def test_an_extension_measures_only_what_is_open(tmp_path):
    run(tmp_path, head="[run]\niterations = 6\n")
    with simulated_hosts(system(LEVELS)):
        counts = campaign.resume(tmp_path / "run", iterations=25).summary.iterations
    assert (counts["plain"], counts["noisy"], counts["tenth"]) == (25, 25, 6)


def test_an_extension_ends_when_all_is_settled(tmp_path):
    levels = {"plain": 1000, "same": 1000}
    run(tmp_path, levels, head="[run]\niterations = 3\n", noise=0.01)
    with simulated_hosts(system(levels, noise=0.01)):
        done = campaign.resume(tmp_path / "run", iterations=200)
    assert 5 <= done.summary.iterations["same"] < 40
    assert conclusions(done.summary) == {"same": "the same"}
    assert done.info.status == "done" and "partial" not in done.info.flags


def test_extending_a_run_with_nothing_open_gives_more_of_everything(tmp_path):
    levels = {"plain": 1000, "tenth": 100}
    run(tmp_path, levels, head="[run]\niterations = 5\n")
    with simulated_hosts(system(levels)):
        assert campaign.resume(tmp_path / "run", iterations=9).summary.iterations["tenth"] == 9


def test_rivals_for_the_first_place_stay_until_they_are_told_apart(tmp_path):
    levels = {"plain": 1000, "noisy": 1000, "half": 500, "double": 2000, "more": 2060}
    done = run(tmp_path, levels, noise=0.025)
    counts = done.summary.iterations
    assert counts["half"] == 5 and min(counts["double"], counts["more"]) > 5
    assert [(best.variant, list(best.tied)) for best in done.summary.best] == [("more", [])]


def test_both_ends_of_a_step_stay_until_it_is_settled(tmp_path):
    levels = {"plain": 1000, "noisy": 1000, "half": 500, "rung": 500}
    done = run(tmp_path, levels, "[variants.rung.tune.iothread]\n", noise=0.01)
    assert done.summary.iterations["rung"] == 5
    (tmp_path / "ladder").mkdir()
    text = scenario(tmp_path, levels).read_text() + 'extends = "half"\n'
    with simulated_hosts(system(levels, noise=0.01)):
        done = campaign.run(write(tmp_path, text), out=tmp_path / "ladder", seed=1)
    assert min(done.summary.iterations[name] for name in ("half", "rung")) > 5
    assert done.summary.steps[0].same_within is not None


@pytest.mark.parametrize(("bound", "count"), [("-90%", 40), ("-99%", 5)])
def test_a_variant_stays_while_a_claim_on_it_is_undecided(tmp_path, bound, count):
    claim = '[[claims]]\nid = "c"\nmetric = "iops"\nof = { variant = "tenth" }\n'
    done = run(tmp_path, more=claim + f'change = {{ min = "{bound}" }}\n')
    assert done.summary.iterations["tenth"] == count


def test_a_maximum_is_never_settled_early(tmp_path):
    assert run(tmp_path, metric="latency_max").summary.iterations["tenth"] == 40


def test_a_variant_that_keeps_failing_stays(tmp_path):
    done = run(tmp_path, fails=lambda name, count: name == "tenth" and count % 3 == 0)
    assert done.summary.iterations["tenth"] == 40


def test_windows_that_the_baseline_loses_later_cost_no_verdict(tmp_path):
    done = run(tmp_path, fails=lambda name, count: name == "plain" and count > 30)
    assert conclusions(done.summary)["tenth"] == "worse"
    assert conclusions(done.summary)["noisy"] == "withheld"


def test_the_labels_of_a_compared_axis_leave_by_themselves(tmp_path):
    sweep = '[sweep.bs]\nkey = "workloads.io.bs"\nvalues = ["4k", "8k", "16k"]\ncompare = true\n'
    with simulated_hosts(system({"4k": 1000, "8k": 1000, "16k": 100})):
        done = campaign.run(write(tmp_path, MINIMAL + ADAPTIVE + sweep), out=tmp_path / "run")
    assert done.summary.iterations == {"bs=4k": 40, "bs=8k": 40, "bs=16k": 5}
