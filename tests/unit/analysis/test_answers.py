"""From comparisons to an answer: the same or too noisy, the best, and what to run next."""

import json
import random
import re
import statistics
from dataclasses import replace
from pathlib import Path

import pytest

from tests.helpers import MINIMAL, plan, vbench
from tests.simulation.normal import System
from tests.unit.analysis.test_statistics import rows, run_of
from vbench.analysis.statistics.comparisons import error_rate
from vbench.analysis.stopping import Standing
from vbench.analysis.summary import summarise
from vbench.campaign.resumed import inputs
from vbench.campaign.resumed.extension import extended
from vbench.cli.views.advice import extension_advice
from vbench.model.errors import InputError
from vbench.model.results.run import Shortcut, WindowRecord
from vbench.model.results.samples import Sample
from vbench.results import samples_csv
from vbench_plugins.reports.cost import bars
from vbench_plugins.reports.markdown import Markdown
from vbench_plugins.reports.terminal import Terminal


def series(variant, values, metric="latency", unit="s", case="", machine="all", **point):
    return [
        Sample(variant, i, "w", case, machine, metric, value, unit, "lower", True, point)
        for i, value in enumerate(values, 1)
    ]


def noisy(variant, level, noise, n=5, **options):
    rng = random.Random(f"{variant}{options}")
    return series(variant, [level * rng.gauss(1, noise) for _ in range(n)], **options)


def test_the_same_is_told_from_too_noisy():
    (same,) = summarise(run_of(noisy("a", 1, 0.003) + noisy("b", 1, 0.003))).comparisons
    assert (same.verdict, same.needed_iterations) == ("no detectable difference", None)
    assert same.same_within == max(-same.low, same.high) < 0.02
    assert same.conclusion.startswith("the same, within ±")
    wide = run_of(noisy("a", 1, 0.03) + noisy("b", 1, 0.03))
    (unknown,) = summarise(wide).comparisons
    assert (unknown.verdict, unknown.conclusion) == (
        "no detectable difference",
        "too noisy to tell",
    )
    assert unknown.same_within is None and unknown.needed_iterations > 5
    lenient = {"run": {"iterations": {"precision": "20%"}}}
    assert (
        summarise(replace(wide, info=replace(wide.info, scenario=lenient)))
        .comparisons[0]
        .same_within
    )


def test_settled_and_unfinished_comparisons():
    found = summarise(run_of(rows("a", 10) + rows("b", 5, 1))).comparisons
    assert (found[0].verdict, found[0].needed_iterations) == ("better", None)
    (few,) = summarise(run_of(rows("a", 10, n=2) + rows("b", 5, n=2))).comparisons
    assert (few.verdict, few.needed_iterations) == ("too few iterations", None)
    (lossless,) = summarise(run_of(series("a", [0] * 5) + series("b", [0] * 5))).comparisons
    assert (lossless.same_within, lossless.needed_iterations) == (0, None)


@pytest.mark.parametrize("effect", [0, 0.01, 0.03])
def test_the_iterations_that_are_asked_for_mostly_settle_it(effect):
    system = System(effect=effect, extensions=1)
    extended_ones = [found[0] for found in system.outcomes(300) if found[0].n > 5]
    assert len(extended_ones) > 100
    assert statistics.fmean(c.needed_iterations is None for c in extended_ones) >= 0.8


def advice_for(a, b, seconds=60, **info):
    run = run_of(series("a", a) + series("b", b), request={"scenario": "s"}, **info)
    windows = [WindowRecord("a", n + 1, "w", {}, True, seconds=seconds) for n in range(len(a))]
    run = replace(run, windows=windows)
    summary = summarise(run)
    return " ".join(summary.answers[0].lines), extension_advice(run, summary, Path("out"))


def test_two_iterations_promise_nothing():
    _, offer = advice_for([100.1, 130.2], [90.3, 140.4])
    assert "--iterations 5`" in offer and "settle" not in offer


QUIET, WOBBLY = [100.1, 100.3, 99.8, 100.2, 99.9], [101.2, 98.1, 102.3, 99.4, 101.5]


def test_iterations_are_offered_unless_they_would_take_too_long():
    said, offer = advice_for(QUIET, WOBBLY)
    (number,) = re.findall(r"--iterations (\d+)` takes about .*, and should settle 1 of", offer)
    assert f"With {number} iterations in all, what is too noisy should be settled." in said
    said, offer = advice_for(QUIET, WOBBLY, seconds=3600)
    assert not offer and "The noise is mostly that of b, which varies by 2%." in said
    assert "lengthen `run.measure`" in said


