"""The live image, in emulated servers with 8 GiB of memory and KVM inside."""

import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import MINIMAL, info, vbench, windows, write
from tests.lab.conftest import running_lab
from tests.lab.servers import FatVolume, Server, cd, digest, secure_boot, sh, usb_disk

pytestmark = pytest.mark.full

TWO_VARIANTS = """\
[run]
iterations = 2
warmup = "0.5s"
measure = "1s"

[guests.vm]
vcpus = 1
boot_timeout = "5min"
memory = "256MiB"
disks.test = { size = "16MiB" }

[workloads.io]
use = "fio"

[variants.plain]
[variants.tuned]
"""
SITE = """\
[hosts.hv]
allow_busy = true
disks.test = { path = "/dev/disk/by-id/virtio-spare", destroy_data = true }
"""
# The disks are copied while in use, as a power cut leaves them, with a journal to replay.
FILL_DISKS = """
mkdir /disks; cd /disks; truncate --size=64M ext4.img lvm.img raid1.img raid2.img swap.img
loop() { losetup --find --show --partscan $1.img; }
{
    disk=$(loop ext4); mkfs.ext4 $disk; mount $disk /mnt; echo data >/mnt/file
    vgcreate own $(loop lvm); lvcreate --yes --size 16M --name data own
    mdadm --create /dev/md0 --run --metadata=1.2 --level=1 -n 2 $(loop raid1) $(loop raid2)
    mkfs.ext4 /dev/md0; mount /dev/md0 /srv; echo data >/srv/file
    echo ,,swap | sfdisk --label gpt swap.img; mkswap $(loop swap)p1
    sync
} >&2 </dev/null
cp --sparse=always *.img /tmp; cd /tmp; tar --create --sparse --gzip *.img | base64
"""


@pytest.fixture(scope="module")
def owner(tmp_path_factory):
    key = tmp_path_factory.mktemp("owner") / "key"
    sh(f"ssh-keygen -q -t ed25519 -N '' -f {key}")
    return key


@pytest.fixture(scope="module")
def built(tmp_path_factory, owner):
    """Its baked data has the owner's key, as Windows would save it, and a job."""
    data, out = tmp_path_factory.mktemp("data"), tmp_path_factory.mktemp("live")
    (data / "authorized_keys").write_text(
        Path(f"{owner}.pub").read_text(), "utf-16", newline="\r\n"
    )
    write(data, 'commands = [["list"]]\nthen = "poweroff"\n', "job.toml")
    vbench("image", "build", "live", "--out", out, "--data", data)
    yield out
    sh(f"rm -r {out}")


def disk(folder, name):
    path = folder / f"{name}.img"
    sh(f"truncate --size=64M {path}")
    return f"-drive if=none,id={name},format=raw,file={path} -device virtio-blk,drive={name},serial={name}"


def stick_with_volume(built, folder):
    """As the manual has it: the ISO, and a partition behind it."""
    stick = folder / "stick.img"
    sh(f"cp {built}/vbench-live.iso {stick}; truncate --size=3G {stick}")
    sh(f"echo ,,c | sfdisk --quiet --append {stick}")
    third = json.loads(sh(f"sfdisk --json {stick}"))["partitiontable"]["partitions"][2]
    sh(f"mkfs.vfat -F 32 -n VBENCH --offset {third['start']} {stick} {third['size'] // 2}")
    return FatVolume(stick, third["start"] * 512)


