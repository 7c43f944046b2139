"""Private mount namespaces, entered between fork and exec, so that no mount outlives its user."""

import contextlib
import ctypes
import os
from typing import Dict, Iterator, Optional

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_RDONLY, MS_REMOUNT, MS_BIND, MS_REC, MS_PRIVATE = 1, 32, 0x1000, 0x4000, 0x40000
# nosuid, nodev and noexec, which a user namespace may not drop when it remounts.
LOCKED_FLAGS = 2 | 4 | 8
PR_SET_CHILD_SUBREAPER = 36
HARMLESS_DEVICES = ("null", "zero", "random", "urandom")

_libc = ctypes.CDLL(None, use_errno=True)


def become_daemon(binds: Dict[str, str]) -> None:
    """Adopts orphans, and shows each source at its target, whether or not the target exists."""
    with _in_child():
        _call(_libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0), "prctl")
        if binds:
            _unshare()
        for target, source in binds.items():
            if not os.path.exists(target):
                _shadow(os.path.realpath(os.path.dirname(target)))
            _bind(source, target)


def enter_image(root: str, work: str, binds: Dict[str, str]) -> None:
    """Makes an image the read-only root, with none of the host's files but `binds`."""
    with _in_child():
        _unshare()
        _bind(root, root)
        _protect(root)
        for directory in ("/dev", "/run", "/tmp"):
            _mount("tmpfs", root + directory, "tmpfs")
        os.mkdir(root + "/dev/shm")
        for device in HARMLESS_DEVICES:
            _bind("/dev/" + device, root + "/dev/" + device)
        for directory in ("/proc", "/sys"):
            _bind(directory, root + directory)
            _protect(root + directory)
        for target, source in binds.items():
            _bind(source, root + target)
        os.chroot(root)
        os.chdir(work)


@contextlib.contextmanager
def _in_child() -> Iterator[None]:
    try:
        yield
    except OSError as error:  # Popen would hide the cause
        os.write(2, f"cannot set up a mount namespace: {error}\n".encode())
        os._exit(126)


def _call(result: int, subject: str) -> None:
    if result != 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), subject)


def _unshare() -> None:
    uid, gid = os.geteuid(), os.getegid()
    _call(_libc.unshare(CLONE_NEWNS | (CLONE_NEWUSER if uid else 0)), "unshare")
    if uid:
        maps = (("setgroups", "deny"), ("uid_map", f"0 {uid} 1"), ("gid_map", f"0 {gid} 1"))
        for name, text in maps:
            with open("/proc/self/" + name, "w") as file:
                file.write(text)
    _mount("none", "/", None, MS_REC | MS_PRIVATE)


def _mount(source: str, target: str, kind: Optional[str], flags: int = 0) -> None:
    paths = os.fsencode(source), os.fsencode(target)
    _call(_libc.mount(*paths, kind and kind.encode(), ctypes.c_ulong(flags), None), target)


def _bind(source: str, target: str) -> None:
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
    elif not os.path.exists(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.close(os.open(target, os.O_CREAT | os.O_WRONLY))
    _mount(source, target, None, MS_BIND | MS_REC)


def _protect(path: str) -> None:
    kept = os.statvfs(path).f_flag & LOCKED_FLAGS
    _mount("none", path, None, MS_REMOUNT | MS_BIND | MS_RDONLY | kept)


def _shadow(directory: str) -> None:
    """Covers a directory with a look-alike in memory, to which entries can be added."""
    original = os.open(directory, os.O_RDONLY)
    _mount("tmpfs", directory, "tmpfs")
    for name in os.listdir(original):
        source, target = f"/proc/self/fd/{original}/{name}", os.path.join(directory, name)
        if os.path.islink(source):
            os.symlink(os.readlink(source), target)
        else:
            _bind(source, target)
    os.close(original)
