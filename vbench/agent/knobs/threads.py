"""Attributes of a guest's threads, as its host's kernel has them."""

import contextlib
import ctypes
import glob
import os
import re
import stat
from typing import Callable, Dict, List, Optional, Set

from vbench.agent.errors import AgentError
from vbench.agent.knobs.kind import Kind, Target
from vbench.agent.message import Message
from vbench.agent.system.files import cpu_list, expand_cpus, read_text

# The number of ioprio_set, which has no wrapper in libc. ioprio_get is the next.
IOPRIO_SET = {"x86_64": 251, "aarch64": 30, "s390x": 282, "ppc64le": 273}
IO_CLASSES = ("none", "realtime", "best-effort", "idle")


def _ioprio(call: int, *arguments: int) -> int:
    libc = ctypes.CDLL(None, use_errno=True)
    result = int(libc.syscall(IOPRIO_SET[os.uname().machine] + call, 1, *arguments))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _io_priority(tid: int) -> str:
    value = _ioprio(1, tid)
    return f"{IO_CLASSES[value >> 13]}:{value & 7}"


def _set_io_priority(tid: int, value: str) -> None:
    name, level = value.split(":")
    # Older kernels report a level for the class none, and refuse to be given one.
    _ioprio(0, tid, 0 if name == "none" else IO_CLASSES.index(name) << 13 | int(level))


def _policy(tid: int) -> str:
    is_fifo = os.sched_getscheduler(tid) & ~os.SCHED_RESET_ON_FORK == os.SCHED_FIFO
    return f"fifo:{os.sched_getparam(tid).sched_priority}" if is_fifo else "other"


def _set_policy(tid: int, value: str) -> None:
    name, _, priority = value.partition(":")
    policy = os.SCHED_FIFO if name == "fifo" else os.SCHED_OTHER
    os.sched_setscheduler(tid, policy, os.sched_param(int(priority or 0)))


def _scheduling_group(tid: int) -> str:
    """Nice ranks a thread only against others of its group."""
    for line in read_text(f"/proc/{tid}/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        while not controllers and path != "/":
            if os.path.exists(f"/sys/fs/cgroup{path}/cpu.weight"):
                break
            path = os.path.dirname(path)
        if path != "/" and (not controllers or "cpu" in controllers.split(",")):
            return "its own cgroup" if "qemu" in path else "shared"
    with contextlib.suppress(OSError):
        if read_text("/proc/sys/kernel/sched_autogroup_enabled") == "1":
            return "its own autogroup"
    return "shared"


def _io_schedulers(tid: int) -> str:
    """Those of the disks behind the files that the process has open."""
    found: Set[str] = set()
    for link in glob.glob(f"/proc/{tid}/fd/*"):
        with contextlib.suppress(OSError):
            status = os.stat(link)
            number = status.st_rdev if stat.S_ISBLK(status.st_mode) else status.st_dev
            found |= _schedulers_of(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}")
    return ", ".join(sorted(found)) or "none"


def _schedulers_of(device: str) -> Set[str]:
    if os.path.exists(device + "/partition"):
        device = os.path.dirname(os.path.realpath(device))
    lower = glob.glob(device + "/slaves/*")
    if lower:
        return {name for path in lower for name in _schedulers_of(path)}
    return set(re.findall(r"\[(.+)\]", read_text(device + "/queue/scheduler")))


READERS: Dict[str, Callable[[int], str]] = {
    "affinity": lambda tid: cpu_list(list(os.sched_getaffinity(tid))),
    "nice": lambda tid: str(os.getpriority(os.PRIO_PROCESS, tid)),
    "io_priority": _io_priority,
    "policy": _policy,
    "scheduling_group": _scheduling_group,
    "io_schedulers": _io_schedulers,
}
WRITERS: Dict[str, Callable[[int, str], None]] = {
    "affinity": lambda tid, value: os.sched_setaffinity(tid, expand_cpus(value)),
    "nice": lambda tid, value: os.setpriority(os.PRIO_PROCESS, tid, int(value)),
    "io_priority": _set_io_priority,
    "policy": _set_policy,
}


def _vhost_kernel_threads(own: List[str]) -> List[str]:
    """Before Linux 6.4, vhost's workers are the kernel's, named after the thread that made them."""
    names = {"vhost-" + path.split("/")[4] for path in own}
    found = []
    for process in glob.glob("/proc/[0-9]*"):
        with contextlib.suppress(OSError):
            # Anyone can take such a name, but only the kernel's threads have no command line.
            if read_text(process + "/comm") in names and not read_text(process + "/cmdline"):
                found.append(f"{process}/task/{os.path.basename(process)}/comm")
    return found


class ThreadKnob(Kind):
    """An attribute of those threads of a guest's process whose names match a pattern."""

    outlives_trial = False

    def targets(self, knob: Message, value: Optional[str]) -> List[Target]:
        found: List[Target] = []
        own = glob.glob("/proc/{pid}/task/*/comm".format(**knob))
        # The pattern is asked first, since finding the kernel's threads reads all of /proc.
        is_vhost_wanted = re.search(knob["names"], "vhost-{pid} (0)".format(**knob))
        for path in sorted(own + (_vhost_kernel_threads(own) if is_vhost_wanted else [])):
            # A worker may end at any moment.
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                tid, name = int(path.split("/")[4]), read_text(path)
                label = f"{name} ({tid})"
                if re.search(knob["names"], label):
                    target = {"kind": "thread", "tid": tid, "attribute": knob["attribute"]}
                    found.append((label, target, value))
        if not found and not knob.get("optional"):
            raise AgentError("process {pid} has no thread named like {names}".format(**knob))
        return found

    def read(self, target: Message) -> str:
        try:
            return READERS[target["attribute"]](target["tid"])
        except FileNotFoundError:
            raise ProcessLookupError from None

    def write(self, target: Message, value: str) -> None:
        WRITERS[target["attribute"]](target["tid"], value)
