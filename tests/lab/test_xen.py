import pytest

from tests.helpers import BRIEF, info, samples, vbench, windows, write
from tests.lab.conftest import running_lab

pytestmark = pytest.mark.full

DEVICES = """
[hosts.hv]
hypervisor = "xen"
[networks.lan]
[guests.vm]
memory = "256MiB"
boot_timeout = "5min"
disks.test.size = "8MiB"
nics.data.network = "lan"
[workloads.fio]
[workloads.qperf]
server = "hv"
"""


@pytest.fixture(scope="module")
def xen():
    with running_lab("xen") as lab:
        yield lab
        assert "vbench" not in lab.ssh("xl list; losetup; ls -R /var/log/xen /var/log/libvirt")


def test_a_plain_and_a_pinned_guest(xen, tmp_path):
    vbench("run", "xen", "--site", xen.site, "--out", tmp_path)
    assert len(samples(tmp_path, machine="all", case="triad", valid="true")) == 2
    (tuned,) = (w for w in windows(tmp_path) if w["variant"] == "tuned")
    seen = {setting["name"]: setting["observed"] for setting in tuned["settings"]}
    assert (seen["dom0's vCPU 0"], seen["affinity of vcpu 0"]) == ("0", "1")
    assert "Xen" in info(tmp_path)["hosts"]["hv"]


def test_a_disk_and_a_nic(xen, tmp_path):
    out = tmp_path / "out"
    vbench("run", write(tmp_path, DEVICES), "--site", xen.site, *BRIEF, "--out", out)
    assert samples(out, metric="iops", machine="vm-0", valid="true")
    assert samples(out, metric="throughput", machine="vm-0", valid="true")
