import math
import statistics
from dataclasses import replace

import pytest
from scipy import stats

from tests.helpers import MINIMAL, plan
from tests.simulation.normal import (
    EFFECTS,
    FALSE_FINDING_RUNS,
    IDENTICAL,
    LEAVING,
    LEAVING_RUNS,
    LONG_TAILS,
    System,
)
from vbench.analysis.across_runs.between_runs import compare_runs
from vbench.analysis.summary import summarise
from vbench.analysis.table import SampleTable
from vbench.engine.schedule import RecordedWindows, Review, Schedule
from vbench.model.errors import InputError
from vbench.model.results.run import Run, RunInfo, VariantInfo, WindowRecord
from vbench.model.results.samples import Sample

WOBBLE = [1.0, 1.01, 0.99, 1.005, 0.995]


def rows(variant, level, shift=0, machine="all", n=5, **point):
    values = (level * WOBBLE[(i + shift) % 5] for i in range(n))
    return [
        Sample(variant, i, "w", "", machine, "latency", v, "s", "lower", True, point)
        for i, v in enumerate(values, 1)
    ]


def run_of(samples, parents=None, **info):
    names = dict.fromkeys(sample.variant for sample in samples)
    variants = [VariantInfo(name, parent=(parents or {}).get(name)) for name in names]
    return Run(RunInfo("t", variants[0].name, variants, **info), (), samples)


