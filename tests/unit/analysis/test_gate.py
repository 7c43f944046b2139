"""`vbench compare --fail-over` passes only what it has judged."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from tests.helpers import vbench
from tests.simulation import commands
from tests.simulation.commands import series
from tests.unit.analysis.test_statistics import rows
from vbench.results import samples_csv


def changed(samples, **fields):
    return [replace(sample, **fields) for sample in samples]


def gate(folder, old, new, status, options=("--fail-over", "5%")):
    for name, samples in (("a", old), ("b", new)):
        (folder / name).write_bytes(samples_csv.render(samples, ["bs"], []))
    return vbench("compare", folder / "a", folder / "b", *options, status=status)


V, W = rows("v", 10), rows("w", 10)
NO_LOSS = changed(V, metric="loss", unit="fraction", value=0.0)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (V + W, V, "w: it did not run in B"),
        (V + W, V + changed(W, valid=False), "w: it has no valid sample in B"),
        (V, V + changed(W, valid=False), "w: it has no valid sample in B"),
        (V + NO_LOSS, V, "v w loss: B has no valid sample of it"),
        (rows("v", 1, bs="4k") + rows("v", 2, bs="8k"), rows("v", 1, bs="4k"), "bs=8k: B has no"),
        (V + NO_LOSS, changed(V, unit="ticks") + NO_LOSS, "its unit is `s` in A and `ticks` in B"),
        (V + NO_LOSS, changed(V, unit="MB/s") + NO_LOSS, "its unit is `s` in A and `MB/s` in B"),
        (
            V + NO_LOSS,
            changed(V, better="higher") + NO_LOSS,
            "lower is better in A, and higher in B",
        ),
        (
            V + changed(NO_LOSS, better=""),
            V + changed(NO_LOSS, better="", value=0.3),
            "loss: nothing says whether higher or lower is better",
        ),
    ],
)
def test_what_could_not_be_judged_fails_the_gate(tmp_path, old, new, cause):
    assert cause in gate(tmp_path, old, new, 1).stderr


def test_loss_from_none_is_a_regression(tmp_path):
    lossy = changed(NO_LOSS, value=0.3)
    assert "v w loss: it has moved from zero" in gate(tmp_path, V + NO_LOSS, V + lossy, 3).stderr
    gate(tmp_path, V + lossy, V + NO_LOSS, 0)
    gate(tmp_path, V + NO_LOSS, V + NO_LOSS, 0)


@pytest.mark.parametrize(
    ("milliseconds", "status", "change"), [(20_000, 3, "+100%"), (9_000, 0, "-10.0%")]
)
def test_units_are_converted(tmp_path, milliseconds, status, change):
    assert change in gate(tmp_path, V, changed(rows("v", milliseconds), unit="ms"), status).stdout


def test_one_run_s_direction_serves_for_both(tmp_path):
    gate(tmp_path, V, changed(rows("v", 20), better=""), 3)


def test_a_new_variant_passes_and_a_missing_one_is_named_without_a_gate(tmp_path):
    gate(tmp_path, V, V + W, 0)
    assert "w: it did not run in B" in gate(tmp_path, V + W, V, 0, ()).stderr


STEADY = [1000, 1010, 990, 1005, 995]


@pytest.mark.parametrize(
    ("old", "new", "status", "words"),
    [
        (
            STEADY,
            [900, 905, 895, 900, 90],
            3,
            "it is -10.0%; it has an outlier in iteration 5 (90/s)",
        ),
        ([1000, 1080, 920], [900, 970, 830], 1, "could have shown is 16.4%"),
        (STEADY, [1000, 1005, 995, 1000, 90], 1, "it has an outlier in iteration 5 (90/s)"),
        ([1000, 1005, 995, 1000, 90], STEADY, 0, "The gate passes"),
        (STEADY, [x * 0.97 for x in STEADY], 0, "The gate passes"),
        # As much as two runs of one system may differ by.
        (STEADY, [x * 0.93 for x in STEADY], 1, "could have shown is 8.1%"),
        (STEADY, [*STEADY[:4], None], 1, "the later run has more invalid windows"),
        ([*STEADY[:4], None], STEADY, 0, "The gate passes"),
        (STEADY, [800, 805, 795, 800, None], 3, "it is -20.0%"),
    ],
)
def test_the_three_outcomes_and_their_junit(tmp_path, old, new, status, words):
    done = commands.compare(
        series("v", old), series("v", new), "--format", "junit,markdown", "--out", tmp_path
    )
    assert done.status == status and words in done.said
    outcome = {0: "passed", 1: "undecided", 3: "failed"}[status]
    assert done.found["gate"]["outcome"] == outcome
    assert json.loads((tmp_path / "summary.json").read_text())["gate"] == done.found["gate"]
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert (int(suite.get("failures")), int(suite.get("errors"))) == (status == 3, status == 1)
    assert "## The gate" in (tmp_path / "report.md").read_text()


def with_tail(iops, tail):
    return series("v", iops) + series("v", tail, "latency_p99", "us", "lower")


@pytest.mark.parametrize(
    ("iops", "tail", "chosen", "status"),
    [
        (1, [2000, 2010, 1990, 2005, 1995], (), 3),
        (1, [2000, 2010, 1990, 2005, 1995], ("iops",), 0),
        (1, [700, 1600, 900, 1500, 1100], (), 0),
        (1, [700, 1600, 900, 1500, 1100], ("latency_p99",), 1),
        (0.5, STEADY, ("latency_p99",), 0),
        (0.5, STEADY, ("latency_p99", "iops"), 3),
    ],
)
def test_any_metric_can_fail_and_the_chosen_ones_must_pass(iops, tail, chosen, status):
    options = [word for name in chosen for word in ("--metric", name)]
    new = with_tail([x * iops for x in STEADY], tail)
    assert commands.compare(with_tail(STEADY, STEADY), new, *options).status == status


def test_a_metric_that_is_not_there_is_refused(tmp_path):
    assert (
        "Did you mean `latency`"
        in gate(tmp_path, V, V, 2, ["--fail-over=5%", "--metric=latenc"]).stderr
    )
    assert "Give --fail-over too" in gate(tmp_path, V, V, 2, ["--metric=latency"]).stderr
