"""`vbench tune` through its scheduler: limits at every point, failures, and what is exported."""

import itertools
import random

import pytest

from tests.helpers import MINIMAL, load, vbench, windows
from tests.simulated_runs import planner_for, simulate
from tests.simulation import commands
from vbench.api import VbenchError
from vbench.studies.tune.space import Space
from vbench.studies.tune.study import TuneStudy

SCENARIO = (
    MINIMAL
    + """
[report]
recommend = true
[sweep.bs]
key = "workloads.io.bs"
values = ["4k", "8k"]
[search]
trials = 80
tunings.iothread = {}
tunings.memory = { balloon = false }
"""
)


def tune(out, figures, limit=None, **options):
    """`figures` is given whether a trial has the IOThread, its block size, and its stage so far."""
    scenario = load(SCENARIO, sets=[f"search.limits=[{limit}]"] if limit else [])
    dice = random.Random(1)

    def system(trial, window):
        is_tuned = any(disk.iothreads for disk in trial.disks())
        found = figures(is_tuned, window.point["bs"], trial.variant)
        if isinstance(found, str):
            return found
        return {"iops": (1200 if is_tuned else 1000) * dice.gauss(1, 0.01), **found}

    search = TuneStudy(Space(scenario, planner_for(scenario)), seed=1)
    return simulate(search, system, out, study="tune", **options)


P99 = '{ metric = "latency_p99", value = { max = "5ms" } }'


@pytest.mark.parametrize(
    ("limit", "metric", "plain", "tuned", "is_kept"),
    [
        (P99, "latency_p99", 1e-3, {"4k": 0.5e-3, "8k": 20e-3}, False),
        (P99, "latency_p99", 1e-3, {"4k": 0.5e-3, "8k": 4e-3}, True),
        (
            '{ metric = "latency_p99", change = { max = "10%" } }',
            "latency_p99",
            1e-3,
            {"4k": 0.5e-3, "8k": 1.5e-3},
            False,
        ),
        ('{ metric = "steal", value = { max = 0 } }', "steal", 0.0, {"4k": 0.0, "8k": 0.0}, True),
        ('{ metric = "steal", value = { max = 0 } }', "steal", 0.0, {"4k": 0.0, "8k": 0.01}, False),
        (
            '{ metric = "steal", change = { max = "10%" } }',
            "steal",
            0.0,
            {"4k": 0.0, "8k": 0.0},
            True,
        ),
        (
            '{ metric = "steal", change = { max = "10%" } }',
            "steal",
            0.0,
            {"4k": 0.0, "8k": 0.01},
            False,
        ),
        (
            '{ metric = "cpu_busy", value = { max = 2 } }',
            "cpu_busy",
            {"hv": 1.0},
            {"4k": {"hv": 1.5}, "8k": {"hv": 1.5}},
            True,
        ),
        (
            '{ metric = "cpu_busy", value = { max = 2 } }',
            "cpu_busy",
            {"hv": 1.0},
            {"4k": {"hv": 1.0}, "8k": {"hv": 2.5}},
            False,
        ),
    ],
)
def test_a_limit_holds_at_every_point_in_its_own_unit(
    tmp_path, limit, metric, plain, tuned, is_kept
):
    found = tune(
        tmp_path / "out", lambda is_tuned, bs, _: {metric: tuned[bs] if is_tuned else plain}, limit
    )
    assert found.info.search["confirmed"] == is_kept
    assert found.info.search["dropped"].get("iothread") == (
        None if is_kept else "it breaks a limit"
    )


def test_one_stall_breaks_a_limit_and_the_rejected_leader_is_no_winner(tmp_path):
    confirming = itertools.count()

    def figures(is_tuned, bs, variant):
        return {"latency_p99": 0.288 if variant == "winner" and next(confirming) == 4 else 0.001}

    found = tune(tmp_path / "out", figures, P99)
    assert (
        found.info.search["verdict"]
        == "Nothing is confirmed: iothread led the search, and broke a limit afresh."
    )
    assert found.summary.answers[-1].lines[0].startswith("io: keep default.")
    refusal = vbench("export", found.path, "winner", status=2).stderr
    assert "the search has no winner" in refusal and not (found.path / "export").exists()
    done = commands.run("export", found.path, "leader")
    assert "Caution: leader led the search, and was not confirmed" in done.said
    files = [path for path in (found.path / "export").rglob("*") if path.is_file()]
    assert files and not any("winner" in path.read_text() for path in files)


def test_a_confirming_window_that_fails_is_measured_again(tmp_path):
    confirming = itertools.count()
    found = tune(
        tmp_path / "out",
        lambda _, bs, name: "it crashed" if name == "winner" and next(confirming) == 4 else {},
    )
    assert found.info.search["confirmed"] and found.is_whole
    assert sum(not window.valid for window in found.record.windows) == 1
    assert "Caution" not in commands.run("export", found.path, "winner").said


def test_a_round_without_a_figure_is_run_again(tmp_path):
    count = itertools.count()
    found = tune(tmp_path / "out", lambda *_: "the array is away" if 8 <= next(count) < 16 else {})
    assert found.info.search["confirmed"] and found.is_whole


def test_a_search_that_stopped_for_want_of_figures_can_be_resumed(tmp_path):
    count = itertools.count()
    with pytest.raises(VbenchError, match="no combination gave a valid figure: the array is away"):
        tune(tmp_path / "out", lambda *_: "the array is away" if next(count) >= 8 else {})
    assert len(windows(tmp_path / "out")) == 24
    assert tune(tmp_path / "out", lambda *_: {}).info.search["confirmed"]


def test_a_search_that_took_another_course_is_not_resumed(tmp_path):
    out = tune(tmp_path / "out", lambda *_: {}, stop_after=20).path
    record = out / "trials.jsonl"
    record.write_text(record.read_text().replace('"screening"', '"pruning"'))
    with pytest.raises(VbenchError, match="round 1 is not the one that vbench would now run"):
        tune(out, lambda *_: {})
