"""Resolves each cell into its trial."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vbench.model.errors import InputError, Unavailable, under
from vbench.model.facts import Core
from vbench.model.plugins.monitor import Monitor
from vbench.model.spec.trial import MonitorSpec, TrialSpec
from vbench.model.spec.window import describe_point
from vbench.plan.actions import add_actions, check_metric_names, complete_actions
from vbench.plan.context import Obstacle, Resolution
from vbench.plan.cpu.capacity import shortfalls
from vbench.plan.cpu.placement import Placement
from vbench.plan.cpu.sizing import size_guests
from vbench.plan.machines import existing, layout
from vbench.plan.machines.host_devices import attach_devices, supply_firmware
from vbench.plan.machines.hypervisors import check_guests
from vbench.plan.machines.stacks import use_stacks
from vbench.plan.network import networks
from vbench.plan.storage.backends import check_backend_tables, with_caveats
from vbench.plan.storage.disks import check_disks
from vbench.plan.storage.mounts import mount_disks
from vbench.plan.tunings import apply_tunings
from vbench.plan.workloads.windows import plan_windows
from vbench.plan.workloads.work import agree_on_work
from vbench.registry import Registry
from vbench.scenario.loader import located
from vbench.scenario.plugins import configure
from vbench.scenario.tables.file import ScenarioFile
from vbench.scenario.tables.plugins import PluginTable


def resolve(resolutions: Sequence[Resolution], keeps_oversized: bool = False) -> list[TrialSpec]:
    """All machines first, since a tool's work may be sized by those of other variants."""
    set_up = [(_set_up(resolution), resolution) for resolution in resolutions]
    if possible := [pair for pair in set_up if not pair[1].is_impossible]:
        agree_on_work(possible)
    return [_with_windows(trial, resolution, keeps_oversized) for trial, resolution in set_up]


def _set_up(resolution: Resolution) -> TrialSpec:
    with located(resolution.cell.document):
        layout.refuse_strays(resolution.scenario, resolution.cell.file)
        whole = resolution.scenario.before_unset(resolution.cell).file
        check_backend_tables(whole, resolution.registry)
    try:
        existing.adopt(resolution)
    except Unavailable as error:
        resolution.rule_out(error, ("variants", resolution.cell.variant))
        resolution.ruled_out, resolution.is_impossible = error.message, True
        return TrialSpec(resolution.cell.variant, resolution.cell.point, {}, {})
    with located(resolution.cell.document):
        notes = size_guests(resolution)
        trial = layout.lay_out(resolution.cell, resolution.images, resolution.facts)
        notes = [*notes, *layout.notes_on_emulation(trial, resolution.facts)]
        trial = add_actions(replace(trial, notes=notes), resolution)
        resolution.placements = _place(trial, resolution)
        trial = existing.name_members(networks.connect(trial, resolution), resolution)
        trial = supply_firmware(attach_devices(trial, resolution), resolution)
        trial = use_stacks(mount_disks(trial, resolution), resolution)
        trial = apply_tunings(trial, resolution)
        trial = check_guests(trial, resolution)
        trial = complete_actions(trial, resolution)
        monitors = _monitors(resolution)
    run = resolution.cell.file.run
    return replace(
        trial,
        monitors=monitors,
        series=run.series,
        cooldown=run.cooldown,
        boot_at_once=run.boot_at_once,
        allow_busy=run.allow_busy,
    )


def _with_windows(trial: TrialSpec, resolution: Resolution, keeps_oversized: bool) -> TrialSpec:
    """A trial that is left with no windows is not run."""
    if not resolution.is_impossible:
        trial = with_caveats(replace(trial, windows=plan_windows(trial, resolution)), resolution)
        check_disks(trial, resolution)
        with located(resolution.cell.document):
            check_metric_names(trial, resolution)
    if resolution.ruled_out:
        resolution.omitted[describe_point(trial.point) or trial.variant] = resolution.ruled_out
        return replace(trial, windows=[])
    for shortfall in shortfalls(trial, resolution.cell.file, resolution.facts):
        if resolution.skips_unavailable and not keeps_oversized:
            resolution.omitted[describe_point(trial.point) or trial.variant] = shortfall
            return replace(trial, windows=[])
        resolution.obstacles.append(Obstacle(InputError(shortfall, "Use fewer or smaller guests.")))
    return trial


def _place(trial: TrialSpec, resolution: Resolution) -> dict[str, Placement]:
    file = resolution.cell.file
    for name, table in file.cpus.items():
        if table.host:
            layout.host_named(table.host, file, ("cpus", name, "host"))
    placements = {}
    claimed: dict[str, set[Core]] = {}
    for host in trial.hosts:
        facts, reserved = resolution.facts[host], resolution.site.host(host).reserve
        tables = {name: table for name, table in file.cpus.items() if table.host in (None, host)}
        near = {name: _near(table.near, host, resolution) for name, table in tables.items()}
        on_machine = claimed.setdefault(facts.machine or host, set())
        rules = layout.hosts_of(file)[host].placement
        placements[host] = Placement(host, tables, facts, reserved, near, on_machine, rules)
    return placements


def _near(name: str | None, host: str, resolution: Resolution) -> list[int]:
    """The CPUs on a NIC's NUMA node. Where the site has no such NIC, any will do."""
    facts = resolution.facts[host]
    if (
        not name
        or not facts.nics
        or name.removeprefix("nics.") not in resolution.site.host(host).nics
    ):
        return []
    return list(facts.nics[facts.ports(resolution.nics(name, host))[0]].local_cpus)


def monitor_tables(file: ScenarioFile, registry: Registry) -> dict[str, PluginTable]:
    """The scenario's own, and one for each other monitor that is on by default."""
    monitors: dict[str, Monitor[Any]] = registry.all(Monitor)
    defaults = (name for name, monitor in monitors.items() if monitor.default)
    return {name: PluginTable() for name in defaults} | file.monitors


def _monitors(resolution: Resolution) -> list[MonitorSpec]:
    specs = []
    for name, table in monitor_tables(resolution.cell.file, resolution.registry).items():
        with under("monitors", name):
            plugin, params = configure(resolution.registry, Monitor, name, table)
        if table.enabled:
            specs.append(MonitorSpec(plugin.name, params))
    return specs
