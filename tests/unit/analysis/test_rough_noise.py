"""Verdicts where one boot is slow, a neighbour is noisy, or the tool's figures are tied."""

import json
import math
import random
import statistics
from dataclasses import replace

import pytest

from tests.helpers import FIXTURES, builtin_plugins
from tests.simulation import commands, rough
from tests.simulation.commands import series
from tests.unit.analysis.test_statistics import run_of
from vbench.analysis.statistics.outliers import outliers
from vbench.analysis.statistics.resolution import last_digit
from vbench.analysis.summary import summarise
from vbench.api import Measurement, Metric, RunInfo, VariantInfo, WindowRecord, Workload, combine
from vbench.engine.window.collecting import sample_row
from vbench.results.directory import RunDirectory
from vbench_plugins.workloads.realtime import Cyclictest

LATENCY = {"metric": "latency_mean", "unit": "us", "better": "lower"}
LONGEST = {"metric": "latency_max", "unit": "s", "better": "lower"}


@pytest.mark.parametrize("runs", [100, pytest.param(rough.RUNS, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", rough.CASES)
def test_the_figures_in_the_manual(name, runs):
    case = rough.CASES[name]
    outcomes = case.outcomes(runs)
    # The short run allows two standard errors for its own noise, and the long one nothing.
    target = case.least or case.most
    slack = 2 * math.sqrt(target * (1 - target) / len(outcomes)) if runs < rough.RUNS else 0
    assert case.least - slack <= statistics.fmean(outcomes) <= case.most + slack


def test_one_outlier_hides_no_effect_and_is_printed():
    a, b = [100, 101, 99, 102, 98], [90, 91, 180, 89, 90]
    done = commands.report(series("a", a, **LATENCY) + series("b", b, **LATENCY))
    (found,) = done.found["comparisons"]
    assert (found["verdict"], found["n"]) == ("better", 4)
    assert found["change"] == pytest.approx(-0.102, abs=0.001)
    assert found["outliers"] == [{"iteration": 3, "value": 180, "baseline_value": 99}]
    assert "It leaves out iteration 3 (180 us against 99 us)" in done.said


@pytest.mark.parametrize(
    ("far", "count", "left_out"),
    [
        ([1], 4, 0),
        ([1], 5, 1),
        ([1, 1], 10, 0),
        ([1, -1], 10, 2),
        ([1, 1], 20, 2),
        ([1] * 3, 20, 0),
        ([0.1], 20, 0),
    ],
)
def test_only_rare_and_gross_values_are_outliers(far, count, left_out):
    rng = random.Random(1)
    assert (
        len(outliers([*far, *(rng.gauss(0, 0.005) for _ in range(count - len(far)))])) == left_out
    )


def test_noisy_neighbours_hide_no_effect():
    rows = {"a": [800, 850, 750], "b": [66, 55, 80], "c": [50, 5000, 700], "d": [4000, 100, 800]}
    done = commands.report([s for name, own in rows.items() for s in series(name, own, **LATENCY)])
    assert [c["verdict"] for c in done.found["comparisons"]] == [
        "better",
        *["no detectable difference"] * 2,
    ]


def claim_on(samples, **claim):
    claims = [
        {"id": "c", "metric": samples[0].metric, "of": {"variant": "b"}, "gate": True, **claim}
    ]
    return summarise(run_of(samples, scenario={"claims": claims})).claims[0]


def test_a_maximum_stays_a_maximum():
    samples = series("a", [20e-6] * 10, **LONGEST) + series("b", [12e-6] * 9 + [5e-3], **LONGEST)
    summary = summarise(run_of(samples))
    assert [estimate.value for estimate in summary.estimates] == [20e-6, 5e-3]
    (found,) = summary.comparisons
    assert (found.value, found.change, found.outliers) == (5e-3, pytest.approx(249), [])
    assert found.verdict != "better" and summary.best[0].variant == "a"
    assert claim_on(samples, value={"max": "100us"}).verdict == "contradicted"
    assert claim_on(samples, value={"max": "5ms"}).verdict == "reproduced"
    assert claim_on(samples, change={"max": "0%"}).verdict != "reproduced"


@pytest.mark.parametrize(
    "claim",
    [
        {"value": {"max": 95}},
        {"change": {"max": "-5%"}},
        {"gap": {"max": -5}},
        {"rank": {"max": 1}},
    ],
)
def test_a_stall_helps_no_claim_and_a_stall_of_the_baseline_spoils_none(claim):
    a, b = [100.1, 100.6, 99.5, 100.9, 99.2, 100], [90.1, 90.4, 89.8, 90.5, 89.6, 90]

    def verdict(a, b):
        return claim_on(series("a", a, **LATENCY) + series("b", b, **LATENCY), **claim)

    assert verdict([*a[:5], 300], b).verdict == "reproduced"
    stalled = verdict(a, [*b[:5], 300])
    assert stalled.verdict == "inconclusive" and "b has 300 us" in stalled.reason


def test_a_limit_on_a_value_is_on_its_ordinary_mean():
    samples = series("b", [1.0] * 29 + [288.0], **LATENCY)
    found = claim_on(samples, value={"max": 5})
    assert (found.verdict, found.evidence[0].value) == ("inconclusive", pytest.approx(317 / 30))
    assert (
        claim_on(series("b", [10, 10.2, 300, 9.9, 10]), value={"max": 5}).verdict == "contradicted"
    )
    assert claim_on(series("b", [1] * 3), value={"min": 1}).verdict == "reproduced"


@pytest.mark.parametrize(("unit", "scale"), [("us", 1), ("s", 1e-6)])
def test_neighbouring_buckets_are_no_difference(unit, scale):
    tail = {"metric": "latency_p99", "unit": unit, "better": "lower"}
    samples = series("a", [20 * scale] * 3, **tail) + series("b", [21 * scale] * 3, **tail)
    done = commands.report(samples)
    (found,) = done.found["comparisons"]
    assert not found["significant"] and found["needed_iterations"] is None
    assert [found["low"], found["high"]] == pytest.approx([0, 0.1], abs=0.003)
    assert "More iterations can't settle ties" in done.said


@pytest.mark.parametrize(
    ("values", "step"),
    [
        ([1000, 900], 1),
        ([2e-5], 1e-6),
        ([0.2], 0.01),
        ([1.5, 1.25], 0.01),
        ([0], 0),
        ([math.pi], 0),
    ],
)
def test_the_last_digit(values, step):
    assert last_digit(values) == pytest.approx(step)


def test_parsers_give_their_resolution():
    fio = (
        builtin_plugins()
        .get(Workload, "fio")
        .parse((FIXTURES / "fio-3.39-read.json").read_text(), None)
    )
    cyclictest = Cyclictest().parse((FIXTURES / "tools/cyclictest.txt").read_text(), None)
    of_fio, of_cyclictest = (
        next(m for m in combine([result]).measurements if m.metric.name == "latency_p99")
        for result in (fio, cyclictest)
    )
    assert (of_fio.resolution, of_cyclictest.resolution) == (of_fio.value / 64, 1e-6)


def test_what_a_metric_says_is_stored_and_used(tmp_path):
    run = RunDirectory.create(tmp_path / "run", "")
    run.write_info(RunInfo("t", "a", [VariantInfo("a"), VariantInfo("b")], "done"))
    pause, tail = Metric("pause", "s", "lower", over_iterations="max"), Metric("tail", "s", "lower")
    for variant, bucket in (("a", 100), ("b", 150)):
        for n in (1, 2, 3):
            found = [Measurement(pause, 10**n), Measurement(tail, bucket, resolution=50)]
            rows = [sample_row("w", "all", one) for one in found]
            run.append(WindowRecord(variant, n, "w", {}, True, samples=rows))
    commands.run("report", run.path, "--format", "junit")
    summary = json.loads((run.path / "summary.json").read_text())
    assert summary["estimates"][0]["value"] == 1000
    assert not summary["comparisons"][1]["significant"]


@pytest.mark.parametrize(
    ("metric", "unit", "better", "with_one", "with_zero"),
    [
        ("retransmits", "1/s", "lower", 334, 1001 / 3),
        ("errors", "", "", 334, 1001 / 3),
        ("jitter", "s", "lower", 10, 500 ** (1 / 3)),
        ("iops", "1/s", "higher", 10, 500 ** (1 / 3)),
    ],
)
def test_a_zero_does_not_switch_the_kind_of_mean(metric, unit, better, with_one, with_zero):
    for first, level in ((1, with_one), (0, with_zero)):
        (found,) = summarise(run_of(series("a", [first, 1, 1000], metric, unit, better))).estimates
        assert found.value == pytest.approx(level)


@pytest.mark.parametrize("unit", ["s/op", "fraction", "1/s"])
def test_no_interval_reaches_an_impossible_value(unit):
    rng = random.Random(1)
    for _ in range(100):
        samples = [
            sample
            for name in "abc"
            for sample in series(
                name,
                [rng.choice((0, 0, 1, rng.random())) for _ in range(rng.randint(2, 7))],
                "m",
                unit,
                "lower",
            )
        ]
        summary = summarise(run_of(samples))
        assert all(
            -1 <= c.low <= c.change <= c.high for c in summary.comparisons if c.low is not None
        )
        assert all(0 <= e.low <= e.value <= e.high for e in summary.estimates)
        assert unit != "fraction" or all(e.high <= 1 for e in summary.estimates)


def test_a_metric_that_vanishes_from_valid_windows_gets_no_verdict():
    """As a percentile did in runs of earlier releases, just where it was worst."""
    samples = [s for name in "ab" for s in series(name, [100.1, 99.7, 100.4, 99.9, 100.2])]
    tails = series("a", [20.1, 20.2, 19.9, 20, 20.3], **LATENCY) + series(
        "b", [12.1, 12.2, 11.9], **LATENCY
    )
    windows = [WindowRecord("a", 1, "w", {}, True, samples=[{"workload": "w"}])]
    summary = summarise(replace(run_of(samples + tails), windows=windows))
    assert summary.comparisons[1].verdict == "withheld"


@pytest.mark.parametrize(
    "metric", [LATENCY, LONGEST, {"metric": "loss", "unit": "%", "better": "lower"}]
)
def test_extreme_figures_give_an_answer(metric):
    rng = random.Random(1)

    def figures(name, count):
        choices = rng.sample([0, 5e-324, 1e-300, 1, 20, 21, -3, 1e99], rng.randint(1, 4))
        return series(name, rng.choices(choices, k=count), **metric)

    for _ in range(40):
        a, b = figures("a", rng.randint(1, 9)), figures("a", rng.randint(1, 9))
        answers = [
            commands.report(a + figures("b", 6)),
            commands.compare(a, b),
            commands.history([[one] for one in a], "--fail-over", "3%"),
        ]
        assert not any(
            word in json.dumps(one.found) for one in answers for word in ("NaN", "Infinity")
        )
