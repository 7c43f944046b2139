"""One run holds a machine at a time. The hold is a lock, so it ends with the run's last agent."""

import contextlib
import fcntl
import glob
import json
import os
import signal
import time
from typing import List, Optional

from vbench.agent.errors import HELD, AgentError
from vbench.agent.message import Message, Spec
from vbench.agent.session import CHANGE_GRACE, Session
from vbench.agent.system import processes
from vbench.agent.system.files import sync_write
from vbench.agent.undo import kexec
from vbench.agent.undo.journal import Journal

HOLDER = "it is held by {user} (process {pid}), running {what} since {since}"


def take(
    session: Session,
    holder: Spec,
    role: str,
    directory: Optional[str],
    manner: str,
    is_transient: bool = False,
) -> Message:
    """Takes the machine, and undoes what earlier runs left. The roles of a run share it.

    With the manner `evict`, agents that hold it are made to restore it and leave; with `reclaim`,
    only this run's are. With `adopt`, this run's journal is carried on after a reboot.
    The directory of a transient reservation is removed once the machine is restored.
    """
    directory = directory or _state_directory()
    os.makedirs(directory, mode=0o700, exist_ok=True)
    holder_path, lock_path = (os.path.join(directory, n) for n in ("holder.json", "reservation"))
    outcome: Message = {"restored": [], "rebooting": False}
    lock = os.open(lock_path, os.O_CREAT | os.O_RDWR, 0o600)
    with open(os.path.join(directory, "gate"), "w") as gate, session.changing():
        fcntl.flock(gate, fcntl.LOCK_EX)
        previous = _read(holder_path)
        ours = previous.get("run") == holder["run"]
        if manner == "evict" or (manner == "reclaim" and ours):
            _evict(lock, lock_path)
        if not _try_lock(lock):
            if not ours or manner != "join":
                raise AgentError(HOLDER.format(**previous), HELD)
        elif manner == "adopt":
            if not ours:
                raise AgentError("another run took it while it was rebooting")
        else:
            outcome = _restore(directory)
            sync_write(holder_path, json.dumps(holder))
        fcntl.flock(lock, fcntl.LOCK_SH)
    session.state = processes.steps.directory = directory
    session.transient_lock = lock if is_transient else None
    session.abandoned = outcome["rebooting"]
    session.journal = Journal(os.path.join(directory, f"journal-{role}.jsonl"))
    return outcome


def stay_awake(session: Session) -> None:
    """Keeps the machine from suspending for as long as this agent lives."""
    from vbench.agent.system.sleep import StayingAwake  # which guests never need

    session.jobs["staying awake"] = StayingAwake()


def _state_directory() -> str:
    if os.geteuid() == 0:
        return "/var/lib/vbench"
    return os.path.expanduser("~/.local/state/vbench")


def _read(path: str) -> Message:
    if not os.path.exists(path):
        return {}
    with open(path) as file:
        return dict(json.load(file))


def _try_lock(lock: int) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _evict(lock: int, path: str) -> None:
    if _try_lock(lock):
        return
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with contextlib.suppress(OSError):
            links = glob.glob(f"/proc/{pid}/fd/*")
            with open(f"/proc/{pid}/cmdline", "rb") as file:
                is_agent = b"'FDS'" in file.read() and pid != os.getpid()
            if is_agent and os.path.realpath(path) in map(os.path.realpath, links):
                os.kill(pid, signal.SIGTERM)
    deadline = time.monotonic() + CHANGE_GRACE
    while not _try_lock(lock) and time.monotonic() < deadline:
        time.sleep(0.1)


def _restore(directory: str) -> Message:
    # What a killed agent was running could otherwise make a resource after its undo.
    processes.steps.end_abandoned(directory)
    restored: List[str] = []
    failures: List[str] = []
    for path in sorted(glob.glob(os.path.join(glob.escape(directory), "journal-*.jsonl"))):
        journal = Journal(path)
        restored += reversed(journal.names())
        failures += [f"{failure} (listed in {path})" for failure in journal.unwind()]
    if failures:
        raise AgentError("an earlier run left changes behind: " + "; ".join(failures))
    rebooting = kexec.undo(directory)
    if rebooting:
        restored.append("the kernel's arguments")
    return {"restored": restored, "rebooting": rebooting}
