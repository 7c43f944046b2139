"""The six back ends on the lab's spare device, with the real ZFS module."""

import signal
import time

import pytest

from tests.helpers import info, samples, start_vbench, vbench, wait_until, windows, write
from tests.lab.conftest import running_lab

pytestmark = pytest.mark.full

DEVICE = "/dev/nvme0n1"
BACKENDS = ["ext4", "xfs", "btrfs", "lvm", "lvm-thin", "zfs"]
SCENARIO = """
[run]
iterations = 1
warmup = 0
measure = "2s"
[guests.vm]
memory = "256MiB"
boot_timeout = "5min"
disks.test = { size = "32MiB", backend = "lvm" }
[workloads.fio]
rw = "randread"
bs = "16k"
"""
OPTIONS = """
[variants.device]
set."guests.vm.disks.test.backend" = "none"
[variants.qcow2]
set."guests.vm.disks.test" = { format = "qcow2", backend = { use = "ext4", journal = "none" } }
[variants.xfs]
set."guests.vm.disks.test.backend" = { use = "xfs", extent_hint = "1MiB" }
[variants.btrfs]
set."guests.vm.disks.test.backend" = { use = "btrfs", cow = true, checksum = "xxhash" }
[variants.thin]
set."guests.vm.count" = 2
set."guests.vm.disks.test.backend" = { use = "lvm-thin", chunk_size = "256KiB", zero = false }
[variants.zfs]
set."guests.vm.disks.test.backend" = { use = "zfs", block_size = "8KiB", compression = "zstd", sync = "disabled" }
"""
# All that a back end could leave behind.
STATE = f"""wipefs --no-act {DEVICE}; ls {DEVICE}* /dev/mapper /etc/lvm /etc/zfs
ls -d /dev/vbench* /dev/zvol/* /dev/zd* /proc/spl/kstat/zfs/vbench* /var/lib/vbench/journal*
lvm pvs; grep vbench /proc/mounts; pgrep -l 'qemu|dmeventd'
grep -Eo '^(zfs|xfs|btrfs|dm_thin_pool) ' /proc/modules; true"""
# Those of the volume and of the device, twice.
READS_IN_THE_WINDOW = """until [ "$(awk '{ print $1 }' /sys/block/zd0/stat)" -gt 1000 ]; do sleep 1; done
count() { awk '{ print $1 }' /sys/block/zd0/stat /sys/block/nvme0n1/stat; }
count; sleep 10; count"""
KILL_AGENT = "pkill -KILL -f 'FD[S]'"


@pytest.fixture(scope="module")
def spare():
    with running_lab("storage-backends", "--set", "guests.vm.disks.test.size=512MiB") as lab:
        yield lab


def arguments(lab, folder, *sets, more=""):
    site = lab.site_with(folder, f'disks.test = {{ path = "{DEVICE}", destroy_data = true }}')
    changes = (word for one in sets for word in ("--set", one))
    return [
        "run",
        write(folder, SCENARIO + more),
        "--site",
        site,
        *changes,
        "--out",
        folder / "out",
    ]


def seen(window):
    return {setting["name"]: setting["observed"] for setting in window["settings"]}


def test_all_six_are_built_measured_and_removed(spare, tmp_path):
    before = spare.ssh(STATE)
    once = ["--set", "run.iterations=1"]
    vbench("run", "storage-backends", "--site", spare.site, *once, "--out", tmp_path)
    assert spare.ssh(STATE) == before
    assert spare.ssh(f"wipefs --no-act {DEVICE}") == ""
    done = windows(tmp_path)
    assert [w["reason"] for w in done] == [""] * 12
    assert {s["variant"] for s in samples(tmp_path, metric="iops", valid="true")} == set(BACKENDS)
    zfs = seen(next(window for window in done if window["variant"] == "zfs"))
    assert zfs["ZFS"] == spare.ssh("modinfo --field version zfs").strip()
    assert zfs["ZFS's primarycache"] == "metadata"
    assert info(tmp_path)["shortcuts"] == []


