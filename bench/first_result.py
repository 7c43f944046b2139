"""From a command to a first result, beside the last release, and virt-install with cloud-init."""

import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.common import VBENCH, Result, interleaved, run, write
from bench.peers import ARGUMENTS, CLOUD, CPU, MEMORY
from bench.release import Release, no_worse
from vbench.image.builder import INITRD, KERNEL, ROOT
from vbench.image.cache import Image, ImageCache
from vbench.model.plugins.hypervisor import ROOT_SERIAL, OwnDisk
from vbench.scenario.site import Site
from vbench.testbed.testbed import Testbed
from vbench_plugins.hypervisors.libvirt.daemon import find_or_start, virsh

SCENARIO = f"""\
[run]
iterations = 1
warmup = 0
measure = "1s"
[guests.vm]
memory = "{MEMORY}MiB"
disks.test = {{ size = "16MiB" }}
[workloads.io]
use = "fio"
"""
FIO = "sudo fio --name=io --filename=/dev/vdb --ioengine=libaio --direct=1 --time_based --runtime=1"
DOMAIN = "vbench-peer-000000"
BOOT_TIMEOUT = 400


def _ours(folder: Path, vbench: list[str]) -> float:
    out, began = Path(tempfile.mkdtemp(dir=folder)), time.monotonic()
    argv = [*vbench, "run", str(write(folder / "s.toml", SCENARIO)), "--out", str(out)]
    with subprocess.Popen(
        argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as child:
        took = next(time.monotonic() - began for line in child.stderr or () if " iops " in line)
        child.communicate()
    return took


def _make_disks(work: Path, cloud: Image) -> None:
    run("qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", cloud.path / ROOT, work / "root")
    run("dd", "if=/dev/urandom", f"of={work}/test", "bs=1M", "count=16")
    key = (work / "key.pub").read_text().strip()
    user = write(work / "user-data", f"#cloud-config\nssh_authorized_keys: [{key}]\n")
    meta = write(work / "meta-data", "instance-id: peer\n")
    run("xorrisofs", "-V", "cidata", "-r", "-o", work / "seed", user, meta)


def _install(work: Path, cloud: Image, uri: str, port: int) -> None:
    files = f"kernel={cloud.path / KERNEL},initrd={cloud.path / INITRD}"
    options = [
        f"--connect={uri}",
        f"--name={DOMAIN}",
        f"--memory={MEMORY}",
        f"--cpu={CPU}",
        f'--boot={files},kernel_args="{ARGUMENTS}"',
        f"--disk={work}/root,bus=virtio,format=qcow2,serial={ROOT_SERIAL}",
        f"--disk={work}/test,bus=virtio,format=raw,cache=none",
        f"--disk={work}/seed,bus=virtio,format=raw,readonly=on",
        f"--qemu-commandline={' '.join(OwnDisk('', '', port, '').qemu_arguments)}",
    ]
    options += ["--virt-type=qemu", "--machine=pc", "--osinfo=generic", "--import", "--transient"]
    options += ["--noautoconsole", "--graphics=none", "--network=none"]
    run("/usr/bin/python3", shutil.which("virt-install"), *options)


def _run_fio(work: Path, port: int) -> None:
    ssh = ["ssh", "-F", "none", "-i", f"{work}/key", "-p", str(port), "-oBatchMode=yes"]
    ssh += ["-oStrictHostKeyChecking=no", f"-oUserKnownHostsFile={work}/hosts"]
    ssh += ["-oConnectTimeout=5", "debian@127.0.0.1", FIO]
    deadline = time.monotonic() + BOOT_TIMEOUT
    while subprocess.run(ssh, capture_output=True).returncode:
        if time.monotonic() > deadline:
            raise SystemExit("the cloud-init guest never ran fio")
        time.sleep(0.5)


def _theirs(folder: Path, cloud: Image) -> float:
    """Their libvirt is running already, as a system's would be. vbench starts its own."""
    work = Path(tempfile.mkdtemp(dir=folder))
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", work / "key")
    with Testbed(Site(), ["hv"], print) as testbed:
        testbed.reserve("make bench")
        host = testbed.hosts["hv"]
        uri, port = find_or_start(host).uri, host.free_port()
        run(*virsh(uri, "version"))
        began = time.monotonic()
        _make_disks(work, cloud)
        _install(work, cloud, uri, port)
        try:
            _run_fio(work, port)
            return time.monotonic() - began
        finally:
            run(*virsh(uri, "destroy", DOMAIN))


def first_result(folder: Path) -> Iterator[Result]:
    ours = partial(_ours, folder, VBENCH)
    released = partial(_ours, folder, Release(folder).running(VBENCH))
    took = interleaved({"ours": ours, "theirs": released}, 80, statistics.fmean)
    yield no_worse("Command to first result", took["ours"], took["theirs"], "s")
    with ImageCache() as cache:
        by_hand = partial(_theirs, folder, cache.obtain("cloud", CLOUD, print))
        own, other = interleaved({"ours": ours, "theirs": by_hand}).values()
    found = f"{own:.1f} s against {other:.1f} s: {other / own:.1f} times faster"
    yield Result("Command to first result, against virt-install", found)
