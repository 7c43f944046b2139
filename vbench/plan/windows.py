"""Turns a cell's workloads into windows of commands."""

from collections.abc import Mapping
from typing import Any

from vbench.agent.window import DISKS
from vbench.model.errors import InputError, Unavailable, choose_from
from vbench.model.params import validate
from vbench.model.plugins import Disk, JobContext, Workload
from vbench.model.spec import Backing, Cpus, Task, TrialSpec, WindowSpec, WorkloadSpec
from vbench.model.units import parse_cpu_list
from vbench.plan import layout
from vbench.plan.context import Resolution
from vbench.scenario.loader import Cell, located
from vbench.scenario.models import COMPLETION, WorkloadTable

COMPLETION_TIMEOUT = 3600.0


def plan_windows(trial: TrialSpec, resolution: Resolution) -> list[WindowSpec]:
    windows = []
    for name in resolution.cell.file.workloads:
        for cell in resolution.scenario.repeats(resolution.cell, {name}):
            if cell.file.workloads[name].enabled:
                with located(cell.document):
                    workload = _workload(name, cell, trial, resolution)
                windows.append(WindowSpec(name, cell.point, [workload], cell.file.run.cooldown))
    if not windows:
        hint = 'Add one, such as [workloads.read] with use = "fio".'
        problem = InputError(f"the variant `{trial.variant}` has no workload", hint, ("workloads",))
        raise resolution.cell.document.locate(problem)
    return windows


def durations(table: WorkloadTable, cell: Cell) -> tuple[float, float | None]:
    """The warm-up, and the measurement, which is None if it runs to completion."""
    run = cell.file.run
    measure = run.measure if table.measure is None else table.measure
    warmup = run.warmup if table.warmup is None else table.warmup
    return warmup, None if measure == COMPLETION else float(measure)


def _workload(name: str, cell: Cell, trial: TrialSpec, resolution: Resolution) -> WorkloadSpec:
    table = cell.file.workloads[name]
    try:
        try:
            plugin: Workload[Any] = resolution.registry.get(Workload, table.use or name)
        except InputError as error:
            raise error.under("use") from None
        params = validate(plugin.params, table.model_extra or {}, tuple(WorkloadTable.model_fields))
        warmup, measure = durations(table, cell)
        tasks = []
        for index, machine in enumerate(_machines(table, trial)):
            on_host = machine in trial.hosts
            backings = _disks(machine, trial, resolution)
            disks = {disk: Disk(f"{DISKS}/{disk}", b.size) for disk, b in backings.items()}
            context = JobContext(
                machine, index, on_host, warmup, measure, disks, resolution.files.read
            )
            job = plugin.job(params, context)
            _note_needs(name, machine, plugin, params, trial, resolution)
            cpus = _cpus(name, table.cpus, machine, trial, resolution)
            tasks.append(Task(machine, job, cpus, backings))
        length = (warmup + (measure or 0)) * max(task.job.phases for task in tasks)
        timeout = table.timeout or (length * 1.25 + 90 if measure else COMPLETION_TIMEOUT)
        if timeout <= length:
            message = f"the window itself takes {length:g} s"
            raise InputError(message, "Allow longer than that.", ("timeout",))
    except InputError as error:
        raise error.under("workloads", name) from None
    return WorkloadSpec(name, plugin.name, params, tasks, warmup, measure, timeout)


def _machines(table: WorkloadTable, trial: TrialSpec) -> list[str]:
    choices = {guest.group for guest in trial.guests.values()} or set(trial.hosts)
    if table.on is None and len(choices) > 1:
        raise InputError("say where it runs", choose_from("", choices), ("on",))
    return layout.machines_named(table.on or choices.pop(), trial, ("on",))


def _disks(machine: str, trial: TrialSpec, resolution: Resolution) -> Mapping[str, Backing]:
    if machine in trial.hosts:
        return layout.host_disks(resolution.scenario, resolution.cell, machine)
    return {name: disk.backing for name, disk in trial.guests[machine].disks.items()}


def _note_needs(
    name: str,
    machine: str,
    plugin: Workload[Any],
    params: Any,
    trial: TrialSpec,
    resolution: Resolution,
) -> None:
    on_host = machine in trial.hosts
    image = trial.hosts[machine].image if on_host else trial.guests[machine].image
    resolution.images.need(image, plugin.packages(params))
    # A scenario's own files could replace the tool, which makes them commands on the host.
    if on_host and resolution.images.is_customised(image):
        try:
            resolution.require(machine, "tune", f"running the scenario's own files for `{name}`")
        except Unavailable as error:
            resolution.refuse(error, ("workloads", name, "on"))


def _cpus(
    name: str, reference: str | None, machine: str, trial: TrialSpec, resolution: Resolution
) -> Cpus:
    if reference is None:
        return ()
    try:
        if machine in trial.hosts:
            return resolution.cpus(reference, machine).first_threads
        cpus, vcpus = parse_cpu_list(reference), trial.guests[machine].vcpus
        if any(cpu >= vcpus for cpu in cpus):
            raise InputError(f"{machine} has {vcpus} vCPUs", "They are numbered from 0.")
    except Unavailable as error:
        resolution.go_without(f"{name}.cpus", error, ("workloads", name, "cpus"))
        return ()
    except InputError as error:
        raise error.under("cpus") from None
    except ValueError as error:
        raise InputError(str(error), "In a guest, give vCPU numbers.", ("cpus",)) from None
    return cpus
