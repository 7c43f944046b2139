"""Every fault, in every phase. The host must end as it began, and no finished window be lost."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.helpers import FIXTURES, start_vbench, vbench, wait_until, windows, write

pytestmark = pytest.mark.full

# The first trial's windows are finished work. The fault comes in a later one.
SCENARIO = """
[run]
iterations = 2
warmup = 0
measure = "4s"
[hosts.hv]
disks.test.size = "4MiB"
tune.coalesce = {{ nic = "data", rx_usecs = 50 }}
tune.irq = {{ nic = "data", cpus = "1" }}
tune.sysctl.values = {{ "vm.swappiness" = 7 }}
tune.gate = {{ phase = "{phase}", fail = {fail} }}
tune.sysfs.values = {{ "/sys/kernel/mm/transparent_hugepage/enabled" = "never" }}
[workloads.fio]
timeout = "25s"
{guest}
"""
GUEST = 'on = "hv"\n[guests.vm]\nmemory = "192MiB"'
FAULTS = ["error", "ctrl-c", "sigterm", "kill-controller", "kill-agent", "cut-link", "full-disk"]
# With these, nobody is left who could wait for the agent.
UNATTENDED = ("kill-controller", "cut-link")


def ssh_of(controller):
    children = Path(f"/proc/{controller.pid}/task").glob("*/children")
    return next(int(pid) for path in children for pid in path.read_text().split())


@contextlib.contextmanager
def small_disk(folder):
    """A filesystem in a mount namespace of its own, reached through its holder."""
    script = 'mount -t tmpfs -o size=4m none "$0" && echo && exec sleep 900'
    argv = ["unshare", "--mount", "--map-root-user", "sh", "-c", script, folder]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        try:
            yield Path(f"/proc/{holder.pid}/root{folder}")
        finally:
            holder.kill()


@pytest.mark.parametrize("phase", ["applying", "measuring", "restoring"])
@pytest.mark.parametrize("fault", FAULTS)
def test_fault(lab, tmp_path, fault, phase):
    lab.ssh("rm -f /run/gate*")
    before = lab.dump()
    # Once, a guest idles beside the host's workload, to be left behind with the rest.
    guest = GUEST if (fault, phase) == ("kill-agent", "measuring") else ""
    scenario = write(
        tmp_path, SCENARIO.format(phase=phase, fail=str(fault == "error").lower(), guest=guest)
    )
    site = lab.site_with(tmp_path, 'tune = true\nnics.data = "data0"')
    (tmp_path / "disk").mkdir()
    with small_disk(tmp_path / "disk") as disk:
        out = disk / "out"
        arguments = ["--site", site, "--out", out, "--plugin", FIXTURES / "saboteur.py"]
        with start_vbench(
            "run", scenario, *arguments, env={**os.environ, "VBENCH_LEASE": "20"}
        ) as run:
            wait_until(lambda: windows(out) or run.poll() is not None, 600)
            assert run.poll() is None, run.stderr.read()
            finished, link = windows(out), ssh_of(run)
            strike = {"kill-agent": "pkill -9 -o -f '[F]DS'", "error": "pkill -9 -x fio"}.get(
                fault, ""
            )
            reached = "test -e /run/gate.reached"
            if phase == "measuring":
                reached = "pgrep -x fio"
            lab.ssh(f"until {reached}; do sleep 0.2; done; {strike}", check=False)
            inject(fault, run, link, disk)
            lab.ssh("touch /run/gate.open")
            _, said = run.communicate(timeout=400)
            if fault == "cut-link":
                # The host hears no more, and its lease is all that can save it.
                wait_until(lambda: lab.dump() == before, 200)
                with contextlib.suppress(ProcessLookupError):
                    os.kill(link, signal.SIGKILL)
        assert "Traceback" not in said
        expected = {"ctrl-c": 130, "sigterm": 130, "kill-controller": -9}.get(fault, 1)
        assert run.returncode == expected, said
        assert windows(out)[: len(finished)] == finished
        assert finished[0]["valid"]
    if (fault, phase) == ("error", "restoring"):
        assert "NOT as it was found" in said
        lab.ssh("touch /run/gate.mended")
        assert "Undid the gate" in vbench("restore", "--site", site).stdout
    wait_until(lambda: lab.dump() == before, 90 if fault in UNATTENDED else 0)
    assert vbench("restore", "--site", site).stdout == "hv: nothing to undo\n"


def inject(fault, run, link, disk):
    signals = {
        "ctrl-c": signal.SIGINT,
        "sigterm": signal.SIGTERM,
        "kill-controller": signal.SIGKILL,
    }
    if fault in signals:
        os.killpg(run.pid, signals[fault])
    elif fault == "cut-link":
        # Frozen, ssh passes nothing on and closes nothing, like a pulled cable.
        os.kill(link, signal.SIGSTOP)
    elif fault == "full-disk":
        with contextlib.suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
            while True:
                filler.write(bytes(4096))
    time.sleep(0.5)
