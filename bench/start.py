"""From starting a guest to a command's output, beside bare QEMU and virtme-ng."""

import itertools
import os
import re
import shlex
import shutil
import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.common import NO_WORK, Result, interleaved, provisioned, run, until_printed, write
from bench.peers import ARGUMENTS, CLOUD, CPU, HASTE, MEMORY, STOCK_ARGUMENTS
from vbench.image.builder import KERNEL, TREE
from vbench.image.cache import Image, ImageCache
from vbench.image.kernel import unpacked_kernel
from vbench.image.recipe import Recipe
from vbench.model.spec.guest import GuestSpec
from vbench.testbed import guests
from vbench.testbed.testbed import Testbed
from vbench.testbed.transport import calls
from vbench.testbed.transport.client import AgentClient

WORD = "reached"
SCENARIO = f"[guests.vm]\n{NO_WORK}"
PHASES = ("libvirt", "firmware and early kernel", "kernel", "initrd", "Python and agent", "command")
# When init and the agent began, on the guest's clock.
BEGINNINGS = 'busybox dmesg | grep "Run /init"; cut -d" " -f22 /proc/$PPID/stat'


def _output(agent: AgentClient, *argv: str) -> str:
    step = {"argv": argv, "env": {}, "at": 0, "timeout": 60}
    (done,) = agent.call(calls.window.run, name="job", steps=[step], quiet_until=0)
    return str(done["stdout"])


def _ours(spec: GuestSpec, testbed: Testbed, profiles: list[list[float]]) -> float:
    began = time.monotonic()
    guest = guests.start(spec, testbed)
    created = time.monotonic()
    guests.await_agent(guest)
    ready, agent = time.monotonic(), guest.agent
    assert agent
    agent.call(
        calls.window.prepare, name="job", parent=None, image=None, disks={}, cpus=[], texts={}
    )
    assert _output(agent, "echo", WORD).strip() == WORD
    ended = time.monotonic()

    init, ticks = re.findall(r"[\d.]+", _output(agent, "sh", "-c", BEGINNINGS))
    zero = -agent.read_clock().offset
    moments = (began, created, zero, zero + float(init), zero + int(ticks) / 100, ready, ended)
    profiles.append([end - start for start, end in itertools.pairwise(moments)])
    testbed.hosts["hv"].unwind("trial")
    return ended - began


def _bare_qemu(image: Image, folder: Path) -> list[str]:
    """All but the kernel and its arguments."""
    top = folder / "trivial"
    top.mkdir()
    shutil.copy(image.path / TREE / "usr/bin/busybox", top)
    write(top / "init", f"#!/busybox sh\necho; echo {WORD}\n/busybox reboot -f\n").chmod(0o755)
    run("sh", "-c", 'cd "$0" && find . | cpio --quiet -o -H newc >../initrd', top)
    machine = f"-nodefaults -no-reboot -display none -serial stdio -m {MEMORY} -cpu {CPU}"
    return ["qemu-system-x86_64", *machine.split(), "-initrd", str(folder / "initrd")]


def _virtme(cloud: Image) -> list[str]:
    kernel = next((cloud.path / TREE / "boot").glob("vmlinuz-*"))
    vng = ["vng", "--run", str(kernel), "--root", str(cloud.path / TREE), "--exec", f"echo {WORD}"]
    vng += ["--disable-kvm", "--force-9p", "--cpus", "1", "--memory", f"{MEMORY}M"]
    # It hangs without ACPI's devices, so it can't have the arguments for one vCPU.
    vng += ["--append", HASTE, f"--qemu-opts=-cpu {CPU}"]
    # It runs its helper by name, and wants a terminal.
    path = f"PATH={Path(sys.executable).parent}:{os.environ['PATH']}"
    return ["env", path, "script", "-qec", shlex.join(vng), "/dev/null"]


def start(folder: Path) -> Iterator[Result]:
    profiles: list[list[float]] = []
    with ImageCache() as cache, provisioned(write(folder / "s.toml", SCENARIO)) as (testbed, plan):
        image = cache.obtain("guest", Recipe("guest"), print)
        qemu = partial(until_printed, WORD, *_bare_qemu(image, folder), "-kernel")
        rivals = {
            "vbench": partial(_ours, plan.trials[0].guests["vm-0"], testbed, profiles),
            "bare": partial(qemu, image.path / KERNEL, "-append", ARGUMENTS),
            "unpacked": partial(qemu, unpacked_kernel(image.path), "-append", ARGUMENTS),
            "stock": partial(qemu, image.path / KERNEL, "-append", STOCK_ARGUMENTS),
            "vng": partial(until_printed, WORD, *_virtme(cache.obtain("cloud", CLOUD, print))),
        }
        own, bare, unpacked, stock, vng = interleaved(rivals, 5).values()
    what = "Domain start to a command's output"
    found = f"{own:.1f} s against {vng:.1f} s: {vng / own:.1f} times faster"
    yield Result(f"{what}, against virtme-ng", found)
    found = f"{own:.1f} s against {bare:.1f} s: {own / bare:.2f} times"
    yield Result(f"{what}, against bare QEMU", found)
    found = f"{own:.1f} s against {unpacked:.1f} s: {own / unpacked:.2f} times"
    yield Result("  the same, with bare QEMU on the unpacked kernel too", found)
    found = f"{own:.1f} s against {stock:.1f} s: {own / stock:.2f} times"
    yield Result("  the same, with bare QEMU on the kernel's default arguments", found)
    for phase, *seconds in zip(PHASES, *profiles[1:], strict=True):
        yield Result(f"  of vbench's time, {phase}", f"{statistics.median(seconds):.2f} s")
