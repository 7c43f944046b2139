"""Snapshots, backups, limits and overcommit, with KVM, the system's libvirt and AppArmor."""

import contextlib
import re
import signal
from datetime import datetime

import pytest

from tests.guest.test_migration import totals
from tests.helpers import start_vbench, vbench, wait_until, windows, write
from tests.lab.conftest import running_lab, steadied

pytestmark = pytest.mark.full
SLOW = ["run.min_overlap=0", "guests.vm.boot_timeout=8min"]
BACKUPS = [*SLOW, "run.warmup=8s", "run.measure=40s", "backup.after=8s", "snapshot.after=8s"]
BACKUPS += ["guests.vm.disks.test.size=64MiB", "workloads.disk.options.rate_iops=70,30"]
BACKUPS += ["workloads.memory.enabled=false"]
# QEMU has the first 64 MiB under way before libvirt can limit a backup.
LARGE = [*BACKUPS, "guests.vm.disks.test.size=256MiB"]
HALF = [*SLOW, "tune.memory-budget.size=512MiB"]
BALLOON = """
[run]
iterations = 1
warmup = "2s"
measure = "60s"
[guests.vm]
memory = "512MiB"
[workloads.working-set]
size = "16MiB"
rate = 20
[balloon]
after = "5s"
to = "256MiB"
"""
# A program of the host's own, which holds 200 MiB and tells at the end whether it was left alone.
BYSTANDER = """
import os, time
data = os.urandom(200 << 20)
def faults():
    return int(open("/proc/self/stat").read().split()[11])
before = faults()
while not os.path.exists("/run/bystander-end"):
    time.sleep(1)
    data[::4096]
swapped = open("/proc/self/status").read().split("VmSwap:")[1].split()[0]
print("faults", faults() - before, "swapped", swapped, flush=True)
"""


@pytest.fixture(scope="module")
def lab():
    with running_lab("overcommit", "--set", 'hosts.hv.lab_packages=["e2fsprogs"]') as running:
        yield steadied(running, ["hv"])


@pytest.fixture(autouse=True)
def leaves_the_host_as_it_was(lab):
    before = lab.dump()
    yield
    with contextlib.suppress(AssertionError):
        wait_until(lambda: lab.dump() == before, 180)
    assert lab.dump().splitlines() == before.splitlines()


def arguments(lab, scenario, out, variants=(), sets=()):
    options = [word for name in variants for word in ("--only", name)]
    options += [word for one in sets for word in ("--set", one)]
    return [scenario, "--site", lab.site, *options, "--out", out]


def run(lab, scenario, out, variants, sets, workload):
    done = vbench("run", *arguments(lab, scenario, out, variants, sets))
    found = {name: totals(out, variant=name, workload=workload) for name in variants}
    print(done.stdout, found)
    return found


@contextlib.contextmanager
def in_background(lab, unit, *argv):
    """Gives a function that reads what it has printed."""
    log = f"/run/{unit}.log"
    lab.ssh(f"systemd-run --collect -u {unit} -p StandardOutput=truncate:{log} {' '.join(argv)}")
    try:
        yield lambda: lab.ssh(f"cat {log}")
    finally:
        lab.ssh(f"systemctl stop {unit}; rm {log}", check=False)


def test_a_stall_agrees_with_the_pause_in_libvirt_s_events(lab, tmp_path):
    with in_background(lab, "events", "virsh event --event lifecycle --loop --timestamp") as said:
        variants = ["snapshot", "snapshot-memory"]
        found = run(lab, "backup-under-load", tmp_path, variants, BACKUPS, "disk")
        events = said()
    paused, resumed = (
        datetime.fromisoformat(re.search(rf"(.{{23}})\+0000: .*: {what}", text)[1])
        for text in [events[events.index(": Suspended") - 200 :]]
        for what in ("Suspended", "Resumed")
    )
    pause = (resumed - paused).total_seconds()
    print("The pause by a virsh of the test's own:", pause)
    assert found["snapshot-memory"]["stall"] == pytest.approx(pause, abs=0.5)
    assert found["snapshot-memory"]["stall"] > 2 * found["snapshot"]["stall"]


