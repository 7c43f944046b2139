"""Which hypervisor runs a host's guests, and whether it can provide what they ask for."""

from dataclasses import replace

from vbench.model.errors import InputError, Unavailable, under
from vbench.model.facts import HostFacts
from vbench.model.plugins.hypervisor import Hypervisor, stand_in_files
from vbench.model.settings.kinds import Observation, Value
from vbench.model.spec.guest import GuestSpec
from vbench.model.spec.trial import TrialSpec
from vbench.model.units import counted, format_cpu_list
from vbench.plan.context import Resolution
from vbench.plan.machines import layout
from vbench.plan.machines.device_proofs import proofs_of
from vbench.plan.tunings import check_on_hosts
from vbench.registry import Registry
from vbench.scenario.loader import Scenario
from vbench.scenario.site import Site
from vbench.testbed.facts.described import from_description

DEFAULT = "libvirt"


def hypervisor_of(facts: HostFacts, registry: Registry) -> str:
    """The one that is chosen already, or else the one that is found on the host."""
    if facts.hypervisor:
        return facts.hypervisor
    found = (name for name, plugin in registry.all(Hypervisor).items() if plugin.is_found(facts))
    return next(found, DEFAULT)


def as_seen(scenario: Scenario, site: Site, role: str, facts: HostFacts) -> HostFacts:
    """A host's facts, once its hypervisor is chosen and has had its say."""
    tables = [layout.hosts_of(cell.file).get(role) for cell in scenario.all_cells()]
    asked = {table.hypervisor or site.host(role).hypervisor for table in tables if table}
    names = {name or hypervisor_of(facts, scenario.registry) for name in asked}
    if len(names) > 1:
        error = InputError(
            "it can't differ between variants", "Use two hosts.", ("hosts", role, "hypervisor")
        )
        raise scenario.document.locate(error)
    facts = replace(facts, hypervisor=next(iter(names), ""))
    hypervisor = scenario.registry.all(Hypervisor).get(facts.hypervisor)
    if hypervisor and (capabilities := hypervisor.capabilities(facts)):
        whole = from_description(capabilities, scenario.registry)
        facts = replace(facts, cores=whole.cores, nodes=whole.nodes, memory=whole.memory)
    return hypervisor.adapt(facts) if hypervisor else facts


def check_guests(trial: TrialSpec, resolution: Resolution) -> TrialSpec:
    """Rules out a trial that its hypervisors can't provide, and adds the proofs of its devices."""
    for name, host in trial.hosts.items():
        if host.group:
            continue
        with under("hosts", name, "hypervisor"):
            hypervisor = resolution.registry.get(Hypervisor, host.hypervisor)
        facts = resolution.facts[name]
        proofs: list[Observation] = []
        own = [hypervisor.complete(g, facts) for g in trial.guests.values() if g.host == name]
        trial = _with_raised_limits(trial.with_guests(*own), name, hypervisor, resolution)
        for guest in own:
            table = resolution.cell.file.guests[guest.group]
            lacking = [*hypervisor.unsupported(guest, facts), *guest.beyond(hypervisor.applies)]
            for feature in lacking:
                problem = Unavailable(f"{hypervisor.name} on {name} can't provide {feature}")
                resolution.rule_out(problem, ("guests", guest.group))
            if disturbance := _disturbance(guest, facts):
                resolution.rule_out(disturbance, ("guests", guest.group))
            if guest.native:  # so that a patch that fits nothing is refused now
                hypervisor.render(guest, stand_in_files(guest, "/", "/"), facts)
            proofs += proofs_of(guest, table, hypervisor.applies)
            proofs += hypervisor.observations(guest, facts)
        trial = trial.with_settings(*(proof for proof in proofs if proof not in trial.settings))
    return trial


def _disturbance(guest: GuestSpec, facts: HostFacts) -> Unavailable | None:
    """Why its vCPUs can't have their pins, if those are another guest's."""
    shared = guest.vcpu_pins() & facts.pinned_by_others.keys()
    if not shared:
        return None
    cpus = format_cpu_list(shared)
    owners = ", ".join(sorted({facts.pinned_by_others[cpu] for cpu in shared}))
    return Unavailable(
        f"{guest.name} would be pinned to CPU {cpus}, as the running {owners} is",
        f"Stop that, choose other CPUs, or set `other_guests = true` for {guest.host} in a site.",
    )


def _with_raised_limits(
    trial: TrialSpec, host: str, hypervisor: Hypervisor, resolution: Resolution
) -> TrialSpec:
    """Roles that share a machine share its limits. One that is set already stays as it is."""
    facts = resolution.facts
    machine = facts[host].machine or host
    roles = [role for role in trial.hosts if (facts[role].machine or role) == machine]
    guests = [guest for guest in trial.placed_guests() if guest.host in roles]
    given = [s.knob for s in trial.settings if isinstance(s, Value) and s.on in roles]
    for limit in hypervisor.raised_limits(guests, facts[host]):
        if limit.knob in given:
            continue
        purpose = f"raising {limit.name} to {limit.value} for {counted(len(guests), 'guest')}"
        try:
            check_on_hosts(purpose, [limit], trial, resolution)
        except Unavailable as error:
            resolution.rule_out(error, ("hosts", host))
        trial = trial.with_settings(limit)
    return trial
