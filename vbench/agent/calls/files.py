"""Calls that read, receive and fill files."""

import array
import contextlib
import errno
import fcntl
import glob
import os
from typing import Dict, Sequence

from vbench.agent.errors import AgentError
from vbench.agent.session import Session
from vbench.agent.system import processes, selinux
from vbench.agent.system.files import write_all

CHUNK = 4 << 20
# What one run of qemu-io writes. Filling can be interrupted only between two.
QEMU_STRETCH = 512 << 20
# /proc/interrupts has some 60 MiB on a machine with a thousand CPUs and five thousand IRQs.
LARGEST_TEXT = 256 << 20
LOG_END = 1 << 20
# From linux/fs.h. PowerPC has an ioctl's two bits of direction the other way round.
GET_FLAGS, SET_FLAGS = (
    (0x40086601, 0x80086602) if os.uname().machine.startswith("ppc") else (0x80086601, 0x40086602)
)
COMPRESSION_FLAGS, NOCOW_FLAG = 0x4 | 0x400, 0x800000


def read(session: Session, patterns: Sequence[str]) -> Dict[str, str]:
    """The whole text of each readable file that matches."""
    texts = {}
    for path in (path for pattern in patterns for path in glob.glob(pattern)):
        with contextlib.suppress(OSError):
            texts[path] = _whole_text(path)
    return texts


def _whole_text(path: str) -> str:
    # In pieces, since the kernel's files don't tell their size.
    data = bytearray()
    with open(path, "rb", buffering=0) as file:
        for piece in iter(lambda: file.read(1 << 16), b""):
            data += piece
            if len(data) > LARGEST_TEXT:
                raise AgentError(f"{path} is larger than {LARGEST_TEXT >> 20} MiB")
    return data.decode(errors="replace")


def read_log(session: Session, path: str) -> str:
    """The end of a log, with a first line that says so if there was more. Empty if it is absent."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        skipped = max(0, os.fstat(file.fileno()).st_size - LOG_END)
        file.seek(skipped)
        text = file.read(LOG_END).decode(errors="replace")
        return f"[the first {skipped} bytes are left out]\n{text}" if skipped else text
    return ""


def write(session: Session, path: str, offset: int, size: int, data: bytes = b"") -> None:
    """Writes one piece of a file that is `size` long. Pieces never sent stay holes."""
    with session.changing():
        descriptor = os.open(path, os.O_CREAT | os.O_WRONLY, 0o700)
        try:
            os.ftruncate(descriptor, size)
            os.lseek(descriptor, offset, os.SEEK_SET)
            write_all(descriptor, data)
        finally:
            os.close(descriptor)


def publish(session: Session, source: str, path: str, mode: int) -> None:
    """Renames a finished directory into place, so that a half-sent one is never reused."""
    for name in os.listdir(source):
        with open(os.path.join(source, name), "rb") as file:
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
    if not os.path.exists(path):
        os.rename(source, path)


def label_for_guests(session: Session, paths: Sequence[str]) -> None:
    for path in paths:
        selinux.label_as_image(path)


def fill(session: Session, path: str, size: int, image_format: str = "raw") -> None:
    """Makes a file of random data: holes and zeros would read back faster than any disk."""
    status = os.statvfs(os.path.dirname(path))
    room = status.f_bavail * status.f_frsize
    if room < size:
        raise AgentError(f"{path} needs {size >> 20} MiB, and {room >> 20} MiB are free")
    with session.changing():
        descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600)
        try:
            _write_in_place(descriptor)
        finally:
            os.close(descriptor)
        if image_format != "raw":
            processes.check(["qemu-img", "create", "-f", image_format, path, str(size)])
    overwrite(session, path, size, image_format)


def _write_in_place(descriptor: int) -> None:
    """Sets NOCOW on an empty file, as libvirt's pools do for a disk on btrfs.

    Otherwise each write would fragment the file, and each window would be slower than the last.
    """
    flags = array.array("i", [0, 0])
    try:
        fcntl.ioctl(descriptor, GET_FLAGS, flags)
        # btrfs refuses NOCOW while the file has the compression that it got from its directory.
        flags[0] &= ~COMPRESSION_FLAGS
        fcntl.ioctl(descriptor, SET_FLAGS, flags)
        flags[0] |= NOCOW_FLAG
        fcntl.ioctl(descriptor, SET_FLAGS, flags)
    except OSError as error:
        # The ways in which a filesystem says that it has no such flag. Zoned btrfs says EPERM.
        if error.errno not in (
            errno.ENOTTY,
            errno.EOPNOTSUPP,
            errno.EINVAL,
            errno.ENOSYS,
            errno.EPERM,
        ):
            raise


def overwrite(session: Session, path: str, size: int, image_format: str = "raw") -> None:
    """Fills the start of a test disk with random data. `path` may be one of QEMU's URLs."""
    with session.changing():
        if image_format != "raw" or not os.path.isabs(path):
            _write_through_qemu(session, path, size, image_format)
            evict(session, path)
            return
        descriptor = os.open(path, os.O_WRONLY)
        try:
            write_random(session, descriptor, size)
        finally:
            os.close(descriptor)


def _write_through_qemu(session: Session, path: str, size: int, image_format: str) -> None:
    for start in range(0, size, QEMU_STRETCH):
        if session.closing.is_set():
            raise AgentError("filling was interrupted")
        end = min(size, start + QEMU_STRETCH)
        orders = "".join(
            f"write -q -s /dev/urandom {offset} {min(CHUNK, end - offset)}\n"
            for offset in range(start, end, CHUNK)
        )
        processes.check(["qemu-io", "-f", image_format, path], orders + "flush\n", timeout=3600)


def evict(session: Session, path: str) -> None:
    """Writes out what the page cache holds of one file or device, and then drops it."""
    if not os.path.isabs(path) or not os.path.exists(path):
        return  # a URL, or a volume that is closed, has nothing there
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
    finally:
        os.close(descriptor)


def write_random(session: Session, descriptor: int, size: int) -> None:
    for offset in range(0, size, CHUNK):
        if session.closing.is_set():
            raise AgentError("filling was interrupted")
        write_all(descriptor, os.urandom(min(CHUNK, size - offset)))
    os.fsync(descriptor)
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