def test_backups_under_apparmor(lab, tmp_path):
    sets = [*LARGE, "variants.limited.set.'backup.rate'=12MB/s"]
    found = run(lab, "backup-under-load", tmp_path, ["limited", "incremental"], sets, "disk")
    assert found["limited"]["backup_bytes"] == 256 << 20 and found["limited"]["backup_time"] > 12
    assert 0 < found["incremental"]["backup_bytes"] < 64 << 20


def test_a_limit_on_the_neighbour_s_cpu_protects_the_victim(lab, tmp_path):
    sets = ["workloads.disk.enabled=false", "workloads.busy-disk.enabled=false"]
    sets += ["run.measure=15s", "run.warmup=10s", "report.headline={}"]
    sets += [f"guests.{name}.boot_timeout=8min" for name in ("victim", "neighbour")]
    found = run(lab, "noisy-neighbour", tmp_path, ["neighbour", "cpu-limit"], sets, "compute")
    assert found["cpu-limit"]["events"] > 1.25 * found["neighbour"]["events"]


def test_half_the_memory_harms_only_the_guests(lab, tmp_path):
    lab.ssh("cat >/run/bystander.py; rm -f /run/bystander-end; dmesg --clear", input=BYSTANDER)
    with in_background(lab, "bystander", "python3 /run/bystander.py") as said:
        found = run(lab, "overcommit", tmp_path, ["swap", "no-swap"], HALF, "service")
        lab.ssh("touch /run/bystander-end")
        assert wait_until(said).split() == ["faults", "0", "swapped", "0"]
    swap = found["swap"]
    assert 300 << 20 < swap["memory_used"] <= 512 << 20 and swap["memory_swapped"] > 100 << 20
    (killed,) = (window for window in windows(tmp_path) if window["variant"] == "no-swap")
    assert killed["killed"] and "more than their budget of 512 MiB" in killed["reason"]
    kills = re.findall(r"oom-kill:constraint=(\w+).*task=([\w-]+)", lab.ssh("dmesg"))
    assert kills and set(kills) == {("CONSTRAINT_MEMCG", "qemu-system-x86")}


def test_identical_guests_use_less_with_ksm(lab, tmp_path):
    sets = [*HALF, "workloads.service.churn=0", "run.warmup=60s"]
    found = run(lab, "overcommit", tmp_path, ["swap", "ksm"], sets, "service")
    plain, merged = (one["memory_used"] + one["memory_swapped"] for one in found.values())
    assert merged < plain - (30 << 20)


def test_the_other_means_keep_guests_out_of_swap(lab, tmp_path):
    variants = ["zswap", "balloon", "free-page-reporting"]
    found = run(lab, "overcommit", tmp_path, variants, [*SLOW, "run.warmup=20s"], "service")
    assert found["zswap"]["memory_swapped"] > 100 << 20 > found["balloon"]["memory_swapped"]
    assert found["free-page-reporting"]["memory_used"] < found["zswap"]["memory_used"] - (50 << 20)


def test_capacity_ends_where_a_guest_is_killed(lab, tmp_path):
    sets = [*HALF, "capacity.range={ min = 1, max = 2 }", "run.measure=3s", "run.warmup=0"]
    sets += [
        "workloads.service.churn=60%",
        "capacity.limits=[{ metric = 'transactions', value.min = 1 }]",
    ]
    done = vbench("capacity", *arguments(lab, "overcommit", tmp_path, ["no-swap"], sets))
    assert "no-swap bears 1. At 2, in" in done.stdout and "killed" in done.stdout


