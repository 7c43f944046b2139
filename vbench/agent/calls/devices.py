"""Real block devices: what is on one, who uses it, and taking it for a run."""

import contextlib
import errno
import glob
import os
import stat
import time
from typing import Sequence

from vbench.agent.calls import files
from vbench.agent.errors import AgentError
from vbench.agent.message import Message
from vbench.agent.session import Session
from vbench.agent.system import blocks
from vbench.agent.system.files import read_text

BRIEF_USE = 2.0


def inspect(session: Session, path: str) -> Message:
    """`hazard` says why the device must never be written, if it mustn't."""
    own = _in_sysfs(path)
    whole, identity = blocks.whole_of(own), blocks.identity_of(own)
    return {
        **{key: identity[key] for key in ("size", "serial", "wwid")},
        "sector": int(read_text(whole + "/queue/logical_block_size")),
        "model": blocks.attribute(whole + "/device/model"),
        "hazard": _lasting_users(path, own, whole) or _signatures(path, own),
    }


def identify(session: Session, path: str) -> Message:
    return blocks.identity_of(_in_sysfs(path))


def _in_sysfs(path: str) -> str:
    status = os.stat(path)
    if not stat.S_ISBLK(status.st_mode):
        raise AgentError(path + " is not a block device")
    return blocks.in_sysfs(status.st_rdev)


def _lasting_users(path: str, own: str, whole: str) -> str:
    """LVM and monitoring tools look briefly at every device, now and then."""
    deadline = time.monotonic() + BRIEF_USE
    while True:
        users = _users(path, own, whole)
        if not users or time.monotonic() > deadline:
            return users
        time.sleep(0.2)


def _users(path: str, own: str, whole: str) -> str:
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_EXCL))
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return "it is mounted, or held by the kernel or another program"
    # A QEMU or a database may have it open without claiming it.
    related = {own, whole, *map(os.path.dirname, glob.glob(glob.escape(own) + "/*/partition"))}
    for link in glob.glob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if not os.readlink(link).startswith("/dev/"):
                continue
            status, pid = os.stat(link), link.split("/")[2]
            if stat.S_ISBLK(status.st_mode) and blocks.in_sysfs(status.st_rdev) in related:
                name = read_text(f"/proc/{pid}/comm")
                if "udev" not in name:  # it looks briefly at every new device
                    return f"process {pid} ({name}) has it open"
    for backing in glob.glob("/sys/block/loop*/loop/backing_file"):
        with contextlib.suppress(OSError):
            if blocks.in_sysfs(os.stat(read_text(backing)).st_rdev) in related:
                return "{} is set up on it".format(backing.split("/")[3])
    return ""


def _signatures(path: str, own: str) -> str:
    if glob.glob(glob.escape(own) + "/*/partition"):
        return "it has partitions"
    try:
        kinds = sorted({signature.kind for signature in blocks.signatures(path)})
    except AgentError as error:
        return f"it can't be checked for signatures: {error}"
    return "it holds a signature ({})".format(", ".join(kinds)) if kinds else ""


def claim(session: Session, path: str, serial: str, wwid: str, write: bool, fill: int) -> None:
    """Holds the device exclusively, so that nobody mounts it under a test. Then fills it."""
    found = inspect(session, path)
    for key, known in (("serial", serial), ("wwid", wwid)):
        if found[key] != known:
            raise AgentError(
                f"{path} is another device now: its {key} is {found[key]}, and was {known}."
                " Name it by its link in /dev/disk/by-id"
            )
    if write and found["hazard"]:
        raise AgentError("{} won't be written: {}".format(path, found["hazard"]))
    try:
        descriptor = os.open(path, (os.O_RDWR if write else os.O_RDONLY) | os.O_EXCL)
    except OSError as error:
        if write or error.errno != errno.EBUSY:
            raise
        return  # reading a device that is in use harms nothing
    session.held.append(descriptor)
    if write and fill:
        with session.changing():
            files.write_random(session, descriptor, fill)


def release(session: Session, path: str, marks: Sequence[str]) -> None:
    """Lets go of a claimed device, and erases it if it has the marks. It must then be blank."""
    with session.changing():
        number = os.stat(path).st_rdev
        own = [one for one in session.held if os.fstat(one).st_rdev == number]
        if not own:
            raise AgentError(path + " is not the device that was claimed")
        session.held.remove(own[0])
        os.close(own[0])
        blocks.erase(identify(session, path), marks)
    hazard = inspect(session, path)["hazard"]
    if hazard:
        raise AgentError(f"{path} won't be written: {hazard}")
