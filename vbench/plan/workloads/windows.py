"""Turns a cell's workloads into windows of commands."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from vbench.agent.calls.window import DISKS
from vbench.model.errors import InputError, Unavailable, choose_from, under
from vbench.model.facts import Device
from vbench.model.plugins.workload import Disk, JobContext, Workload
from vbench.model.spec.devices import Backing
from vbench.model.spec.guest import Cpus
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import (
    BACKGROUND_MARGIN,
    Command,
    Endpoint,
    Job,
    Task,
    WindowSpec,
    WorkloadSpec,
)
from vbench.model.units import parse_cpu_list
from vbench.plan.context import Resolution
from vbench.plan.machines import layout
from vbench.plan.network.addresses import Routing
from vbench.plan.workloads.services import bound_to_server, refuse_shared_data, service_guest
from vbench.plan.workloads.tools import available, note_needs
from vbench.scenario.loader import Cell, Scenario, located
from vbench.scenario.plugins import configure
from vbench.scenario.tables.plugins import WorkloadTable
from vbench.scenario.tables.run import COMPLETION

COMPLETION_TIMEOUT = 3600.0
FIRST_PORT, PORTS_EACH = 20000, 4
TIMELINE_STEP = 0.5


def groups(cell: Cell) -> dict[str, list[str]]:
    """For each workload that has a window of its own: all that run in it, itself first."""
    tables = cell.file.workloads
    found = {name: [name] for name, t in tables.items() if not t.shares and not t.background}
    for name, table in tables.items():
        if table.shares and table.shares not in found:
            message = f"there is no workload `{table.shares}` with a window of its own"
            error = InputError(
                message, choose_from(table.shares, found), ("workloads", name, "with")
            )
            raise cell.document.locate(error)
        if table.shares:
            found[table.shares].append(name)
        elif table.background:
            for members in found.values():
                members.append(name)
    return found


def window_cells(scenario: Scenario, cell: Cell) -> Iterator[tuple[list[str], Cell]]:
    """For each window of a trial: its enabled workloads, the lead first, and its own cell."""
    for lead, names in groups(cell).items():
        for repeat in scenario.repeats(cell, set(names)):
            if repeat.file.workloads[lead].enabled:
                yield [name for name in names if repeat.file.workloads[name].enabled], repeat


def plan_windows(trial: TrialSpec, resolution: Resolution) -> list[WindowSpec]:
    windows = []
    routing = Routing(trial)
    for names, cell in window_cells(resolution.scenario, resolution.cell):
        ports = itertools.count(FIRST_PORT, PORTS_EACH)
        with located(cell.document):
            times = _timings(names, cell)
            workloads = [
                _workload(n, times[n], cell, trial, routing, ports, resolution) for n in names
            ]
            specs = [spec for spec in workloads if spec]
            refuse_shared_data(specs, trial)
        # Without one of its workloads, a window would measure something else.
        if len(specs) == len(names):
            windows.append(WindowSpec(names[0], cell.point, specs, cell.file.run.min_overlap))
    if not windows and not resolution.omitted:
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


def _timings(names: Sequence[str], cell: Cell) -> dict[str, tuple[float, float | None]]:
    """Workloads that share a window are measured over the lead's interval."""
    tables = cell.file.workloads
    measure = durations(tables[names[0]], cell)[1]
    times = {name: (durations(tables[name], cell)[0], measure) for name in names}
    longest = max(warmup for warmup, _ in times.values())
    for name in names[1:]:
        if tables[name].measure is not None and durations(tables[name], cell)[1] != measure:
            hint = f"Set it on `{names[0]}`, whose window this is."
            raise InputError("a window has one length", hint, ("workloads", name, "measure"))
        if tables[name].background:
            if measure is None:
                hint = f"Give `{names[0]}` a `measure` other than completion."
                raise InputError(
                    "it can't know how long to run", hint, ("workloads", name, "background")
                )
            times[name] = 0.0, math.ceil(longest + measure + 2 * BACKGROUND_MARGIN)
    return times


