"""Starts the live system again by kexec, so that it needs neither its medium nor the firmware."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from vbench import locations
from vbench.agent.errors import AgentError
from vbench.agent.undo import kexec
from vbench.image.live import initrd_with_payload
from vbench.model.errors import Unavailable, VbenchError


def start_reboot(arguments: Sequence[str]) -> None:
    """With these added to the firmware's boot. It returns a moment before the shutdown begins."""
    original, added = locations.carried("cmdline"), locations.carried("arguments")
    if not original.exists():
        original.write_text(Path("/proc/cmdline").read_text().strip())
    present = added.read_text() if added.exists() else None
    added.write_text("".join(f"{argument}\n" for argument in arguments))
    try:
        _free_huge_pages()
        kernel, initrd = kexec.boot_files()
        with tempfile.TemporaryDirectory(dir=locations.LIVE_PAYLOAD.parent) as folder:
            whole = Path(folder, "initrd")
            initrd_with_payload(Path(initrd), locations.LIVE_PAYLOAD, whole)
            os.sync()
            cmdline = kexec.with_arguments(original.read_text(), arguments)
            kexec.start_kexec(cmdline, True, (kernel, str(whole)))
    except (AgentError, VbenchError, OSError) as error:
        if present is None:
            added.unlink()
        else:
            added.write_text(present)
        raise Unavailable(f"the machine can't be rebooted: {error}") from None


def _free_huge_pages() -> None:
    """A boot's arguments may have given them the memory that loading the next boot takes."""
    for pool in Path("/sys/kernel/mm/hugepages").glob("*/nr_hugepages"):
        with contextlib.suppress(OSError):
            pool.write_text("0")
