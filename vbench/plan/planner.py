"""Resolves every variant at every point, and decides which of them are worth running here."""

import platform
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from vbench.image.recipe import Recipe
from vbench.model.errors import InputError, InputErrors, Unavailable, choose_from
from vbench.model.facts import HostFacts
from vbench.model.guest import Backing
from vbench.model.hypervisor import Hypervisor
from vbench.model.run import CpuMap, VariantInfo
from vbench.model.spec import TrialSpec
from vbench.model.units import format_duration, format_size
from vbench.model.window import WindowSpec
from vbench.plan import estimate, layout
from vbench.plan.claims import check_claims
from vbench.plan.context import Grant, Obstacle, Resolution
from vbench.plan.cpu_maps import cpu_maps
from vbench.plan.files import ScenarioFiles
from vbench.plan.images import Images
from vbench.plan.resolver import resolve
from vbench.plan.variants import judge
from vbench.registry import Registry
from vbench.scenario.loader import Scenario
from vbench.scenario.site import Site
from vbench.testbed.described import from_capabilities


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
    cpu_maps: Sequence[CpuMap]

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
    return list(
        dict.fromkeys(role for cell in scenario.all_cells() for role in layout.hosts_of(cell.file))
    )


def _as_seen(scenario: Scenario, role: str, facts: HostFacts) -> HostFacts:
    """A host's facts, once its hypervisor has had its say."""
    tables = (layout.hosts_of(cell.file).get(role) for cell in scenario.all_cells())
    names = {table.hypervisor for table in tables if table}
    if len(names) > 1:
        error = InputError(
            "it can't differ between variants", "Use two hosts.", ("hosts", role, "hypervisor")
        )
        raise scenario.document.locate(error)
    hypervisor = scenario.registry.all(Hypervisor).get(next(iter(names), ""))
    if hypervisor and (capabilities := hypervisor.capabilities(facts)):
        whole = from_capabilities(capabilities)
        facts = replace(facts, cores=whole.cores, nodes=whole.nodes, memory=whole.memory)
    return hypervisor.adapt(facts) if hypervisor else facts


def needs_namespaces(scenario: Scenario) -> bool:
    """Whether, without a site, the roles must be kept apart and off the machine's own network."""
    return len(host_roles(scenario)) > 1 or any(cell.file.networks for cell in scenario.all_cells())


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
    facts = {role: _as_seen(scenario, role, known) for role, known in facts.items()}
    files = ScenarioFiles(scenario.folder, site.readable)
    images = Images(files)
    resolutions = {
        name: [
            Resolution(scenario, site, facts, registry, files, images, cell)
            for cell in scenario.cells(name)
        ]
        for name in enabled
    }
    trials = {name: [resolve(r) for r in group] for name, group in resolutions.items()}
    check_claims(scenario, [trial for group in trials.values() for trial in group])
    chosen = [name for name in enabled if name in only or not only]
    variants = [judge(name, chosen, trials, resolutions) for name in chosen]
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
        "substituted": any(w.instead_of for t in planned for n in t.windows for w in n.workloads),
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
        obstacles=[
            *(o for r in used for o in r.obstacles),
            *_memory_shortfalls(planned, facts),
            *_foreign_hosts(planned, facts),
        ],
        texts=files.texts,
        cpu_maps=cpu_maps(zip(planned, used, strict=True)),
        full_seconds=full.seconds if full else None,
    )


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


def _foreign_hosts(
    trials: Sequence[TrialSpec], facts: Mapping[str, HostFacts]
) -> Iterator[Obstacle]:
    own = {guest.image for trial in trials for guest in trial.guests.values() if guest.login}
    for host in sorted({host for t in trials for host, image in t.images() if image not in own}):
        if (theirs := facts[host].architecture) != platform.machine():
            message = f"{host} is {theirs}, and images are built for this {platform.machine()}"
            yield Obstacle(
                InputError(message, f"Run vbench on an {theirs} machine, such as {host}.")
            )
