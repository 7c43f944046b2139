"""The keys of a guest's disks and NICs that its hypervisor must apply, and be seen to."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from vbench.agent.calls.window import DISKS
from vbench.model.settings.kinds import ANY, Observation
from vbench.model.settings.knob import Knob
from vbench.model.spec.guest import DiskSpec, GuestSpec
from vbench.scenario.tables.machines import GuestTable

# The values that a hypervisor which knows nothing of a key is taken to provide all the same.
USUAL = {
    "bus": ("scsi", "virtio"),
    "cache": ("none",),
    "aio": (),
    "format": ("raw",),
    "discard": ("off",),
    "queues": (),
    "iothreads": ("0",),
    "model": ("virtio",),
}
# Each is a shell's command, which is run in a disk's directory in its guest's /sys.
IN_THE_GUEST = {
    "queues": "set -- mq/*; [ -e $1 ] && echo $#",
    "discard": "read most <queue/discard_max_bytes && { [ $most = 0 ] && echo off || echo on; }",
}


@dataclass(frozen=True)
class DeviceKey:
    guest: str
    # "disk" or "nic", and its name in the scenario.
    kind: str
    device: str
    name: str
    value: str

    @property
    def is_unusual(self) -> bool:
        return self.value not in USUAL[self.name]

    @property
    def description(self) -> str:
        return f"{self.name} = {self.value} for `{self.device}`"

    @property
    def proof(self) -> Observation:
        knob = Knob.hypervisor(f"{self.kind}.{self.device}.{self.name}")
        owner = f"disk {self.device}" if self.kind == "disk" else self.device
        return Observation(f"{self.name} of {owner}", self.guest, knob, self.value)


def device_keys(guest: GuestSpec, table: GuestTable) -> Iterator[DeviceKey]:
    """Those that the scenario gives, and those that a tuning has made unusual."""
    for name, disk in guest.disks.items():
        given = table.disks[name].model_fields_set if name in table.disks else set()
        for key, value in _values(disk).items():
            # The tuning `iothread` brings its own proofs, and works with any hypervisor.
            is_tuned = key in ("aio", "iothreads") and disk.iothreads == 1
            is_unusual = value not in USUAL[key] and not is_tuned
            if value is not None and (key in given or is_unusual):
                yield DeviceKey(guest.name, "disk", name, key, value)
    for name, nic in guest.nics.items():
        given = table.nics[name].model_fields_set if name in table.nics else set()
        if nic.attach in ("tap", "macvtap") and ("model" in given or nic.model != "virtio"):
            yield DeviceKey(guest.name, "nic", name, "model", nic.model)


def proofs_in_guest(guest: GuestSpec, table: GuestTable) -> Iterator[Observation]:
    """A machine type or a guest's driver may withhold what the hypervisor was told to give."""
    for name, disk in guest.disks.items():
        if disk.queues:
            yield _seen_by(guest, name, "queues", str(disk.queues))
        elif disk.iothread_count > 1:
            yield _seen_by(guest, name, "queues", str(guest.vcpus))
        elif table.machine:
            # The type decides the default, which the results then name.
            yield replace(_seen_by(guest, name, "queues", ANY), name=f"disk {name} with queues")
        if disk.discard:
            yield _seen_by(guest, name, "discard", "on")


def _seen_by(guest: GuestSpec, disk: str, key: str, value: str) -> Observation:
    script = f'node=$(readlink "$0") && cd "/sys/block/${{node##*/}}" && {{ {IN_THE_GUEST[key]}; }}'
    knob = Knob.command(["sh", "-c", script, f"{DISKS}/{disk}"])
    return Observation(f"{key} of disk {disk} in the guest", guest.name, knob, value)


def _values(disk: DiskSpec) -> dict[str, str | None]:
    return {
        "bus": disk.bus,
        "cache": disk.cache,
        "aio": disk.aio,
        "format": disk.backing.format,
        "discard": "on" if disk.discard else "off",
        "queues": str(disk.queues) if disk.queues else None,
        "iothreads": str(disk.iothread_count),
    }