@pytest.mark.parametrize("runs", [500, pytest.param(FALSE_FINDING_RUNS, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", IDENTICAL)
def test_identical_variants_are_rarely_called_different(name, runs):
    system, most = IDENTICAL[name]
    # The short run allows two standard errors for its own noise, and the long one nothing.
    slack = 2 * math.sqrt(most / runs) if runs < FALSE_FINDING_RUNS else 0
    assert system.false_findings(runs) <= most + slack


@pytest.mark.parametrize("name", EFFECTS)
def test_a_real_effect_is_found(name):
    system, least = EFFECTS[name]
    assert system.power(3000 // system.variants // system.points + 100) >= least


def test_all_intervals_cover_the_truth_together():
    outcomes = System(4, 2, 3, effect=0.1).outcomes(1000)
    assert (
        statistics.fmean(all(c.low <= 0.1 <= c.high for c in found) for found in outcomes) >= 0.95
    )


@pytest.mark.parametrize("runs", [40, pytest.param(LEAVING_RUNS, marks=pytest.mark.full)])
@pytest.mark.parametrize("name", LEAVING)
def test_the_intervals_hold_although_variants_leave(name, runs):
    slack = 2 * math.sqrt(0.05 / runs) if runs < LEAVING_RUNS else 0
    assert LEAVING[name].coverage(runs) >= 0.95 - slack


@pytest.mark.full
def test_leaving_adds_no_error_to_that_of_long_tails():
    staying = replace(LONG_TAILS, iterations=LONG_TAILS.most)
    # Two standard errors of the difference are 0.03.
    assert LONG_TAILS.coverage(LEAVING_RUNS) >= staying.coverage(LEAVING_RUNS) - 0.03


def test_a_quiet_system_stops_early():
    outcomes = System(iterations=None, noise=0.01).outcomes(300)
    assert statistics.fmean(found[0].n for found in outcomes) <= 10


def test_a_lone_interval_is_the_paired_t_interval():
    """At 96%, which leaves 1% for extending the run."""
    a, b = rows("a", 10), rows("b", 9, 1)
    (found,) = summarise(run_of(a + b)).comparisons
    logs = [[math.log(s.value) for s in side] for side in (b, a)]
    assert [found.low, found.high] == pytest.approx(
        [math.expm1(x) for x in stats.ttest_rel(*logs).confidence_interval(0.96)]
    )
    assert (found.change, found.verdict) == (pytest.approx(-0.1), "better")
    (apart,) = compare_runs(
        SampleTable(run_of(a)), SampleTable(run_of(rows("a", 9, n=4)))
    ).comparisons
    welch = stats.ttest_ind(
        [math.log(s.value) for s in rows("a", 9, n=4)], logs[1], equal_var=False
    )
    assert [apart.low, apart.high] == pytest.approx(
        [math.expm1(x) for x in welch.confidence_interval()]
    )


def test_not_knowing_is_an_answer():
    failing = [replace(s, valid=s.iteration != 2) for s in rows("failing", 5)]
    found = summarise(
        run_of(rows("a", 10) + rows("same", 10, 1) + rows("few", 5, n=2) + failing)
    ).comparisons
    assert [(c.verdict, c.n, c.significant) for c in found] == [
        ("no detectable difference", 5, False),
        ("too few iterations", 2, False),
        ("withheld", 4, False),
    ]


def test_a_window_that_gave_nothing_counts_as_a_failure():
    run = run_of(rows("a", 10) + rows("b", 5, n=4))
    windows = [
        WindowRecord("a", 1, "w", {}, True, samples=[{"workload": "w"}]),
        WindowRecord("b", 5, "w", {}, False),
    ]
    assert summarise(replace(run, windows=windows)).comparisons[0].verdict == "withheld"


def test_a_ladder_compares_each_rung_with_the_last_that_ran():
    run = run_of(rows("a", 10) + rows("b", 8, 1) + rows("d", 4, 2), {"b": "a", "d": "c"})
    variants = [*run.info.variants, VariantInfo("c", parent="b", skipped="no hardware")]
    (step,) = summarise(replace(run, info=replace(run.info, variants=variants))).steps
    assert (step.variant, step.baseline, step.change) == ("d", "b", pytest.approx(-0.5))


GUESTS = [
    s
    for v, scale in (("a", 1), ("b", 0.5))
    for n in range(1, 6)
    for s in rows(v, n * scale, n * (v == "b"), f"g{n}")
]
SWEPT = (
    rows("a", 10, bs="s")
    + rows("b", 5, 1, bs="s")
    + rows("a", 20, bs="l")
    + rows("b", 20, 1, bs="l")
)


def test_percentiles_across_guests_and_the_best_variant():
    summary = summarise(run_of(rows("a", 3) + rows("b", 1.5, 1) + GUESTS))
    figures = summary.spreads[0].statistics
    assert (summary.spreads[0].n, figures["p50"], figures["mean"]) == (25, 3, pytest.approx(3))
    assert figures["p50"] < figures["p90"] < figures["p95"] < figures["p99"] < figures["max"]
    assert [(best.variant, best.tied) for best in summary.best] == [("b", [])]


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ({"change": {"max": "-40%"}}, "contradicted"),
        ({"change": {"max": "-40%"}, "over": "any"}, "reproduced"),
        ({"change": {"max": "-60%"}, "over": "any"}, "contradicted"),
        ({"change": {"max": "0%"}}, "inconclusive"),
        (
            {"ratio": {"min": 0.45, "max": 0.55}, "of": {"variant": "b", "at": {"bs": "s"}}},
            "reproduced",
        ),
        ({"gap": {"max": "-4500ms"}, "over": "any"}, "reproduced"),
        ({"value": {"max": "21s"}}, "reproduced"),
        ({"rank": {"max": 1}, "of": {"variant": "b", "at": {"bs": "s"}}}, "reproduced"),
        ({"rank": {"max": 1}, "of": {"variant": "a"}}, "contradicted"),
        (
            {
                "ratio": {"min": 3.9},
                "of": {"variant": "b", "at": {"bs": "l"}},
                "vs": {"at": {"bs": "s"}},
            },
            "reproduced",
        ),
        ({"value": {"max": 1}, "of": {"variant": "b", "at": {"bs": "xl"}}}, "not tested"),
    ],
)
def test_claims(claim, verdict):
    scenario = {"claims": [{"id": "c", "metric": "latency", "of": {"variant": "b"}, **claim}]}
    assert summarise(run_of(SWEPT, scenario=scenario)).claims[0].verdict == verdict


def test_a_claim_across_guests():
    claim = {
        "id": "c",
        "metric": "latency",
        "of": {"variant": "b", "machine": "max"},
        "value": {"min": 2.4, "max": 2.6},
    }
    assert (
        summarise(run_of(rows("a", 3) + rows("b", 1.5) + GUESTS, scenario={"claims": [claim]}))
        .claims[0]
        .verdict
        == "reproduced"
    )


def test_only_a_papers_claim_is_untested_in_a_flagged_run():
    own = {
        "id": "own",
        "metric": "latency",
        "of": {"variant": "b"},
        "value": {"max": 30},
        "gate": True,
    }
    claims = [own, {**own, "id": "paper", "value": {"max": 30, "paper": 20}}]
    summary = summarise(run_of(SWEPT, scenario={"claims": claims}, flags=["emulated"]))
    assert [claim.verdict for claim in summary.claims] == ["reproduced", "not tested"]
    assert [claim.id for claim in summary.failed_gates] == ["paper"]


def test_a_claim_that_could_never_be_tested_is_refused():
    claim = '[[claims]]\nid = "c"\nmetric = "iop"\nof.variant = "default"\nvalue.min = 1'
    with pytest.raises(
        InputError, match=r"s\.toml:9: claims\[0\]\.metric: there is no metric `iop`"
    ):
        plan(MINIMAL + claim)
    assert plan(MINIMAL + claim, sets=["claims.c.metric=iops"])


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ({"budget": 35.0}, "budget"),
        ({"review": lambda records: Review(len(records) == 6)}, "precision"),
    ],
)
def test_the_schedule_stops_between_iterations(options, ending):
    schedule, history = (
        Schedule(plan(MINIMAL + "[variants.a]\n[variants.b]").trials, 30, 1, **options),
        RecordedWindows(),
    )
    while step := schedule.next(history):
        history.add(
            WindowRecord(
                step.trial.variant, step.iteration, "io", {}, True, seconds=5, samples=[{}]
            )
        )
    assert (len(history.records), schedule.outcome(history)) == (6, ending)


def test_an_untested_claim_keeps_its_unit():
    claim = {"id": "c", "metric": "latency", "of": {"variant": "absent"}, "gap": {"max": "15us"}}
    (result,) = summarise(run_of(SWEPT, scenario={"claims": [claim]})).claims
    assert (result.verdict, result.max, result.unit) == ("not tested", 15e-6, "s")
