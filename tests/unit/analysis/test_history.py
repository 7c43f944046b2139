"""Steps in a series of runs, and several runs side by side."""

import csv
import json
import math
import random
import time
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree

import pytest

from tests.helpers import vbench, write
from tests.simulation import commands
from tests.simulation.commands import series
from vbench.analysis.across_runs.history import ALPHA
from vbench.analysis.across_runs.steps import course_of
from vbench.model.results.run import RunInfo, VariantInfo, WindowRecord
from vbench.results.directory import RunDirectory


def find_steps(values, alpha):
    return list(course_of(values, alpha).steps)


def nights(rng, count=40, step_at=None):
    """Logarithms, with 1.5% between runs and a step of 7%."""
    levels = (math.log(1.07) * (step_at is not None and n >= step_at) for n in range(count))
    return [rng.gauss(level, 0.015) for level in levels]


@pytest.mark.parametrize("count", [6, 12])
def test_a_steady_series_seldom_raises_an_alarm(count):
    rng = random.Random(2)
    alarms = sum(bool(find_steps(nights(rng, count), ALPHA)) for _ in range(2000))
    print("alarms", alarms)
    assert alarms <= 100


def test_one_odd_night_is_no_step_unless_it_is_the_last():
    steady = nights(random.Random(3))
    assert find_steps([*steady[:20], 0.5, *steady[20:]], ALPHA) == []
    assert [step.place for step in find_steps([*steady, 0.5], ALPHA)] == [40]
    assert [step.place for step in find_steps([0.0] * 6 + [1.0] * 6, ALPHA)] == [6]


def stored(folder, day, latency, kernel="6.12", metrics=("latency_mean",), variants=("a",)):
    """A run whose iterations agree far better than its nights do."""
    run = RunDirectory.create(folder / f"night-{day}", "")
    began = (datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day)).isoformat()
    hosts = {"hv": {"kernel": kernel, "hostname": "secret-host"}}
    listed = [VariantInfo(name) for name in variants]
    run.write_info(RunInfo("Nightly", "a", listed, "done", started=began, hosts=hosts))
    common = {"workload": "w", "case": "", "machine": "all", "unit": "s", "better": "lower"}
    run.append(
        *(
            WindowRecord(
                name,
                n,
                "w",
                {},
                True,
                samples=[
                    {**common, "metric": m, "value": latency * (1 + n / 1e4)} for m in metrics
                ],
            )
            for name in variants
            for n in range(1, 6)
        )
    )
    return run.path


def test_the_step_its_cause_the_gate_and_the_files(tmp_path):
    levels = nights(random.Random(4), 20, step_at=18)
    runs = [
        stored(tmp_path, n, math.exp(x), "6.13" if n >= 18 else "6.12")
        for n, x in enumerate(levels)
    ]
    out = tmp_path / "out"
    done = vbench("history", *sorted(runs), "--json", "--out", out, "--fail-over", "3%", status=3)
    (change,) = json.loads(done.stdout)["changes"]
    assert (change["run"], change["variant"], change["workload"]) == (str(runs[18]), "a", "w")
    assert change["low"] < 0.07 < change["high"] and change["metric"] == "latency_mean"
    assert change["environment"] == [["host hv kernel", "6.12", "6.13"]]
    assert (
        "6.13" in (out / "history.html").read_text()
        and "<svg" in (out / "history.html").read_text()
    )
    rows = list(csv.DictReader((out / "otava.csv").read_text().splitlines()))
    assert [row["run"] for row in rows] == list(map(str, runs))
    (entry,) = json.loads((out / "customSmallerIsBetter.json").read_text())
    assert entry["value"] == float(rows[-1][entry["name"]])
    assert (
        "changed: host hv kernel"
        in vbench("history", *runs, "--fail-over", "3%", "--latest", "1").stdout
    )
    assert "takes 5 runs" in vbench("history", *runs[:3], "--fail-over", "3%", status=1).stderr
    assert "given twice" in vbench("history", runs[0], runs[0], status=2).stderr


def test_samples_without_a_date_count_in_the_order_given(tmp_path):
    files = [
        write(
            tmp_path, f"variant,iteration,iops\na,1,{100 + n % 2 + 50 * (n > 4)}\n", f"{9 - n}.csv"
        )
        for n in range(9)
    ]
    (change,) = json.loads(vbench("history", *files, "--json").stdout)["changes"]
    assert (change["run"], change["verdict"]) == (str(files[5]), "better")


@pytest.mark.full
def test_a_thousand_runs_take_under_a_minute(tmp_path):
    options = {"metrics": [f"m{n}" for n in range(10)], "variants": "abcd"}
    runs = [
        stored(tmp_path, n, math.exp(x), **options)
        for n, x in enumerate(nights(random.Random(5), 1000, 600))
    ]
    began = time.monotonic()
    changes = json.loads(vbench("history", *runs, "--json", "--out", tmp_path / "out").stdout)[
        "changes"
    ]
    print("seconds", time.monotonic() - began)
    assert time.monotonic() - began < 60 and {one["run"] for one in changes} == {str(runs[600])}


