"""Workloads, and what they are told of the machine that runs them."""

import math
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from vbench.model.definition import Draft
from vbench.model.errors import InputError, choose_from
from vbench.model.facts import HostFacts
from vbench.model.plugins.base import P, Plugin
from vbench.model.results.samples import Metric, ToolResult, ToolRun
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.window import Endpoint, Job

TOOL_FOLDERS = "/opt"
"""Where a tool that is a whole folder lies in an image, under its name."""


@dataclass(frozen=True)
class Disk:
    """A test disk, as the machine that runs the workload sees it."""

    path: str
    size: int
    # Of the device behind it, where that is known. Direct I/O moves whole sectors.
    sector: int = 512


@dataclass(frozen=True)
class WorkSize:
    """The CPUs and the memory of a whole machine, and how many parts that is divided into."""

    cpus: int
    # None if unknown.
    memory: int | None
    parts: int = 1
    # The sizes of a guest's test disks, by name.
    disks: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class ServiceGuest:
    """The guest that runs a service's server."""

    spec: GuestSpec
    # The least that it has in any variant. Data and load that are sized from this compare.
    common: WorkSize
    # How many machines are its clients.
    clients: int = 1

    def disk(self, name: str | None) -> tuple[str, int]:
        """The named disk or the only one: its name, and the least size that it has."""
        sizes = {n: self.common.disks[n] for n, disk in self.spec.disks.items() if not disk.mount}
        chosen = _chosen_disk(name, sizes, self.spec.name)
        return chosen, sizes[chosen]


@dataclass(frozen=True)
class JobContext:
    """What a workload is told of one machine, in order to make that machine's `Job`."""

    machine: str
    # The machine's place in its group.
    index: int
    on_host: bool
    warmup: float
    # None: until the tool ends by itself.
    measure: float | None
    disks: Mapping[str, Disk]
    # Reads a text file that the scenario names, relative to its folder.
    read_file: Callable[[str], str]
    server: Endpoint | None = None
    # It only makes load, so it need measure nothing.
    background: bool = False
    # The host that the machine is, or runs on.
    host: HostFacts | None = None
    # None on a host.
    guest: GuestSpec | None = None
    # For each of the site's tools that is a folder, the files in it.
    tool_files: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The smallest machine that runs this workload in any variant. A tool that sizes its work from
    # it does the same work in all of them. A guest that is one of several parts does its part.
    common: WorkSize | None = None
    # The server is a host, so it must not let its client choose what it runs.
    server_on_host: bool = False
    # If something happens within the window: the seconds between the points of the `Timeline` that
    # the tool should give, if it can.
    timeline_step: float | None = None
    # If the workload `is_service`: where its server runs.
    service: ServiceGuest | None = None

    @property
    def memory(self) -> int | None:
        """The machine's memory in bytes, if it is known."""
        machine = self.guest or self.host
        return machine.memory if machine else None

    def work_size(self, is_common: bool = True) -> WorkSize:
        """The size that all variants have in common, or else this machine's own."""
        return self.common if is_common and self.common else WorkSize(self.cpus, self.memory)

    @property
    def cpus(self) -> int:
        """How many CPUs or vCPUs the machine has."""
        return self.guest.vcpus if self.guest else len(self.host.cpus) if self.host else 1

    def endpoint(self) -> Endpoint:
        """The workload's server. Raises `InputError` if the scenario names none."""
        if self.server is None:
            hint = "Set `server` to a guest group or a host."
            raise InputError("this workload needs a server", hint, ("server",))
        return self.server

    def whole_seconds(self) -> tuple[int, int]:
        """The warm-up and the measurement, for a tool that takes no fractions and has no end."""
        if self.measure is None or self.measure % 1:
            hint = 'Give it a `measure` such as "10s".'
            raise InputError("this tool runs for a whole number of seconds", hint, ("measure",))
        return math.ceil(self.warmup), int(self.measure)

    def disk(self, name: str | None) -> Disk:
        """The named disk, or the only one."""
        return self.disks[_chosen_disk(name, self.disks, self.machine)]


def _chosen_disk(name: str | None, disks: Collection[str], machine: str) -> str:
    if name is None and len(disks) == 1:
        return next(iter(disks))
    if name is not None and name in disks:
        return name
    if not disks:
        hint = 'Give it one that has no `mount`, such as `disks.test = { size = "1GiB" }`.'
        raise InputError(f"{machine} has no test disk", hint, ("disk",))
    problem = f"has no disk `{name}`" if name else "has several disks, so name one"
    raise InputError(f"{machine} {problem}", choose_from(name or "", disks), ("disk",))


@dataclass(frozen=True)
class Starter:
    """What `vbench init --workload` needs to draft a scenario with a workload."""

    # A first question to ask, and its variants. Each is a table of dotted keys and their values.
    title: str
    variants: Mapping[str, Mapping[str, Any]]
    # The test disk that it should have, as in "8GiB". None if it uses no disk.
    disk_size: str | None = None
    # The parameters that make it small, for the scale `quick`.
    quick: Mapping[str, Any] = field(default_factory=dict)


class Workload(Plugin[P]):
    """A tool: the commands that run it, and a parser of what it prints.

    It must pass the tool only options that it knows to be harmless. If a scenario could make it run
    any program, it must set `runs_anything`, or `has_scenarios_code` in the jobs concerned.
    """

    # All that it can measure, for checking claims. `parse` returns the headline metric first.
    metrics: ClassVar[Sequence[Metric]] = ()

    # True if the scenario chooses the program. On a host, that needs a grant.
    runs_anything: ClassVar[bool] = False
    # True if its server holds data in a guest. All its clients then share one server, which the
    # first one's job starts. Without a `server`, each client's own guest runs one.
    is_service: ClassVar[bool] = False
    # With one, `vbench init --workload` offers it. It must then work with `use` alone.
    starter: ClassVar[Starter | None] = None
    # Among the workloads, lower adds to a draft first.
    draft_order: ClassVar[int] = 50

    def add_to_draft(self, draft: Draft) -> None:
        """Adds to `draft.workloads` any load that the copy of a user's VM should be given."""

    def tools(self, params: P) -> Sequence[str]:
        """Programs that Debian lacks. The site's `tools` or the image must supply them."""
        return ()

    def stand_in(self, params: P) -> tuple[str, Mapping[str, Any]] | None:
        """Another workload and its parameters, for runs that skip what is unavailable."""
        return None

    def expected_seconds(self, params: P, cpus: int) -> float | None:
        """Roughly how long it takes to run to completion, for the plan's estimate."""
        return None

    def metric_names(self, params: P) -> Sequence[str]:
        """The names of all that it measures with these parameters."""
        return [metric.name for metric in self.metrics]

    def packages(self, params: P) -> Sequence[str]:
        """The packages that the image needs."""
        return ()

    @abstractmethod
    def job(self, params: P, context: JobContext) -> Job:
        """What one machine runs."""

    @abstractmethod
    def parse(self, output: str, params: P | None) -> ToolResult:
        """Reads the tool's output, or raises `ToolError`. Output from elsewhere has no `params`."""

    def runs(self, output: str) -> Sequence[ToolRun]:
        """Divides a file from elsewhere into the runs that it holds, for `vbench import`."""
        return [ToolRun(output)]
