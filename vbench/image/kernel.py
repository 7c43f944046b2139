"""An image's kernel in the form that an emulator boots soonest."""

import mmap
import shutil
import struct
import tempfile
from pathlib import Path

from vbench import process
from vbench.image.builder import KERNEL

UNPACKED = "kernel.elf"
# From x86's boot protocol: the sectors of set-up code, a magic word, and where the payload is.
HEADER = struct.Struct("<497xB16x4s66xII")
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
# The type and the owner of the ELF note that gives the entry point for PVH.
PVH_NOTE = b"\x12\0\0\0Xen\0"


def unpacked_kernel(image: Path) -> Path | None:
    """The ELF file inside an x86 kernel, if QEMU can boot that. It is made once, and kept."""
    with (image / KERNEL).open("rb") as file:
        packed = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    unpacked = image / UNPACKED
    sectors, magic, offset, length = HEADER.unpack_from(packed)
    start = (sectors + 1) * 512 + offset
    # The payload ends with its unpacked size.
    payload, size = packed[start : start + length - 4], packed[start + length - 4 : start + length]
    if magic != b"HdrS" or payload[:4] != ZSTD_MAGIC or not shutil.which("zstd"):
        return None
    if unpacked.exists() and unpacked.stat().st_size == int.from_bytes(size, "little"):
        return unpacked
    with tempfile.TemporaryDirectory(dir=image) as scratch:
        Path(scratch, "elf.zst").write_bytes(payload)
        process.run(["zstd", "--quiet", "--decompress", "elf.zst"], cwd=Path(scratch))
        if PVH_NOTE not in Path(scratch, "elf").read_bytes():
            return None
        return Path(scratch, "elf").rename(unpacked)