def disks_in_use(folder):
    """Debian's own tools make them, in the lab."""
    packages = '[hosts.hv]\nlab_packages = ["e2fsprogs", "fdisk", "lvm2", "mdadm"]\n'
    with running_lab(write(folder, MINIMAL + packages)) as lab:
        write(folder, lab.ssh("sh -e", input=FILL_DISKS), "disks.txt")
    sh("base64 --decode disks.txt | tar --extract --gzip", folder)
    names = ["ext4", "lvm", "raid1", "raid2", "swap"]
    options = " ".join(disk(folder, name) for name in names)
    paths = [folder / f"{name}.img" for name in names]
    kinds = [sh(f"blkid -p -o value -s TYPE -s PTTYPE {path}").strip() for path in paths]
    assert kinds == ["ext4", "LVM2_member", "linux_raid_member", "linux_raid_member", "gpt"]
    assert "swap" in sh(f"blkid -p --offset 1048576 {paths[4]}")
    assert "needs_recovery" in sh(f"dumpe2fs -h {paths[0]}")
    return options, paths


def test_the_files_are_whole_and_the_iso_is_under_2_gib(built):
    assert sh("sha256sum --check SHA256SUMS", built).count(": OK") == 5
    assert (built / "vbench-live.iso").stat().st_size < 2 << 30
    rows = {tuple(row.split("\t")[:2]) for row in (built / "packages.tsv").read_text().split("\n")}
    own = ["vbench", "ruptures", "shim-signed", "intel-microcode", "firmware-bnx2x"]
    assert rows >= {*(("live", name) for name in own), ("guest", "postgresql"), ("smc-lo", "fio")}
    assert not rows & {("live", "mdadm"), ("live", "lvm2")}
    early = sh(f"cpio --list <{built}/netboot/initrd")
    assert "microcode/GenuineIntel.bin" in (built / "netboot/initrd").open("rb").read(
        1 << 25
    ).decode("latin-1")
    assert "microcode/AuthenticAMD.bin" in early


def test_a_stick_boots_securely_runs_its_job_and_leaves_the_disks_alone(built, tmp_path):
    volume = stick_with_volume(built, tmp_path)
    disks, paths = disks_in_use(tmp_path)
    before = list(map(digest, paths))
    machine = f"{secure_boot(tmp_path)} {usb_disk(volume.path, ',bootindex=0')} {disks}"
    machine += f" {disk(tmp_path, 'spare')}"
    volume.put("mine.toml", f"{TWO_VARIANTS}tune.iothread = {{}}\n".encode())
    volume.put("site.toml", SITE.encode())
    job = 'commands = [["run", "mine.toml", "--site", "site.toml"]]\r\nthen = "poweroff"\r\n'
    volume.put("job.toml", job.encode("utf-8-sig"))
    with Server(tmp_path, machine) as server:
        server.expect("Address: +none")
        server.expect("ok: KVM")
        server.expect(r"\[1/4\] #1 ")
        server.expect("The job has finished")
        server.await_power_off()
    results = volume.results(tmp_path / "first")
    (run,) = results.glob("mine-*")
    assert "tuned" in (run / "report.html").read_text()
    assert [window["valid"] for window in windows(run)] == [True] * 4
    assert info(run)["hosts"]["hv"]["guests"] == "KVM" and "emulated" in info(run)["flags"]
    assert "Building" not in (results / "job.log").read_text()
    assert "Sending" not in (results / "job.log").read_text()

    with Server(tmp_path, machine) as server:
        server.expect("The answer for io")
        server.expect("The job finished earlier")
        server.expect("Press Enter")
        assert "Secure boot enabled" in server.shell("dmesg | grep -i 'secure boot'")
        in_use = server.shell("cat /proc/mounts /proc/swaps /proc/mdstat; ls /dev/dm-*")
        assert not re.search(r"/dev/(vd|md|dm-\d)", in_use)
        server.type("d")
        server.expect(r"only read, because it holds a signature \(LVM2_member\)\n.*virtio-lvm")
        server.type("p")
        server.await_power_off()
    assert len(list(volume.results(tmp_path / "second").glob("mine-*"))) == 1
    assert list(map(digest, paths)) == before


