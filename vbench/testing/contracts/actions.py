"""The contract of an action."""

import math
from functools import partial
from typing import Any
from unittest import mock

from vbench.model.plugins.action import Action, ActionContext, ActionOutcome, ActionParams
from vbench.model.plugins.hypervisor import Hypervisor, RunningGuest, stand_in_files
from vbench.testing.contracts.case import Case, need, need_usable, need_usable_step, planned
from vbench.testing.planning import registry_with


def action(plugin: Action[Any], case: Case) -> None:
    need(issubclass(plugin.params, ActionParams), "`params` must be a subclass of ActionParams")
    trial = planned(plugin, case, **{plugin.name: dict(case.params)})
    is_moving = bool(trial.arrivals())
    need(is_moving == plugin.moves_guests, "`moves_guests` must say whether it plans a migration")
    without = plugin.describe(trial.without_actions())
    is_told = any(without.get(key, text) != text for key, text in plugin.describe(trial).items())
    need(is_told, "`describe` must have a key that differs in a trial without the action")
    if is_moving:
        return  # preparing that takes two hypervisors
    spec = trial.actions[plugin.name]
    guest = trial.guests[spec.guests[0]]
    files = partial(stand_in_files, image="/image", disks="/disks")
    hypervisor = registry_with(plugin).get(Hypervisor, trial.hosts[guest.host].hypervisor)
    running = mock.Mock(RunningGuest, pid=1000, helpers=(), channel="", console="")
    running.definition = hypervisor.render(guest, files(guest), case.host.facts)
    running.command = lambda verb, *arguments: ["virsh", verb, "vm-0", *arguments]
    context = ActionContext(
        trial=trial,
        guest=guest,
        running=running,
        host=case.host,
        limit=(trial.windows[0].workloads[0].measure or 0.0) - spec.after,
        drivers={},
        files=files,
        folder=lambda source: "/disks",
    )
    step = plugin.prepare(spec.params, context)
    need_usable_step(step.operation, "its step")
    for resource in case.host.created:
        need_usable(resource)
        need(resource.scope == "trial", f"`{resource.name}` must have the scope `trial`")
    value = case.host.answers.get(step.operation["op"], case.output)
    for one in step.read(ActionOutcome(1.0, value)).measurements:
        need(one.metric in plugin.metrics, "`metrics` must list all that it gives")
        need(math.isfinite(one.value), "its figures must be finite")
