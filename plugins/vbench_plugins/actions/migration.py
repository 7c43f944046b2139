"""Live migration, which the guests' hypervisor carries out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Annotated

from pydantic import Field

from vbench.api import (
    DOWNTIME,
    MIGRATION_BYTES,
    MIGRATION_TIME,
    Action,
    ActionContext,
    ActionOutcome,
    ActionParams,
    ActionPlanContext,
    ActionResult,
    ActionStep,
    Duration,
    HostFacts,
    InputError,
    Knob,
    Measurement,
    Migration,
    MigrationSpec,
    Name,
    Probe,
    Reading,
    TrialSpec,
    Unavailable,
    Uplink,
    Value,
    choose_from,
    format_value,
)

UNITS = {"bandwidth": "bit/s", "after": "s", "max_downtime": "s"}


class MigrationParams(ActionParams):
    to: str | None = None
    """The destination. By default, the only other host."""
    nic: Name = "data"
    """The site's NIC of the destination, to whose address the guest is sent."""
    max_downtime: Annotated[Duration, Field(ge=0.001, le=2000)] | None = None
    """The longest pause that the hypervisor aims for. QEMU's own is 300 ms."""


class LiveMigration(Action[MigrationParams]):
    """Moves running guests to another host.

    It gives `migration_time`, `downtime` and `migration_bytes` from libvirt's statistics.
    `downtime` is corrected for the gap between the hosts' clocks. The host's CPU cost has no parts,
    the guest has no KVM or scheduler counters, and `--profile` takes its window without the
    migration.
    """

    name = "migration"
    params = MigrationParams
    metrics = (MIGRATION_TIME, DOWNTIME, MIGRATION_BYTES)
    reaches_host = True
    moves_guests = True

    def plan(
        self, trial: TrialSpec, params: MigrationParams, context: ActionPlanContext
    ) -> TrialSpec:
        to = _destination(params.to, trial, context.guests)
        spec = MigrationSpec(tuple(context.guests), to, "", context.after)
        return replace(trial, migration=replace(spec, max_downtime=params.max_downtime))

    def complete(
        self, trial: TrialSpec, params: MigrationParams, context: ActionPlanContext
    ) -> TrialSpec:
        assert trial.migration
        spec = replace(trial.migration, address=_address(params.nic, trial.migration.to, context))
        if obstacles := list(dict.fromkeys(_obstacles(spec, trial, context))):
            raise Unavailable("; ".join(obstacles))
        return replace(trial, migration=spec)

    def prepare(self, params: MigrationParams, context: ActionContext) -> ActionStep:
        spec, guest = context.trial.migration, context.guest
        assert spec
        (there,) = (one for one in context.trial.arrivals() if one.name == guest.name)
        migration = context.drivers[guest.host].prepare_migration(
            context.running, context.drivers[spec.to], context.files(there), spec, context.limit
        )
        return ActionStep(
            migration.step, partial(_read, migration), f"did not migrate to {spec.to}"
        )

    def describe(self, trial: TrialSpec) -> Mapping[str, str]:
        if trial.migration is None:
            return {"to": "nowhere"}
        fields = vars(trial.migration).items()
        return {key: _as_text(key, value) for key, value in fields if key != "address"}

    def lab_nics(self, params: MigrationParams) -> Sequence[str]:
        return [params.nic]


def _destination(to: str | None, trial: TrialSpec, guests: Sequence[str]) -> str:
    sources = {trial.guests[name].host for name in guests}
    others = [host for host in trial.hosts if host not in sources and not trial.is_existing(host)]
    if not others:
        raise InputError("there is no other host to move to", "Add one, such as [hosts.peer].")
    if to is None and len(others) == 1:
        return others[0]
    if to is None:
        raise InputError("there are several hosts, so name one", choose_from("", others), ("to",))
    if to in sources:
        raise InputError(f"a guest is on {to} already", choose_from("", others), ("to",))
    if to not in others:
        raise InputError(f"there is no host `{to}`", choose_from(to, others), ("to",))
    return to


def _address(site_nic: str, host: str, context: ActionPlanContext) -> str:
    name = context.nics(site_nic, host)[0]
    nic = (context.facts[host].nics or {}).get(name)
    if nic and not nic.addresses:
        raise Unavailable(f"{name} on {host} has no IPv4 address", "A migration needs one.")
    return Uplink(host, name, nic, carries_control=False).address


def _obstacles(spec: MigrationSpec, trial: TrialSpec, context: ActionPlanContext) -> Iterator[str]:
    hypervisor = context.hypervisor(spec.to)
    for guest in (trial.guests[name] for name in spec.guests):
        if context.hypervisor(guest.host) is not hypervisor:
            yield f"{guest.host} and {spec.to} have different hypervisors"
            continue
        if context.facts[guest.host].architecture != context.facts[spec.to].architecture:
            yield f"{guest.host} and {spec.to} have different architectures"
            continue
        for host in (guest.host, spec.to):
            facts = _as_tuned(context.facts[host], host, trial)
            for feature in hypervisor.unmigratable(replace(guest, host=host), spec, facts):
                yield f"{hypervisor.name} on {host} can't provide {feature}"
        pinned = {cpu for cpus in guest.pins.values() for cpu in cpus}
        if absent := pinned.difference(context.facts[spec.to].cpus):
            yield f"{guest.name} keeps its pins, and {spec.to} has no CPU {min(absent)}"


def _as_tuned(facts: HostFacts, host: str, trial: TrialSpec) -> HostFacts:
    """The host's facts with the trial's values in force, since one may allow the migration."""
    values = {s.knob.key: s for s in trial.settings if isinstance(s, Value) and s.on == host}

    def probe(knob: Knob, wanted: str | None) -> Probe:
        if own := values.get(knob.key):
            return Probe([Reading(own.name, wanted, own.value)])
        return facts.probe(knob, wanted)

    return replace(facts, probe=probe)


def _read(migration: Migration, outcome: ActionOutcome) -> ActionResult:
    arrival = migration.arrival(outcome.value)
    figures = [Measurement(MIGRATION_TIME, arrival.seconds)]
    if arrival.downtime is not None:
        figures.append(Measurement(DOWNTIME, arrival.downtime))
    figures += [Measurement(MIGRATION_BYTES, arrival.bytes_sent), *arrival.figures]
    return ActionResult(figures, arrival.notes, arrival.problems, moved=arrival.guest)


def _as_text(key: str, value: object) -> str:
    if value is None:
        return "the default"
    if key in UNITS and isinstance(value, int | float):
        return format_value(value, UNITS[key])
    return str(value).lower() if isinstance(value, bool) else str(value)
