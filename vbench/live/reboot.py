"""Starts the live system again by kexec, so that it needs neither its medium nor the firmware."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from vbench import locations
from vbench.agent.errors import AgentError
from vbench.agent.undo import kexec
from vbench.image.live import initrd_with_payload
from vbench.model.errors import Unavailable, VbenchError

NEXT = "next-arguments"


def note_arrival() -> None:
    """Only now do the added arguments count, so that a reboot which failed misleads no run."""
    if locations.carried(NEXT).exists():
        locations.carried(NEXT).replace(locations.carried("arguments"))


def start_reboot(arguments: Sequence[str]) -> None:
    """With these added to the firmware's boot. It returns a moment before the shutdown begins."""
    original = locations.carried("cmdline")
    if not original.exists():
        original.write_text(Path("/proc/cmdline").read_text().strip())
    locations.carried(NEXT).write_text("".join(f"{argument}\n" for argument in arguments))
    try:
        _free_memory()
        kernel, initrd = kexec.boot_files()
        with tempfile.TemporaryDirectory(dir=locations.LIVE_PAYLOAD.parent) as folder:
            whole = Path(folder, "initrd")
            initrd_with_payload(Path(initrd), locations.LIVE_PAYLOAD, whole)
            os.sync()
            cmdline = kexec.with_arguments(original.read_text(), arguments)
            kexec.start_kexec(cmdline, True, (kernel, str(whole)))
    except (AgentError, VbenchError, OSError) as error:
        raise Unavailable(f"the machine can't be rebooted: {error}") from None


def _free_memory() -> None:
    """Loading the next boot takes three copies of the system. What goes would be lost anyway."""
    shutil.rmtree(locations.cache(), ignore_errors=True)
    for pool in Path("/sys/kernel/mm/hugepages").glob("*/nr_hugepages"):
        with contextlib.suppress(OSError):
            pool.write_text("0")
