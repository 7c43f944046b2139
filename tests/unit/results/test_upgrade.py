"""What earlier releases stored is in today's form once it is loaded."""

import json
import shutil

import pytest

from tests.helpers import FIXTURES, windows, write
from tests.simulated_runs import simulated_hosts
from vbench import campaign
from vbench.api import InputError
from vbench.results.resolved import read_trials

INTERRUPTED = FIXTURES / "released/interrupted"


@pytest.mark.parametrize("release", ["a9fde2b", "3fab76e"])
def test_a_disk_s_iothread_becomes_a_count(release):
    trials, _ = read_trials(INTERRUPTED / release / "proxmox-qd1")
    counts = {trial.variant: [disk.iothreads for disk in trial.disks()] for trial in trials}
    assert (counts["untuned"], counts["iothread"]) == ([0], [1])


@pytest.mark.parametrize(
    ("flags", "study"), [({}, "run"), ({"search": True}, "tune"), ({"capacity": True}, "capacity")]
)
def test_a_request_s_flags_become_its_study(tmp_path, flags, study):
    out = shutil.copytree(INTERRUPTED / "3fab76e/realtime", tmp_path / "run")
    stored = json.loads((out / "run.json").read_text())
    write(out, json.dumps(stored | {"request": stored["request"] | flags}), "run.json")
    assert campaign.load(out).info.study == study


def test_a_window_s_migration_becomes_an_action(tmp_path):
    out = shutil.copytree(INTERRUPTED / "3fab76e/live-migration", tmp_path / "run")
    timing = {"skew": 0, "overlap": 1, "migration_start": 2.0, "migration_end": 3.0}
    write(out, json.dumps(windows(out)[0] | {"timing": timing}) + "\n", "trials.jsonl")
    names = ["migration_time", "downtime", "migration_bytes", "dip"]
    assert campaign.load(out).record.actions() == {"migration": names}


@pytest.mark.usefixtures("own_cache")
def test_a_resumed_run_is_still_held_to_the_guests_that_it_began_with(tmp_path):
    out = shutil.copytree(INTERRUPTED / "3fab76e/proxmox-qd1", tmp_path / "run")
    write(
        out,
        (out / "resolved.json").read_text().replace(': "native"', ': "threads"'),
        "resolved.json",
    )
    with simulated_hosts(), pytest.raises(InputError, match="the variant iothread has changed"):
        campaign.resume(out, lab=True)
