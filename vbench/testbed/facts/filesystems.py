"""What lies beneath a test disk, and whether direct reads of it reach storage. It only reads."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from vbench.model.facts import Probe
from vbench.model.settings.knob import Knob
from vbench.testbed.facts.survey import Prober
from vbench.testbed.host import Host

Reader = Callable[[Knob, str | None], Probe]
# By magic number, since BusyBox's stat has no name for ZFS or overlayfs.
MEMORY_FILESYSTEMS = {"1021994": "tmpfs", "858458f6": "ramfs"}
ZFS, OVERLAY = "2fc12fc1", "794c7630"
# Even with direct I/O, ZFS answers from its cache for blocks that are there, as new ones are.
ZFS_CACHE = "ZFS answers from its cache, unless the dataset has primarycache=metadata"
ZVOL = """for link in $(find /dev/zvol -type l); do
    [ "$(readlink -f "$link")" != "/dev/$0" ] || echo "${link#/dev/zvol/}"
done"""
# Prints how many bytes of each block are neither 0x00 nor 0xff.
SAMPLE = """for block; do
    dd if="$0" bs=4096 skip="$block" count=1 iflag=direct 2>/dev/null | tr -d '\\000\\377' | wc -c
done"""
SAMPLED_BLOCKS, MOST_BLANK = 40, 4


@dataclass(frozen=True)
class Filesystem:
    name: str = "an unknown filesystem"
    # Why a file on it is read from memory despite direct I/O. Empty if it isn't.
    in_memory: str = ""
    # In bytes. Both are 0 if the host is only described, or has no such directory.
    size: int = 0
    free: int = 0
    # Its files take the host's memory, as against only being cached there.
    is_ram: bool = False


def filesystem_of(host: Host, folder: str) -> Filesystem:
    return filesystem_at(Prober(host.agent), folder)


def filesystem_at(read: Reader, folder: str) -> Filesystem:
    said = _output(read, "stat", "-f", "-c", "%t %S %b %a %T", folder)
    fields = re.fullmatch(r"([0-9a-f]+) (\d+) (\d+) (\d+) (.+)", said)
    if not fields:
        return Filesystem()
    magic, block, blocks, free, name = fields.groups()
    is_ram = magic in MEMORY_FILESYSTEMS
    if is_ram:
        name = MEMORY_FILESYSTEMS[magic]
        in_memory = f"{name} is memory"
    elif magic == ZFS:
        name = f"ZFS {_text(read, '/sys/module/zfs/version')}".strip()
        in_memory = _zfs_cache(read, folder)
    else:
        beneath = _beneath(read, folder, is_overlay=magic == OVERLAY)
        in_memory, is_ram = beneath.in_memory, beneath.is_ram
    return Filesystem(name, in_memory, int(block) * int(blocks), int(block) * int(free), is_ram)


def scratch_folder(read: Reader, usual: str, others: Sequence[str]) -> str:
    """Where test files go by default: the first of these that is storage, if any is."""
    if not filesystem_at(read, usual).in_memory:
        return usual
    for folder in others:
        filesystem = filesystem_at(read, folder)
        if filesystem.free and not filesystem.in_memory:
            return folder
    return usual


def device_in_memory(read: Reader, path: str) -> str:
    """Why a block device, or one that it rests on, is read from memory. Empty if none is."""
    listing = ["lsblk", "--all", "--inverse", "--list", "--noheadings", "--output", "KNAME", path]
    for name in _output(read, *listing).split():
        cause = ""
        if re.fullmatch(r"(z?ram|nullb)\d+", name):
            cause = f"{name} is memory"
        elif re.fullmatch(r"zd\d+", name):
            cause = _zfs_cache(read, _output(read, "sh", "-c", ZVOL, name))
        elif re.fullmatch(r"loop\d+", name):
            cause = _loop_cache(read, name)
        if cause:
            return cause
    return ""


def unwritten_blocks(read: Reader, path: str, size: int) -> str:
    """A clause, if over a tenth of a device's first `size` bytes look as if never written."""
    stride = size / 4096 / SAMPLED_BLOCKS
    blocks = (str(int((n + 0.5) * stride)) for n in range(SAMPLED_BLOCKS))
    blank = _output(read, "sh", "-c", SAMPLE, path, *blocks).split().count("0")
    if blank <= MOST_BLANK:
        return ""
    return (
        f"{blank} of {SAMPLED_BLOCKS} sampled blocks are blank, and a device answers for those"
        " without reading its media"
    )


def _beneath(read: Reader, folder: str, is_overlay: bool) -> Filesystem:
    mount = re.search(r"^(\S+) .*% +(/.*)", _output(read, "df", "-P", folder), re.MULTILINE)
    if mount and is_overlay:
        return _upper_layer(read, mount[2])
    if mount and mount[1].startswith("/dev/"):
        return Filesystem(in_memory=device_in_memory(read, mount[1]))
    return Filesystem()


def _zfs_cache(read: Reader, dataset: str) -> str:
    cached = _output(read, "zfs", "get", "-H", "-o", "value", "primarycache", dataset)
    return "" if cached in ("metadata", "none") else ZFS_CACHE


def _loop_cache(read: Reader, name: str) -> str:
    if _text(read, f"/sys/block/{name}/loop/dio") == "0":
        return f"{name} goes through the page cache, unless losetup is given --direct-io=on"
    return filesystem_at(read, _text(read, f"/sys/block/{name}/loop/backing_file")).in_memory


def _upper_layer(read: Reader, mount_point: str) -> Filesystem:
    """A live system keeps it in RAM. A container's is out of sight."""
    pattern = rf"^\S+ {re.escape(mount_point)} overlay \S*upperdir=([^, ]+)"
    for upper in re.findall(pattern, _text(read, "/proc/mounts"), re.MULTILINE):
        if _output(read, "stat", "-f", "-c", "%t", upper) != OVERLAY:
            return filesystem_at(read, upper)
    return Filesystem()


def _output(read: Reader, *argv: str) -> str:
    return read(Knob.command(argv, r"(?s).*"), None).value or ""


def _text(read: Reader, path: str) -> str:
    return (read(Knob.text(path), None).value or "").strip()
