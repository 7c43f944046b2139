"""Resolves every variant at every point, and decides which of them are worth running here."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from vbench.image.recipe import Recipe
from vbench.model.errors import InputError, InputErrors, Unavailable, choose_from
from vbench.model.facts import Core, HostFacts
from vbench.model.hypervisor import Hypervisor
from vbench.model.monitors import Monitor
from vbench.model.run import VariantInfo
from vbench.model.settings import Boot, Caveat, Observation, Resource, Value
from vbench.model.spec import Backing, MonitorSpec, TrialSpec, WindowSpec
from vbench.model.units import format_duration, format_size
from vbench.plan import changes, estimate, layout, networks
from vbench.plan.claims import check_claims
from vbench.plan.context import Grant, Obstacle, Resolution
from vbench.plan.disks import check_disks
from vbench.plan.files import ScenarioFiles
from vbench.plan.images import Images
from vbench.plan.placement import Placement
from vbench.plan.tunings import apply_tunings
from vbench.plan.windows import plan_windows
from vbench.registry import Registry
from vbench.scenario.loader import Scenario, located
from vbench.scenario.models import PluginTable
from vbench.scenario.plugins import configure
from vbench.scenario.site import Site
from vbench.scenario.variants import own_edits


@dataclass(frozen=True)
class Plan:
    scenario: Scenario
    facts: Mapping[str, HostFacts]
    # The trials of one iteration.
    trials: Sequence[TrialSpec]
    variants: Sequence[VariantInfo]
    baseline: str
    images: Mapping[str, Recipe]
    cpu_sets: Mapping[str, Mapping[str, Sequence[int]]]
    flags: Sequence[str]
    grants: Sequence[Grant]
    obstacles: Sequence[Obstacle]
    full_seconds: float | None
    # The files that the scenario names, by name.
    texts: Mapping[str, str]

    @property
    def iterations(self) -> int:
        """The most that will run."""
        return self.scenario.header.run.iterations.max

    @property
    def seconds(self) -> float:
        boots = {tuple(map(trial.boot_arguments, self.facts)) for trial in self.trials}
        reboots = self.iterations * (len(boots) - 1) + 2 * bool(self.rebooted_hosts())
        total = self.iterations * self.iteration_seconds + reboots * estimate.REBOOT_SECONDS
        return min(total, self.scenario.header.run.budget or total)

    @property
    def iteration_seconds(self) -> float:
        return sum(self.cost(trial, trial.windows) for trial in self.trials)

    def cost(self, trial: TrialSpec, windows: Iterable[WindowSpec]) -> float:
        """Roughly how many seconds a trial takes with these windows."""
        crowds = Counter(self.facts[g.host].machine or g.host for g in trial.guests.values())
        boot = max(
            estimate.boot_seconds(crowds[facts.machine or name], len(facts.cpus), facts.accelerated)
            for name, facts in self.facts.items()
        )
        return boot + trial.cooldown + sum(w.seconds + estimate.WINDOW_OVERHEAD for w in windows)

    def memory(self, host: str) -> int:
        return max(_memory(trial, host) for trial in self.trials)

    def backings(self) -> list[Backing]:
        return list(dict.fromkeys(b for trial in self.trials for b in trial.backings()))

    def rebooted_hosts(self) -> list[str]:
        return [role for role in self.facts if any(t.boot_arguments(role) for t in self.trials)]

    def refuse_obstacles(self) -> None:
        budget = self.scenario.header.run.budget
        least = sum(window.seconds for trial in self.trials for window in trial.windows)
        if budget and least > budget:
            message = f"one iteration takes about {format_duration(self.iteration_seconds)}"
            raise self.scenario.document.locate(
                InputError(message, "Allow more.", ("run", "budget"))
            )
        if self.obstacles:
            raise InputErrors(obstacle.error for obstacle in self.obstacles)


def host_roles(scenario: Scenario) -> list[str]:
    cells = (cell for variant in scenario.enabled_variants for cell in scenario.cells(variant))
    return list(dict.fromkeys(role for cell in cells for role in layout.hosts_of(cell.file)))


def needs_namespaces(scenario: Scenario) -> bool:
    """Whether, without a site, the roles must be kept apart and off the machine's own network."""
    cells = (cell for variant in scenario.enabled_variants for cell in scenario.cells(variant))
    return len(host_roles(scenario)) > 1 or any(cell.file.networks for cell in cells)