def test_great_noise_is_named_with_its_remedy():
    said, offer = advice_for([461.0, 374.0, 503.0], [408.0, 500.0, 361.0], flags=["emulated"])
    assert "Both sides vary by about 2" in said and "use KVM" in said and not offer


def test_rounding_is_no_difference():
    (found,) = summarise(
        run_of(series("a", [(0.1 + 0.2) / 7] * 5) + series("b", [0.3 / 7] * 5))
    ).comparisons
    assert (found.significant, found.conclusion) == (False, "the same, within ±0.1%")


def test_a_quiet_comparison_is_not_drowned_by_a_wild_one():
    samples = noisy("a", 1, 0.001) + noisy("b", 0.98, 0.001) + noisy("wild", 1, 0.3)
    assert summarise(run_of(samples)).comparisons[0].verdict == "better"


def test_a_claim_shares_the_run_s_noise():
    claims = [
        {"id": kind, "metric": "latency", "of": {"variant": "v1"}, kind: {"max": 0}}
        for kind in ("change", "gap")
    ]
    variants = [noisy(f"v{n}", 0.9 if n else 1, 0.02, 3) for n in range(8)]

    def widths(samples):
        found = summarise(run_of(samples, scenario={"claims": claims})).claims
        return [claim.evidence[0].high - claim.evidence[0].low for claim in found]

    alone, shared = (
        widths(variants[0] + variants[1]),
        widths([sample for own in variants for sample in own]),
    )
    assert shared[0] < 0.8 * alone[0] and shared[1] < 0.8 * alone[1]


def test_the_answer_names_the_best_with_its_figures_and_cost():
    samples = []
    for variant, latency, cost in (("a", 100, 20), ("b", 60, 30), ("c", 60.1, 21), ("d", 100, 20)):
        samples += noisy(variant, latency * 1e-6, 0.002, 20)
        samples += noisy(variant, cost * 1e-6, 0.0001, 20, metric="cpu_per_io", unit="s/op")
    run = run_of(samples)
    summary = summarise(run)
    (answer,) = summary.answers
    assert answer.title == "w latency, against a"
    assert answer.lines == [
        "The best is b, with 60 µs where a has 100 µs.",
        "b is not clearly ahead of c.",
    ]
    b, c, d = answer.rows
    assert (b.variant, b.verdict, b.change, b.cost) == ("b", "better", "-40.0%", "+50.0%")
    assert (c.cost, d.cost) == ("+5.0%", "the same") and d.verdict.startswith(
        "the same, within ±0."
    )
    assert "The best is b, with 60 µs" in Terminal().closing_text(run, summary)
    assert "The best is b, with 60 µs" in Markdown().render(run, summary)["report.md"].decode()


def test_no_best_is_named_among_identical_variants():
    summary = summarise(
        run_of([s for v in "ab" for p in range(40) for s in noisy(v, 1, 0.02, p=str(p))])
    )
    assert all(best.tied for best in summary.best)
    (answer,) = summary.answers
    assert answer.lines[0] == "No variant has been shown to be better than a."
    assert [row.point for row in answer.rows] == ["the mean of 40 points"]


def at_points(levels, sizes):
    """Each variant's level, times that of each block size."""
    return [
        sample
        for variant, level in levels.items()
        for bs, size in sizes.items()
        for sample in noisy(variant, level * size * 1e-6, 0.0001, bs=bs)
    ]


def test_figures_of_different_points_never_look_like_an_interval():
    sizes = {"4k": 100, "128k": 300}
    (answer,) = summarise(run_of(at_points({"a": 1, "b": 0.5}, sizes))).answers
    assert answer.lines == [
        "The best at both points is b, with 50 µs at bs=4k and 150 µs at bs=128k"
        " where a has 100 µs and 300 µs."
    ]
    assert [(row.point, row.change) for row in answer.rows] == [
        ("bs=4k", "-50.0%"),
        ("bs=128k", "-50.0%"),
    ]


def test_the_table_stays_small():
    levels = {f"v{n}": 1 - n / 100 for n in range(30)}
    (answer,) = summarise(run_of(at_points(levels, {"a": 1, "b": 2, "c": 3}))).answers
    assert answer.lines[0].startswith("The best at all 3 points is v29, with for example ")
    assert [row.variant for row in answer.rows] == [f"v{n}" for n in range(29, 17, -1)]
    assert (answer.rows[0].verdict, answer.rows[0].change) == ("better at each", "-29.0%")
    assert "The table has the leading 12 of 29 variants. The results have all." in answer.lines


