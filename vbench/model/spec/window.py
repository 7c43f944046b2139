"""What runs in a window, from one command up to all its workloads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from vbench.model.settings.kinds import Resource
from vbench.model.spec.devices import Backing
from vbench.model.spec.guest import Cpus

# How long before the first warm-up a background workload starts, and after the window it ends.
BACKGROUND_MARGIN = 4.0
Point = Mapping[str, str]
"""A place in the sweep: the label of one value for each axis."""


@dataclass(frozen=True)
class Command:
    """A program of the image and its arguments. No shell reads them."""

    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class DataDisk:
    """A test disk of the server's guest, which vbench formats and mounts afresh for each window."""

    name: str
    filesystem: Literal["ext4", "xfs"] = "ext4"

    @property
    def path(self) -> str:
        """Where the server finds its empty filesystem."""
        return f"/run/vbench/data/{self.name}"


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
    # True if its machine's page cache answers for the disk, as it does without direct I/O.
    buffered: bool = False
    # True if it waits for its writes to be flushed, so that no cache of writes flatters it.
    flushes: bool = False
    # The sizes in which it reads a bare test disk, if they are known.
    read_sizes: Sequence[int] = ()
    # Where a service's server keeps its data.
    data: DataDisk | None = None
    # A sentence for each way in which its settings let a crash lose writes that were answered.
    # A variant that has one which the baseline lacks is not recommended.
    risks: Sequence[str] = ()
    # True if its client runs code from the scenario. On a host, that needs a grant.
    has_scenarios_code: bool = False
    # Roughly how long all its set-up takes, for the plan's estimate.
    setup_seconds: float = 0.0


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
    # The filesystem of its job's `data`.
    filesystem: Resource | None = None

    @property
    def machines(self) -> list[str]:
        """The machines on which it runs a program: its own, and its server's."""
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
    # For a tool that runs to completion: roughly how long that takes, if its plugin can tell.
    expected: float | None = None
    # Its programs are the scenario's own, so nothing is known of what they do.
    runs_anything: bool = False

    @property
    def seconds(self) -> float:
        return (self.warmup + (self.measure or 0)) * max(task.job.phases for task in self.tasks)


@dataclass(frozen=True)
class WindowSpec:
    """One measurement: the workloads that run together, after their warm-up."""

    name: str
    # With the trial's own axes.
    point: Point
    workloads: Sequence[WorkloadSpec]
    # The least share of the measured interval in which all its tools must be running.
    min_overlap: float = 0.0

    @property
    def seconds(self) -> float:
        """How long the warm-up and the measurement take, for the tools that are timed."""
        return max(workload.seconds for workload in self.workloads)

    @property
    def expected_seconds(self) -> float:
        """With what is expected of the set-up, and of the tools that run to completion."""
        setup = max(task.job.setup_seconds for task in self.tasks())
        return setup + max(one.seconds + (one.expected or 0) for one in self.workloads)

    def tasks(self) -> list[Task]:
        """The tasks of all its workloads."""
        return [task for workload in self.workloads for task in workload.tasks]

    def machines(self) -> set[str]:
        """The guests and hosts on which it runs a program."""
        return {machine for task in self.tasks() for machine in task.machines}


def describe_point(point: Point) -> str:
    """A point as in "bs=4k depth=1"."""
    return " ".join(f"{axis}={label}" for axis, label in point.items())