def test_a_budget_without_machined(lab, tmp_path):
    """libvirt then makes its cgroups by itself."""
    service = "/usr/share/dbus-1/system-services/org.freedesktop.machine1.service"
    reload = "systemctl reload dbus; systemctl stop systemd-machined; systemctl restart libvirtd"
    lab.ssh(f"mv {service} /run/; {reload}")
    try:
        sets = [*HALF, "guests.vm.count=1", "tune.memory-budget.size=320MiB"]
        found = run(lab, "overcommit", tmp_path, ["swap"], sets, "service")["swap"]
    finally:
        lab.ssh(f"mv /run/{service.rpartition('/')[2]} {service}; {reload}")
    assert "<partition>/vbench_hv</partition>" in next(tmp_path.glob("raw/*/1/*.xml")).read_text()
    assert found["memory_used"] <= 320 << 20 and found["memory_swapped"] > 50 << 20


def test_the_host_s_own_swap(lab, tmp_path):
    lab.ssh("fallocate -l 600M /own && chmod 600 /own && mkswap /own && swapon /own")
    try:
        sets = [*HALF, "guests.vm.count=1", "tune.memory-budget.size=320MiB"]
        sets.append("variants.swap.tune.swap.existing=true")
        found = run(lab, "overcommit", tmp_path, ["swap", "no-swap"], sets, "service")
    finally:
        lab.ssh("swapoff /own; rm /own")
    assert found["swap"]["memory_swapped"] > 50 << 20
    assert [window["variant"] for window in windows(tmp_path) if window["killed"]] == ["no-swap"]


def test_a_backup_from_a_back_end_to_another_directory(lab, tmp_path):
    lab.ssh("mkdir -p /srv/vault")
    disks = 'disks.test = { path = "/dev/nvme0n1", destroy_data = true }\n'
    site = lab.site_with(tmp_path, f'tune = true\n{disks}disks.vault.dir = "/srv/vault"')
    sets = [*BACKUPS, "guests.vm.disks.test.backend=ext4", "backup.to=vault"]
    given = arguments(lab, "backup-under-load", tmp_path / "out", ["full"], sets)
    vbench("run", *(site if word == lab.site else word for word in given))
    assert totals(tmp_path / "out")["backup_bytes"] == 64 << 20
    assert lab.ssh("ls -A /srv/vault") == ""


EACH_DOMAIN = "for d in $(virsh list --name); do {}; done"
MIDST = {
    "backup": (
        ("backup-under-load", ["full"], [*LARGE, "backup.rate=2MB/s", "run.measure=200s"]),
        EACH_DOMAIN.format("virsh domjobinfo $d | grep Backup"),
    ),
    "snapshot": (
        ("backup-under-load", ["snapshot-memory"], BACKUPS),
        "until ls /var/lib/libvirt/images/*/*/memory.img; do sleep 0.3; [ $((n+=1)) = 20 ] && exit; done",
    ),
    "balloon": (
        (None, [], SLOW),
        EACH_DOMAIN.format("virsh dommemstat $d | grep actual | grep -v 524288"),
    ),
    "overcommit": (
        ("overcommit", ["zswap"], [*HALF, "run.measure=5min", "tune.ksm.merge=true"]),
        "awk '$4 > 50000 && NR > 1' /proc/swaps",
    ),
}


@pytest.mark.parametrize(
    ("during", "victims"),
    [*((name, "vbench") for name in MIDST), ("overcommit", "all"), ("backup", "all")],
)
def test_a_kill_leaves_no_file_job_cgroup_or_swap(lab, tmp_path, during, victims):
    (scenario, variants, sets), sign = MIDST[during]
    given = arguments(lab, scenario or write(tmp_path, BALLOON), tmp_path / "out", variants, sets)
    with start_vbench("run", *given) as process:
        wait_until(lambda: lab.ssh(f"sleep 1; {sign}", check=False) or process.poll(), 900)
        assert process.poll() is None, process.communicate()
        if victims == "all":
            process.send_signal(signal.SIGSTOP)
            lab.ssh("pkill -9 -f '[F]DS'")
        process.kill()
    if victims == "all":
        assert "vbench" in lab.ssh("virsh list --name")
        vbench("restore", "--site", lab.site)
    assert windows(tmp_path / "out") == []
