"""A trial, resolved: everything that one boot needs, in terms that suit any hypervisor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from vbench.model.settings import Boot, Setting

# How long before the first warm-up a background workload starts, and after the window it ends.
BACKGROUND_MARGIN = 4.0

Cpus = tuple[int, ...]
# A value's label for each sweep axis.
Point = Mapping[str, str]


@dataclass(frozen=True)
class Backing:
    """The storage behind a test disk. Equal backings are one extent, in every variant."""

    host: str
    source: str
    size: int
    slot: str


@dataclass(frozen=True)
class DiskSpec:
    backing: Backing
    bus: Literal["scsi", "virtio"] = "scsi"
    aio: Literal["threads", "native", "io_uring"] | None = None
    iothread: bool = False
    # Where the guest has a filesystem of it mounted, and whether that outlives the trial.
    mount: str | None = None
    keep: bool = False


@dataclass(frozen=True)
class PciDevice:
    """A host's device that a guest gets to itself."""

    address: str
    # What an s390x guest knows it by. None leaves them to the hypervisor.
    uid: int | None = None
    fid: int | None = None


@dataclass(frozen=True)
class NicSpec:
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
    rx_frames: int | None = None
    attach: Literal["tap", "macvtap", "vf", "pci"] = "tap"
    # The host's interface beneath a macvtap or a virtual function.
    uplink: str = ""
    # A macvtap's name on the host. The hypervisor makes it, unless it is `premade`.
    macvtap: str = ""
    premade: bool = False
    # Which of the uplink's virtual functions.
    function: int = 0
    device: PciDevice | None = None
    queues: int = 1
    # None: vhost-net where the host has it.
    vhost: bool | None = None

    @property
    def ip(self) -> str:
        return self.address.partition("/")[0]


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
    # A named model, `host-model` or `host-passthrough`. None: the host's own, under KVM.
    model: str | None = None
    features: Mapping[str, bool] = field(default_factory=dict)
    cache: Literal["passthrough", "emulate", "disable"] | None = None
    # Sockets, cores in each, and threads in each of those.
    topology: tuple[int, int, int] | None = None


@dataclass(frozen=True)
class MemorySpec:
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


@dataclass(frozen=True)
class GuestSpec:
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

    def vcpu_pins(self) -> set[int]:
        return {cpu for role, cpus in self.pins.items() if role.startswith("vcpu") for cpu in cpus}

    def with_cpu(self, **changes: Any) -> "GuestSpec":
        return replace(self, cpu=replace(self.cpu, **changes))

    def with_ram(self, **changes: Any) -> "GuestSpec":
        return replace(self, ram=replace(self.ram, **changes))

    @property
    def has_host_devices(self) -> bool:
        return bool(self.devices) or any(n.attach in ("vf", "pci") for n in self.nics.values())

    def serial(self, disk: str) -> str:
        """The serial number by which the guest finds one of its disks."""
        return f"vbench-disk{list(self.disks).index(disk):03}"


@dataclass(frozen=True)
class HostSpec:
    name: str
    hypervisor: str
    # The image whose tools run when a workload is on the host itself.
    image: str
    # Its own place on networks, if a workload needs it there.
    nics: Mapping[str, NicSpec] = field(default_factory=dict)


@dataclass(frozen=True)
class Command:
    """A program of the image and its arguments. No shell reads them."""

    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    """What one machine runs for one workload. Commands start in a directory that holds `files`.

    With a `warmup` command, that runs first and its output is dropped. Without one, `measure`
    must warm up by itself, and leave that time out of its figures. Both ends find the same
    $VBENCH_SECRET, which is new for each window and is never recorded.
    """

    measure: Command
    warmup: Command | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    # True promises that no disk is written, so that a real device needs no `destroy_data`.
    read_only: bool = False
    # True if it uses no test disk at all.
    diskless: bool = False
    # How many times over the tool warms up and measures, if it runs parts one after another.
    phases: int = 1
    notes: Sequence[str] = ()
    # Runs on the workload's `server` for the whole window, and must listen on the context's port.
    server: Command | None = None
    # Before each window, and not measured: on the server before it starts, and then here.
    server_setup: Command | None = None
    setup: Command | None = None
    # Tried here until it succeeds, before `setup`. With it, the server may listen on any port.
    ready: Command | None = None
    # For each of those three.
    setup_timeout: float = 600.0
    # How long the server may take to end after SIGTERM.
    stop_timeout: float = 1.0
    # The seconds that `measure` needs before it begins to warm up, as for connecting.
    head_start: float = 0.0


