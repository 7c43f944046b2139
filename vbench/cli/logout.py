"""Takes a process out of reach of its user's logout, at which systemd may end all that it began."""

import json
import os
import pwd
import time
from pathlib import Path
from typing import Any

from vbench import process
from vbench.model.errors import InputError, VbenchError

CGROUPS = Path("/proc/self/cgroup")
LINGERING = Path("/var/lib/systemd/linger")
LOGIND = ("org.freedesktop.login1", "/org/freedesktop/login1", "org.freedesktop.login1.Manager")
SYSTEMD = (
    "org.freedesktop.systemd1",
    "/org/freedesktop/systemd1",
    "org.freedesktop.systemd1.Manager",
)
MOVE_TIMEOUT = 30.0


def outlive_logout() -> None:
    """Moves this process to a scope of its own, or refuses if it would end all the same."""
    groups = CGROUPS.read_text()
    if ":/user.slice/" not in groups:
        return
    if os.geteuid() == 0:
        _enter_scope("--system")
        return
    user = pwd.getpwuid(os.geteuid()).pw_name
    # A desktop's terminal runs under the user's own manager, which stops at the last logout.
    if "/user@" not in groups and not _logind_kills(user):
        return
    if not (LINGERING / user).exists():
        raise InputError(
            "--detach: systemd would end the run when you log out",
            "Run `loginctl enable-linger` once, which lets your programs stay. Or run as root.",
        )
    _enter_scope("--user")


def _logind_kills(user: str) -> bool:
    def setting(name: str) -> Any:
        answer = process.run(["busctl", "--json=short", "get-property", *LOGIND, name])
        return json.loads(answer)["data"]

    if user in setting("KillExcludeUsers"):
        return False
    only = setting("KillOnlyUsers")
    return user in only if only else bool(setting("KillUserProcesses"))


def _enter_scope(manager: str) -> None:
    """As `systemd-run --scope` does, but for a process that runs already."""
    name = f"vbench-{os.getpid()}-{int(time.time())}.scope"
    properties = [
        f"PIDs au 1 {os.getpid()}",
        "CollectMode s inactive-or-failed",
        # As in a session: no limit on threads, and one guest's death for memory ends no other.
        f"TasksMax t {2**64 - 1}",
        "DelegateControllers as 0",
    ]
    call = ["call", *SYSTEMD, "StartTransientUnit", "ssa(sv)a(sa(sv))", name, "fail"]
    process.run(
        ["busctl", manager, *call, str(len(properties)), *" ".join(properties).split(), "0"]
    )
    deadline = time.monotonic() + MOVE_TIMEOUT
    while name not in CGROUPS.read_text():
        if time.monotonic() > deadline:
            message = f"--detach: systemd has not moved vbench to {name}"
            raise VbenchError(message, "`journalctl` says why.")
        time.sleep(0.02)
