"""Finds and mounts the volume labelled VBENCH, which is the one disk that may be written."""

import contextlib
import json
import time
from dataclasses import dataclass

from vbench import locations, process
from vbench.model.errors import InputError, VbenchError

LABEL = "VBENCH"
# With dirsync, a file that was renamed into place is there after a power cut.
SAFE = "dirsync,noatime,nodev,nosuid"
MOUNT_OPTIONS = {
    "vfat": f"{SAFE},umask=077,utf8,quiet,flush",
    "exfat": f"{SAFE},umask=077",
    **dict.fromkeys(("ext2", "ext3", "ext4"), SAFE),
}


@dataclass(frozen=True)
class LabelledVolume:
    device: str
    kind: str
    is_read_only: bool


def labelled() -> list[LabelledVolume]:
    """From what udev has read, so no filesystem is opened."""
    listing = process.run(["lsblk", "--json", "--list", "--output", "PATH,LABEL,FSTYPE,RO"])
    return [
        LabelledVolume(row["path"], row["fstype"], row["ro"])
        for row in json.loads(listing)["blockdevices"]
        if row["label"] == LABEL
    ]


def find_volume(seconds: float) -> LabelledVolume | None:
    """A USB stick may take some seconds to appear."""
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(VbenchError):
            process.run(["udevadm", "settle", "--timeout=60"])
        if (found := labelled()) or time.monotonic() > deadline:
            return only_one(found)
        time.sleep(1)


def only_one(found: list[LabelledVolume]) -> LabelledVolume | None:
    if not found:
        return None
    if len(found) > 1:
        names = " and ".join(volume.device for volume in found)
        raise InputError(f"{names} have the same label, {LABEL}", "Leave one, and boot again.")
    volume = found[0]
    if volume.kind not in MOUNT_OPTIONS:
        message = f"{volume.device} is labelled {LABEL}, but it is {volume.kind}"
        raise InputError(message, "Format it as FAT or ext4.")
    if volume.is_read_only:
        message = f"{volume.device} is labelled {LABEL}, but it can't be written"
        raise InputError(message, "Attach it as a writable disk, and boot again.")
    return volume


def mount(volume: LabelledVolume) -> None:
    # It mends what a power cut has left. Its status is 1 if it did, and mounting will tell.
    with contextlib.suppress(VbenchError):
        process.run([f"fsck.{volume.kind}", "-p", volume.device])
    options = ["-t", volume.kind, "-o", MOUNT_OPTIONS[volume.kind], "--read-write"]
    process.run(["mount", *options, volume.device, locations.LIVE_DATA])
