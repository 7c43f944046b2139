"""A guest, in terms that suit any hypervisor."""

import itertools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from vbench.model.settings.operations import STEP_TIMEOUT
from vbench.model.spec.devices import MODULES, DiskSpec, NicSpec, PciDevice
from vbench.model.spec.leaves import shown
from vbench.model.spec.limits import CpuLimits
from vbench.model.spec.options import changed_options

Cpus = tuple[int, ...]
NO_CPU_LIMITS = CpuLimits()


@dataclass(frozen=True)
class Login:
    user: str
    # A private key on the controller.
    identity: str | None = None


@dataclass(frozen=True)
class GuestNode:
    """A guest's own NUMA node. Its vCPUs follow those of the node before."""

    vcpus: int
    memory: int
    # To each of the guest's nodes, in order.
    distances: tuple[int, ...]


@dataclass(frozen=True)
class CpuSpec:
    """The CPU that a guest sees."""

    # A named model, `host-model` or `host-passthrough`. None: the host's own, under KVM.
    model: str | None = None
    features: Mapping[str, bool] = field(default_factory=dict)
    cache: Literal["passthrough", "emulate", "disable"] | None = None
    # Sockets, cores in each, and threads in each of those.
    topology: tuple[int, int, int] | None = None

    @property
    def threads(self) -> int:
        """How many vCPUs the guest takes for one core."""
        return self.topology[2] if self.topology else 1


@dataclass(frozen=True)
class MemorySpec:
    """How a guest's memory is laid out, and where on the host it comes from."""

    nodes: tuple[GuestNode, ...] = ()
    # The host's nodes that it must come from: one for each of the guest's, if that has any.
    bound_to: tuple[int, ...] = ()
    page_size: int | None = None
    # The huge pages come from a mounted hugetlbfs, and not from a memfd.
    hugetlbfs: bool = False
    locked: bool = False
    mergeable: bool = True
    balloon: bool = True
    # The policy bits, if SEV encrypts it.
    sev: int | None = None
    # What its balloon leaves it from its start, if that is less than all.
    current: int | None = None
    reports_free_pages: bool = False
    # The most that it may use together with the other guests of its host that have a budget.
    budget: int | None = None

    def node_cpus(self) -> list[range]:
        """The vCPUs of each of the guest's nodes."""
        ends = itertools.accumulate(node.vcpus for node in self.nodes)
        return [range(end - node.vcpus, end) for node, end in zip(self.nodes, ends, strict=True)]


@dataclass(frozen=True)
class GuestSpec:
    """One guest, in terms that suit any hypervisor."""

    name: str
    group: str
    index: int
    host: str
    image: str
    vcpus: int
    memory: int
    boot_timeout: float = 120.0
    disks: Mapping[str, DiskSpec] = field(default_factory=dict)
    nics: Mapping[str, NicSpec] = field(default_factory=dict)
    # It routes between its networks.
    forwards: bool = False
    # A flag such as `quiet` has the value None.
    kernel_args: Mapping[str, str | None] = field(default_factory=dict)
    # Host CPUs by thread role: `vcpu:N`, `iothread`, `emulator`, or `all` for the unpinned.
    pins: Mapping[str, Cpus] = field(default_factory=dict)
    # For what has no field here: fragments in a hypervisor's own format, by its name.
    native: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    devices: Mapping[str, PciDevice] = field(default_factory=dict)
    cpu: CpuSpec = CpuSpec()
    ram: MemorySpec = MemorySpec()
    firmware: Literal["bios", "uefi"] = "bios"
    # None: the architecture's usual machine type.
    machine: str | None = None
    # Another QEMU than the host's usual one.
    emulator: str | None = None
    # For a guest that boots its own disk: how its agent is reached.
    login: Login | None = None
    # Its vCPU threads run under SCHED_FIFO on the host, with this priority.
    fifo_priority: int | None = None
    cpu_limits: CpuLimits = NO_CPU_LIMITS
    # Its architecture, if that is not its host's. It is then emulated.
    arch: str | None = None

    def features(self) -> list[str]:
        """The fields in which it differs from a plain guest, for a hypervisor that knows few."""
        plain = GuestSpec(
            self.name, self.group, self.index, self.host, self.image, self.vcpus, self.memory
        )
        anyone = ("boot_timeout", "forwards", "kernel_args")
        return [
            name
            for name, value in vars(self).items()
            if name not in anyone and value != vars(plain)[name]
        ]

    def beyond(self, applied: Collection[str]) -> list[str]:
        """All that it asks for that isn't among a hypervisor's `applies`, each as a phrase."""
        asked: list[tuple[str, str]] = []
        for name in self.features():
            value = getattr(self, name)
            if name in ("disks", "nics"):
                asked += [
                    (f"{name}.{key}", f"{_phrase(key, own)} for `{device}`")
                    for device, spec in value.items()
                    for key, own in changed_options(spec).items()
                ]
            elif name in ("cpu", "ram"):
                plain = vars(type(value)())
                own = {f"{name}.{k}": v for k, v in vars(value).items() if v != plain[k]}
                asked += [(key, _phrase(key, part)) for key, part in own.items()]
            else:
                asked.append((name, _phrase(name, value)))
        return [phrase for key, phrase in asked if key not in applied]

    @property
    def start_timeout(self) -> float:
        """For the hypervisor to make or end it. Clearing and locking much memory takes minutes."""
        return max(self.boot_timeout, STEP_TIMEOUT)

    def why_emulated(self) -> str:
        """For a guest without KVM: the end of a message such as "this needs KVM, ..."."""
        if self.arch:
            return f"and {self.name} is an emulated {self.arch} guest"
        return f"which {self.host} lacks"

    def vcpu_pins(self) -> set[int]:
        """The host's CPUs to which any of its vCPUs is pinned."""
        return {cpu for role, cpus in self.pins.items() if role.startswith("vcpu") for cpu in cpus}

    def with_cpu(self, **changes: Any) -> "GuestSpec":
        """A copy in which these fields of `cpu` are changed."""
        return replace(self, cpu=replace(self.cpu, **changes))

    def with_ram(self, **changes: Any) -> "GuestSpec":
        """A copy in which these fields of `ram` are changed."""
        return replace(self, ram=replace(self.ram, **changes))

    @property
    def has_host_devices(self) -> bool:
        """Whether any PCI device of the host is passed through to it."""
        return bool(self.devices) or any(n.is_passed_through for n in self.nics.values())

    def driver_modules(self) -> list[str]:
        """The kernel modules that its emulated disks and NICs need."""
        kinds = [*(d.bus for d in self.disks.values()), *(n.model for n in self.nics.values())]
        return [module for kind in kinds for module in MODULES.get(kind, ())]

    def serial(self, disk: str) -> str:
        """The serial number by which the guest finds one of its disks."""
        return f"vbench-disk{list(self.disks).index(disk):03}"


def _phrase(key: str, value: object) -> str:
    return f"{key} = {shown(key, value)}" if isinstance(value, str | int) else f"a guest's `{key}`"