def test_three_runs_are_compared_in_every_format(tmp_path):
    runs = [
        stored(tmp_path, n, level, f"6.{n}", variants="ab") for n, level in enumerate((1, 0.8, 1.2))
    ]
    out, formats = tmp_path / "out", ["--format", "html,markdown,junit,svg"]
    done = vbench("compare", *runs, "--json", "--out", out, *formats, "--fail-over", "5%", status=3)
    found = json.loads(done.stdout)
    changes = {(c["run"], c["variant"]): round(c["change"], 3) for c in found["comparisons"]}
    assert changes == {
        (str(run), v): x for run, x in zip(runs[1:], (-0.2, 0.2), strict=True) for v in "ab"
    }
    assert found["runs"][2]["differences"] == [
        {"what": "host hv kernel", "first": "6.0", "own": "6.2"}
    ]
    assert "run C: a w latency_mean" in done.stderr
    assert "The best at both points is B night-1" in (out / "report.md").read_text()
    assert (out / "junit.xml").exists() and list(out.glob("charts/*.svg"))
    assert (
        "own report would be replaced"
        in vbench("compare", *runs, "--out", runs[0], status=2).stderr
    )


def nightly(levels, *options, **metric):
    return commands.history([series("v", [level], **metric) for level in levels], *options)


USUAL = [100, 102, 98, 101, 99, 103, 97, 100, 102, 98]


@pytest.mark.parametrize(
    ("levels", "status", "words"),
    [
        ([*USUAL, 95, 95, 95], 3, "it is -5.0% in 3 of the last 3 runs"),
        ([*USUAL, 100, 80, 80], 3, "it is -20.0% in 2 of the last 3 runs"),
        ([*USUAL, 100, 100, 80], 1, "which may be one odd run"),
        ([*USUAL, 80, 100, 100, 100], 0, "Set aside as odd runs"),
        ([*USUAL, 110, 110, 110], 0, "The gate passes"),
        # The gate has failed for this step already, and it is now the level to keep.
        ([*USUAL, *[80, 81, 79] * 2], 0, "The gate passes"),
        (
            [89, 694, 240, 130, 520, 310, 95, 410, 30],
            1,
            "the smallest change that these runs could have shown is",
        ),
    ],
)
def test_the_gate_s_three_outcomes_and_their_junit(tmp_path, levels, status, words):
    files = [
        write(tmp_path, f"variant,iteration,iops\nv,1,{x}\n", f"{n}.csv")
        for n, x in enumerate(levels)
    ]
    done = commands.run("history", *files, "--fail-over", "3%", "--out", tmp_path / "out")
    assert done.status == status and words in done.said
    suite = ElementTree.parse(tmp_path / "out/junit.xml").find("testsuite")
    assert (int(suite.get("failures")), int(suite.get("errors"))) == (status == 3, status == 1)


@pytest.mark.parametrize("absent", [1, 2, 5])
def test_a_missing_variant_is_missed_every_night(absent):
    runs = [series("v", [x]) + series("w", [x]) * (n < 10 - absent) for n, x in enumerate(USUAL)]
    done = commands.history(runs, "--fail-over", "3%")
    assert done.status == 1 and "has no valid sample of it" in done.said


def test_the_gate_looks_at_the_chosen_metric():
    tails = [*USUAL, 150, 150]
    runs = [
        series("v", [100 + n % 2]) + series("v", [x], "p99", "us", "lower")
        for n, x in enumerate(tails)
    ]
    assert commands.history(runs, "--fail-over", "3%").status == 3
    assert commands.history(runs, "--fail-over", "3%", "--metric", "iops").status == 0


@pytest.mark.parametrize(
    "levels",
    [
        [*USUAL, 70, 71, *USUAL],
        [*USUAL, 70, *USUAL, 75],
        [20] * 6 + [21] * 2 + [20] * 6,
        [20] * 7 + [21] * 7,
    ],
)
def test_odd_nights_and_ties_are_no_steps(levels):
    assert nightly(levels).found["changes"] == []


def test_loss_from_none_fails_the_gate():
    loss = {"metric": "loss", "unit": "fraction", "better": "lower"}
    assert nightly([0] * 8, "--fail-over", "3%", **loss).status == 0
    assert nightly([0] * 8 + [0.1, 0.2], "--fail-over", "3%", **loss).status == 3


def test_a_last_run_that_kept_failing_does_not_pass():
    earlier, failing = (
        [series("v", [x] * 5) for x in USUAL],
        series("v", [100, None, None, 100, 100]),
    )
    done = commands.history([*earlier, failing], "--fail-over", "3%")
    assert done.status == 1 and "its windows kept failing in" in done.said
    assert commands.history([failing, *earlier], "--fail-over", "3%").status == 0


def test_a_format_of_histories_is_refused_for_one_run(tmp_path):
    said = vbench("report", stored(tmp_path, 0, 1.0, "6.12"), "--format", "otava", status=2).stderr
    assert "otava is only for histories" in said
