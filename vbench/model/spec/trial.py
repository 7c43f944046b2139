"""A trial, resolved: everything that one boot needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from vbench.model.settings.kinds import Boot, Setting
from vbench.model.spec.devices import BackendCaveats, Backing, DiskSpec, NicSpec
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.migration import MigrationSpec
from vbench.model.spec.window import Point, Task, WindowSpec, WorkloadSpec

ROOT_DISK = "/"
"""What `TrialSpec.patched_caches` calls the disk that a guest boots from."""


@dataclass(frozen=True)
class HostSpec:
    """One host's part in a trial."""

    name: str
    hypervisor: str
    # The image whose tools run when a workload is on the host itself.
    image: str
    # Its own place on networks, if a workload needs it there.
    nics: Mapping[str, NicSpec] = field(default_factory=dict)
    # If it is a guest that was running already: the scenario's group that it fills.
    group: str = ""


@dataclass(frozen=True)
class MonitorSpec:
    plugin: str
    params: object


@dataclass(frozen=True)
class ActionSpec:
    """One action's part in each window of a trial."""

    params: Any
    guests: tuple[str, ...]
    # The seconds into the measurement at which it starts.
    after: float


@dataclass(frozen=True)
class ScratchNeed:
    """Space that an action needs on a host, for files that last for one trial."""

    host: str
    # The site's disk whose `dir` is to hold them. Any other name means vbench's scratch directory.
    source: str
    size: int