def test_a_variant_that_wins_at_one_point_and_loses_at_others_says_both():
    sizes = {str(n): 100 for n in range(13)}
    samples = at_points({"a": 1}, sizes)
    samples += at_points({"b": 1}, {bs: 50 if bs == "0" else 110 for bs in sizes})
    (answer,) = summarise(run_of(samples)).answers
    assert answer.rows[0].verdict == "better at 1, worse at 12"
    assert answer.lines[0].endswith("; elsewhere, no variant is better than a.")


def test_a_row_shows_the_figures_that_its_change_comes_from(tmp_path):
    """The host was slow in the three iterations that the two have in common."""
    samples = series("a", [1.39e-3] * 3 + [0.2e-3] * 3) + series("b", [1.31e-3] * 3)
    (tmp_path / "s.csv").write_bytes(samples_csv.render(samples, [], []))
    said = vbench("report", tmp_path / "s.csv", "--format", "markdown").stdout
    assert "1.31 ms against 1.39 ms  3   -5.8%" in said
    assert "| 1.31 ms against 1.39 ms | \\-5.8% |" in (tmp_path / "report.md").read_text()
    assert json.loads((tmp_path / "summary.json").read_text())["best"][0]["variant"] == "b"


def test_the_cost_chart_ranks_as_its_table_does():
    samples = []
    for variant, totals in (("a", [1, 1, 100]), ("b", [10, 10, 10])):
        options = {"metric": "cpu_per_io", "unit": "s/op"}
        samples += series(variant, totals, **options)
        samples += series(variant, [0, 0, totals[2] - 1], case="other", machine="hv", **options)
        samples += series(variant, [*totals[:2], 1], case="vcpu", machine="hv", **options)
    summary = summarise(run_of(samples))
    totals = [e for e in summary.estimates if e.machine == "all"]
    lengths = [sum(parts.values()) for parts in bars(totals, summary)[""].values()]
    assert lengths == pytest.approx([100 ** (1 / 3), 10])


def test_the_headline_is_the_scenario_s_to_choose():
    samples = [
        s for v in "ab" for s in noisy(v, 1, 0.001, 6) + noisy(v, 1, 0.2, 6, metric="latency_p99")
    ]
    chosen = run_of(samples, scenario={"report": {"headline": {"w": "latency_p99"}}})
    summary = summarise(chosen)
    assert summary.headlines == {"w": "latency_p99"}
    assert [c.metric for c in summary.comparisons if c.family == "headline"] == ["latency_p99"]
    assert Standing(run_of(samples), 5, 0.02).is_precise()
    assert not Standing(chosen, 5, 0.02).is_precise()
    absent = summarise(run_of(samples, scenario={"report": {"headline": {"w": "iops"}}}))
    assert "The run has no iops" in absent.answers[0].lines[-1]


@pytest.mark.parametrize(
    ("headline", "cause"),
    [("io = 'latency_99'", "Did you mean `latency_p99`"), ("oi = 'iops'", "no workload `oi`")],
)
def test_a_headline_that_does_not_exist_is_refused(headline, cause):
    with pytest.raises(InputError) as refusal:
        plan(f"{MINIMAL}[report]\nheadline.{headline}")
    assert "s.toml:8: report.headline" in refusal.value.message
    assert cause in refusal.value.message + refusal.value.hint


MATRIX = f"""{MINIMAL}
[workloads.second]
use = "fio"
[sweep.bus]
key = "guests.vm.disks.test.bus"
values = ["scsi", "virtio"]
compare = true
[sweep.engine]
key = "workloads.io.ioengine"
values = ["libaio", "io_uring"]
compare = true
[sweep.depth]
key = "workloads.io.iodepth"
values = [1, 8]
"""


def matrix(text):
    made, samples = plan(text), []
    speedups = {"virtio": 0.8, "io_uring": 0.9, "8": 4, "tuned": 0.5}
    for trial in reversed(made.trials):
        for window in trial.windows:
            level = 1
            for label in (trial.variant, *window.point.values()):
                level *= speedups.get(label, 1)
            own = noisy(trial.variant, level, 0.001, **window.point)
            samples += [replace(sample, workload=window.name) for sample in own]
    run = replace(run_of(samples), info=made.as_info())
    return run, summarise(run)


def test_compared_axes_multiply_and_are_ranked_against_the_first_combination():
    run, summary = matrix(MATRIX)
    found = {
        (c.workload, c.variant, c.baseline, c.params.get("depth")): round(c.change, 2)
        for c in summary.comparisons
    }
    changes = {
        "scsi engine=io_uring": -0.1,
        "virtio engine=libaio": -0.2,
        "virtio engine=io_uring": -0.28,
    }
    assert found == {
        **{
            ("io", f"bus={n}", "bus=scsi engine=libaio", d): x
            for n, x in changes.items()
            for d in "18"
        },
        ("second", "bus=virtio", "bus=scsi", None): -0.2,
    }
    assert summary.combinations["bus=virtio engine=libaio"].params == {
        "bus": "virtio",
        "engine": "libaio",
    }
    assert (
        summary.answers[0]
        .lines[0]
        .startswith("The best at both points is bus=virtio engine=io_uring")
    )
    assert Terminal().closing_text(run, summary).count("baseline") == 3
    assert "bus=virtio engine=io_uring" in Markdown().render(run, summary)["report.md"].decode()