def test_a_job_goes_on_across_its_own_reboots_and_a_power_cut(built, tmp_path):
    """The medium is taken away after the first boot, as a BMC's session would end."""
    volume, stick = FatVolume.made(tmp_path / "volume.img"), built / "vbench-live.iso"
    boot = f"-drive if=none,id=iso,format=raw,readonly=on,file={stick}"
    boot += " -device usb-storage,id=medium,drive=iso,bootindex=0"
    machine = f"{secure_boot(tmp_path)} {boot} {usb_disk(volume.path)} {disk(tmp_path, 'spare')}"
    arguments = 'tune.kernel-args = { on = "hv", args = "mitigations=off" }\n'
    volume.put("mine.toml", (TWO_VARIANTS + arguments).encode())
    volume.put("site.toml", f"{SITE}tune = true\nreboot = true\n".encode())
    job = 'commands = [["run", "mine.toml", "--site", "site.toml", "--out", "results/mine"]]\n'
    volume.put("job.toml", f'{job}then = "poweroff"\n'.encode())
    with Server(tmp_path, machine) as server:
        key = server.expect(r"Host key: +(\S+)")[1]
        server.monitor("device_del medium")
        server.expect("This machine reboots with its own kernel arguments")
        assert server.expect(r"Host key: +(\S+)")[1] == key
        server.expect("#1 plain")
        server.expect("This machine reboots with mitigations=off")
        server.expect("#1 tuned")
    with Server(tmp_path, machine) as server:
        assert server.expect(r"Host key: +(\S+)")[1] != key
        server.expect("Going on with `vbench run mine.toml")
        server.expect("The job has finished", 1800)
        server.await_power_off()
    run = volume.results(tmp_path / "copy") / "mine"
    measured = [(one["iteration"], one["variant"], one["valid"]) for one in windows(run)]
    assert measured == [
        (1, "plain", True),
        (1, "tuned", True),
        (2, "tuned", True),
        (2, "plain", True),
    ]
    for window in windows(run):
        proofs = [one["observed"] for one in window["settings"] if "mitigations" in one["name"]]
        assert proofs == (["present"] if window["variant"] == "tuned" else [])
    assert info(run)["status"] == "done" and (run / "report.html").exists()
    assert "mitigations" not in info(run)["hosts"]["hv"]["kernel command line"]


def test_a_cd_boots_under_bios_and_a_person_starts_a_scenario(built, tmp_path):
    """The ext4 volume replaces the baked data. Its job is bad."""
    (tmp_path / "data").mkdir()
    write(
        tmp_path / "data", 'commands = [["run", "proxmox-qd1", "--scael", "quick"]]\n', "job.toml"
    )
    sh("mke2fs -q -t ext4 -L VBENCH -d data volume.img 512M", tmp_path)
    machine = f"{cd(built / 'vbench-live.iso')} {usb_disk(tmp_path / 'volume.img')}"
    machine += f" {disk(tmp_path, 'spare')} -nic user,model=e1000e,restrict=on"
    with Server(tmp_path, machine) as server:
        server.expect("SSH login: +nobody")
        complaint = server.expect(
            r"error: /data/job.toml:1: commands\[0\]: No such option: --scael"
        )
        server.expect("Press Enter")
        assert "No such option" in server.screen()
        assert complaint[0] in server.shell("cat results/job.log")
        server.type("")
        server.expect(r"Address: +10\.0\.2\.15")
        server.type("n")
        server.expect(r"10\.0\.2\.15.*\n.*driver e1000e")
        for prompt, answer in (
            ("Type a letter", "r"),
            ("Scenario", "proxmox"),
            ("mean `proxmox-qd1`", "proxmox-qd1"),
            ("Scale", ""),
            ("host-wide", "y"),
            ("reboot", "n"),
            ("Disk to measure", "vda"),
            ("all on it may be lost", "erase vda"),
        ):
            server.expect(prompt)
            server.type(answer)
        server.expect("Starting `vbench run proxmox-qd1 --scale quick")
        server.expect("Filling 64 MiB of /dev/disk/by-id/virtio-spare")
        server.expect(r"\] #1 .*: latency")
        server.type("x")
        server.expect(r"`vbench run proxmox-qd1.*` ended with status 130")
        server.expect("Press Enter")
        assert server.shell("virsh list --name").strip() == ""
        # No guest image has been copied into RAM, behind planning's back.
        assert int(server.shell("du --summarize -m /run/live/ram/upper").split()[0]) < 100


