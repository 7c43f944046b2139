"""The user's own disk images."""

import shlex
import struct
from pathlib import Path

from vbench.model.errors import InputError

QCOW = b"QFI\xfb"
EXTERNAL_DATA = 1 << 2
OTHER_FORMATS = {
    b"KDMV": "VMDK",
    b"vhdxfile": "VHDX",
    b"conectix": "VHD",
    b"<<< ": "VDI",
    b"\xfd7zXZ": "xz",
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
}


def disk_format(path: Path) -> str:
    """Refuses one that refers to other files: on a host, those could be anything."""
    if not path.is_file():
        raise InputError(f"{path} is not a file", "Name a qcow2 or raw disk image.")
    with path.open("rb") as file:
        head = file.read(512)
    if len(head) < 512:
        raise InputError(f"{path} is too small to be a disk", "Is it the right file?")
    flatten = f"Make it one qcow2 file: qemu-img convert -O qcow2 {shlex.quote(str(path))} NEW"
    for magic, name in OTHER_FORMATS.items():
        if head.startswith(magic):
            raise InputError(f"{path} is {name}", flatten if name.isupper() else "Unpack it.")
    if not head.startswith(QCOW):
        return "raw"
    version, backing = struct.unpack_from(">IQ", head, 4)
    if backing or (version > 2 and struct.unpack_from(">Q", head, 72)[0] & EXTERNAL_DATA):
        raise InputError(f"{path} keeps its data in another file", flatten)
    return "qcow2"
