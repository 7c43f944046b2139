"""Starting a guest, beside bare QEMU, virtme-ng, and virt-install with cloud-init."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.common import VBENCH, Result, interleaved, provisioned, run, until_printed, write
from vbench.image.builder import INITRD, KERNEL, ROOT, TREE
from vbench.image.cache import Image, ImageCache
from vbench.image.recipe import Recipe
from vbench.model.hypervisor import HASTY_BOOT, ROOT_SERIAL, OwnDisk
from vbench.scenario.site import Site
from vbench.testbed import guests
from vbench.testbed.testbed import Testbed
from vbench_plugins.hypervisors.libvirt.daemon import find_or_start, virsh

WORD = "reached"
MEMORY = 512
FIO = f"""\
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
# A definition is named relative to images/.
CLOUD = Recipe("../bench/cloud", room=256 << 20)
# What vbench itself gives an emulated guest. The peers get it too.
CPU = "qemu64,+rdrand"


def _trivial_initrd(image: Image, folder: Path) -> Path:
    top = folder / "trivial"
    top.mkdir()
    shutil.copy(image.path / TREE / "usr/bin/busybox", top)
    write(top / "init", f"#!/busybox sh\necho; echo {WORD}\n/busybox reboot -f\n").chmod(0o755)
    run("sh", "-c", 'cd "$0" && find . | cpio --quiet -o -H newc >../initrd', top)
    return folder / "initrd"


def start(folder: Path) -> Iterator[Result]:
    scenario = '[guests.vm]\n[workloads.x]\nuse = "command"\nrun = "true"\nmeasure = "completion"\n'
    with ImageCache() as cache, provisioned(write(folder / "s.toml", scenario)) as (testbed, plan):
        image, cloud = (
            cache.obtain("guest", Recipe("guest"), print),
            cache.obtain("cloud", CLOUD, print),
        )

        def ours() -> float:
            began = time.monotonic()
            guest = guests.start(plan.trials[0].guests["vm-0"], testbed)
            guests.await_agent(guest)
            assert guest.agent
            guest.agent.call(
                "window.prepare", name="j", parent=None, image=None, disks={}, cpus=[], texts={}
            )
            step = {"argv": ["echo", WORD], "env": {}, "at": 0, "timeout": 60}
            (output,) = guest.agent.call("window.run", name="j", steps=[step], quiet_until=0)
            took = time.monotonic() - began
            assert output["stdout"].strip() == WORD
            testbed.hosts["hv"].unwind("trial")
            return took

        qemu = [
            "qemu-system-x86_64",
            "-nodefaults",
            "-no-reboot",
            "-display",
            "none",
            "-serial",
            "stdio",
        ]
        qemu += ["-m", str(MEMORY), "-cpu", CPU, "-kernel", str(image.path / KERNEL)]
        qemu += ["-initrd", str(_trivial_initrd(image, folder)), "-append"]
        kernel = next((cloud.path / TREE / "boot").glob("vmlinuz-*"))
        # It runs its helper by name, and wants a terminal.
        vng = [
            "env",
            f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}",
            "vng",
            "--run",
            str(kernel),
        ]
        vng += ["--root", str(cloud.path / TREE), "--disable-kvm", "--force-9p", "--cpus", "1"]
        vng += ["--memory", f"{MEMORY}M", "--append", HASTY_BOOT, f"--qemu-opts=-cpu {CPU}"]
        took = interleaved(
            {
                "vbench": ours,
                "bare": partial(until_printed, WORD, *qemu, f"console=ttyS0 quiet {HASTY_BOOT}"),
                "stock": partial(until_printed, WORD, *qemu, "console=ttyS0 quiet"),
                "vng": partial(
                    until_printed,
                    WORD,
                    "script",
                    "-qec",
                    shlex.join([*vng, "--exec", f"echo {WORD}"]),
                    "/dev/null",
                ),
            }
        )
    own, what = took["vbench"], "Domain start to a command's output"
    found = f"{own:.1f} s against {took['vng']:.1f} s: {took['vng'] / own:.1f} times faster"
    yield Result(f"{what}, against virtme-ng", found, "2 times faster", took["vng"] >= 2 * own)
    found = f"{own:.1f} s against {took['bare']:.1f} s: {own / took['bare']:.2f} times"
    yield Result(f"{what}, against bare QEMU", found, "within 1.5 times", own <= 1.5 * took["bare"])
    yield Result(
        "The same, with bare QEMU's kernel on its default arguments",
        f"{took['stock']:.1f} s: {own / took['stock']:.2f} times",
    )


