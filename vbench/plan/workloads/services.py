"""Services: workloads whose server holds data in a guest, and is shared by its clients."""

from collections.abc import Sequence
from dataclasses import replace

from vbench.model.errors import InputError, Unavailable
from vbench.model.plugins.workload import ServiceGuest, WorkSize
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import Task, WorkloadSpec
from vbench.plan.context import Resolution
from vbench.plan.storage.mounts import data_filesystem
from vbench.plan.storage.uses import uses_of


def server_key(workload: str) -> str:
    """What a workload's server is called in `Resolution.common_work`."""
    return f"{workload} server"


def service_guest(
    workload: str, machine: str, clients: int, trial: TrialSpec, resolution: Resolution
) -> ServiceGuest:
    if machine not in trial.guests:
        hint = "Name a group of vbench's own guests in `server`. Its client can be anywhere."
        message = f"its server formats a guest's test disk, so it can't run on {machine}"
        raise Unavailable(message, hint)
    whole = resolution.whole_size(machine, trial)
    common = resolution.common_work.get(server_key(workload), whole)
    memory = common.memory and common.memory // whole.parts
    own_part = WorkSize(max(1, common.cpus // whole.parts), memory, disks=common.disks)
    return ServiceGuest(trial.guests[machine], own_part, clients)


def bound_to_server(
    task: Task, earlier: Sequence[Task], trial: TrialSpec, resolution: Resolution
) -> Task:
    """The first of a server's clients starts it, and the others only use it."""
    assert task.server
    if any(one.server and one.server.machine == task.server.machine for one in earlier):
        return replace(task, job=replace(task.job, server=None, server_setup=None))
    if not task.job.data:
        return task
    guest = trial.guests[task.server.machine]
    return replace(task, filesystem=data_filesystem(guest, task.job.data, resolution))


def refuse_shared_data(workloads: Sequence[WorkloadSpec], trial: TrialSpec) -> None:
    """Another workload of the window would write over a service's filesystem."""
    for service in workloads:
        if not service.tasks[0].job.data:
            continue
        own = {use.backing for use in uses_of(service, trial)}
        # A scenario's program is only taken to use every disk.
        others = (one for one in workloads if one is not service and not one.runs_anything)
        for use in (use for other in others for use in uses_of(other, trial)):
            if use.backing in own:
                raise InputError(
                    f"`{use.workload}` would use the disk `{use.name}` while it holds this data",
                    "Give the guest another disk, and name one for each with `disk`.",
                    ("workloads", service.name),
                )