def test_their_options_and_the_bare_device_take_turns(spare, tmp_path):
    before = spare.ssh(STATE)
    vbench(*arguments(spare, tmp_path, more=OPTIONS))
    assert spare.ssh(STATE) == before
    done = {window["variant"]: window for window in windows(tmp_path / "out")}
    assert [window["reason"] for window in done.values()] == [""] * 6
    assert seen(done["thin"])["the sectors of a thin chunk"] == "512"
    zfs = seen(done["zfs"])
    assert [zfs[f"ZFS's {key}"] for key in ("volblocksize", "compression")] == ["8192", "zstd"]
    marked = {(one["variant"], one["kind"]) for one in info(tmp_path / "out")["shortcuts"]}
    assert marked == {("zfs", "durability"), ("qcow2", "durability")}


@pytest.mark.parametrize(
    ("cached", "bs", "is_storage"),
    [("metadata", "16k", True), ("metadata", "8k", False), ("all", "16k", False)],
)
def test_zfs_reads_the_device_or_is_marked(spare, tmp_path, cached, bs, is_storage):
    backend = f'guests.vm.disks.test.backend={{use="zfs", primarycache="{cached}"}}'
    sets = [backend, "run.measure=40s", f"workloads.fio.bs={bs}"]
    # Its cache is as large as a warm server's. Reading ahead would hide the reads that it answers.
    spare.ssh(f"modprobe zfs zfs_prefetch_disable=1 zfs_arc_min={1 << 30}")
    try:
        with start_vbench(*arguments(spare, tmp_path, *sets)) as run:
            counts = list(map(int, spare.ssh(READS_IN_THE_WINDOW).split()))
            assert run.wait() == 0
        assert spare.ssh("cat /sys/module/zfs/parameters/zfs_prefetch_disable") == "1\n"
    finally:
        spare.ssh("modprobe --remove zfs")
    share = (counts[3] - counts[1]) / (counts[2] - counts[0])
    print(f"the device had {share:.3f} reads for each of the volume's")
    assert share > 0.98 if is_storage else share < 0.9
    assert bool(info(tmp_path / "out")["shortcuts"]) != is_storage


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_killed_controller_leaves_the_device_blank(spare, tmp_path, backend):
    before = spare.ssh(STATE)
    sets = [f"guests.vm.disks.test.backend={backend}", "run.measure=5min", "workloads.fio.rw=write"]
    with start_vbench(*arguments(spare, tmp_path, *sets)) as run:
        spare.ssh("until pgrep -f 'guest=vbenc[h]'; do sleep 0.5; done")
        # Until the guest is writing.
        written = "awk '{ print $5 }' /sys/block/nvme0n1/stat"
        spare.ssh(
            f"sleep 6; n=$({written}); until [ $({written}) -gt $((n + 100)) ]; do sleep 1; done"
        )
        assert spare.ssh(f"wipefs --no-act {DEVICE}")
        assert run.poll() is None
        run.kill()
    wait_until(lambda: spare.ssh(STATE) == before, 200)
    assert vbench("restore", "--site", tmp_path / "site.toml").stdout == "hv: nothing to undo\n"


def kill_both_while_building(lab, folder, backend):
    with start_vbench(*arguments(lab, folder, f"guests.vm.disks.test.backend={backend}")) as run:
        lab.ssh(
            "until grep -qs 'what vbench has made' /var/lib/vbench/journal*; do sleep 0.1; done"
        )
        lab.ssh(f"until blkid --probe {DEVICE}; do sleep 0.1; done; pkill -STOP -f 'FD[S]'")
        run.send_signal(signal.SIGSTOP)
        lab.ssh(KILL_AGENT)
        run.kill()
    assert lab.ssh(f"wipefs --no-act {DEVICE}")


@pytest.mark.parametrize("backend", BACKENDS)
def test_restore_blanks_it_after_the_agent_was_killed_too(spare, tmp_path, backend):
    before = spare.ssh(STATE)
    kill_both_while_building(spare, tmp_path, backend)
    assert "what vbench has made" in vbench("restore", "--site", tmp_path / "site.toml").stdout
    assert spare.ssh(STATE) == before


