"""Which of a trial's test disks each workload uses."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vbench.agent.calls.window import DISKS
from vbench.model.spec.devices import Backing
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import Job, Task, WorkloadSpec


@dataclass(frozen=True)
class DiskUse:
    workload: str
    # The disk's name in the scenario.
    name: str
    backing: Backing
    # The mode in which the host caches it for a guest.
    cache: str
    # The tool itself reads or writes it through its own machine's page cache.
    is_buffered: bool
    # It writes, and doesn't wait for flushes.
    writes_unflushed: bool
    read_sizes: Sequence[int]


def disk_uses(trial: TrialSpec) -> Iterator[DiskUse]:
    for workload in trial.workloads():
        yield from uses_of(workload, trial)


def uses_of(workload: WorkloadSpec, trial: TrialSpec) -> Iterator[DiskUse]:
    for task in workload.tasks:
        yield from _of_task(task, workload, trial)


def _of_task(task: Task, workload: WorkloadSpec, trial: TrialSpec) -> Iterator[DiskUse]:
    """A plugin's tool uses the disks that its job names. A scenario's program may use any."""
    job = task.job
    for machine in task.machines:
        if guest := trial.guests.get(machine):
            backings = {name: disk.backing for name, disk in guest.disks.items()}
            mounts = {name: disk.mount for name, disk in guest.disks.items()}
        else:
            backings, mounts = dict(task.disks if machine == task.machine else {}), {}
        paths = {name: mounts.get(name) or f"{DISKS}/{name}" for name in backings}
        names = [name for name, path in paths.items() if _mentions(job, path)]
        if workload.runs_anything or not (names or job.diskless):
            names = list(backings)
        if job.data and task.server and machine == task.server.machine:
            names = [job.data.name]
        unflushed = not (job.read_only or job.flushes)
        for name in names:
            cache = trial.cache_of(machine, name) if guest else "none"
            yield DiskUse(
                workload.name, name, backings[name], cache, job.buffered, unflushed, job.read_sizes
            )


def _mentions(job: Job, path: str) -> bool:
    commands = filter(None, (job.measure, job.server))
    words = (word for command in commands for word in (*command.argv, *command.env.values()))
    whole_path = re.compile(rf"{re.escape(path.rstrip('/'))}(?![\w.-])")
    return any(map(whole_path.search, (*words, *job.files.values())))