def _workload(
    name: str,
    timing: tuple[float, float | None],
    cell: Cell,
    trial: TrialSpec,
    routing: Routing,
    ports: Iterator[int],
    resolution: Resolution,
) -> WorkloadSpec | None:
    table, (warmup, measure) = cell.file.workloads[name], timing
    with under("workloads", name):
        plugin, params = configure(resolution.registry, Workload, name, table)
        clients, servers = clients_of(table, trial), servers_of(table, trial)
        if plugin.is_service and not servers:
            servers = clients
        if len(servers) not in (0, 1, len(clients)):
            message = f"{len(servers)} servers for {len(clients)} clients"
            raise InputError(message, "Have one for each, or one for all.", ("server",))
        named = plugin.name
        usable = available(name, plugin, params, [*clients, *servers], trial, resolution)
        if usable is None:
            return None
        plugin, params = usable
        common = resolution.common_work.get(name)
        shared_port = next(ports) if plugin.is_service else None
        tasks: list[Task] = []
        for index, machine in enumerate(clients):
            server = None
            if servers:
                far = servers[index % len(servers)]
                address, via = routing.reach(machine, far, table.network)
                server = Endpoint(far, address, shared_port or next(ports), via)
            backings = _disks(machine, trial, resolution)
            disks = {
                disk: Disk(f"{DISKS}/{disk}", backing.size, _sector(backing, resolution))
                for disk, backing in backings.items()
            }
            context = JobContext(
                machine=machine,
                index=index,
                on_host=machine in trial.hosts,
                warmup=warmup,
                measure=measure,
                disks=disks,
                read_file=resolution.files.read,
                server=server,
                server_on_host=server is not None and server.machine in trial.hosts,
                background=table.background,
                host=resolution.facts[trial.host_of(machine)],
                guest=trial.guests.get(machine),
                timeline_step=TIMELINE_STEP if trial.actions and not table.background else None,
                tool_files=resolution.site.tool_files,
                common=common
                and replace(common, parts=resolution.whole_size(machine, trial).parts),
            )
            try:
                if plugin.is_service:
                    sharers = len(clients) // len(servers)
                    guest = service_guest(name, far, sharers, trial, resolution)
                    context = replace(context, service=guest)
                job = _wrapped(plugin.job(params, context), context, trial)
            except Unavailable as error:
                if not resolution.skips_unavailable:
                    raise
                resolution.omitted[name] = error.message
                return None
            if plugin.name != named:
                note = f"{plugin.name} stands in for {named} in `{name}`."
                job = replace(job, notes=(*job.notes, note))
            cpus = tool_cpus(name, table.cpus, machine, trial, resolution)
            task = Task(machine, job, cpus, {} if job.diskless else backings, server)
            if plugin.is_service:
                task = bound_to_server(task, tasks, trial, resolution)
            tasks.append(task)
            note_needs(name, task, plugin, params, trial, resolution)
        length = (warmup + (measure or 0)) * max(task.job.phases for task in tasks)
        timeout = table.timeout or (length * 1.25 + 90 if measure else COMPLETION_TIMEOUT)
        if timeout <= length:
            message = f"the window itself takes {length:g} s"
            raise InputError(message, "Allow longer than that.", ("timeout",))
    instead_of = "" if plugin.name == named else named
    size = context.work_size()
    expected = None if measure else plugin.expected_seconds(params, max(1, size.cpus // size.parts))
    return WorkloadSpec(
        name,
        plugin.name,
        params,
        tasks,
        warmup,
        measure,
        timeout,
        table.background,
        instead_of,
        expected,
        plugin.runs_anything,
    )


def _wrapped(job: Job, context: JobContext, trial: TrialSpec) -> Job:
    def wrap(command: Command, machine: str) -> Command:
        return replace(command, argv=[*trial.wrappers.get(machine, ()), *command.argv])

    near, far = context.machine, context.server.machine if context.server else ""
    return replace(
        job,
        measure=wrap(job.measure, near),
        warmup=job.warmup and wrap(job.warmup, near),
        setup=job.setup and wrap(job.setup, near),
        ready=job.ready and wrap(job.ready, near),
        server=job.server and wrap(job.server, far),
    )


def clients_of(table: WorkloadTable, trial: TrialSpec) -> list[str]:
    choices = trial.groups() or set(trial.hosts)
    if table.on is None and len(choices) > 1:
        raise InputError("say where it runs", choose_from("", choices), ("on",))
    return layout.machines_named(table.on or choices.pop(), trial, ("on",))


def servers_of(table: WorkloadTable, trial: TrialSpec) -> list[str]:
    return layout.machines_named(table.server, trial, ("server",)) if table.server else []


def _disks(machine: str, trial: TrialSpec, resolution: Resolution) -> Mapping[str, Backing]:
    if trial.is_existing(machine):
        return layout.own_disks(resolution.cell.file, machine)
    if machine in trial.hosts:
        return layout.host_disks(resolution.scenario, resolution.cell, machine)
    return {name: d.backing for name, d in trial.guests[machine].disks.items() if not d.mount}


def _sector(backing: Backing, resolution: Resolution) -> int:
    """Of the site's device, even if another host serves it. A file's is taken to be the least."""
    host, disk = resolution.site.origin_of(backing.host, backing.source)
    facts = resolution.facts.get(host)
    device = facts.devices.get(disk.path or "") if facts and disk else None
    return device.sector if isinstance(device, Device) else Disk.sector


def tool_cpus(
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