@contextlib.contextmanager
def boot_network(folder):
    """A namespace with a tap, and DHCP and HTTP behind it. Gives the words that enter it."""
    script = f"""
        ip link set lo up; ip tuntap add tap0 mode tap
        ip address add 198.18.0.1/24 dev tap0; ip link set tap0 up
        dnsmasq --keep-in-foreground --conf-file=/dev/null --port=0 --interface=tap0 --pid-file= \\
            --leasefile-ro --dhcp-range=198.18.0.10,198.18.0.10 \\
            --dhcp-boot=http://198.18.0.1/boot.ipxe &
        {sys.executable} -m http.server --bind 198.18.0.1 --directory {folder} 80 >/dev/null &
        trap 'kill $(jobs -p)' EXIT; echo ready; read -r _"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--net", "bash", "-ec", script], **pipes) as holder:
        assert holder.stdout.readline() == b"ready\n"
        yield ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]


def test_ipxe_boots_it_with_its_baked_data(built, owner, tmp_path):
    nic = "-netdev tap,id=lan,ifname=tap0,script=no,downscript=no"
    nic += " -device virtio-net-pci,netdev=lan,bootindex=0"
    with boot_network(built / "netboot") as enter, Server(tmp_path, nic, enter) as server:
        key = server.expect(r"Address: +198\.18\.0\.10.*\n +Host key: +(\S+)")[1]
        server.expect("The machine stays on, since the results are only in its RAM")
        ssh = f"""ssh -F none -i {owner} -o BatchMode=yes -o StrictHostKeyChecking=accept-new
            -o UserKnownHostsFile={tmp_path}/known_hosts root@198.18.0.10"""

        def inside(command):
            argv = [*enter, *ssh.split(), command]
            done = subprocess.run(argv, capture_output=True, text=True, timeout=900)
            return done.stdout + done.stderr

        assert "proxmox-qd1" in inside("cat /data/results/job.log")
        assert key in sh(f"ssh-keygen -l -f {tmp_path}/known_hosts")
        assert inside("cut -d: -f2 /etc/shadow | grep -vc '^[!*]'").strip() == "0"
        secrets = "cd /run/live/root; grep -rlI 'BEGIN.*PRIVATE KEY' etc root var usr/share/ovmf"
        in_guests = inside(f"{secrets} /usr/lib/vbench/images/*/tree/etc").split()
        assert [Path(path).name for path in in_guests] == ["ssl-cert-snakeoil.key"]
        nights = "".join(f"2026-01-{n:02},{100 + n % 2 - 20 * (n > 6)}\n" for n in range(1, 13))
        assert "2026-01-07" in inside(f"printf 'date,iops\n{nights}' >n.csv; vbench history n.csv")
        assert "no volume labelled VBENCH" in inside("vbench plan proxmox-qd1 --tune-host")

        # The system in RAM is not free for guests, and neither is a test disk there.
        system = int(inside("stat -c %s /run/live/ram/payload/root.img"))
        total = int(inside("awk '/MemTotal/ { print $2 }' /proc/meminfo")) << 10
        plan = "vbench plan proxmox-qd1 --only untuned --set run.unavailable=error --set guests.vm.memory={} {}".format
        refusal = re.search(r"and ([\d.]+) GiB is available", inside(plan("8GiB", "")))
        assert float(refusal[1]) * (1 << 30) < total - system
        big_disk = "--set guests.vm.disks.test.size=4GiB"
        assert "test disks in RAM" in inside(plan("4GiB", big_disk))
