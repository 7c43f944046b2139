"""A vendor's plugin, installed by pip, that brings its own kind of knob and its own counters."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import FIXTURES, samples, start_vbench, vbench, wait_until, windows, write

pytestmark = pytest.mark.guest

ORIGINAL, TUNED = bytes([0, 1, 0, 32, 0, 3]), bytes([0, 1, 2, 0, 0, 3])
SCENARIO = """
[run]
iterations = 1
warmup = 0
measure = "{measure}"
[monitors.acme-clocks]
[hosts.hv]
disks.test.size = "4MiB"
tune.acme-depth = {{ card = "{card}", depth = 512 }}
[workloads.fio]
on = "hv"
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("acme")
    source = shutil.copytree(FIXTURES / "acme-card", folder / "source")
    install = ["install", "--quiet", "--target", folder / "packages", source]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    return folder / "packages"


@pytest.fixture
def installed(built, tmp_path, monkeypatch):
    packages = shutil.copytree(built, tmp_path / "packages")
    monkeypatch.setenv("PYTHONPATH", str(packages), prepend=os.pathsep)
    return packages


@pytest.fixture
def card(tmp_path):
    (tmp_path / "card").write_bytes(ORIGINAL)
    return tmp_path / "card"


def run_arguments(card, measure, more=""):
    scenario = write(card.parent, SCENARIO.format(card=card, measure=measure) + more)
    return ["run", scenario, "--tune-host", "--out", card.parent / "out"]


def test_its_knob_is_proved_and_its_counters_are_read(installed, card, tmp_path):
    vbench(*run_arguments(card, "3s", '[guests.vm]\nmemory = "192MiB"'))
    ((setting,),) = (window["settings"] for window in windows(tmp_path / "out"))
    assert (setting["original"], setting["observed"], setting["ok"]) == ("32", "512", True)
    for machine in ("hv", "vm-0"):
        for metric, rate in (("ticks", 1000), ("seconds", 1)):
            (row,) = samples(tmp_path / "out", machine=machine, metric=metric)
            assert float(row["value"]) == pytest.approx(rate, rel=0.4)
    assert card.read_bytes() == ORIGINAL


def test_a_counter_that_cannot_be_read_costs_only_its_monitor(installed, card, tmp_path):
    vbench(*run_arguments(card, "1s"), "--set", "monitors.acme-clocks.tool=no-such-tool")
    (window,) = windows(tmp_path / "out")
    assert any("`seconds` could not be read on hv" in note for note in window["notes"])
    metrics = {sample["metric"] for sample in window["samples"]}
    assert window["valid"] and "ticks" not in metrics and {"iops", "cpu_busy"} <= metrics


def test_it_is_restored_after_kill_9_and_uninstalling(installed, card):
    with start_vbench(*run_arguments(card, "60s")) as run:
        wait_until(lambda: card.read_bytes() == TUNED and is_measuring())
        # The agent would restore the card by itself, so it is killed too.
        run.send_signal(signal.SIGSTOP)
        for children in Path(f"/proc/{run.pid}/task").glob("*/children"):
            for agent in children.read_text().split():
                os.kill(int(agent), signal.SIGKILL)
        run.kill()
    shutil.rmtree(installed)
    assert "acme" not in vbench("plugin", "list").stdout and card.read_bytes() == TUNED
    assert "Undid depth" in vbench("restore").stdout
    assert card.read_bytes() == ORIGINAL


def is_measuring():
    journals = Path(os.environ["VBENCH_STATE_DIR"]).glob("journal-*.jsonl")
    return any("the workload" in journal.read_text() for journal in journals)