def test_a_device_that_was_put_to_use_since_is_neither_erased_nor_built_on(spare, tmp_path):
    before = spare.ssh(STATE)
    kill_both_while_building(spare, tmp_path, "ext4")
    spare.ssh(f"sleep 5; umount /dev/vbench-*; mkfs.ext4 -qF -L theirs {DEVICE}")
    checksum = f"head -c 64M {DEVICE} | md5sum; tail -c 8M {DEVICE} | md5sum"
    try:
        theirs = spare.ssh(checksum)
        vbench("restore", "--site", tmp_path / "site.toml")
        (tmp_path / "again").mkdir()
        refused = vbench(*arguments(spare, tmp_path / "again"), status=2)
        assert "it holds a signature (ext4)" in refused.stderr
        assert spare.ssh(checksum) == theirs
    finally:
        spare.ssh(f"wipefs --all {DEVICE}")
    assert spare.ssh(STATE) == before


def test_postgres_on_zfs_and_on_the_bare_device_leaves_no_filesystem(spare, tmp_path):
    before = spare.ssh(STATE)
    more = "[workloads.postgres]\nscale = 1\nclients = 1\n[sweep.backend]\ncompare = true\n"
    more += 'key = "guests.vm.disks.test.backend"\nvalues = ["none", "zfs"]\n'
    sets = ["guests.vm.disks.test.size=256MiB", "guests.vm.memory=512MiB", "run.measure=5s"]
    sets += ["workloads.fio.enabled=false", "run.iterations=2"]
    vbench(*arguments(spare, tmp_path, *sets, more=more))
    assert len(samples(tmp_path / "out", metric="transactions", machine="all", valid="true")) == 4
    assert spare.ssh(STATE) == before


@pytest.mark.parametrize("backend", ["lvm-thin", "zfs"])
def test_restore_blanks_it_after_a_power_cut(spare, tmp_path, backend):
    boot = "cat /proc/sys/kernel/random/boot_id"
    first = spare.ssh(boot)
    spare.ssh("kexec --load /boot/vmlinuz-* --initrd /boot/initrd.img-* --reuse-cmdline")
    with start_vbench(
        *arguments(spare, tmp_path, f"guests.vm.disks.test.backend={backend}")
    ) as run:
        spare.ssh("until grep -qs 'n0v0' /var/lib/vbench/journal*; do sleep 0.1; done; sleep 1")
        run.send_signal(signal.SIGSTOP)
        # The new kernel starts at once, and nothing is shut down.
        spare.ssh(f"{KILL_AGENT}; sync; (sleep 1; kexec --exec) >/dev/null 2>&1 &")
        run.kill()
    # A connection that the cut interrupts would hang.
    time.sleep(20)
    wait_until(lambda: spare.ssh(boot, check=False) not in ("", first))
    spare.ssh("udevadm settle; sleep 10")
    assert spare.ssh(f"wipefs --no-act {DEVICE}")
    vbench("restore", "--site", tmp_path / "site.toml")
    assert spare.ssh(f"wipefs --no-act {DEVICE}; lvm vgs; ls /dev/mapper") == "control\n"
    assert "vbench" not in spare.ssh("zpool import; zpool list", check=False)


def test_a_private_libvirt_sees_the_filesystem(spare, tmp_path):
    units = "libvirtd.socket libvirtd-ro.socket libvirtd-admin.socket libvirtd.service"
    spare.ssh(f"systemctl stop {units}; rm -f /run/libvirt/libvirt-sock")
    try:
        vbench(*arguments(spare, tmp_path, "guests.vm.disks.test.backend=xfs"))
    finally:
        spare.ssh(f"systemctl start {units}")
    assert "a private daemon" in info(tmp_path / "out")["hosts"]["hv"]["libvirt"]
    assert [window["valid"] for window in windows(tmp_path / "out")] == [True]