def test_compared_axes_multiply_with_variants_and_leave_claims_alone():
    claim = '[[claims]]\nid = "c"\nworkload = "second"\nmetric = "iops"\nof = { variant = "tuned", at.bus = "virtio" }\nchange.max = 0\n'
    run, summary = matrix(
        f"{MATRIX}[variants.plain]\n[variants.tuned]\ntune.iothread = {{}}\n{claim}"
    )
    second = {c.variant: round(c.change, 2) for c in summary.comparisons if c.workload == "second"}
    assert second == {"plain bus=virtio": -0.2, "tuned bus=scsi": -0.5, "tuned bus=virtio": -0.6}
    (step,) = (c for c in summary.steps if c.workload == "second")
    assert (step.variant, step.baseline) == ("tuned bus=virtio", "plain bus=virtio")
    as_iops = replace(run, samples=[replace(sample, metric="iops") for sample in run.samples])
    assert summarise(as_iops).claims[0].evidence[0].value == pytest.approx(-0.5, abs=0.01)


def finished(iterations, **info):
    fields = {"status": "done", "request": {"scenario": "s"}} | info
    windows = [WindowRecord("a", i, "w", {}, True) for i in range(1, iterations + 1)]
    return run_of(rows("a", 1), **fields).info, windows


def test_each_look_takes_from_one_error_rate():
    info, windows = finished(3)
    rates = [error_rate(info)]
    for iterations in range(4, 40):
        info = extended(info, windows, iterations)
        rates.append(error_rate(info))
    assert rates[:3] == pytest.approx([0.04, 0.005, 0.0025]) and sum(rates) <= 0.05 + 1e-12
    assert not extended(*finished(2), 5).looks
    interrupted = replace(extended(*finished(3), 6), status="interrupted")
    assert extended(interrupted, finished(4)[1], 6) == interrupted


@pytest.mark.parametrize(
    ("iterations", "info", "cause"),
    [
        (5, {}, "has 5 iterations already"),
        (4, {"status": "interrupted"}, "has 5 iterations already"),
        (10_001, {}, "too many"),
        (9, {"request": {"study": "tune"}}, "a search has no iterations"),
    ],
)
def test_an_extension_that_makes_no_sense_is_refused(iterations, info, cause):
    with pytest.raises(InputError, match=cause):
        extended(*finished(5, **info), iterations)


def test_a_run_resumes_although_its_file_has_gained_a_scale_and_a_claim():
    made = plan(MINIMAL)
    earlier = replace(made.as_info(), inputs=inputs.inputs_of(made))
    more = '[scales.other]\nrun.measure = 1\n[[claims]]\nid = "c"\nmetric = "iops"\nof.variant = "default"\nvalue.min = 1'
    inputs.refuse_changed_inputs(earlier, earlier.inputs, plan(MINIMAL + more))
    with pytest.raises(InputError, match="the scenario's `workloads` has changed"):
        inputs.refuse_changed_inputs(earlier, earlier.inputs, plan(MINIMAL + 'bs = "8k"'))


def test_a_gate_can_pass_at_a_scale_with_fewer_points():
    claim = '[[claims]]\nid = "c"\nmetric = "iops"\nof.variant = "default"\nvalue.min = 1\ngate = true\n'
    text = f'{MINIMAL}[sweep.bs]\nkey = "workloads.io.bs"\nvalues = ["4k", "8k"]\n{claim}[scales.ci]\nsweep.bs.values = ["4k"]'
    assert plan(text, "ci").forecast_claims() == {"c": []}
    assert plan(text, sets=["workloads.io.bs=4k"]).forecast_claims() == {
        "c": ["no result at bs=8k"]
    }


def test_a_gain_with_a_catch_is_starred_in_the_table():
    catches = [Shortcut(variant, {}, "w", "durability", "") for variant in "bc"]
    levels = {"a": 1, "b": 0.8, "c": 0.7, "d": 0.5}
    (answer,) = summarise(run_of(at_points(levels, {"4k": 1}), shortcuts=catches)).answers
    assert [row.verdict for row in answer.rows] == ["better *", "better *", "better"]
    assert answer.lines[1:] == ["* Each of b and c gives up durability."]
