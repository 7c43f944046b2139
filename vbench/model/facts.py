"""What is known of a host before a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from vbench.model.settings.kinds import Resource, kernel_module
from vbench.model.settings.knob import Knob, Reading
from vbench.model.spec.guest import GuestSpec


@dataclass(frozen=True)
class Core:
    """One physical core: its online hardware threads, and the domains that hold it."""

    cpus: tuple[int, ...]
    socket: int
    node: int
    l3: int
    # Where a CPU has cores of several kinds, a faster kind has a higher number.
    kind: int = 0
    # The scheduler leaves it alone (`isolcpus`).
    isolated: bool = False
    # It is one of a hybrid CPU's efficiency cores.
    efficient: bool = False


@dataclass(frozen=True)
class Node:
    """A NUMA node. It may have no CPUs, or no memory."""

    # None if unknown.
    memory: int | None = None
    distances: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Nic:
    """One network interface of a host."""

    # Itself, and every interface that it rests on.
    beneath: Sequence[str]
    # The hardware among those.
    ports: Sequence[str]
    is_hardware: bool
    # The CPUs of its NUMA node. Empty if unknown.
    local_cpus: Sequence[int]
    addresses: Sequence[str]
    # Driver, firmware, speed, MTU and so on, where the interface tells them.
    details: Mapping[str, str]
    # The bridge or bond that it is a port of.
    master: str = ""
    mac: str = ""
    # The address of its PCI device.
    pci: str = ""


@dataclass(frozen=True)
class Device:
    """A block device. `hazard` says why it must never be written, if it mustn't."""

    size: int
    sector: int
    serial: str
    model: str
    hazard: str
    # Its worldwide name, which tells the namespaces of one NVMe subsystem apart.
    wwid: str = ""


@dataclass(frozen=True)
class Probe:
    """What reading a knob gave. Nothing is `known` of a host that can't be reached."""

    readings: Sequence[Reading] = ()
    error: str = ""
    known: bool = True

    @property
    def value(self) -> str | None:
        """The value at the knob's first target, or None if it has none."""
        return self.readings[0].observed if self.readings else None


def unknown(knob: Knob, value: str | None = None) -> Probe:
    return Probe(known=False)


@dataclass(frozen=True)
class HostFacts:
    """What is known of a host before a run. Planning uses nothing else of it."""

    architecture: str
    cores: Sequence[Core]
    # Bytes that guests can have, if known.
    memory: int | None
    # True where guests run on the CPU, False where they are emulated.
    accelerated: bool
    privileged: bool = True
    nodes: Mapping[int, Node] = field(default_factory=dict)
    # The bytes of one L3 cache, if known.
    l3_size: int | None = None
    # False under Xen, where the host's kernel sees neither guests' threads nor their CPU time.
    guests_are_processes: bool = True
    # The host's own CPU is emulated, as a lab's is.
    emulated: bool = False
    # The same for roles that share a running kernel.
    machine: str = ""
    # The role is a network namespace of vbench's own, so networks there concern nobody else.
    isolated: bool = False
    # Interfaces by name. None if they are unknown.
    nics: Mapping[str, Nic] | None = None
    # The interfaces that the control connection depends on.
    control_nics: Sequence[str] = ()
    # The site's block devices by path, or why one can't be used.
    devices: Mapping[str, Device | str] = field(default_factory=dict)
    # Running guests that aren't vbench's.
    other_guests: Sequence[str] = ()
    # Why the host can't be rebooted, if it can't.
    no_reboot: str = ""
    # For the record: the kernel, the CPU's model and so on.
    environment: Mapping[str, str] = field(default_factory=dict)
    # Reads a knob once and remembers the answer, so that planning stays repeatable.
    probe: Callable[[Knob, str | None], Probe] = unknown
    # The plugin that runs its guests. Until a scenario is planned, only the site's choice is known.
    hypervisor: str = ""
    # The CPUs to which other people's guests are pinned, each with the guest's name. Empty if the
    # site lets vbench disturb them.
    pinned_by_others: Mapping[int, str] = field(default_factory=dict)
    # Its user's directories that may take test files where /var/tmp is in RAM, the best first.
    spare_folders: Sequence[str] = ()
    # The CPU's maker, such as `AMD` or `Intel`. Empty if unknown.
    vendor: str = ""
    # Those that the scheduler leaves alone, though their siblings may not be.
    isolated_cpus: Sequence[int] = ()

    def for_guest(self, guest: GuestSpec) -> "HostFacts":
        """The host as that guest finds it. One of another architecture has that, and no KVM."""
        return replace(self, architecture=guest.arch, accelerated=False) if guest.arch else self

    def modules(self, host: str, *names: str) -> list[Resource]:
        """Loads those that aren't loaded, so that the others are never unloaded."""
        states = {
            name: self.probe(Knob.file(f"/sys/module/{name}/initstate"), None) for name in names
        }
        return [kernel_module(host, name) for name, state in states.items() if not state.value]

    def distance(self, one: int, other: int) -> int:
        """The NUMA distance between two nodes, where 10 means the same node."""
        return self.nodes.get(one, Node()).distances.get(other, 10 if one == other else 20)

    def ports(self, nics: Sequence[str]) -> list[str]:
        """The hardware beneath these interfaces, such as the ports of a bond."""
        known = self.nics or {}
        return [port for nic in nics for port in (known[nic].ports if nic in known else [nic])]

    @property
    def has_selinux(self) -> bool:
        """Whether SELinux is on, be it enforcing or permissive."""
        return "SELinux" in self.environment

    @property
    def cpus(self) -> tuple[int, ...]:
        """The numbers of all its online CPUs."""
        return tuple(sorted(cpu for core in self.cores for cpu in core.cpus))
