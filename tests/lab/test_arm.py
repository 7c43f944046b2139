"""A lab host on aarch64, with KVM inside."""

import os
import signal

import pytest

from tests.helpers import BRIEF, info, samples, start_vbench, vbench, wait_until, windows, write
from tests.lab.conftest import running_lab, steadied

pytestmark = pytest.mark.full
SCENARIO = """
[run]
unavailable = "skip"
[hosts.hv]
lab_arch = "aarch64"
tune.thp = { mode = "never" }
tune.host-haltpoll.poll = "50us"
[guests.vm]
vcpus = 2
memory = "384MiB"
boot_timeout = "8min"
disks.test.size = "16MiB"
tune.topology = {}
tune.pin = {}
tune.bind-memory = {}
tune.hugepages = {}
[workloads.fio]
on = "vm"
"""
X86_ONLY = """
[variants.plain]
[variants.haltpoll]
tune.haltpoll = { on = "vm" }
[variants.epyc]
tune.cpu = { on = "vm", model = "EPYC" }
[variants.sev]
tune.sev = { on = "vm" }
"""
# Like many Arm servers, this one shows no L3 cache.
ON_THE_HOST = """
[hosts.hv]
disks.test.size = "8MiB"
[workloads.fio]
[workloads.hpcc]
bind = "l3cache"
measure = "completion"
warmup = 0
"""
POOLS = "cat /sys/devices/system/node/node*/hugepages/hugepages-2048kB/nr_hugepages"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with running_lab(write(tmp_path_factory.mktemp("arm"), SCENARIO)) as running:
        yield steadied(running, ["hv"])


def state(lab):
    return lab.dump() + lab.ssh(POOLS)


def test_the_doctor_knows_the_host(lab):
    said = vbench("doctor", "--site", lab.site, status=None).stdout
    assert "guests run on the CPU" in said and "Neoverse-N1" in said
    assert "NUMA nodes: 2, sockets: 2" in said and "NUMA node 1" in said
    assert "SMMU" in said and "VT-" not in said


def test_a_pinned_kvm_guest_has_huge_pages_and_x86_s_tunings_are_skipped(lab, tmp_path):
    before, out = state(lab), tmp_path / "out"
    vbench("run", write(tmp_path, SCENARIO + X86_ONLY), "--site", lab.site, *BRIEF, "--out", out)
    (window,) = windows(out)
    observed = {setting["name"]: setting["observed"] for setting in window["settings"]}
    assert (observed["affinity of vcpu 0"], observed["affinity of vcpu 1"]) == ("1", "3")
    assert observed["memory in huge pages"] == "192 MiB of node 0, 192 MiB of node 1"
    assert observed["distances of node 1"] == "20 10"
    assert samples(out, metric="iops", valid="true")
    assert float(samples(out, metric="kvm_exits")[0]["value"]) > 0
    assert float(samples(out, metric="cpu_per_io", case="vcpu")[0]["value"]) > 0
    host = info(out)["hosts"]["hv"]
    assert (host["architecture"], host["guests"]) == ("aarch64", "KVM")
    skipped = {variant["name"]: variant["skipped"] for variant in info(out)["variants"]}
    assert "only x86 guests have the haltpoll driver" in skipped["haltpoll"]
    assert "KVM on Arm gives a guest only the host's own CPU" in skipped["epyc"]
    assert "has no SEV" in skipped["sev"]
    assert state(lab) == before


@pytest.mark.parametrize("is_agent_killed", [False, True])
def test_the_host_is_put_back_after_kill_9(lab, tmp_path, is_agent_killed):
    before, scenario = state(lab), write(tmp_path, SCENARIO)
    arguments = ["--site", lab.site, *BRIEF, "--set", "run.measure=5min", "--out", tmp_path / "out"]
    free = POOLS.replace("nr_", "free_")
    with start_vbench("run", scenario, *arguments) as run:
        wait_until(lambda: lab.ssh(f"{POOLS} {free[4:]}").split() == ["96", "96", "0", "0"], 600)
        assert "-accel kvm" in lab.ssh("pgrep -a qemu-system")
        if is_agent_killed:
            lab.ssh("pkill -STOP -o -f '[F]DS'")
        os.killpg(run.pid, signal.SIGKILL)
        run.communicate()
    if is_agent_killed:
        lab.ssh("pkill -9 -o -f '[F]DS'")
        assert state(lab) != before
        assert "Undid" in vbench("restore", "--site", lab.site).stdout
    wait_until(lambda: state(lab) == before, 120)


def test_tools_run_on_the_host_itself(lab, tmp_path):
    scenario = write(tmp_path, ON_THE_HOST)
    site = lab.site_with(tmp_path)
    # The host must give itself away as emulated.
    site.write_text(site.read_text().replace("emulated = true", ""))
    vbench("run", scenario, "--site", site, *BRIEF, "--out", tmp_path / "out")
    assert samples(tmp_path / "out", machine="hv", metric="iops", valid="true")
    assert samples(tmp_path / "out", machine="hv", metric="operations", valid="true")
    assert "emulated" in info(tmp_path / "out")["flags"]
