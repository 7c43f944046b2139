"""Filesystems on guests' test disks."""

from dataclasses import replace

from vbench.agent.calls.window import DISKS
from vbench.model.errors import InputError
from vbench.model.settings.kinds import Resource
from vbench.model.settings.operations import Exists, Op
from vbench.model.spec.devices import GUESTS_LABEL
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import DataDisk
from vbench.plan.context import Resolution

# All at once, or the kernel would go on initialising it during the window.
FORMATS = {
    "ext4": ("e2fsprogs", "mkfs.ext4 -qF -E nodiscard,lazy_itable_init=0,lazy_journal_init=0"),
    "xfs": ("xfsprogs", "mkfs.xfs -qfK"),
}
FORMAT_TIMEOUT = 3600.0
SCRIPT = f"""disk=$1 place=$2 kind=$3 format=$4 keep=$5
mkdir -p "$place"
[ -n "$keep" ] && mount -t "$kind" "$disk" "$place" 2>/dev/null && exit
$format -L {GUESTS_LABEL} "$disk" && mount -t "$kind" "$disk" "$place"
"""


def mount_disks(trial: TrialSpec, resolution: Resolution) -> TrialSpec:
    for guest in trial.guests.values():
        for name, table in resolution.cell.file.guests[guest.group].disks.items():
            if table.mount:
                trial = trial.with_settings(
                    _filesystem(guest, name, table.mount, table.filesystem, resolution)
                )
            elif table.model_fields_set & {"keep", "filesystem"}:
                key = ("guests", guest.group, "disks", name)
                raise InputError("it has no filesystem", 'Add mount = "/PATH".', key)
    return trial


def data_filesystem(guest: GuestSpec, data: DataDisk, resolution: Resolution) -> Resource:
    """A service's, which lasts for one window."""
    made = _filesystem(guest, data.name, data.path, data.filesystem, resolution)
    return replace(made, scope="window")


def _filesystem(
    guest: GuestSpec, disk: str, place: str, kind: str, resolution: Resolution
) -> Resource:
    package, command = FORMATS[kind]
    resolution.images.need(guest.image, [package, "mount"])
    words = [f"{DISKS}/{disk}", place, kind, command, "keep" if guest.disks[disk].keep else ""]
    mount = Op.run("sh", "-c", SCRIPT, "sh", *words, timeout=FORMAT_TIMEOUT)
    unmount = Op.run("umount", place, timeout=FORMAT_TIMEOUT)
    return Resource(f"the filesystem {place}", guest.name, Exists.mount(place), [mount], [unmount])
