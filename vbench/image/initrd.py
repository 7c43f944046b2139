"""An image's initrd in the form that an emulator boots soonest."""

import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from vbench.image.builder import INITRD, TREE

# The initrd loads /modules/*.ko in the order of their names, and its own have lower numbers.
FIRST_NUMBER = 50
# The kernel sorts or searches these tables of a module as it loads it, and only tracing uses them.
TRACING_SECTIONS = (b"__mcount_loc", b"orc_unwind_ip", b"_ftrace_events", b"_ftrace_eval_map")


def fast_initrd(image: Path, drivers: Sequence[str]) -> bytearray:
    """The image's initrd with these drivers added, which spares the guest starting modprobe."""
    files = [path.read_bytes() for path in dict.fromkeys(_module_files(image, drivers))]
    added = [_cpio_entry(f"modules/{FIRST_NUMBER + n}.ko", data) for n, data in enumerate(files)]
    # The kernel unpacks one archive after another.
    initrd = bytearray((image / INITRD).read_bytes())
    initrd += b"".join([*added, _cpio_entry("TRAILER!!!", b"")])
    for name in TRACING_SECTIONS:
        _rename(initrd, name, name.upper())
    # The initrd would try Xen's driver, whose file it knows by this ending.
    _rename(initrd, b"-xen.ko", b"-xen.no")
    return initrd


def _rename(archive: bytearray, name: bytes, other: bytes) -> None:
    """In place, to another name of the same length."""
    place = 0
    while (place := archive.find(name + b"\0", place)) >= 0:
        archive[place : place + len(name)] = other


def _module_files(image: Path, drivers: Sequence[str]) -> Iterator[Path]:
    """Each after those that it needs. One that the image keeps compressed is left to modprobe."""
    for index in (image / TREE).glob("usr/lib/modules/*/modules.dep"):
        for line in index.read_text().splitlines():
            module, _, needed = line.partition(":")
            if module.rpartition("/")[2].removesuffix(".ko") in drivers:
                yield from (index.parent / name for name in (*reversed(needed.split()), module))


def _cpio_entry(name: str, data: bytes) -> bytes:
    """In the format "newc": thirteen numbers, the name and the data, each padded to four bytes."""
    numbers = [0, stat.S_IFREG | 0o644, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0]
    head = b"070701" + b"".join(b"%08X" % number for number in numbers) + name.encode() + b"\0"
    return head + bytes(-len(head) % 4) + data + bytes(-len(data) % 4)
