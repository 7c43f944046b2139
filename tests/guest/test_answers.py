"""Runs that end in an answer, with real tools."""

import json
import signal

import pytest

from tests.helpers import BRIEF, MINIMAL, info, start_vbench, vbench, wait_until, windows, write

pytestmark = pytest.mark.guest


def summary(out):
    return json.loads((out / "summary.json").read_text())


def test_a_finished_run_is_extended_to_the_iterations_that_it_asks_for(tmp_path):
    text = """
        [run]
        iterations = 2
        budget = "1h"
        warmup = 0
        measure = "completion"
        [workloads.command]
        run = "sleep 0.1"
        [sweep.length]
        key = "workloads.command.run"
        values = ["sleep 0.1", "sleep 0.5"]
        labels = ["short", "long"]
        compare = true
    """
    out = tmp_path / "out"
    done = vbench("run", write(tmp_path, text), "--tune-host", "--out", out)
    assert f"`vbench resume {out} --iterations 5` takes about" in done.stderr
    assert "give --iterations" in vbench("resume", out).stderr
    assert "has 2 iterations already" in vbench("resume", out, "--iterations", 2, status=2).stderr
    first = windows(out)

    vbench("resume", out, "--iterations", 3)
    assert info(out)["looks"] == []
    done = vbench("resume", out, "--iterations", 8)
    assert windows(out)[:4] == first
    # So large a difference is usually settled at the fifth.
    last = windows(out)[-1]["iteration"]
    assert 5 <= last <= 8
    assert [window["iteration"] for window in windows(out)] == sorted([*range(1, last + 1)] * 2)
    assert (info(out)["status"], info(out)["looks"]) == ("done", [3])
    assert set(info(out)["flags"]) <= {"busy"}
    (found,) = summary(out)["comparisons"]
    assert (found["variant"], found["baseline"]) == ("length=long", "length=short")
    assert found["n"] + len(found["outliers"]) == last
    assert (found["verdict"], found["needed_iterations"]) == ("worse", None)
    assert "Extended from 3 to 8 iterations" in done.stdout
    assert vbench("report", out).stdout == done.stdout


def test_a_settled_variant_leaves_an_adaptive_run(tmp_path):
    """Each variant's guest prints its figure. That of `noisy` is anything from 500 to 1,500."""
    text = """
        run = { iterations = { min = 5, max = 7 }, warmup = 0, measure = "completion" }
        guests.vm.memory = "256MiB"
        report.headline.command = "score"
        [workloads.command]
        run = "echo 1000"
        metrics.score = { pattern = '(\\d+)', unit = "1/s", better = "higher" }
        [variants.plain]
        [variants.tenth]
        set."workloads.command.run" = "echo 100"
        [variants.noisy]
        set."workloads.command.run" = "shuf -i 500-1500 -n 1"
    """
    out = tmp_path / "out"
    done = vbench("run", write(tmp_path, text), "--out", out)
    assert summary(out)["iterations"] == {"plain": 7, "tenth": 5, "noisy": 7}
    assert done.stderr.count("tenth leaves the run") == 1
    assert "tenth had 5 iterations" in done.stdout
    assert "plain, noisy had 7 iterations" in (out / "report.html").read_text()


FLAKY = """
import itertools
import pathlib

from vbench.api import ToolError, hookimpl
from vbench_plugins.workloads.command import AnyCommand

calls = itertools.count(1)


class Flaky(AnyCommand):
    name = "flaky"

    def parse(self, output, params):
        if next(calls) == 2 or pathlib.Path(__file__).with_name("broken").exists():
            raise ToolError("not this time")
        return super().parse(output, params)


@hookimpl
def vbench_workloads():
    return [Flaky()]
"""


def test_a_failed_window_is_measured_again_by_the_run_or_by_resume(tmp_path):
    text = (
        '[run]\niterations = 4\nwarmup = 0\nmeasure = "completion"\n[workloads.flaky]\nrun = "true"'
    )
    options = ["--plugin", write(tmp_path, FLAKY, "flaky.py"), "--tune-host"]
    done = vbench("run", write(tmp_path, text), *options, "--out", tmp_path / "a")
    found = windows(tmp_path / "a")
    assert [(w["iteration"], w["valid"]) for w in found[1:3]] == [(2, False), (2, True)]
    assert "2-attempt-2" in found[2]["raw"] and "Measured again after a failure: 1" in done.stdout

    (tmp_path / "broken").touch()
    done = vbench("resume", tmp_path / "a", "--iterations", 5, status=1)
    assert "measures the failed windows again" in done.stderr
    (tmp_path / "broken").unlink()
    vbench("resume", tmp_path / "a")
    assert summary(tmp_path / "a")["estimates"][0]["n"] == 5


def test_an_interrupted_search_counts_the_windows_that_it_keeps(tmp_path):
    text = f"""{MINIMAL}
        [search.tunings.iothread]
    """
    out = tmp_path / "out"
    with start_vbench("tune", write(tmp_path, text), *BRIEF, "--out", out) as search:
        wait_until(lambda: windows(out))
        search.send_signal(signal.SIGINT)
        _, said = search.communicate(timeout=60)
    assert f"{len(windows(out))} finished window" in said and search.returncode == 130


@pytest.mark.full
def test_two_controllers_are_ranked_by_a_chosen_headline(tmp_path):
    text = f"""{MINIMAL}
        [report]
        headline.io = "latency_p99"
        [sweep.bus]
        key = "guests.vm.disks.test.bus"
        values = ["scsi", "virtio"]
        compare = true
    """
    out = tmp_path / "out"
    done = vbench("run", write(tmp_path, text), *BRIEF, "--set", "run.iterations=3", "--out", out)
    (found,) = (c for c in summary(out)["comparisons"] if c["family"] == "headline")
    assert (found["metric"], found["variant"], found["n"]) == ("latency_p99", "bus=virtio", 3)
    assert "The answer for io read latency_p99, against bus=scsi" in done.stdout
    vbench("export", out, "default", "--at", "bus=virtio", "--format", "libvirt")


@pytest.mark.full
def test_the_demo_finds_bare_metal_better_at_each_block_size(tmp_path):
    done = vbench("run", "proxmox-qd1", "--out", tmp_path)
    verdicts = {
        c["params"]["bs"]: c["verdict"]
        for c in summary(tmp_path)["comparisons"]
        if (c["variant"], c["family"]) == ("bare-metal", "headline")
    }
    assert verdicts == {"4k": "better", "128k": "better"}
    assert "The best at both points is bare-metal" in done.stdout
