"""Applies a cell's tunings to its trial, and refuses those that clash or can't work here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from vbench.model.errors import InputError, Key, Unavailable, under
from vbench.model.facts import HostFacts
from vbench.model.plugins.tuning import NoGuests, Seat, Tuning, TuningContext
from vbench.model.settings.kinds import Boot, Caveat, Passive, Resource, Setting, Tally, Value
from vbench.model.spec.trial import TrialSpec
from vbench.plan.changes import action_writes, guest_writes
from vbench.plan.context import Resolution
from vbench.plan.machines import layout
from vbench.registry import Registry
from vbench.scenario.plugins import configure
from vbench.scenario.tables.file import ScenarioFile
from vbench.scenario.tables.machines import GuestTable, HostTable
from vbench.scenario.tables.plugins import TuningTable

S = TypeVar("S", bound=Setting)


@dataclass(frozen=True)
class TuningUse:
    key: Key
    table: TuningTable
    plugin: Tuning[Any]
    params: Any

    @property
    def name(self) -> str:
        return str(self.key[-1])


def apply_tunings(trial: TrialSpec, resolution: Resolution) -> TrialSpec:
    file = resolution.before_adopting or resolution.cell.file
    uses = [_use(key, table, resolution) for key, table in tuning_tables(file)]
    written: dict[tuple[str, str], tuple[str, Any]] = {}
    for use in sorted(uses, key=lambda use: use.plugin.order):
        tuned = trial
        try:
            context = _context(use.table, trial, resolution)
            tuned = _apply(use, trial, context)
            tuned = _with_needs(tuned, len(trial.settings), resolution.facts)
            added = tuned.settings[len(trial.settings) :]
            check_on_hosts(f"the tuning `{use.name}`", added, tuned, resolution)
            if use.plugin.reaches_host:
                for host in context.hosts:
                    resolution.require(host, "tune", f"the tuning `{use.name}`")
        except Unavailable as error:
            if resolution.go_without(use.name, error, use.key):
                continue
        except InputError as error:
            raise error.under(*use.key) from None
        _refuse_conflicts(use, _writes(trial, tuned, resolution.registry), written)
        trial = tuned
        on = f" on {' and '.join(use.table.on)}" if use.table.on else ""
        resolution.tunings[use.name + on] = use.table, use.params
    return replace(trial, settings=_distinct(trial.settings))


def _apply(use: TuningUse, trial: TrialSpec, context: TuningContext) -> TrialSpec:
    """Only a tuning that acts within the machines that `on` names can reach a running guest."""
    existing = [name for name in context.named or trial.hosts if trial.is_existing(name)]
    if not existing or context.guests:
        return use.plugin.apply(trial, use.params, context)
    try:
        tuned = use.plugin.apply(trial, use.params, context)
    except NoGuests:
        tuned = trial
    if tuned == trial:
        hint = "Make that change by hand between two runs, and use `vbench compare`."
        raise Unavailable("vbench has no hold on the hardware or host of running guests", hint)
    return tuned


def tuning_tables(file: ScenarioFile) -> Iterator[tuple[Key, TuningTable]]:
    owners: dict[str, Mapping[str, HostTable | GuestTable]] = {
        "hosts": layout.hosts_of(file),
        "guests": layout.groups_of(file),
    }
    for section, entries in owners.items():
        for owner, entry in entries.items():
            for name, table in entry.tune.items():
                if table.enabled:
                    own = table.model_copy(update={"on": table.on or (owner,)})
                    yield (section, owner, "tune", name), own
    yield from ((("tune", name), table) for name, table in file.tune.items() if table.enabled)
    for group, guests in layout.groups_of(file).items():
        for name, disk in guests.disks.items():
            if disk.precondition and disk.precondition.enabled:
                own = disk.precondition.model_copy(update={"on": (group,), "disks": [name]})
                yield ("guests", group, "disks", name, "precondition"), own


def _use(key: Key, table: TuningTable, resolution: Resolution) -> TuningUse:
    with under(*key):
        plugin, params = configure(resolution.registry, Tuning, str(key[-1]), table)
    return TuningUse(key, table, plugin, params)


def _context(table: TuningTable, trial: TrialSpec, resolution: Resolution) -> TuningContext:
    def seat(name: str) -> Seat:
        host = trial.guests[name].host
        neighbours = [guest for guest in trial.guests.values() if guest.host == host]
        return resolution.placements[host].seat(name, neighbours)

    if resolution.before_adopting:
        for role in layout.hosts_of(resolution.before_adopting).keys() - trial.hosts.keys():
            if role in table.on:
                raise Unavailable(f"the site has no host {role}", _SKIP_HINT)
    named = [m for name in table.on for m in layout.machines_named(name, trial, ("on",))]
    machines = list(dict.fromkeys(named or (*trial.guests, *trial.hosts)))
    return TuningContext(
        guests=[name for name in machines if name in trial.guests],
        hosts=[h for h in dict.fromkeys(map(trial.host_of, machines)) if not trial.is_existing(h)],
        named=list(dict.fromkeys(named)),
        facts=resolution.facts,
        nics=resolution.nics,
        cpus=resolution.cpus,
        seat=seat,
        read_file=resolution.files.read,
    )


def _with_needs(trial: TrialSpec, start: int, facts: Mapping[str, HostFacts]) -> TrialSpec:
    """A knob may come with a resource, as a module's parameters do. Only trying it can tell.

    The tuning's own settings begin at `start`.
    """
    settings = list(trial.settings)
    for place, value in enumerate(settings[start:], start):
        if not isinstance(value, Value) or value.on not in trial.hosts:
            continue
        earlier = [
            one
            for n, one in enumerate(settings)
            if isinstance(one, Resource) and one.on == value.on
            if one.first or start <= n < place
        ]
        if earlier and facts[value.on].probe(value.knob, value.value).error:
            settings[place] = replace(value, needs=_distinct(earlier))
    return replace(trial, settings=tuple(settings))


def check_on_hosts(
    purpose: str, added: Sequence[Setting], trial: TrialSpec, resolution: Resolution
) -> None:
    changes = [s for s in added if s.on in trial.hosts and not isinstance(s, Passive)]
    for setting in changes:
        if reason := _hindrance(setting, resolution.facts[setting.on]):
            raise Unavailable(f"{setting.name} on {setting.on}: {reason}", _SKIP_HINT)
    for setting in changes:
        resolution.require(setting.on, "tune", purpose, host_wide=True)
        if isinstance(setting, Boot):
            resolution.require(setting.on, "reboot", purpose, host_wide=True)


def _hindrance(setting: Setting, facts: HostFacts) -> str:
    if isinstance(setting, Boot):
        return facts.no_reboot and f"it takes a reboot, and {facts.no_reboot}"
    if not isinstance(setting, Value | Resource):
        return ""
    for nic in (*setting.disrupts, *facts.ports(setting.disrupts)):
        if nic in facts.control_nics:
            return f"it could cut the control connection, which runs over {nic}"
    if isinstance(setting, Resource):
        return ""
    return facts.probe(setting.planned_knob, setting.value).error


_SKIP_HINT = 'Do without it, or set `run.unavailable = "skip"`.'


def _writes(before: TrialSpec, after: TrialSpec, registry: Registry) -> dict[tuple[str, str], Any]:
    writes = {key: v for key, v in guest_writes(before, after).items() if "native" not in key[1]}
    writes |= action_writes(before, after, registry)
    for setting in after.settings[len(before.settings) :]:
        if isinstance(setting, Resource):
            writes[setting.on, setting.name] = setting
        elif not isinstance(setting, Caveat | Tally):
            writes[setting.on, setting.knob.key] = setting.value
    return writes


def _refuse_conflicts(
    use: TuningUse,
    writes: dict[tuple[str, str], Any],
    written: dict[tuple[str, str], tuple[str, Any]],
) -> None:
    for (machine, what), value in writes.items():
        other, theirs = written.setdefault((machine, what), (use.name, value))
        if theirs != value:
            raise InputError(
                f"`{other}` and `{use.name}` set the same thing on {machine} differently:"
                f" {theirs} and {value}",
                "Unset one of them, or aim them at different machines with `on`.",
                use.key,
            )


def _distinct(settings: Sequence[S]) -> tuple[S, ...]:
    distinct = {repr(setting): setting for setting in settings}.values()
    return tuple(sorted(distinct, key=lambda s: not (isinstance(s, Resource) and s.first)))
