"""Calls that boot the host again with other arguments, or another kernel."""

import json
import os
import shutil
from typing import Optional, Sequence

from vbench.agent.errors import AgentError
from vbench.agent.session import Session
from vbench.agent.system import mounts
from vbench.agent.system.files import read_text, sync_write
from vbench.agent.undo.kexec import (
    RECORD,
    boot_files,
    is_tuned,
    original_boot,
    start_kexec,
    with_arguments,
)


def obstacle(session: Session) -> str:
    """Why this host can't be rebooted by kexec, if it can't."""
    if not shutil.which("kexec"):
        return "kexec is not installed (Debian: kexec-tools)"
    if not os.path.isdir("/run/systemd/system"):
        return "it doesn't run systemd, which shuts down cleanly before a kexec"
    if mounts.is_transient("/var/lib"):
        return "it runs from RAM, so a reboot would lose the run's files there"
    try:
        boot_files()
        if read_text("/proc/sys/kernel/kexec_load_disabled") != "0":
            return "kernel.kexec_load_disabled is set"
    except (AgentError, OSError) as error:
        return str(error)
    return ""


def again(
    session: Session, arguments: Sequence[str], despite_guests: bool, files: Optional[Sequence[str]]
) -> None:
    """Starts a reboot, perhaps into other `files`. The next agent adopts the journal."""
    assert session.state
    with session.changing():
        if is_tuned():
            record = original_boot(session.state)
        else:
            record = {"format": 1, "cmdline": read_text("/proc/cmdline"), "files": boot_files()}
        cmdline, record["despite_guests"] = record["cmdline"], despite_guests
        sync_write(os.path.join(session.state, RECORD), json.dumps(record))
        start_kexec(with_arguments(cmdline, arguments), despite_guests, files or record["files"])
        session.abandoned = True
