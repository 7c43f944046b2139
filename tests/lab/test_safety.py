import pytest

from tests.helpers import BRIEF, info, samples, start_vbench, vbench, wait_until, windows, write

pytestmark = pytest.mark.full

ON_HOST = '[hosts.hv]\ndisks.test.size = "8MiB"\n{tune}\n[workloads.fio]\nrw = "{rw}"\n'
DEVICE = "/dev/disk/by-id/nvme-QEMU_NVMe_Ctrl_lab-hv"
NICS = 'tune = true\nnics.data = "data0"\nnics.control = "control0"\n'


def run(lab, folder, site="", tune="", rw="read", status=0, extra=(), storage=None):
    scenario = write(folder, ON_HOST.format(tune=tune, rw=rw))
    out = folder / f"out{len(list(folder.glob('out*')))}"
    site_file = lab.site_with(folder, site, storage)
    return vbench(
        "run", scenario, "--site", site_file, "--out", out, *BRIEF, *extra, status=status
    ), out


def test_an_unknown_host_key_is_refused(lab, tmp_path):
    config = write(
        tmp_path,
        "UserKnownHostsFile /dev/null\nStrictHostKeyChecking no\n" + lab.config.read_text(),
        "config",
    )
    said = vbench(
        "plan", "proxmox-qd1", "--site", lab.site_with(tmp_path, config=config), status=1
    ).stderr
    assert "Host key verification failed" in said


@pytest.mark.parametrize(
    ("prepare", "undo", "cause"),
    [
        ("mkswap {0}", "", "it holds a signature (swap)"),
        ("mkswap {0}; swapon {0}", "swapoff {0}", "held by the kernel"),
        ("sleep 600 <{0} >/dev/null 2>&1 &", "pkill -x sleep", "(sleep) has it open"),
        ("", "", "needs the grant `destroy_data`"),
    ],
)
def test_a_device_that_may_matter_is_only_read(lab, tmp_path, prepare, undo, cause):
    disk = f'disks.test = {{ path = "{DEVICE}", destroy_data = {str(bool(prepare)).lower()} }}'
    checksum = f"head -c 16M {DEVICE} | md5sum"
    lab.ssh(f"dd if=/dev/urandom of={DEVICE} bs=1M count=8 conv=fsync")
    lab.ssh(f"wipefs -a {DEVICE}; " + prepare.format(DEVICE))
    try:
        before = lab.ssh(checksum)
        assert cause in run(lab, tmp_path, disk, rw="randwrite", status=2)[0].stderr
        _, out = run(lab, tmp_path, disk)
        assert "not filled" in info(out)["hosts"]["hv"]["disk test"]
        assert lab.ssh(checksum) == before
    finally:
        lab.ssh(undo.format(DEVICE) or "true")


def test_a_blank_device_that_may_not_be_filled_is_refused(lab, tmp_path):
    lab.ssh(f"dd if=/dev/zero of={DEVICE} bs=1M count=8 conv=fsync")
    done, _ = run(lab, tmp_path, f'disks.test.path = "{DEVICE}"', status=2)
    assert "40 of 40 sampled blocks are blank" in done.stderr


def test_the_mounted_root_disk_is_never_written(lab, tmp_path):
    done, _ = run(
        lab,
        tmp_path,
        'disks.test = { path = "/dev/vda", destroy_data = true }',
        rw="write",
        status=2,
    )
    assert "it is mounted" in done.stderr


def test_with_the_grant_a_guest_writes_a_device_within_its_extent(lab, tmp_path):
    lab.ssh(f"dd if=/dev/zero of={DEVICE} bs=1M count=16")
    owner, beyond = f"stat -Lc %U:%G {DEVICE}", f"dd if={DEVICE} bs=1M skip=8 count=8 | md5sum"
    before = lab.ssh(f"{owner}; {beyond}")
    guest = ["--set", "guests.vm.disks.test.size=8MiB", "--set", "guests.vm.memory=192MiB"]
    _, out = run(
        lab,
        tmp_path,
        f'disks.test = {{ path = "{DEVICE}", destroy_data = true }}',
        rw="randwrite",
        extra=guest,
    )
    assert samples(out, machine="vm-0", case="write", valid="true")
    assert int(lab.ssh(f"head -c 8M {DEVICE} | gzip -1 | wc -c")) > 4 << 20
    assert lab.ssh(f"{owner}; {beyond}") == before


def test_an_existing_nvme_target(lab, tmp_path):
    target = """set -e; modprobe nvmet_tcp; cd /sys/kernel/config/nvmet; head -c 8M /dev/urandom >/var/tmp/array
        mkdir subsystems/array subsystems/array/namespaces/2 ports/9; cd subsystems/array
        echo 1 >attr_allow_any_host; printf /var/tmp/array >namespaces/2/device_path; echo 1 >namespaces/2/enable
        cd ../../ports/9; echo tcp >addr_trtype; echo ipv4 >addr_adrfam; echo 198.18.0.2 >addr_traddr
        echo 4499 >addr_trsvcid; ln -s /sys/kernel/config/nvmet/subsystems/array subsystems/"""
    removal = """cd /sys/kernel/config/nvmet; rm ports/9/subsystems/array /var/tmp/array
        rmdir ports/9 subsystems/array/namespaces/2 subsystems/array; cd /; modprobe -r nvmet_tcp"""
    lab.ssh(target, "storage")
    try:
        disk = 'disks.test.nvme_tcp = { address = "198.18.0.2", port = 4499, nqn = "array", namespace = 2 }'
        _, out = run(lab, tmp_path, "tune = true\n" + disk)
        assert "NVMe/TCP from 198.18.0.2" in info(out)["hosts"]["hv"]["disk test"]
        assert "nvme1" not in lab.dump()
    finally:
        lab.ssh(removal, "storage")


