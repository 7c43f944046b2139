"""Live migration between two hosts with KVM, the system's libvirt and AppArmor."""

import signal

import pytest

from tests.guest.test_migration import totals
from tests.helpers import start_vbench, vbench, wait_until, windows

pytestmark = pytest.mark.full
HOSTS = ("hv", "storage")
SLOW_HOSTS = [
    *("--set", "migration.after=12s"),
    *("--set", "guests.vm.boot_timeout=8min", "--set", "workloads.service.rate=2Mbit/s"),
    *("--set", "workloads.writer.memory=1MiB", "--set", "migration.max_downtime=3s"),
]


@pytest.fixture
def site(lab, tmp_path):
    host = 'tune = true\nnics.data = "data0"'
    return lab.site_with(tmp_path, f'{host}\n[hosts.peer]\nssh = "lab-storage"\n{host}')


def test_a_guest_migrates_under_load(lab, site, tmp_path):
    before, found = list(map(lab.dump, HOSTS)), {}
    # An emulated CPU compresses more slowly than its NIC sends.
    for variant, seconds in {"compression": 180, "pre-copy": 120, "post-copy": 120}.items():
        options = ["--only", variant, "--set", f"run.measure={seconds}", *SLOW_HOSTS]
        if variant == "post-copy":  # so that there are pages left to fetch
            options += ["--set", "workloads.writer.memory=16MiB"]
        vbench("run", "live-migration", "--site", site, *options, "--out", tmp_path / variant)
        found[variant] = totals(tmp_path / variant, workload="service")
    print(found)
    for variant, own in found.items():
        pause = own["post_copy_pause" if variant == "post-copy" else "downtime"]
        assert 0 < pause < own["migration_time"] and 0 < own["dip"] < 1
    assert found["compression"]["migration_bytes"] < 0.7 * found["pre-copy"]["migration_bytes"]
    assert list(map(lab.dump, HOSTS)) == before


@pytest.mark.parametrize("victims", ["vbench", "vbench and its agents"])
def test_a_kill_in_mid_migration_leaves_both_hosts_as_they_were(lab, site, tmp_path, victims):
    before, out = list(map(lab.dump, HOSTS)), tmp_path / "out"
    slow = ["--only", "pre-copy", "--set", "run.measure=70s", "--out", out]
    slow += ["--set", "variants.pre-copy.tune.bandwidth.rate=9Mbit/s"]
    with start_vbench("run", "live-migration", "--site", site, *SLOW_HOSTS, *slow) as process:
        job = "for d in $(virsh list --name); do virsh domjobinfo $d; done"
        wait_until(lambda: "Memory processed" in lab.ssh(f"sleep 2; {job}", check=False), 900)
        assert "vbench-vm-0" in lab.ssh("virsh list --name", "storage")
        if victims != "vbench":
            process.send_signal(signal.SIGSTOP)
            for host in HOSTS:
                lab.ssh("pkill -9 -f '[F]DS'", host)
        process.kill()
    if victims != "vbench":
        vbench("restore", "--site", site)
    wait_until(lambda: list(map(lab.dump, HOSTS)) == before, 300)
    assert windows(out) == []
