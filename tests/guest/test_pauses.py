"""A real guest is paused or lost in a window, or can't reach its server."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.helpers import FIXTURES, start_vbench, vbench, wait_until, windows, write
from vbench.agent.system import processes

pytestmark = pytest.mark.guest

# The guest's console says when it is measuring.
SCENARIO = """
[run]
iterations = 1
warmup = 0
measure = "2s"
[guests.paused]
memory = "192MiB"
[workloads.app]
use = "command"
run = "echo measuring >/dev/console; sleep $VBENCH_SECONDS; echo 1"
metrics.one = { pattern = "(1)", better = "higher" }
"""


@contextmanager
def measuring(tmp_path, text, status=1):
    """Yields the run's own QEMU and the folder of its private libvirt, once a window is on."""

    def find():
        for console in Path("/tmp").glob("vbench-*/vbench-paused-0-*.console"):
            marker = ["-name", f"guest={console.stem},debug-threads=on"]
            daemons = processes.find([f"HOME={console.parent}"])
            is_ours = set(daemons) & set(processes.find([f"TEST_RUN={tmp_path}"]))
            if is_ours and "measuring" in console.read_text(errors="replace"):
                return processes.find(marker)[0], console
        return None

    if any(Path("/run/libvirt").glob("*-sock")) or os.geteuid():
        pytest.skip("it needs root's private libvirt")
    environment = {**os.environ, "TEST_RUN": str(tmp_path)}
    arguments = [write(tmp_path, text), "--out", tmp_path / "out"]
    with start_vbench("run", *arguments, env=environment) as run:
        yield wait_until(find, 200)
        said = run.communicate(timeout=200)
    assert run.returncode == status, said


def test_a_suspended_guest_spoils_its_window(tmp_path):
    with measuring(tmp_path, SCENARIO) as (qemu, console):
        # The daemon starts on one CPU, and neither it nor its guest may stay there.
        for pid in (qemu, (console.parent / "daemon.pid").read_text().strip()):
            for thread in os.listdir(f"/proc/{pid}/task"):
                assert os.sched_getaffinity(int(thread)) == os.sched_getaffinity(0)
        uri = f"qemu+unix:///system?socket={console.parent}/run/libvirt/libvirt-sock"
        subprocess.run(["virsh", "-c", uri, "suspend", console.stem], check=True)
        time.sleep(5)
        subprocess.run(["virsh", "-c", uri, "resume", console.stem], check=True)
    assert "paused-0 was paused: its clock lost" in windows(tmp_path / "out")[0]["reason"]


def test_one_that_was_stopped_in_mid_window_is_measured_again(tmp_path):
    with measuring(tmp_path, SCENARIO, status=0) as (qemu, _):
        os.kill(qemu, signal.SIGSTOP)
        time.sleep(0.5)
        os.kill(qemu, signal.SIGCONT)
    stopped, repeat = windows(tmp_path / "out")
    assert stopped["reason"].startswith("paused-0 was stopped for a while")
    assert (stopped["disturbed"], repeat["valid"], repeat["iteration"]) == (True, True, 1)


def test_a_guest_that_stays_stopped_is_given_up_soon(tmp_path):
    more = 'timeout = "4s"\n[sweep.n]\nkey = "workloads.app.env.N"\nvalues = ["1", "2", "3"]'
    with measuring(tmp_path, SCENARIO + more) as (qemu, _):
        os.kill(qemu, signal.SIGSTOP)
        stopped = time.monotonic()
        wait_until(lambda: len(windows(tmp_path / "out")) == 3, 25)
    assert time.monotonic() - stopped < 60
    for window in windows(tmp_path / "out"):
        assert "paused-0 has stopped answering, because a signal" in window["reason"]


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (signal.SIGKILL, 'its console says "measuring"'),
        (signal.SIGTERM, f"terminating on signal 15 from pid {os.getpid()}"),
    ],
    ids=["killed", "terminated"],
)
def test_a_run_goes_on_after_qemu_has_ended(tmp_path, sent, cause):
    # These settings are proved from QEMU's process, which is gone after the first window.
    text = SCENARIO.replace("iterations = 1", "iterations = 2") + '[tune.cpu]\nmodel = "qemu64"'
    with measuring(tmp_path, text) as (qemu, _):
        os.kill(qemu, sent)
    lost, later = windows(tmp_path / "out")
    assert lost["reason"].startswith("the guest paused-0 has stopped; ")
    assert cause in lost["reason"]
    assert later["valid"]


@pytest.mark.skipif(os.geteuid() != 0, reason="networks need root")
def test_a_client_that_cannot_reach_its_server_is_named_before_the_window(tmp_path):
    text = """
    [run]
    iterations = 1
    warmup = 0
    measure = "1s"
    [networks.lan]
    [guests.vm]
    count = 2
    memory = "192MiB"
    nics.data = { network = "lan" }
    [tune.unplug]
    [workloads.across]
    use = "qperf"
    on = "vm-0"
    server = "vm-1"
    [workloads.within]
    use = "qperf"
    on = "vm-0"
    server = "vm-0"
    """
    out, plugin = tmp_path / "out", FIXTURES / "saboteur.py"
    vbench("run", write(tmp_path, text), "--out", out, "--plugin", plugin, status=1)
    reasons = {window["window"]: window["reason"] for window in windows(out)}
    assert reasons["across"].startswith("vm-0 can't reach vm-1 at 198.19.0.2")
    assert not reasons["within"]
    is_filtered = Path("/proc/sys/net/bridge").exists()  # a new namespace has it on
    assert ("br_netfilter on hv" in reasons["across"]) == is_filtered
