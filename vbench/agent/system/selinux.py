"""SELinux labels for what the agent makes.

A label has a user, a role, a type and a level, such as `system_u:system_r:svirt_t:s0:c7,c9`.
"""

import contextlib
import errno
import os
from typing import ContextManager, Iterator, List

from vbench.agent.system.files import read_text

KERNEL_LABEL = "/sys/fs/selinux/initial_contexts/kernel"
OWN = "/proc/thread-self/attr"
ATTRIBUTE = "security.selinux"


def _is_enabled() -> bool:
    """Until a policy is loaded, files have no labels, and the kernel's own is a bare word."""
    return os.path.exists(KERNEL_LABEL) and ":" in _label_in(KERNEL_LABEL)


def label_as_disk(node: str) -> None:
    """libvirt may open no other node."""
    if _is_enabled():
        _set_type(node, "fixed_disk_device_t")


def label_as_image(path: str) -> None:
    """libvirt may give a guest no other file. What is made in a folder takes the folder's type."""
    _set_type(path, "virt_image_t")


def _set_type(path: str, kind: str) -> None:
    try:
        user, role, _, *level = _label_of(path)
        os.setxattr(path, ATTRIBUTE, ":".join([user, role, kind, *level]).encode())
    except OSError as error:
        # All the files of NFS, for one, have the label that it was mounted with.
        if error.errno != errno.EOPNOTSUPP:
            raise


def sockets_for_the_kernel() -> ContextManager[None]:
    """Within this, a socket that a driver makes for this thread gets the kernel's SELinux label.

    It would otherwise be labelled as the agent's, and a confined QEMU's I/O could not pass it.
    """
    return _sockets_labelled(_label_in(KERNEL_LABEL) if _is_enabled() else "")


def sockets_at_the_level_of(path: str) -> ContextManager[None]:
    """For connecting to a guest's socket, as libvirt does.

    The accepted end takes the caller's level, and a confined QEMU may use only its own level.
    """
    if not _is_enabled():
        return _sockets_labelled("")
    level = _label_of(path)[3:]
    has_categories = len(level) > 1
    own = _label_in(f"{OWN}/current").split(":")[:3]
    return _sockets_labelled(":".join(own + level) if has_categories else "")


def _label_of(path: str) -> List[str]:
    return os.getxattr(path, ATTRIBUTE).decode().rstrip("\0").split(":")


def _label_in(path: str) -> str:
    return read_text(path).rstrip("\0")


@contextlib.contextmanager
def _sockets_labelled(label: str) -> Iterator[None]:
    """An empty label leaves them as they would be."""
    if not label:
        yield
        return
    _set_for_sockets(label)
    try:
        yield
    finally:
        _set_for_sockets("\n")


def _set_for_sockets(label: str) -> None:
    with open(f"{OWN}/sockcreate", "w") as file:
        file.write(label)