def _ours_to_first_result(folder: Path) -> float:
    out, began = Path(tempfile.mkdtemp(dir=folder)), time.monotonic()
    argv = [*VBENCH, "run", str(write(folder / "s.toml", FIO)), "--out", str(out)]
    with subprocess.Popen(
        argv, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as child:
        took = next(time.monotonic() - began for line in child.stderr or () if " iops " in line)
        child.communicate()
    return took


def _theirs_to_first_result(folder: Path, cloud: Image) -> float:
    """Their libvirt is running already, as a system's would be. vbench starts its own."""
    work = Path(tempfile.mkdtemp(dir=folder))
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", work / "key")
    with Testbed(Site(), ["hv"], print) as testbed:
        testbed.reserve("make bench")
        host = testbed.hosts["hv"]
        uri, port = find_or_start(host).uri, host.agent.call("machine.free_port")
        run(*virsh(uri, "version"))
        began = time.monotonic()
        run(
            "qemu-img", "create", "-f", "qcow2", "-F", "raw", "-b", cloud.path / ROOT, work / "root"
        )
        run("dd", "if=/dev/urandom", f"of={work}/test", "bs=1M", "count=16")
        write(
            work / "user-data",
            f"#cloud-config\nssh_authorized_keys: [{(work / 'key.pub').read_text().strip()}]\n",
        )
        write(work / "meta-data", "instance-id: peer\n")
        run(
            "xorrisofs",
            "-V",
            "cidata",
            "-r",
            "-o",
            work / "seed",
            work / "user-data",
            work / "meta-data",
        )
        boot = f"kernel={cloud.path / KERNEL},initrd={cloud.path / INITRD},"
        boot += f'kernel_args="console=ttyS0 quiet {HASTY_BOOT}"'
        network = OwnDisk("", "", port, "").qemu_arguments
        run(
            *(
                "/usr/bin/python3",
                shutil.which("virt-install"),
                "--connect",
                uri,
                "--name",
                "vbench-peer-000000",
            ),
            *(
                "--memory",
                MEMORY,
                "--virt-type",
                "qemu",
                "--machine",
                "pc",
                "--cpu",
                CPU,
                "--osinfo",
                "generic",
            ),
            *(
                "--import",
                "--transient",
                "--noautoconsole",
                "--graphics",
                "none",
                "--network",
                "none",
            ),
            *(
                "--disk",
                f"{work}/root,bus=virtio,format=qcow2,serial={ROOT_SERIAL}",
                "--boot",
                boot,
            ),
            *("--disk", f"{work}/test,bus=virtio,format=raw,cache=none"),
            *("--disk", f"{work}/seed,bus=virtio,format=raw,readonly=on"),
            f"--qemu-commandline={' '.join(network)}",
        )
        options = (
            "StrictHostKeyChecking=no",
            f"UserKnownHostsFile={work}/hosts",
            "BatchMode=yes",
            "ConnectTimeout=5",
        )
        ssh = [
            "ssh",
            "-F",
            "none",
            "-i",
            f"{work}/key",
            "-p",
            str(port),
            *(f"-o{o}" for o in options),
        ]
        fio = "sudo fio --name=io --filename=/dev/vdb --ioengine=libaio --direct=1"
        fio += " --time_based --runtime=1"
        try:
            while subprocess.run([*ssh, "debian@127.0.0.1", fio], capture_output=True).returncode:
                if time.monotonic() - began > 400:
                    raise SystemExit("the cloud-init guest never ran fio")
                time.sleep(0.5)
            return time.monotonic() - began
        finally:
            run(*virsh(uri, "destroy", "vbench-peer-000000"))


def first_result(folder: Path) -> Iterator[Result]:
    with ImageCache() as cache:
        cloud = cache.obtain("cloud", CLOUD, print)
        theirs = partial(_theirs_to_first_result, folder, cloud)
        took = interleaved({"ours": partial(_ours_to_first_result, folder), "theirs": theirs}, 2)
    ratio = took["theirs"] / took["ours"]
    found = f"{took['ours']:.1f} s against {took['theirs']:.1f} s: {ratio:.1f} times faster"
    yield Result(
        "Command to first result, against virt-install", found, "5 times faster", ratio >= 5
    )
