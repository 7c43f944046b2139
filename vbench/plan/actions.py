"""Plans a cell's live migration, and refuses one that its hosts can't make."""

from dataclasses import replace
from typing import Any

from vbench.model.errors import InputError, Unavailable, choose_from, under
from vbench.model.facts import HostFacts, Probe
from vbench.model.plugins.hypervisor import Hypervisor
from vbench.model.plugins.network import Uplink
from vbench.model.plugins.workload import Workload
from vbench.model.results.samples import MIGRATION_METRICS
from vbench.model.settings.kinds import Value
from vbench.model.settings.knob import Knob, Reading
from vbench.model.spec.migration import MigrationSpec
from vbench.model.spec.trial import TrialSpec
from vbench.plan.context import Resolution
from vbench.plan.machines import layout
from vbench.plan.workloads.windows import durations, groups
from vbench.scenario.migration import MigrationTable

KEY = ("migration",)


def add_migration(trial: TrialSpec, resolution: Resolution) -> TrialSpec:
    table = resolution.cell.file.migration
    if table is None or not table.enabled:
        return trial
    with under(*KEY):
        guests = _movers(table, trial)
        to = _destination(table, guests, trial, resolution)
        after = _start(table, resolution)
    address = ""
    try:
        address = _address(table, to, resolution)
        for host in dict.fromkeys([*(trial.guests[name].host for name in guests), to]):
            if not resolution.facts[host].isolated:
                resolution.require(host, "tune", "a migration")
    except Unavailable as error:
        resolution.refuse(error, KEY)
    spec = MigrationSpec(guests, to, address, after, max_downtime=table.max_downtime)
    return replace(trial, migration=spec)


def _movers(table: MigrationTable, trial: TrialSpec) -> tuple[str, ...]:
    choices = {guest.group for guest in trial.guests.values()}
    if table.guest is None and len(choices) != 1:
        raise InputError("say which guests move", choose_from("", choices), ("guest",))
    name = table.guest or next(iter(choices))
    members = layout.machines_named(name, trial, ("guest",))
    if not all(member in trial.guests for member in members):
        message = f"`{name}` is no guest that vbench boots, so it can't be moved"
        raise InputError(message, choose_from(name, choices), ("guest",))
    return tuple(members)


def _destination(
    table: MigrationTable, guests: tuple[str, ...], trial: TrialSpec, resolution: Resolution
) -> str:
    sources = {trial.guests[name].host for name in guests}
    others = [host for host in layout.hosts_of(resolution.cell.file) if host not in sources]
    if not others:
        raise InputError("there is no other host to move to", "Add one, such as [hosts.peer].")
    if table.to is None and len(others) == 1:
        return others[0]
    if table.to in sources:
        raise InputError(f"a guest is on {table.to} already", choose_from("", others), ("to",))
    return layout.host_named(table.to, resolution.cell.file, ("to",))


def _start(table: MigrationTable, resolution: Resolution) -> float:
    """The same in every window, so the shortest decides."""
    lengths = []
    for lead, sharing in groups(resolution.cell).items():
        for cell in resolution.scenario.repeats(resolution.cell, set(sharing)):
            if not cell.file.workloads[lead].enabled:
                continue
            _, measure = durations(cell.file.workloads[lead], cell)
            if measure is None:
                hint = f"Give `{lead}` a `measure` other than completion."
                raise InputError("it needs a window of a known length", hint)
            lengths.append(measure)
    shortest = min(lengths, default=None)
    if table.after is None:
        return (shortest or 0.0) / 4
    if shortest is not None and table.after >= shortest:
        message = f"the measurement ends after {shortest:g} s"
        raise InputError(message, "Start earlier, or measure for longer.", ("after",))
    return table.after


def _address(table: MigrationTable, host: str, resolution: Resolution) -> str:
    name = resolution.nics(table.nic, host)[0]
    nic = (resolution.facts[host].nics or {}).get(name)
    if nic and not nic.addresses:
        raise Unavailable(f"{name} on {host} has no IPv4 address", "A migration needs one.")
    return Uplink(host, name, nic, carries_control=False).address


def check_migration(trial: TrialSpec, resolution: Resolution) -> None:
    """Once the tunings have had their say."""
    spec = trial.migration
    if spec is None:
        return
    destination = trial.hosts[spec.to].hypervisor
    for guest in (trial.guests[name] for name in spec.guests):
        if trial.hosts[guest.host].hypervisor != destination:
            problem = Unavailable(f"{guest.host} and {spec.to} have different hypervisors")
            resolution.rule_out(problem, KEY)
            continue
        hypervisor = resolution.registry.get(Hypervisor, destination)
        for host in (guest.host, spec.to):
            facts = _as_tuned(resolution.facts[host], host, trial)
            for feature in hypervisor.unmigratable(replace(guest, host=host), spec, facts):
                problem = Unavailable(f"{hypervisor.name} on {host} can't provide {feature}")
                resolution.rule_out(problem, KEY)
        pinned = {cpu for cpus in guest.pins.values() for cpu in cpus}
        if absent := pinned.difference(resolution.facts[spec.to].cpus):
            message = f"{guest.name} keeps its pins, and {spec.to} has no CPU {min(absent)}"
            resolution.rule_out(Unavailable(message), KEY)


def _as_tuned(facts: HostFacts, host: str, trial: TrialSpec) -> HostFacts:
    """The host's facts with the trial's values in force, since one may allow the migration."""
    values = {s.knob.key: s for s in trial.settings if isinstance(s, Value) and s.on == host}

    def probe(knob: Knob, wanted: str | None) -> Probe:
        if own := values.get(knob.key):
            return Probe([Reading(own.name, wanted, own.value)])
        return facts.probe(knob, wanted)

    return replace(facts, probe=probe)


def check_metric_names(trial: TrialSpec, resolution: Resolution) -> None:
    """The migration's figures are recorded beside the workloads', so their names must differ."""
    if trial.migration is None:
        return
    for spec in (spec for window in trial.windows for spec in window.workloads):
        plugin: Workload[Any] = resolution.registry.get(Workload, spec.plugin)
        for metric in MIGRATION_METRICS:
            if metric.name in plugin.metric_names(spec.params):
                raise InputError(
                    f"the migration has a metric `{metric.name}` too",
                    "Give the workload's metric another name.",
                    ("workloads", spec.name),
                )