def make_plan(
    scenario: Scenario,
    site: Site,
    facts: Mapping[str, HostFacts],
    registry: Registry,
    only: Sequence[str] = (),
) -> Plan:
    enabled = scenario.enabled_variants
    for name in only:
        if name not in enabled:
            raise InputError(f"--only {name}: there is no such variant", choose_from(name, enabled))
    files = ScenarioFiles(scenario.folder, site.readable)
    images = Images(files)
    resolutions = {
        name: [
            Resolution(scenario, site, facts, registry, files, images, cell)
            for cell in scenario.cells(name)
        ]
        for name in enabled
    }
    trials = {name: [_resolve(r) for r in group] for name, group in resolutions.items()}
    check_claims(scenario, [trial for group in trials.values() for trial in group])
    chosen = [name for name in enabled if name in only or not only]
    variants = [_judge(name, chosen, trials, resolutions[name]) for name in chosen]
    running = [variant.name for variant in variants if not variant.skipped]
    if not running:
        reasons = "; ".join(f"{variant.name}: {variant.skipped}" for variant in variants)
        raise Unavailable(f"no variant can run here ({reasons})", "Try --lab, or another host.")
    planned = [trial for name in running for trial in trials[name]]
    used = [resolution for name in running for resolution in resolutions[name]]
    full = estimate.full_extent(scenario)
    flags = {
        "emulated": site.emulated
        or any(not facts[g.host].accelerated for t in planned for g in t.guests.values()),
        "shortened": full and estimate.extent(scenario).is_shorter_than(full),
        "partial": len(running) < len(enabled) or any(variant.lacks for variant in variants),
    }
    labels = dict.fromkeys(label for trial in planned for _, label in trial.images())
    return Plan(
        scenario=scenario,
        facts=facts,
        trials=planned,
        variants=variants,
        baseline=scenario.baseline if scenario.baseline in running else running[0],
        images={label: images.recipe(label) for label in labels},
        cpu_sets={
            host: {name: sorted(cpus.cpus) for name, cpus in placement.sets.items()}
            for host, placement in used[0].placements.items()
        },
        flags=[flag for flag, raised in flags.items() if raised],
        grants=list(
            dict.fromkeys(g for name in chosen for r in resolutions[name] for g in r.grants)
        ),
        obstacles=[*(o for r in used for o in r.obstacles), *_memory_shortfalls(planned, facts)],
        texts=files.texts,
        full_seconds=full.seconds if full else None,
    )


def _resolve(resolution: Resolution) -> TrialSpec:
    cell = resolution.cell
    with located(cell.document):
        trial = layout.lay_out(resolution.scenario, cell, resolution.images)
        resolution.placements = _place(trial, resolution)
        trial = networks.connect(trial, resolution)
        trial = apply_tunings(trial, resolution)
        _check_hypervisors(trial, resolution)
        monitors = _monitors(resolution)
    run = cell.file.run
    windows = plan_windows(trial, resolution)
    trial = replace(
        trial, windows=windows, monitors=monitors, series=run.series, cooldown=run.cooldown
    )
    check_disks(trial, resolution)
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
        placements[host] = Placement(host, tables, facts, reserved, near, on_machine)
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


def _monitors(resolution: Resolution) -> list[MonitorSpec]:
    monitors: dict[str, Monitor[Any]] = resolution.registry.all(Monitor)
    defaults = (name for name, monitor in monitors.items() if monitor.default)
    tables = {name: PluginTable() for name in defaults} | resolution.cell.file.monitors
    specs = []
    for name, table in tables.items():
        try:
            plugin, params = configure(resolution.registry, Monitor, name, table)
        except InputError as error:
            raise error.under("monitors", name) from None
        specs += [MonitorSpec(plugin.name, params)] * table.enabled
    return specs


