"""A user's own VM, as its definition describes it, in terms that suit any hypervisor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from vbench.model.facts import HostFacts
from vbench.model.spec.guest import Cpus, CpuSpec


@dataclass(frozen=True)
class DefinedDisk:
    """One disk of a user's VM. Two are equal if all their settings are."""

    # Its target or slot, such as `vda` or `scsi0`.
    name: str = field(compare=False)
    # The definition's own words for it.
    quote: str = field(compare=False)
    # `virtio`, `scsi` for virtio-scsi alone, or another controller, such as `sata` or `lsi`.
    bus: str
    cache: str = "none"
    # None where the hypervisor chooses by the storage, or where it has no effect.
    aio: str | None = None
    format: str = "raw"
    discard: bool = False
    queues: int | None = None
    iothreads: int = 0
    # It is known to be a file or a device of the host, which a cache mode puts in the page cache.
    is_local: bool = True
    # The name and the value of each further option of a `DiskSpec` that the definition sets.
    other_options: tuple[tuple[str, object], ...] = ()


@dataclass(frozen=True)
class DefinedNic:
    """One virtual NIC of a user's VM. Two are equal if all their settings are."""

    # `net0`, `net1` and so on.
    name: str = field(compare=False)
    quote: str = field(compare=False)
    model: str
    queues: int = 1
    # None: vhost-net where the host has it.
    vhost: bool | None = None
    mtu: int | None = None
    # The host's interface beneath it, if it is a macvtap.
    uplink: str = ""


@dataclass(frozen=True)
class DefinedNode:
    """One NUMA node of a user's VM."""

    vcpus: Cpus
    memory: int
    # The host's nodes that its memory is bound to, if it is.
    host_nodes: tuple[int, ...] = ()


@dataclass(frozen=True)
class Definition:
    """What a libvirt domain or a Proxmox configuration says of a VM now."""

    name: str
    vcpus: int
    memory: int
    # Empty if it is the host's.
    architecture: str = ""
    is_accelerated: bool = True
    machine: str | None = None
    firmware: Literal["bios", "uefi"] = "bios"
    cpu: CpuSpec = field(default_factory=CpuSpec)
    nodes: Sequence[DefinedNode] = ()
    # The host's nodes that all its memory is bound to, if it is.
    host_nodes: tuple[int, ...] = ()
    page_size: int | None = None
    locked: bool = False
    mergeable: bool = True
    balloon: bool = True
    # The policy bits, if SEV encrypts it.
    sev: int | None = None
    # As a `GuestSpec` has them.
    pins: Mapping[str, Cpus] = field(default_factory=dict)
    # Something else may pin it when it starts, such as numad or a hook script.
    is_placed_elsewhere: bool = False
    disks: Sequence[DefinedDisk] = ()
    nics: Sequence[DefinedNic] = ()
    # The PCI addresses of the host's devices that it is given.
    host_devices: Sequence[str] = ()
    # What else the definition has that could bear on its speed, each as a phrase.
    left_out: Sequence[str] = ()

    def vcpu_cpus(self) -> list[Cpus]:
        """For each vCPU, the host's CPUs that it is confined to. Empty where it isn't."""
        return [self.pins.get(f"vcpu:{n}", self.pins.get("all", ())) for n in range(self.vcpus)]

    def dedicated_cpus(self, host_cpus: Cpus) -> set[int]:
        """The host's CPUs that its threads have been given. Sharing a wide set gives none."""
        return {
            cpu
            for cpus in self.pins.values()
            if len(cpus) <= 2 * self.vcpus and not set(cpus).issuperset(host_cpus)
            for cpu in cpus
        }


@dataclass
class Draft:
    """The scenario that `vbench init --from` is writing for a copy of a user's VM."""

    vm: Definition
    facts: HostFacts
    # The role of the copy's host.
    host: str
    # The copy's memory, which may be rounded.
    memory: int
    # The keys of the group `vm`, and then the scenario's tables by their names.
    guest: dict[str, Any] = field(default_factory=dict)
    disks: dict[str, dict[str, Any]] = field(default_factory=dict)
    nics: dict[str, dict[str, Any]] = field(default_factory=dict)
    networks: dict[str, dict[str, Any]] = field(default_factory=dict)
    tunings: dict[str, dict[str, Any]] = field(default_factory=dict)
    workloads: dict[str, dict[str, Any]] = field(default_factory=dict)
    # The dotted keys that the remedies change, and those that the scale `quick` sets.
    remedy_keys: set[str] = field(default_factory=set)
    quick: dict[str, Any] = field(default_factory=dict)
    # Where the copy differs from the VM, as sentences, and what it lacks, as phrases.
    substituted: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    @staticmethod
    def size_text(size: int) -> str:
        """Whole MiB as a scenario has them, such as "2GiB"."""
        return f"{size >> 30}GiB" if size % (1 << 30) == 0 else f"{size >> 20}MiB"
