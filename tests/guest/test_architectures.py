"""Guests of other architectures than this machine's."""

import os
from pathlib import Path

import pytest

from tests.guest.test_papers import ONCE, counts
from tests.helpers import BRIEF, info, samples, vbench, windows, write

pytestmark = [
    pytest.mark.full,
    pytest.mark.guest,
    pytest.mark.skipif(os.geteuid() != 0, reason="networks need root"),
]
SCENARIO = """
[images.foreign]
{image}
[networks.lan]
[guests.vm]
arch = "{arch}"
image = "foreign"
memory = "384MiB"
disks.test = {{ size = "16MiB", bus = "virtio" }}
disks.other = {{ size = "16MiB", bus = "scsi" }}
nics.data.network = "lan"
[guests.peer]
nics.data.network = "lan"
memory = "256MiB"
[workloads.fio]
on = "vm"
disk = "test"
[workloads.scsi]
use = "fio"
on = "vm"
disk = "other"
[workloads.qperf]
on = "vm"
server = "peer"
[workloads.stream]
on = "vm"
array = "8MiB"
[workloads.look]
use = "command"
measure = "completion"
warmup = 0
on = "vm"
run = '''
test "$(uname -m)" = {arch} && readlink -f /sys/bus/virtio/devices/* >/tmp/devices &&
echo "on its bus: $(grep -c {bus} /tmp/devices), elsewhere: $(grep -vc {bus} /tmp/devices)"'''
metrics.on_bus = {{ pattern = 'bus: (\\d+)', better = "higher" }}
metrics.elsewhere = {{ pattern = 'elsewhere: (\\d+)', better = "lower" }}
"""
# One image serves both tests, since it takes long to build.
S390X_IMAGE = 'extends = "smc-lo"\nrelease = "bookworm"'
BINFMT = Path("/proc/sys/fs/binfmt_misc")


@pytest.mark.parametrize(
    ("arch", "image", "bus"),
    [("aarch64", "", "pci"), ("s390x", S390X_IMAGE, "/css0/")],
    ids=["aarch64", "s390x"],
)
def test_the_tools_give_valid_samples(tmp_path, arch, image, bus):
    registered = sorted(BINFMT.glob("*"))
    scenario = write(tmp_path, SCENARIO.format(arch=arch, image=image, bus=bus))
    assert f"emulated {arch}" in vbench("plan", scenario).stdout
    out = tmp_path / "out"
    assert "EMULATED" in vbench("run", scenario, *BRIEF, "--out", out).stdout
    assert sorted(BINFMT.glob("*")) == registered
    assert all(window["valid"] for window in windows(out))
    rows = samples(out, machine="vm-0", valid="true")
    values = {(row["workload"], row["metric"]): float(row["value"]) for row in rows}
    # A number in the wrong byte order would be far outside these.
    for workload in ("fio", "scsi"):
        assert 0.3 < values[workload, "iops"] * values[workload, "latency_mean"] <= 1.01
    assert 1e6 < values["qperf", "throughput"] < 1e11
    assert 1e7 < values["stream", "bandwidth"] < 1e11
    # Three disks, a NIC, the agent's channel and a balloon.
    assert (values["look", "on_bus"], values["look", "elsewhere"]) == (6, 0)
    assert f"foreign-{arch}" in info(out)["images"]


def test_an_s390x_guest_moves_its_data_over_smc_d(tmp_path):
    settings = [
        "guests.vm.arch=s390x",
        "images.smc-lo.extends=smc-lo",
        "images.smc-lo.release=bookworm",
        "sweep.conns.values=[[1, 1]]",
        "sweep.conns.labels=[1]",
    ]
    arguments = [word for setting in settings for word in ("--set", setting)]
    vbench("run", "ibm-smc-d", *ONCE, *arguments, "--out", tmp_path)
    assert all(window["valid"] for window in windows(tmp_path))
    over_smc = [window for window in windows(tmp_path) if window["variant"] != "macvtap"]
    assert len(over_smc) == 4
    for window in over_smc:
        rate = next(s["value"] for s in window["samples"] if s["metric"] == "throughput")
        # Both ends are in the guest, and each counts what it sends and what it receives.
        assert int(counts(window)["bytes over SMC"]) == pytest.approx(2 * 2 * rate / 8, rel=0.25)
        assert counts(window)["SMC fallbacks to TCP"] == "0"
