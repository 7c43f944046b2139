"""Boots the running kernel again with more arguments, or another kernel, by kexec.

The boot loader is never touched, so even a power cut brings the host back as it was.
"""

import json
import os
import subprocess
from typing import Optional, Sequence, Tuple

from vbench.agent.errors import AgentError
from vbench.agent.message import Message
from vbench.agent.system import neighbours, processes
from vbench.agent.system.files import read_text

# Marks a command line as ours, and a boot as one to be undone.
MARKER = "vbench.tuned=1"
RECORD = "boot.json"
KERNELS = ("/boot/vmlinuz-{}", "/usr/lib/modules/{}/vmlinuz", "/boot/Image-{}", "/boot/image-{}")
INITRDS = (
    *("/boot/initrd.img-{}", "/boot/initramfs-{}.img", "/boot/initrd-{}"),
    "/usr/lib/modules/{}/initrd",
)


def is_tuned() -> bool:
    return MARKER in read_text("/proc/cmdline").split()


def with_arguments(cmdline: str, arguments: Sequence[str]) -> str:
    # Arguments after `--` would go to init.
    kernel, dashes, init = (cmdline + " ").partition(" -- ")
    added = " ".join([*arguments, MARKER]) if arguments else ""
    return f"{kernel.strip()} {added}{dashes}{init}".strip()


def boot_files() -> Tuple[str, str]:
    release, found = os.uname().release, []
    for what, patterns in (("kernel", KERNELS), ("initrd", INITRDS)):
        paths = [p.format(release) for p in patterns if os.path.exists(p.format(release))]
        if not paths:
            raise AgentError(f"the {what} of the running release, {release}, is not in /boot")
        found.append(paths[0])
    return found[0], found[1]


def original_boot(directory: str) -> Message:
    """How the host had booted before any tuning, and whether other people's guests may be ended."""
    with open(os.path.join(directory, RECORD)) as file:
        record: Message = json.load(file)
    return {**record, "files": record.get("files") or boot_files()}


def undo(directory: Optional[str]) -> bool:
    """Starts the reboot that ends a tuned boot, and says whether it did."""
    if not directory or not os.path.exists(os.path.join(directory, RECORD)):
        return False
    if not is_tuned():
        os.unlink(os.path.join(directory, RECORD))
        return False
    record = original_boot(directory)
    start_kexec(record["cmdline"], record["despite_guests"], record["files"])
    return True


def start_kexec(cmdline: str, despite_guests: bool, files: Sequence[str]) -> None:
    others = neighbours.guests()
    if others and not despite_guests:
        raise AgentError("a reboot would end the guests " + ", ".join(others))
    kernel, initrd = files
    load = ["kexec", "--load", kernel, "--initrd=" + initrd, "--command-line=" + cmdline]
    # Secure Boot allows only the newer system call, which old tools and kernels lack.
    if processes.capture(["kexec", "--kexec-file-syscall", *load[1:]])["status"]:
        processes.check(load)
    # After a moment, so that the answer to this call gets out first.
    subprocess.Popen(
        ["sh", "-c", "sleep 1; systemctl kexec"],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
