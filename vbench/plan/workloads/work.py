"""How much work a tool can be given in every variant alike, since unlike work doesn't compare."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

from vbench.model.errors import InputError
from vbench.model.grouping import grouped
from vbench.model.plugins.workload import WorkSize
from vbench.model.spec.trial import TrialSpec
from vbench.plan.context import Resolution
from vbench.plan.workloads.services import server_key
from vbench.plan.workloads.windows import clients_of, servers_of, tool_cpus

# A label for each of some sweep axes.
Place = tuple[tuple[str, str], ...]


def agree_on_work(trials: Sequence[tuple[TrialSpec, Resolution]]) -> None:
    """Gives each resolution the smallest machine that runs each workload in any variant.

    The points of a sweep are not compared with one another, so each has a smallest of its own.
    An axis that only some variants have doesn't hold the other variants back.
    """
    axes = [axis.name for axis in trials[0][1].scenario.axes if not axis.compare]
    shared_axes = [axis for axis in axes if all(axis in trial.point for trial, _ in trials)]

    def place(trial: TrialSpec, names: Sequence[str]) -> Place:
        return tuple((axis, trial.point[axis]) for axis in names if axis in trial.point)

    smallest = {
        point: _smallest(size for pair in alike for size in _sizes(*pair))
        for point, alike in grouped(trials, lambda pair: place(pair[0], axes)).items()
    }
    for trial, resolution in trials:
        own, shared = (smallest.get(place(trial, names), {}) for names in (axes, shared_axes))
        resolution.common_work = _smallest([*own.items(), *shared.items()])


def _smallest(sizes: Iterable[tuple[str, WorkSize]]) -> dict[str, WorkSize]:
    """By workload."""
    found = {}
    for name, own in grouped(sizes, lambda pair: pair[0]).items():
        memories = [size.memory for _, size in own if size.memory]
        disks: dict[str, int] = {}
        for disk, length in (pair for _, size in own for pair in size.disks.items()):
            disks[disk] = min(length, disks.get(disk, length))
        cpus = min(size.cpus for _, size in own)
        found[name] = WorkSize(cpus, min(memories, default=None), disks=disks)
    return found


def _sizes(trial: TrialSpec, resolution: Resolution) -> Iterator[tuple[str, WorkSize]]:
    for name, table in resolution.cell.file.workloads.items():
        if not table.enabled:
            continue
        # Planning the windows reports the same fault, and says where it is.
        with contextlib.suppress(InputError):
            clients = clients_of(table, trial)
            for machine in servers_of(table, trial) or clients:
                yield server_key(name), resolution.whole_size(machine, trial)
            for machine in clients:
                whole = resolution.whole_size(machine, trial)
                confined = len(tool_cpus(name, table.cpus, machine, trial, resolution))
                yield name, WorkSize(confined * whole.parts or whole.cpus, whole.memory)
