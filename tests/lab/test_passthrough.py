"""Whole NICs and virtual functions, behind the lab's emulated IOMMU."""

import pytest

from tests.helpers import BRIEF, vbench, wait_until, windows, write
from tests.lab.conftest import running_lab

pytestmark = pytest.mark.full
SCENARIO = """
[hosts.hv]
[hosts.peer]
[networks.wire]
kind = "direct"
hosts = ["hv", "peer"]
uplink = "spare"
[guests.vm]
host = "hv"
memory = "256MiB"
boot_timeout = "5min"
nics.data = { network = "wire", vhost = true }
[workloads.net]
use = "qperf"
on = "vm"
server = "peer"
[variants.macvtap]
[variants.pci]
set."guests.vm.nics.data.attach" = "pci"
[variants.vf]
set."guests.vm.nics.data.attach" = "vf"
"""
STATE = "ip -oneline link show spare0 | cut -d: -f2- | sed 's/.  *altname.*//'; cd /sys/class/net/spare0/device; readlink driver; cat driver_override sriov_numvfs"


def test_a_nic_and_its_function_go_to_a_guest_and_come_back(tmp_path):
    scenario = write(tmp_path, SCENARIO)
    with running_lab(scenario) as lab:
        lab.ssh("ip link set spare0 mtu 1600")
        # The driver resets the link for that, as it does when it gets the NIC back.
        wait_until(lambda: "LOWER_UP" in lab.ssh(STATE), 60)
        before = lab.ssh(STATE)
        vbench("run", scenario, "--site", lab.site, *BRIEF, "--out", tmp_path / "out")
        drivers = {
            window["variant"]: [
                (s["original"], s["observed"])
                for s in window["settings"]
                if s["name"].startswith(("driver", "backend"))
            ]
            for window in windows(tmp_path / "out")
        }
        assert drivers["macvtap"] == [(None, "vhost")] and drivers["pci"] == [("igb", "vfio-pci")]
        assert drivers["vf"][0][1] == "vfio-pci"
        wait_until(lambda: "LOWER_UP" in lab.ssh(STATE), 60)
        assert lab.ssh(STATE) == before
        assert "IOMMU" in vbench("doctor", "--site", lab.site, "--no-latency", status=None).stdout

        for nic, cause in (("control0", "control connection"), ("data0", "the host uses data0")):
            site = lab.site.parent / "other.toml"
            site.write_text(lab.site.read_text().replace("spare0", nic))
            done = vbench("run", scenario, "--site", site, "--only", "pci", *BRIEF, status=2)
            assert cause in done.stderr