def _check_hypervisors(trial: TrialSpec, resolution: Resolution) -> None:
    for name, host in trial.hosts.items():
        try:
            hypervisor = resolution.registry.get(Hypervisor, host.hypervisor)
        except InputError as error:
            raise error.under("hosts", name, "hypervisor") from None
        for guest in (guest for guest in trial.guests.values() if guest.host == name):
            for feature in hypervisor.unsupported(guest, resolution.facts[name]):
                problem = Unavailable(f"{hypervisor.name} on {name} can't provide {feature}")
                resolution.refuse(problem, ("guests", guest.group))


def _judge(
    name: str,
    chosen: Sequence[str],
    trials: Mapping[str, Sequence[TrialSpec]],
    resolutions: Sequence[Resolution],
) -> VariantInfo:
    """Describes a variant against its parent, and skips it if it would only repeat that one."""
    scenario, facts = resolutions[0].scenario, resolutions[0].facts
    table = scenario.variants[name]
    parents = [parent for parent in table.extends if parent in trials]
    if not parents and name != scenario.baseline:
        parents = [scenario.baseline]
    own = trials[name][0]
    lacks = {what: why for resolution in resolutions for what, why in resolution.lacks.items()}
    jobs = (task.job for w in own.windows for workload in w.workloads for task in workload.tasks)
    notes = [*own.notes, *(note for job in jobs for note in job.notes)]
    before = (
        trials[parents[0]][0]
        if parents
        else replace(
            own, settings=[s for s in own.settings if isinstance(s, Resource) or s.on in own.guests]
        )
    )
    edits = own_edits(name, table)
    described = changes.describe(before, own)
    described += [
        f"{'.'.join(edit.path[1:])} = {edit.value}"
        for edit in edits
        if edit.path[0] == "workloads" and isinstance(edit.value, str | int | float)
    ]
    effect = _effect(trials[name], facts)
    twin = next((parent for parent in parents if _effect(trials[parent], facts) == effect), None)
    skipped = ""
    if twin and edits and name != scenario.baseline:
        cause = "; ".join(why for what, why in lacks.items() if what in table.tune)
        if scenario.header.run.unavailable == "skip" and (cause or twin in chosen):
            skipped = cause or f"on this host it is the same as {twin}"
        else:
            notes.append(f"Changes nothing on this host: it is the same as {twin}.")
    return VariantInfo(
        name=name,
        description=table.description,
        parent=parents[0] if parents else None,
        changes=described,
        lacks=[f"{what}: {why}" for what, why in lacks.items()],
        notes=list(dict.fromkeys(notes)),
        skipped=skipped,
    )


def _effect(trials: Sequence[TrialSpec], facts: Mapping[str, HostFacts]) -> list[object]:
    """What trials really do, which leaves out the values that a host has anyway."""

    def changes_something(setting: object) -> bool:
        if isinstance(setting, Value | Boot) and setting.on in facts:
            probe = facts[setting.on].probe(setting.knob, setting.value)
            return not probe.known or not all(reading.agrees for reading in probe.readings)
        return not isinstance(setting, Observation | Caveat)

    return [
        replace(t, variant="", notes=(), settings=tuple(filter(changes_something, t.settings)))
        for t in trials
    ]


def _memory(trial: TrialSpec, host: str) -> int:
    return sum(g.memory + layout.GUEST_OVERHEAD for g in trial.guests.values() if g.host == host)


def _memory_shortfalls(
    trials: Sequence[TrialSpec], facts: Mapping[str, HostFacts]
) -> list[Obstacle]:
    machines: dict[str, list[str]] = {}
    for role, known in facts.items():
        machines.setdefault(known.machine or role, []).append(role)
    shortfalls = []
    for roles in machines.values():
        needed = max(sum(_memory(trial, role) for role in roles) for trial in trials)
        available = facts[roles[0]].memory
        if available is not None and needed > available:
            message = (
                f"the guests on {' and '.join(roles)} need {format_size(needed)} of memory,"
                f" and {format_size(available)} is available"
            )
            shortfalls.append(Obstacle(InputError(message, "Use fewer or smaller guests.")))
    return shortfalls
