"""Block devices: which one is which, the signatures on one, and erasing those that vbench made."""

import contextlib
import errno
import glob
import os
import time
from typing import List, NamedTuple, Sequence

from vbench.agent.errors import AgentError
from vbench.agent.message import Message, Spec
from vbench.agent.system import processes
from vbench.agent.system.files import read_text, write_all

# At each end of a device. It covers ZFS's labels and LVM's metadata.
ERASED = 4 << 20
# How long a device may stay busy after its last user has gone.
BUSY_FOR = 30.0


class Signature(NamedTuple):
    uuid: str
    label: str
    kind: str


def in_sysfs(number: int) -> str:
    return os.path.realpath(f"/sys/dev/block/{os.major(number)}:{os.minor(number)}")


def whole_of(own: str) -> str:
    """The directory in /sys of a partition's disk. For a disk, it is that disk's own."""
    return os.path.dirname(own) if os.path.exists(own + "/partition") else own


def attribute(*paths: str) -> str:
    """The first of these files that says anything."""
    for path in paths:
        with contextlib.suppress(OSError):
            text = "".join(filter(str.isprintable, read_text(path))).strip()
            if text:
                return text
    return ""


def identity_of(own: str) -> Message:
    """What finds a device again after a reboot, which may give it another name."""
    whole = whole_of(own)
    sources = ("device/serial", "serial", "device/wwid", "dm/uuid", "md/uuid", "loop/backing_file")
    return {
        "size": int(attribute(own + "/size") or 0) * 512,
        "serial": attribute(*(f"{whole}/{source}" for source in sources)),
        # An NVMe serial is the subsystem's, and all its namespaces share it.
        "wwid": attribute(whole + "/wwid", whole + "/device/wwid"),
        "partition": attribute(own + "/partition"),
    }


def signatures(path: str) -> List[Signature]:
    listing = processes.capture(["wipefs", "--no-act", "--parsable", path])
    if listing["status"]:
        raise AgentError(str(listing["stderr"]).strip())
    rows = [line.split(",") for line in listing["stdout"].splitlines() if not line.startswith("#")]
    return [Signature(row[1], ",".join(row[2:-1]), row[-1]) for row in rows]


def nodes_of(device: Spec) -> List[str]:
    """Of all that have this identity. With several paths to a device, there are several."""
    everything = map(os.path.realpath, glob.glob("/sys/class/block/*"))
    names = [os.path.basename(own) for own in everything if identity_of(own) == device]
    # NVMe's paths to a namespace have no nodes.
    return list(filter(os.path.exists, ("/dev/" + name.replace("!", "/") for name in names)))


def _ours(device: Spec, marks: Sequence[str]) -> List[str]:
    """The device's nodes, if each signature on it has one of the marks as its label or UUID.

    If it has any other, somebody has put the device to use since, and it must be left alone.
    """
    nodes = nodes_of(device)
    if not nodes:
        raise AgentError("no device has the serial {serial!r} and {size} bytes".format(**device))
    known = {mark.replace("-", "") for mark in marks}

    def has_mark(one: Signature) -> bool:
        return one.uuid.replace("-", "") in known or one.label.replace("-", "") in known

    listed = {node: signatures(node) for node in nodes}
    return [node for node, own in listed.items() if own and all(map(has_mark, own))]


def is_marked(device: Spec, marks: Sequence[str]) -> bool:
    return bool(_ours(device, marks))


def erase(device: Spec, marks: Sequence[str]) -> None:
    for node in _ours(device, marks):
        descriptor = _open_exclusively(node)
        try:
            # The start goes last, so that a device that is half erased is still known as ours.
            for offset in (max(0, device["size"] - ERASED), 0):
                os.lseek(descriptor, offset, os.SEEK_SET)
                write_all(descriptor, bytes(min(ERASED, device["size"])))
                os.fsync(descriptor)
        finally:
            os.close(descriptor)


def _open_exclusively(node: str) -> int:
    deadline = time.monotonic() + BUSY_FOR
    while True:
        try:
            return os.open(node, os.O_WRONLY | os.O_EXCL)
        except OSError as error:
            if error.errno != errno.EBUSY or time.monotonic() > deadline:
                raise AgentError(f"{node} can't be erased: {error.strerror}") from None
        time.sleep(0.2)
