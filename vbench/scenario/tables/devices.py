"""The tables of a guest's disks, NICs and PCI devices."""

from ipaddress import IPv4Address, IPv4Network
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    WithJsonSchema,
)

from vbench.model.params import Count, Name, Params, Size, Strings
from vbench.model.spec.guest import Aio, Bus, Cache, DiskFormat, NicModel
from vbench.scenario.tables.plugins import TuningTable


def _disk_size(size: int) -> int:
    if size < 1 << 20 or size % 4096:
        raise ValueError(f'{size} bytes is no size for a disk; use whole MiB, as in "64MiB"')
    return size


class HostDisk(Params):
    size: Annotated[Size, AfterValidator(_disk_size)] = 1 << 30
    """How much of the storage is tested."""
    source: Name | None = Field(None, alias="from")
    """The site's disk that holds it. By default, the one of the same name, or a scratch file."""


def _plugin_by_name(value: object) -> object:
    if value is False or value == "none":
        return None
    if isinstance(value, str):
        return {"use": value}
    if isinstance(value, dict):
        return {"use": "steady", **value}
    raise ValueError(f'{value!r} names no way to precondition; write "steady"')


class GuestDisk(HostDisk):
    bus: Bus = "scsi"
    """The controller: virtio-scsi, virtio-blk, or an emulated NVMe or SATA one."""
    cache: Cache = "none"
    """How the host caches it. Only "none" and "directsync" go round the host's page cache."""
    aio: Aio | None = None
    """How QEMU submits I/O to the host. By default, the hypervisor's own choice."""
    format: DiskFormat = "raw"
    """The format of its image on the host."""
    discard: bool = False
    """Passes the guest's discards on to the host's storage."""
    queues: Annotated[Count, Field(ge=1, le=256)] | None = None
    """Its controller's request queues. By default, QEMU gives one for each vCPU."""
    iothreads: Annotated[Count, Field(ge=0, le=64)] = 0
    """Threads of its own for its I/O. Several share the queues."""
    precondition: Annotated[
        TuningTable | None,
        BeforeValidator(_plugin_by_name),
        WithJsonSchema({"type": ["string", "object", "boolean"]}),
    ] = None
    """With "steady", it is written until its rate settles, before each trial's windows. A table
    gives that tuning's parameters, and false turns it off."""
    mount: Annotated[str, Field(pattern=r"^/[^\x00]*[^/\x00]/?$")] | None = None
    """Formats it and mounts it here. Workloads then don't get the device itself."""
    filesystem: Literal["ext4", "xfs"] = "ext4"
    """What to format it with."""
    keep: bool = False
    """Formats it only once, so that its files last from trial to trial, and for all variants."""


class GuestNic(Params):
    network: Strings = Field(min_length=1)
    """A network, or a list with one for each member."""
    attach: Literal["tap", "macvtap", "vf", "pci"] | None = None
    """A tap on a bridge. On a direct network: macvtap, a virtual function or the whole NIC."""
    model: NicModel = "virtio"
    """The device that the guest sees behind a tap or macvtap."""
    queues: Annotated[Count, Field(ge=1, le=256)] = 1
    """Queue pairs of a tap or macvtap."""
    vhost: bool | None = None
    """Whether vhost-net serves a tap or macvtap, or QEMU. By default, vhost-net if it can."""
    address: IPv4Address | None = None
    """The first member's address. By default, the next that is free."""
    routes: dict[IPv4Network, IPv4Address] = {}
    """Gateways by subnet, beside the routes that vbench derives."""


class GuestDevice(Params):
    enabled: bool = True
    """False leaves it out."""
    source: Name | None = Field(None, alias="from")
    """The site's devices to take it from, one for each guest. By default, those of this name."""
    uid: Annotated[Count, Field(ge=1, le=0xFFFF)] | None = None
    """Its zPCI UID in an s390x guest. By default, the PCI domain that it has on the host."""
    fid: Annotated[Count, Field(ge=0, le=0xFFFFFFFF)] | None = None
    """Its zPCI function id there. By default, the UID."""