def test_meddling_invalidates_the_window_by_name_and_a_second_run_is_turned_away(lab, tmp_path):
    tune = 'tune.sysctl.values."vm.dirty_ratio" = 11\ntune.host-haltpoll.poll = "50us"'
    scenario = write(tmp_path, ON_HOST.format(tune=tune, rw="read"))
    arguments = [
        "run",
        scenario,
        "--site",
        lab.site_with(tmp_path, NICS),
        *BRIEF,
        "--set",
        "run.measure=25s",
    ]
    original = lab.ssh("sysctl vm.dirty_ratio")
    with start_vbench(*arguments, "--out", tmp_path / "out") as first:
        lab.ssh("until pgrep -x fio; do sleep 0.5; done; sysctl vm.dirty_ratio=12")
        second = vbench(*arguments, "--out", tmp_path / "second", status=1)
        first.communicate(timeout=300)
    assert f"(process {first.pid}), running s since" in second.stderr
    (window,) = windows(tmp_path / "out")
    assert window["reason"] == "after the window, vm.dirty_ratio on hv is 12, and should be 11"
    assert [s["observed"] for s in window["settings"] if s["name"] == "halt_poll_ns"] == ["50000"]
    assert first.returncode == 1
    assert lab.ssh("sysctl vm.dirty_ratio") == original


@pytest.mark.parametrize(
    ("site", "tune", "cause"),
    [
        ("", 'tune.sysctl.values."vm.swappiness" = 1', "needs the grant `tune`"),
        (NICS, 'tune.kernel-args.args = "nosmt"', "needs the grant `reboot`"),
        (
            NICS,
            'tune.coalesce = { nic = "control", rx_usecs = 1 }',
            "could cut the control connection",
        ),
        (
            NICS,
            'tune.sysfs.values."/sys/class/net/*/mtu" = 1400',
            "could cut the control connection",
        ),
        (NICS, 'tune.coalesce = { nic = "data", tx_frames = 8 }', "data0 refuses 8"),
        (NICS, "tune.governor = {}", "no frequency control"),
    ],
)
def test_refusals(lab, tmp_path, site, tune, cause):
    done, out = run(lab, tmp_path, site, tune, status=2)
    assert cause in done.stderr
    assert not out.exists()


def test_a_bond_stands_for_its_ports(lab, tmp_path):
    lab.ssh(
        "ip link add b0 type bond && ip link set data0 down && ip link set data0 master b0 && ip link set b0 up"
    )
    try:
        tune = 'tune.coalesce = { nic = "data", rx_usecs = 40 }\ntune.irq = { nic = "data", cpus = "1" }'
        _, out = run(lab, tmp_path, 'tune = true\nnics.data = "b0"', tune)
        observed = {s["name"]: s["observed"] for s in windows(out)[0]["settings"]}
        assert (observed["rx-usecs of b0"], observed["IRQ affinity of b0"]) == ("40", "1")
    finally:
        lab.ssh("ip link del b0; ip link set data0 up; ip address replace 198.18.0.1/24 dev data0")


def test_other_peoples_guests_block_tuning_and_are_left_alone(lab, tmp_path):
    domain = "<domain type='kvm'><name>theirs</name><memory>65536</memory><os><type>hvm</type></os></domain>"
    lab.ssh("virsh create --paused /dev/stdin", input=domain)
    try:
        tune = 'tune.sysctl.values."vm.swappiness" = 1'
        assert "other guests on hv: theirs" in run(lab, tmp_path, NICS, tune, status=2)[0].stderr
        run(lab, tmp_path, NICS + "other_guests = true", tune)
        assert lab.ssh("virsh domstate theirs").strip() == "paused"
    finally:
        lab.ssh("virsh destroy theirs")


def test_a_killed_controller_leaves_no_tuned_kernel(lab, tmp_path):
    scenario = write(tmp_path, ON_HOST.format(tune='tune.kernel-args.args = "nosmt"', rw="read"))
    before, site = lab.ssh("cat /proc/cmdline"), lab.site_with(tmp_path, NICS + "reboot = true")
    with start_vbench(
        "run",
        scenario,
        "--site",
        site,
        "--out",
        tmp_path / "out",
        *BRIEF,
        "--set",
        "run.iterations=99",
    ) as one:
        wait_until(lambda: windows(tmp_path / "out"), 600)
        assert "nosmt" in lab.ssh("cat /proc/cmdline")
        one.kill()
    wait_until(lambda: lab.ssh("cat /proc/cmdline", check=False) == before, 400)
    vbench("restore", "--site", site)
    assert "vbench" not in lab.dump()


def test_a_stack_boots_its_own_kernel_and_the_host_comes_back(lab, tmp_path):
    # A copy, since the lab has the modules of no other kernel.
    lab.ssh("cp /boot/vmlinuz-* /root/kernel; cp /boot/initrd.img-* /root/initrd")
    stack = 'reboot = true\nstacks.new = { kernel = "/root/kernel", initrd = "/root/initrd" }'
    variants = '[variants.old]\n[variants.new]\nset."hosts.hv.stack" = "new"'
    before, release = lab.ssh("cat /proc/cmdline"), lab.ssh("uname -r").strip()
    done, out = run(lab, tmp_path, NICS + stack, variants)
    proofs = {w["variant"]: {s["name"]: s["observed"] for s in w["settings"]} for w in windows(out)}
    assert proofs["new"] == {"kernel": release, "the kernel /root/kernel": "present"}
    assert f"old ran on kernel {release}." in done.stdout
    assert lab.ssh("cat /proc/cmdline") == before
