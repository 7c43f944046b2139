"""The ways in which a disk seems faster than it is, or loses writes."""

from collections.abc import Iterator, Sequence
from typing import Literal

from vbench.model.results.run import Shortcut
from vbench.model.spec.devices import DIRECT_CACHES, BackendCaveats
from vbench.model.spec.trial import ROOT_DISK, TrialSpec
from vbench.model.units import format_size
from vbench.plan.storage.uses import DiskUse, disk_uses

# A workload, a kind of shortcut, and its note.
Found = tuple[str, Literal["ram", "durability"], str]
CACHED = (
    "With cache = {cache}, the disk `{name}` goes through the host's page cache or its storage's"
    " client's, so RAM is being measured as well as storage. The page cache is emptied before each"
    " window's warm-up."
)
BUFFERED = (
    "`{workload}` doesn't use direct I/O, so the page cache of its machine answers for the disk"
    " `{name}`."
)
IN_MEMORY = "The figures of the disk `{name}` are not those of storage, since {cause}."
PARTLY_READ = "its storage keeps a block of {size} in RAM once a smaller read has fetched it"
DURABILITY = (
    "With cache = unsafe, the disk `{name}` gives up durability: the guest's flushes are ignored,"
    " so a crash of the host loses writes that were reported as safe."
)


def shortcuts(trials: Sequence[TrialSpec]) -> list[Shortcut]:
    return [
        Shortcut(trial.variant, trial.point, *found)
        for trial in trials
        for found in dict.fromkeys(_of_trial(trial))
    ]


def _of_backend(use: DiskUse, trial: TrialSpec) -> Iterator[Found]:
    caveats = trial.backend_caveats.get(use.backing, BackendCaveats())
    causes = [caveats.cached_reads]
    # In these modes, QEMU flushes each write itself.
    if use.writes_unflushed and use.cache not in ("directsync", "writethrough"):
        causes.append(caveats.cached_writes)
    block = caveats.cached_block
    if block and not caveats.cached_reads and any(size % block for size in use.read_sizes):
        causes.append(PARTLY_READ.format(size=format_size(block)))
    for cause in filter(None, causes):
        yield use.workload, "ram", IN_MEMORY.format(name=use.name, cause=cause)
    for risk in caveats.risks:
        yield use.workload, "durability", f"The disk `{use.name}` gives up durability. {risk}"


def _of_trial(trial: TrialSpec) -> Iterator[Found]:
    for use in disk_uses(trial):
        if cause := trial.memory_behind(use.backing):
            yield use.workload, "ram", IN_MEMORY.format(name=use.name, cause=cause)
        if use.cache not in DIRECT_CACHES:
            yield use.workload, "ram", CACHED.format(cache=use.cache, name=use.name)
        yield from _of_backend(use, trial)
        if use.is_buffered:
            yield use.workload, "ram", BUFFERED.format(workload=use.workload, name=use.name)
        if use.cache == "unsafe":
            yield use.workload, "durability", DURABILITY.format(name=use.name)
    for workload in trial.workloads():
        for risk in (risk for task in workload.tasks for risk in task.job.risks):
            yield workload.name, "durability", f"`{workload.name}` gives up durability. {risk}"
    # Only a guest that boots the user's own image can write its root disk.
    patched = trial.patched_caches
    roots = {guest for guest in patched if patched[guest].get(ROOT_DISK) == "unsafe"}
    for workload in trial.workloads():
        machines = (machine for task in workload.tasks for machine in task.machines)
        if workload.runs_anything and not roots.isdisjoint(machines):
            yield workload.name, "durability", DURABILITY.format(name=ROOT_DISK)
