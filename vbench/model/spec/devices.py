"""A guest's disks, NICs and PCI devices, in terms that suit any hypervisor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from vbench.model.params import Count
from vbench.model.spec.limits import DiskLimits, NicLimits
from vbench.model.spec.options import option
from vbench.model.units import parse_size

Bus = Literal["scsi", "virtio", "nvme", "sata"]
Cache = Literal["none", "writeback", "writethrough", "directsync", "unsafe"]
# The modes that go round the host's page cache.
DIRECT_CACHES = ("none", "directsync")
Aio = Literal["threads", "native", "io_uring"]
DiskFormat = Literal["raw", "qcow2"]
# The label of each filesystem that a guest makes on a test disk. By it the host knows its own.
GUESTS_LABEL = "vbench-guest"
QueueCount = Annotated[Count, Field(ge=1, le=256)]
NicModel = Literal["virtio", "e1000e", "e1000", "igb", "rtl8139", "vmxnet3"]
# The guest kernel's modules for the devices that aren't virtio, by bus or model.
MODULES = {
    "nvme": ("nvme",),
    "sata": ("ahci", "sd_mod"),
    "e1000e": ("e1000e",),
    "e1000": ("e1000",),
    "igb": ("igb",),
    "rtl8139": ("8139cp",),
    "vmxnet3": ("vmxnet3",),
}


@dataclass(frozen=True)
class Backing:
    """The storage behind a test disk. Equal backings are one extent, in every variant."""

    host: str
    source: str
    size: int
    slot: str
    format: DiskFormat = option(
        "raw", "The format of its image on the host, which is fully allocated."
    )
    # The plugin that is built on the site's device to hold it, and its parameters as written.
    backend: str = ""
    backend_options: tuple[tuple[str, bool | int | float | str], ...] = ()


@dataclass(frozen=True)
class BackendCaveats:
    """The ways in which a back end, or a site's storage, seems faster than its device is."""

    # Each is a clause that says why the host's RAM answers. The second is only about writes for
    # whose flush nobody waits.
    cached_reads: str = ""
    cached_writes: str = ""
    # If it keeps a block in RAM once a part of it has been read: the size of its blocks.
    cached_block: int = 0
    # A sentence for each way in which it lets a crash lose writes that were flushed.
    risks: Sequence[str] = ()


@dataclass(frozen=True)
class DiskSpec:
    """One of a guest's test disks."""

    backing: Backing
    bus: Bus = option(
        "scsi",
        "The controller: virtio-scsi, virtio-blk, or an emulated NVMe or SATA one. Each SCSI disk"
        " has its own, as with Proxmox's virtio-scsi-single.",
    )
    aio: Aio | None = option(
        None, "How QEMU submits I/O to the host. By default, the hypervisor's own choice."
    )
    iothreads: Annotated[Count, Field(ge=0, le=64)] = option(
        0, "Threads of its own for its I/O. Several share the queues."
    )
    # Where the guest has a filesystem of it mounted, and whether that outlives the trial.
    mount: str | None = None
    keep: bool = False
    cache: Cache = option(
        "none",
        'How the host caches it. Only "none" and "directsync" go round the host\'s page cache.',
    )
    discard: bool = option(
        False,
        "Passes the guest's discards on to the host's storage.",
        in_guest="read most <queue/discard_max_bytes && { [ $most = 0 ] && echo off || echo on; }",
    )
    queues: QueueCount | None = option(
        None,
        "Its controller's request queues. By default, QEMU gives one for each vCPU.",
        in_guest="set -- mq/*; [ -e $1 ] && echo $#",
    )
    # The least seconds for which it is written before a trial's windows. 0: it isn't.
    preconditioning: float = 0.0
    block_size: Annotated[Literal[512, 4096], BeforeValidator(parse_size)] | None = option(
        None,
        "The bytes in a sector as the guest sees it, logical and physical. By default, 512.",
        is_asked=False,
        in_guest="cat queue/logical_block_size",
    )
    limits: DiskLimits = option(DiskLimits())

    @property
    def uses_page_cache(self) -> bool:
        """Whether its data passes through the host's page cache."""
        return self.cache not in DIRECT_CACHES


@dataclass(frozen=True)
class PciDevice:
    """A host's device that a guest gets to itself."""

    address: str
    # What an s390x guest knows it by. None leaves them to the hypervisor.
    uid: int | None = None
    fid: int | None = None


@dataclass(frozen=True)
class NicSpec:
    """One machine's interface on one network."""

    network: str
    # The bridge on the guest's host.
    bridge: str
    mac: str
    # With its prefix length.
    address: str
    mtu: int
    # For each subnet, the gateway's address.
    routes: Mapping[str, str] = field(default_factory=dict)
    # Frames that the host gathers before it passes them on.
    rx_frames: int | None = option(None, is_asked=False)
    # How it is joined to its host, which its network decides.
    attach: Literal["tap", "macvtap", "vf", "pci"] = option("tap", is_asked=False)
    # The host's interface beneath a macvtap or a virtual function.
    uplink: str = ""
    # A macvtap's name on the host. The hypervisor makes it, unless it is `premade`.
    macvtap: str = ""
    premade: bool = False
    # Which of the uplink's virtual functions.
    function: int = 0
    device: PciDevice | None = None
    queues: QueueCount = option(1, "Queue pairs of a tap or macvtap.", is_asked=False)
    vhost: bool | None = option(
        None,
        "Whether vhost-net serves a tap or macvtap, or QEMU. By default, vhost-net if it can.",
        is_asked=False,
    )
    # The bridge's kind of port, as libvirt's `<virtualport>` names it. Empty for a Linux bridge.
    port_type: str = option("", is_asked=False)
    model: NicModel = option("virtio", "The device that the guest sees behind a tap or macvtap.")
    limits: NicLimits = option(NicLimits())

    @property
    def ip(self) -> str:
        """Its address, without the prefix length."""
        return self.address.partition("/")[0]

    @property
    def is_passed_through(self) -> bool:
        """Whether it is the host's own NIC, or a virtual function of one."""
        return self.attach in ("vf", "pci")
