"""Adds a cell's actions to its trial, and refuses those that its hosts can't carry out."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

from vbench.model.errors import InputError, Unavailable, choose_from, under
from vbench.model.plugins.action import Action, ActionParams, ActionPlanContext
from vbench.model.plugins.hypervisor import Hypervisor
from vbench.model.plugins.workload import Workload
from vbench.model.results.samples import ACTION_METRICS
from vbench.model.spec.trial import ActionSpec, TrialSpec
from vbench.plan.context import Resolution
from vbench.plan.machines import layout
from vbench.plan.tunings import check_on_hosts
from vbench.plan.workloads.windows import durations, window_cells


def add_actions(trial: TrialSpec, resolution: Resolution) -> TrialSpec:
    """Before the networks and the tunings, which may depend on what an action plans."""
    specs = {}
    for name, table in resolution.cell.file.actions().items():
        if table.enabled:
            with under(name):
                specs[name] = ActionSpec(table, _guests(table, trial), _start(table, resolution))
    trial = replace(trial, actions=specs)
    for plugin, spec in _actions(trial, resolution):
        before = trial
        with under(plugin.name):
            try:
                trial = plugin.plan(trial, spec.params, _context(spec, trial, resolution))
                _check_settings(plugin, before, trial, resolution)
                if plugin.reaches_host:
                    _require_grants(plugin, spec, trial, resolution)
            except Unavailable as error:
                resolution.refuse(error, (plugin.name,))
    return trial


def complete_actions(trial: TrialSpec, resolution: Resolution) -> TrialSpec:
    moving = {guest.name for guest in trial.arrivals()}
    for plugin, spec in _actions(trial, resolution):
        before = trial
        if not plugin.moves_guests and (both := moving.intersection(spec.guests)):
            message = f"{min(both)} changes host in the window, so nothing else can be done to it"
            raise InputError(
                message, "Act on another guest, or in another variant.", (plugin.name,)
            )
        with under(plugin.name):
            try:
                trial = plugin.complete(trial, spec.params, _context(spec, trial, resolution))
                _check_settings(plugin, before, trial, resolution)
            except Unavailable as error:
                resolution.rule_out(error, (plugin.name,))
    return trial


def check_metric_names(trial: TrialSpec, resolution: Resolution) -> None:
    """An action's figures are recorded beside the workloads', so their names must differ."""
    if not trial.actions:
        return
    owners = {metric.name: next(iter(trial.actions)) for metric in ACTION_METRICS}
    for plugin, _ in _actions(trial, resolution):
        for metric in plugin.metrics:
            if owners.setdefault(metric.name, plugin.name) != plugin.name:
                message = f"the action `{owners[metric.name]}` has a metric `{metric.name}` too"
                raise InputError(message, "Use them in different variants.", (plugin.name,))
    for spec in trial.workloads():
        workload: Workload[Any] = resolution.registry.get(Workload, spec.plugin)
        for name in sorted(owners.keys() & set(workload.metric_names(spec.params))):
            raise InputError(
                f"the action `{owners[name]}` has a metric `{name}` too",
                "Give the workload's metric another name.",
                ("workloads", spec.name),
            )


def _actions(trial: TrialSpec, resolution: Resolution) -> Iterator[tuple[Action[Any], ActionSpec]]:
    for name, spec in trial.actions.items():
        yield resolution.registry.get(Action, name), spec


def _context(spec: ActionSpec, trial: TrialSpec, resolution: Resolution) -> ActionPlanContext:
    def hypervisor(host: str) -> Hypervisor:
        return resolution.registry.get(Hypervisor, trial.hosts[host].hypervisor)

    def storage(host: str, name: str) -> Literal["scratch", "dir", "volume", "device"]:
        holder, disk = resolution.site.origin_of(host, name)
        if disk is None or disk.dir:
            return "volume" if holder != host else "dir" if disk else "scratch"
        plugin = disk.storage(resolution.registry)
        return "volume" if plugin and plugin[0].makes_volumes else "device"

    limit = (_shortest_measurement(resolution) or math.inf) - spec.after
    facts, nics = resolution.facts, resolution.nics
    return ActionPlanContext(spec.guests, spec.after, facts, nics, hypervisor, limit, storage)


def _require_grants(
    plugin: Action[Any], spec: ActionSpec, trial: TrialSpec, resolution: Resolution
) -> None:
    places = (guest.host for guest in trial.placed_guests() if guest.name in spec.guests)
    for host in dict.fromkeys(places):
        if not resolution.facts[host].isolated:
            resolution.require(host, "tune", f"the action `{plugin.name}`")


def _check_settings(
    plugin: Action[Any], before: TrialSpec, trial: TrialSpec, resolution: Resolution
) -> None:
    added = trial.settings[len(before.settings) :]
    check_on_hosts(f"the action `{plugin.name}`", added, trial, resolution)


def _guests(table: ActionParams, trial: TrialSpec) -> tuple[str, ...]:
    choices = {guest.group for guest in trial.guests.values()}
    if table.guest is None and len(choices) != 1:
        raise InputError("say which guests to act on", choose_from("", choices), ("guest",))
    name = table.guest or next(iter(choices))
    members = layout.machines_named(name, trial, ("guest",))
    if not all(member in trial.guests for member in members):
        message = f"`{name}` is no guest that vbench boots, so it can't be acted on"
        raise InputError(message, choose_from(name, choices), ("guest",))
    return tuple(members)


def _shortest_measurement(resolution: Resolution) -> float | None:
    lengths = []
    for (lead, *_), cell in window_cells(resolution.scenario, resolution.cell):
        _, measure = durations(cell.file.workloads[lead], cell)
        if measure is None:
            hint = f"Give `{lead}` a `measure` other than completion."
            raise InputError("it needs a window of a known length", hint)
        lengths.append(measure)
    return min(lengths, default=None)


def _start(table: ActionParams, resolution: Resolution) -> float:
    """The same in every window, so the shortest decides."""
    shortest = _shortest_measurement(resolution)
    if table.after is None:
        return (shortest or 0.0) / 4
    if shortest is not None and table.after >= shortest:
        message = f"the measurement ends after {shortest:g} s"
        raise InputError(message, "Start earlier, or measure for longer.", ("after",))
    return table.after