@dataclass(frozen=True)
class TrialSpec:
    """One variant at one point of the sweep: its guests, settings and windows."""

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
    # The guests that an action takes to another host, and how they are to be sent.
    migration: MigrationSpec | None = None
    # How many guests boot at the same time. None: as many as their host has CPUs.
    boot_at_once: int | None = None
    # The scenario asks for its hosts as they are, even if they are busy with other work.
    allow_busy: bool = False
    # By guest and disk, the cache modes that raw XML or options leave it with.
    patched_caches: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # By host and the site's name for a disk: why its figures are not those of storage, as a clause.
    in_memory: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    # By the names of their plugins. With any, each window has a boot of its own.
    actions: Mapping[str, ActionSpec] = field(default_factory=dict)
    # Of each of its disks that is on a back end, or is a storage plugin's.
    backend_caveats: Mapping[Backing, BackendCaveats] = field(default_factory=dict)
    # Planning refuses a host that doesn't have this free, beside the run's test disks.
    room: Sequence[ScratchNeed] = ()

    def cache_of(self, guest: str, disk: str) -> str:
        """The mode in which the host really caches one of a guest's test disks."""
        return self.patched_caches.get(guest, {}).get(disk, self.guests[guest].disks[disk].cache)

    def memory_behind(self, backing: Backing) -> str:
        """Why a test disk's figures are not those of storage. Empty if they are."""
        return self.in_memory.get(backing.host, {}).get(backing.source, "")

    def with_patched_caches(self, guest: str, caches: Mapping[str, str]) -> "TrialSpec":
        """A copy which knows that this guest's disks have these cache modes."""
        return replace(self, patched_caches={**self.patched_caches, guest: caches})

    def with_wrapper(self, machine: str, *words: str) -> "TrialSpec":
        """A copy in which these words come before each workload's command on that machine."""
        own = (*self.wrappers.get(machine, ()), *words)
        return replace(self, wrappers={**self.wrappers, machine: own})

    def with_guests(self, *guests: GuestSpec) -> "TrialSpec":
        """A copy in which these guests replace those of the same names."""
        return replace(self, guests={**self.guests, **{guest.name: guest for guest in guests}})

    def with_settings(self, *settings: Setting) -> "TrialSpec":
        """A copy that has these settings too."""
        return replace(self, settings=(*self.settings, *settings))

    def with_room(self, *room: ScratchNeed) -> "TrialSpec":
        """A copy that needs this space too."""
        return replace(self, room=(*self.room, *room))

    def with_note(self, note: str) -> "TrialSpec":
        """A copy with one more fact for the reader of the results."""
        return replace(self, notes=(*self.notes, note))

    def without_actions(self) -> "TrialSpec":
        """A copy in which nothing is done to the guests."""
        return replace(self, actions={}, migration=None, room=())

    def arrivals(self) -> list[GuestSpec]:
        """The guests that change host, as they will be on their destination."""
        if not self.migration:
            return []
        to, arrivals = self.migration.to, []
        for guest in (self.guests[name] for name in self.migration.guests):
            disks = {
                name: replace(disk, backing=replace(disk.backing, host=to))
                for name, disk in guest.disks.items()
            }
            arrivals.append(replace(guest, host=to, disks=disks))
        return arrivals

    def placed_guests(self) -> list[GuestSpec]:
        """Each guest on each host that must have room for it."""
        return [*self.guests.values(), *self.arrivals()]

    def boot_arguments(self, host: str) -> tuple[str, ...]:
        """The arguments that this host's kernel must have been booted with."""
        return tuple(s.argument for s in self.settings if isinstance(s, Boot) and s.on == host)

    def nics_of(self, machine: str) -> Mapping[str, NicSpec]:
        """The interfaces of a guest or a host, by name."""
        return self.guests[machine].nics if machine in self.guests else self.hosts[machine].nics

    def host_of(self, machine: str) -> str:
        """The host of a guest. For a host, it is that host itself."""
        return self.guests[machine].host if machine in self.guests else machine

    def is_existing(self, machine: str) -> bool:
        """Whether it is a guest that was running already. Such a guest is among `hosts`."""
        return machine in self.hosts and bool(self.hosts[machine].group)

    def members(self, group: str) -> list[str]:
        """The guests of a group, whether vbench boots them or they were running already."""
        machines: list[GuestSpec | HostSpec] = [*self.guests.values(), *self.hosts.values()]
        return [machine.name for machine in machines if machine.group == group]

    def groups(self) -> set[str]:
        """The names of its groups of guests."""
        adopted = {host.group for host in self.hosts.values() if host.group}
        return adopted | {guest.group for guest in self.guests.values()}

    def workloads(self) -> list[WorkloadSpec]:
        """The workloads of all its windows."""
        return [workload for window in self.windows for workload in window.workloads]

    def tasks(self) -> list[Task]:
        """The tasks of all its windows."""
        return [task for window in self.windows for task in window.tasks()]

    def disks(self) -> list[DiskSpec]:
        """The test disks of all its guests."""
        return [disk for guest in self.placed_guests() for disk in guest.disks.values()]

    def backings(self) -> list[Backing]:
        """The storage behind each test disk that it uses."""
        of_guests = [disk.backing for disk in self.disks()]
        return of_guests + [backing for task in self.tasks() for backing in task.disks.values()]

    def formatted(self) -> set[Backing]:
        """What a guest makes a filesystem on."""
        found = {disk.backing for disk in self.disks() if disk.mount}
        for task in self.tasks():
            if task.job.data and task.server:
                found.add(self.guests[task.server.machine].disks[task.job.data.name].backing)
        return found

    def written(self) -> set[Backing]:
        """What a workload, a filesystem, preconditioning, a back end or an arrival may write."""
        prepared = self.formatted() | {d.backing for d in self.disks() if d.preconditioning}
        prepared |= {disk.backing for guest in self.arrivals() for disk in guest.disks.values()}
        prepared |= {backing for backing in self.backings() if backing.backend}
        writers = (task for task in self.tasks() if not task.job.read_only)
        return prepared | {backing for task in writers for backing in task.disks.values()}

    def images(self) -> set[tuple[str, str]]:
        """Each host, with each image that it needs."""
        working = {
            machine for task in self.tasks() for machine in task.machines
        } & self.hosts.keys()
        of_guests = {(guest.host, guest.image) for guest in self.placed_guests()}
        return of_guests | {(host, self.hosts[host].image) for host in working}