@dataclass(frozen=True)
class Endpoint:
    """The far end of a network workload."""

    machine: str
    address: str
    # This one and the next few are free for the task alone.
    port: int
    # The guests that route the traffic there.
    via: Sequence[str] = ()


@dataclass(frozen=True)
class Task:
    """A job, bound to its machine."""

    machine: str
    job: Job
    cpus: Cpus = ()
    disks: Mapping[str, Backing] = field(default_factory=dict)
    server: Endpoint | None = None

    @property
    def machines(self) -> list[str]:
        return [self.machine, *([self.server.machine] if self.server and self.job.server else [])]


@dataclass(frozen=True)
class WorkloadSpec:
    name: str
    plugin: str
    params: object
    tasks: Sequence[Task]
    warmup: float
    # None: until the tool ends by itself.
    measure: float | None
    timeout: float
    # It only makes load, from before the others start until after they end.
    background: bool = False
    # The plugin that the scenario names, if this one stands in for it.
    instead_of: str = ""

    @property
    def seconds(self) -> float:
        return (self.warmup + (self.measure or 0)) * max(task.job.phases for task in self.tasks)


@dataclass(frozen=True)
class WindowSpec:
    name: str
    # With the trial's own axes.
    point: Point
    workloads: Sequence[WorkloadSpec]
    # The least share of the measured interval in which all its tools must be running.
    min_overlap: float = 0.0

    @property
    def seconds(self) -> float:
        return max(workload.seconds for workload in self.workloads)

    def tasks(self) -> list[Task]:
        return [task for workload in self.workloads for task in workload.tasks]

    def machines(self) -> set[str]:
        return {machine for task in self.tasks() for machine in task.machines}


@dataclass(frozen=True)
class MonitorSpec:
    plugin: str
    params: object


@dataclass(frozen=True)
class TrialSpec:
    variant: str
    point: Point
    hosts: Mapping[str, HostSpec]
    guests: Mapping[str, GuestSpec]
    settings: Sequence[Setting] = ()
    windows: Sequence[WindowSpec] = ()
    monitors: Sequence[MonitorSpec] = ()
    # Seconds between readings of the monitors' counters. None: only at a window's edges.
    series: float | None = None
    # A rest once the trial is over.
    cooldown: float = 0.0
    # Facts that a reader of the results should know.
    notes: Sequence[str] = ()
    # For each machine, the words to put before its workloads' commands.
    wrappers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    def with_wrapper(self, machine: str, *words: str) -> "TrialSpec":
        own = (*self.wrappers.get(machine, ()), *words)
        return replace(self, wrappers={**self.wrappers, machine: own})

    def with_guests(self, *guests: GuestSpec) -> "TrialSpec":
        return replace(self, guests={**self.guests, **{guest.name: guest for guest in guests}})

    def with_settings(self, *settings: Setting) -> "TrialSpec":
        return replace(self, settings=(*self.settings, *settings))

    def with_note(self, note: str) -> "TrialSpec":
        return replace(self, notes=(*self.notes, note))

    def boot_arguments(self, host: str) -> tuple[str, ...]:
        return tuple(s.argument for s in self.settings if isinstance(s, Boot) and s.on == host)

    def nics_of(self, machine: str) -> Mapping[str, NicSpec]:
        return self.guests[machine].nics if machine in self.guests else self.hosts[machine].nics

    def host_of(self, machine: str) -> str:
        return self.guests[machine].host if machine in self.guests else machine

    def tasks(self) -> list[Task]:
        return [task for window in self.windows for task in window.tasks()]

    def backings(self) -> list[Backing]:
        of_guests = [d.backing for guest in self.guests.values() for d in guest.disks.values()]
        return of_guests + [backing for task in self.tasks() for backing in task.disks.values()]

    def written(self) -> set[Backing]:
        mounted = {
            d.backing for guest in self.guests.values() for d in guest.disks.values() if d.mount
        }
        writers = (task for task in self.tasks() if not task.job.read_only)
        return mounted | {backing for task in writers for backing in task.disks.values()}

    def images(self) -> set[tuple[str, str]]:
        """Each host, with each image that it needs."""
        working = {
            machine for task in self.tasks() for machine in task.machines
        } & self.hosts.keys()
        of_guests = {(guest.host, guest.image) for guest in self.guests.values()}
        return of_guests | {(host, self.hosts[host].image) for host in working}


def describe_point(point: Point) -> str:
    return " ".join(f"{axis}={label}" for axis, label in point.items())
