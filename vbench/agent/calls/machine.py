"""Calls about the machine as a whole: what it is, and what runs on it."""

import os
import platform
import shutil
import socket
import sys
from typing import List, Optional, Sequence

from vbench.agent.message import Message
from vbench.agent.session import Session
from vbench.agent.system import neighbours, processes
from vbench.agent.system.files import boot_id


def describe(session: Session) -> Message:
    processes.use_cpus()  # which shows those that the cpuset allows
    return {
        "hostname": platform.node(),
        "architecture": platform.machine(),
        "kernel": platform.release(),
        "boot_id": boot_id(),
        "pid": os.getpid(),
        "uid": os.geteuid(),
        "home": os.path.expanduser("~"),
        "usable_cpus": sorted(os.sched_getaffinity(0)),
        # The controller's address, as sshd saw it.
        "client": "".join(sys.argv[1:2]).partition(" ")[0],
        "guests": neighbours.guests(),
        "pinned_cpus": neighbours.pinned_cpus(),
        "containers": neighbours.containers(),
        "kvm_device": os.access("/dev/kvm", os.R_OK | os.W_OK),
    }


def run(session: Session, argv: Sequence[str], timeout: float) -> Message:
    return processes.capture(argv, timeout=timeout)


def which(session: Session, program: str) -> Optional[str]:
    return shutil.which(program)


def find(session: Session, marker: Sequence[str]) -> List[int]:
    return processes.find(marker)


def free_port(session: Session) -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])
