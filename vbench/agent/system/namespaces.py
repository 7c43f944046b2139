"""Private mount namespaces, entered between fork and exec, so that no mount outlives its user."""

import contextlib
import ctypes
import os
from typing import Dict, Iterator, Optional

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC = 1, 32, 0x1000, 0x4000
MS_PRIVATE, MS_SLAVE = 0x40000, 0x80000
# nosuid, nodev and noexec, which a user namespace may not drop when it remounts.
LOCKED_FLAGS = 2 | 4 | 8
PR_SET_CHILD_SUBREAPER = 36
HARMLESS_DEVICES = ("null", "zero", "random", "urandom")

libc = ctypes.CDLL(None, use_errno=True)


def become_daemon(binds: Dict[str, str]) -> None:
    """Adopts orphans, and shows each source at its target, whether or not the target exists."""
    with in_child():
        call(libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), "prctl")
        if binds:
            # It must see what the host mounts later, such as the filesystem of a test disk.
            unshare(propagation=MS_SLAVE)
        for target, source in binds.items():
            if not os.path.exists(target):
                _shadow(os.path.realpath(os.path.dirname(target)))
            bind(source, target)


def enter_image(root: str, work: str, binds: Dict[str, str]) -> None:
    """Makes an image the root, for a program that may see the host's processes and /sys."""
    with in_child():
        unshare()
        furnish(root, binds)
        for directory in ("/proc", "/sys"):
            bind(directory, root + directory)
            protect(root + directory)
        os.chroot(root)
        os.chdir(work)


def furnish(root: str, binds: Dict[str, str]) -> None:
    """Makes an image read-only, and gives it scratch space and none of the host's but `binds`."""
    bind(root, root)
    protect(root)
    for directory in ("/dev", "/run", "/tmp"):
        mount("tmpfs", root + directory, "tmpfs")
    os.mkdir(root + "/dev/shm")
    for device in HARMLESS_DEVICES:
        bind("/dev/" + device, root + "/dev/" + device)
    for target, source in binds.items():
        bind(source, root + target)


@contextlib.contextmanager
def in_child() -> Iterator[None]:
    try:
        yield
    except OSError as error:  # Popen would hide the cause
        os.write(2, f"cannot set up a mount namespace: {error}\n".encode())
        os._exit(126)


def call(result: int, subject: str) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), subject)


def unshare(others: int = 0, propagation: int = MS_PRIVATE) -> None:
    """Enters a new mount namespace, and new ones of the `others` kinds."""
    uid, gid = os.geteuid(), os.getegid()
    call(libc.unshare(CLONE_NEWNS | others | (CLONE_NEWUSER if uid else 0)), "unshare")
    if uid:
        maps = (("setgroups", "deny"), ("uid_map", f"0 {uid} 1"), ("gid_map", f"0 {gid} 1"))
        for name, text in maps:
            with open("/proc/self/" + name, "w") as file:
                file.write(text)
    mount("none", "/", None, MS_REC | propagation)


def mount(source: str, target: str, kind: Optional[str], flags: int = 0) -> None:
    paths = os.fsencode(source), os.fsencode(target)
    call(libc.mount(*paths, kind and kind.encode(), ctypes.c_ulong(flags), None), target)


def bind(source: str, target: str) -> None:
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.close(os.open(target, os.O_CREAT | os.O_WRONLY))
    mount(source, target, None, MS_BIND | MS_REC)


def protect(path: str) -> None:
    kept = os.statvfs(path).f_flag & LOCKED_FLAGS
    mount("none", path, None, MS_REMOUNT | MS_BIND | MS_RDONLY | kept)


def _shadow(directory: str) -> None:
    """Covers a directory with a look-alike in memory, to which entries can be added."""
    original = os.open(directory, os.O_RDONLY)
    mount("tmpfs", directory, "tmpfs")
    for name in os.listdir(original):
        source, target = f"/proc/self/fd/{original}/{name}", os.path.join(directory, name)
        if os.path.islink(source):
            os.symlink(os.readlink(source), target)
        else:
            bind(source, target)
    os.close(original)
