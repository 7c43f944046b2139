"""Calls about the machine as a whole: what it is, and which run holds it."""

import fcntl
import glob
import json
import os
import platform
import shutil
from typing import List, Optional

from . import processes
from .journal import Journal, boot_id
from .session import Session
from .wire import AgentError, Message


def describe(session: Session) -> Message:
    # Affinity is per thread. Asking for every CPU shows which ones the cpuset allows.
    os.sched_setaffinity(0, range(8192))
    return {
        "hostname": platform.node(),
        "architecture": platform.machine(),
        "kernel": platform.release(),
        "python": platform.python_version(),
        "boot_id": boot_id(),
        "pid": os.getpid(),
        "uid": os.geteuid(),
        "home": os.path.expanduser("~"),
        "usable_cpus": sorted(os.sched_getaffinity(0)),
        "kvm_device": os.access("/dev/kvm", os.R_OK | os.W_OK),
    }


def run(session: Session, argv: List[str], stdin: Optional[str], timeout: float) -> Message:
    return processes.capture(argv, stdin, timeout)


def which(session: Session, program: str) -> Optional[str]:
    return shutil.which(program)


def find(session: Session, marker: List[str]) -> List[int]:
    return processes.find(marker)


def reserve(session: Session, holder: Message, role: str, directory: Optional[str]) -> List[str]:
    """Takes the machine for a run, first undoing what an earlier one left. Returns those names.

    The roles of one run share the reservation. It is a lock, so it ends with its last agent.
    """
    directory = directory or _state_directory()
    os.makedirs(directory, mode=0o700, exist_ok=True)
    holder_path = os.path.join(directory, "holder.json")
    restored: List[str] = []
    lock = os.open(os.path.join(directory, "reservation"), os.O_CREAT | os.O_RDWR, 0o600)
    with open(os.path.join(directory, "gate"), "w") as gate, session.changing():
        fcntl.flock(gate, fcntl.LOCK_EX)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with open(holder_path) as file:
                other = json.load(file)
            if other["run"] != holder["run"]:
                raise AgentError(
                    "it is held by {user} (process {pid}), running {what} since {since}".format(
                        **other
                    )
                ) from None
        else:
            restored = _restore_journals(directory)
            with open(holder_path, "w") as file:
                json.dump(holder, file)
        fcntl.flock(lock, fcntl.LOCK_SH)
    session.reservation = lock
    session.journal = Journal(os.path.join(directory, f"journal-{role}.jsonl"))
    return restored


def _state_directory() -> str:
    if os.geteuid() == 0:
        return "/var/lib/vbench"
    return os.path.expanduser("~/.local/state/vbench")


def _restore_journals(directory: str) -> List[str]:
    restored: List[str] = []
    failures: List[str] = []
    for path in sorted(glob.glob(os.path.join(glob.escape(directory), "journal-*.jsonl"))):
        journal = Journal(path)
        restored += journal.names()
        failures += [f"{failure} (listed in {path})" for failure in journal.unwind()]
    if failures:
        raise AgentError("an earlier run left changes behind: " + "; ".join(failures))
    return restored
