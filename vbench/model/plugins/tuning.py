"""Tunings, and what they are told of a host's CPUs."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from vbench.model.definition import Draft
from vbench.model.errors import InputError
from vbench.model.facts import HostFacts
from vbench.model.plugins.base import P, Plugin
from vbench.model.spec.guest import Cpus, GuestSpec
from vbench.model.spec.trial import TrialSpec


class NoGuests(InputError):
    """A tuning of guests has been aimed at none that vbench boots."""


@dataclass(frozen=True)
class CpuSet:
    """Cores of one host. Only a `shared` set may carry more threads than it has CPUs."""

    cores: Sequence[Cpus]
    shared: bool = False

    @property
    def cpus(self) -> Cpus:
        """Each core's first thread, and then their siblings."""
        depth = max(map(len, self.cores))
        return tuple(core[n] for n in range(depth) for core in self.cores if n < len(core))

    @property
    def first_threads(self) -> Cpus:
        """The first hardware thread of each core."""
        return tuple(core[0] for core in self.cores)


@dataclass(frozen=True)
class Share:
    """A guest's part of one NUMA node of its host."""

    node: int
    # Of each core, the threads that vCPUs get.
    cores: tuple[Cpus, ...]
    memory: int
    # The node itself, or the nearest that has memory.
    memory_node: int

    @property
    def cpus(self) -> Cpus:
        return tuple(cpu for core in self.cores for cpu in core)


@dataclass(frozen=True)
class Seat:
    """Where the placement planner puts a guest."""

    shares: tuple[Share, ...]
    emulator: Cpus
    iothread: Cpus

    @property
    def vcpus(self) -> Cpus:
        """The host's CPU for each vCPU. Neighbours are siblings."""
        return tuple(cpu for share in self.shares for cpu in share.cpus)


@dataclass(frozen=True)
class TuningContext:
    """What a tuning is told: the machines that its `on` selects, and ways to look things up."""

    # The names that `on` selects: groups become their members.
    guests: Sequence[str]
    # The hosts that `on` names, and those of its guests.
    hosts: Sequence[str]
    # The guests and hosts that `on` itself names. Empty without `on`.
    named: Sequence[str]
    facts: Mapping[str, HostFacts]
    # Looks up the interfaces that the site calls by a name such as "storage", on a host.
    nics: Callable[[str, str], Sequence[str]]
    # Looks up a reference such as "io.work", or CPU numbers, on a host.
    cpus: Callable[[str, str], CpuSet]
    # Looks up a guest's place on its host, which is the same for every tuning that asks.
    seat: Callable[[str], Seat]
    # Reads a text file that the scenario names, relative to its folder.
    read_file: Callable[[str], str]

    def machines(self) -> Sequence[str]:
        """For a tuning that suits hosts and guests alike, and so must be told which."""
        if not self.named:
            raise InputError("say which host or guests", 'Add, for example, on = "hv".', ("on",))
        return self.named

    def guest_specs(self, trial: TrialSpec) -> list[GuestSpec]:
        """The selected guests, for a tuning that means nothing without one."""
        if not self.guests:
            raise NoGuests("this tuning acts on guests", "Set `on` to a guest group.", ("on",))
        return [trial.guests[name] for name in self.guests]


class Tuning(Plugin[P]):
    """Changes a trial. It has no effect of its own: the engine applies, proves and undoes."""

    # Lower goes first, so that a tuning can rely on what another has added.
    order: ClassVar[int] = 50
    # True if its parameters could make a guest reach anything on its host. That needs a grant.
    reaches_host: ClassVar[bool] = False
    # Among the tunings, lower adds to a draft first.
    draft_order: ClassVar[int] = 50

    def add_to_draft(self, draft: Draft) -> None:
        """Adds itself to `draft.tunings` if the user's VM has it. The devices come later."""

    @abstractmethod
    def apply(self, trial: TrialSpec, params: P, context: TuningContext) -> TrialSpec:
        """Returns the changed trial. Raises `Unavailable` if the host can't do it."""
