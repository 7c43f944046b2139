"""Resolves every variant at every point, and decides which of them are worth running here."""

import platform
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from vbench.analysis import tested
from vbench.image import emulation
from vbench.image.cache import ImageCache
from vbench.image.recipe import Recipe
from vbench.model.errors import (
    InputError,
    InputErrors,
    Unavailable,
    VbenchError,
    choose_from,
    under,
)
from vbench.model.facts import HostFacts
from vbench.model.grouping import grouped
from vbench.model.results.experiment import Setup
from vbench.model.results.run import CpuMap, RunInfo, VariantInfo
from vbench.model.spec.devices import Backing
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import WindowSpec
from vbench.model.units import format_duration
from vbench.plan import estimate, flags
from vbench.plan.claims.checks import check_claims, forecast
from vbench.plan.claims.needs import unmet_needs
from vbench.plan.context import Grant, Obstacle, Resolution
from vbench.plan.cpu.capacity import memory_needed
from vbench.plan.cpu.maps import cpu_maps
from vbench.plan.files import ScenarioFiles
from vbench.plan.files_in_ram import lacks_of_memory
from vbench.plan.machines import existing, layout
from vbench.plan.machines.hypervisors import as_seen
from vbench.plan.machines.images import Images
from vbench.plan.resolver import resolve
from vbench.plan.storage.places import Places
from vbench.plan.storage.shortcuts import shortcuts
from vbench.plan.variants import judge, own_tunings
from vbench.registry import Registry
from vbench.scenario.loader import Scenario, located
from vbench.scenario.site import Site
from vbench.scenario.tables.run import Iterations
from vbench.textfile import read_text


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
    # The files that the scenario names.
    files: ScenarioFiles
    # For each tuning that the baseline itself has, its parameters' values.
    baseline_tunings: Mapping[str, Mapping[str, str]]
    cpu_maps: Sequence[CpuMap]
    # For each claim's id, the hardware and the settings that it is about and won't have.
    unmet_needs: Mapping[str, Sequence[str]]
    # The iterations that `vbench resume --iterations` asks for, in place of the scenario's rule.
    extended_to: int | None = None
    # The text of `report.summary`.
    summary: str = ""

    @property
    def rule(self) -> Iterations:
        if self.extended_to:
            return Iterations(min=self.extended_to, max=self.extended_to)
        return self.scenario.header.run.iterations

    @property
    def budget(self) -> float | None:
        return None if self.extended_to else self.scenario.header.run.budget

    @property
    def iterations(self) -> int:
        """The most that will run."""
        return self.rule.max

    @property
    def seconds(self) -> float:
        boots = {tuple(map(trial.boot_arguments, self.facts)) for trial in self.trials}
        reboots = self.iterations * (len(boots) - 1)
        if self.rebooted_hosts():
            reboots += 2  # into the first trial's kernel, and back at the end
        total = self.iterations * self.iteration_seconds + reboots * estimate.REBOOT_SECONDS
        return min(total, self.budget or total)

    @property
    def iteration_seconds(self) -> float:
        return sum(self.cost(trial, trial.windows) for trial in self.trials)

    def cost(self, trial: TrialSpec, windows: Iterable[WindowSpec]) -> float:
        """Roughly how many seconds a trial takes with these windows."""
        lengths = [w.expected_seconds + estimate.WINDOW_OVERHEAD for w in windows]
        boots = len(lengths) if trial.actions else 1
        return boots * (estimate.boot_seconds(trial, self.facts) + trial.cooldown) + sum(lengths)

    def memory(self, host: str) -> int:
        return max(memory_needed(trial, host) for trial in self.trials)

    def as_info(self) -> RunInfo:
        """The part of a run's record that is known beforehand."""
        scenario, written = self.scenario, self.scenario.as_written or self.scenario
        recorded = scenario.resolved()
        if scenario.is_search:
            recorded.pop("claims", None)  # which are about variants that a search doesn't run
        specs = (spec for trial in self.trials for spec in trial.workloads())
        return RunInfo(
            title=scenario.header.title or scenario.name,
            baseline=self.baseline,
            variants=self.variants,
            flags=self.flags,
            name=scenario.name,
            scale=scenario.scale,
            adaptive=self.rule.adaptive and not scenario.is_search,
            background=sorted({spec.name for spec in specs if spec.background}),
            axes={axis.name: list(axis.points) for axis in scenario.axes},
            cpu_maps=self.cpu_maps,
            request={"sets": list(scenario.sets)},
            scenario=recorded,
            hosts={role: facts.environment for role, facts in self.facts.items()},
            full_variants=written.enabled_variants,
            full_axes={axis.name: list(axis.points) for axis in written.axes},
            stand_ins=flags.stand_ins(self.trials),
            unmet_needs=self.unmet_needs,
            shortcuts=shortcuts(self.trials),
            summary=self.summary,
            existing_guests=sorted(
                {h.name for t in self.trials for h in t.hosts.values() if h.group}
            ),
        )

    def setup(self) -> Setup:
        """What it tests, in words."""
        return Setup(
            self.baseline,
            self.baseline_tunings,
            tested.guests_of(self.trials, self.baseline),
            tested.workloads_of(self.trials, self.baseline),
            tested.copy_differences(self.scenario.header.origin),
        )

    def forecast_claims(self) -> dict[str, list[str]]:
        """For each claim's id, what the run would lack to test it. Nothing, if it is tested."""
        return forecast(self.as_info(), self.trials)

    def backings(self) -> list[Backing]:
        return list(dict.fromkeys(b for trial in self.trials for b in trial.backings()))

    def rebooted_hosts(self) -> list[str]:
        return [role for role in self.facts if any(t.boot_arguments(role) for t in self.trials)]

    def refuse_obstacles(self) -> None:
        budget = self.budget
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


def machines_for(scenario: Scenario, site: Site) -> list[str]:
    """Those to connect to. Where running guests fill a group, the site may lack the hosts."""
    members = dict.fromkeys(
        name
        for cell in scenario.all_cells()
        for group, table in layout.groups_of(cell.file).items()
        if group in site.guests
        for name in existing.members_of(group, table, site)
    )
    roles = [role for role in host_roles(scenario) if role in site.hosts or not members]
    return [*site.roles_for(roles), *members]


def needs_namespaces(scenario: Scenario) -> bool:
    """Whether, without a site, the roles must be kept apart and off the machine's own network."""
    return len(host_roles(scenario)) > 1 or any(cell.file.networks for cell in scenario.all_cells())


def make_plan(
    scenario: Scenario,
    site: Site,
    facts: Mapping[str, HostFacts],
    registry: Registry,
    only: Sequence[str] = (),
    extended_to: int | None = None,
    keeps_oversized: bool = False,
) -> Plan:
    """With `keeps_oversized`, a trial that the hosts have no room for is never skipped."""
    enabled = scenario.enabled_variants
    for name in only:
        if name not in enabled:
            raise InputError(f"--only {name}: there is no such variant", choose_from(name, enabled))
    estimate.refuse_too_many_workloads(scenario)
    facts = {role: as_seen(scenario, site, role, known) for role, known in facts.items()}
    files = ScenarioFiles(
        scenario.folder, site.readable, scenario.reads_own_folder, scenario.copies
    )
    images = Images(files)
    resolutions = {
        name: [
            Resolution(scenario, site, facts, registry, files, images, cell)
            for cell in scenario.cells(name)
        ]
        for name in enabled
    }
    resolved = resolve([r for group in resolutions.values() for r in group], keeps_oversized)
    trials = grouped(resolved, lambda trial: trial.variant)
    check_claims(scenario, resolved)
    chosen = [name for name in enabled if name in only or not only]
    variants = [judge(name, chosen, trials, resolutions) for name in chosen]
    running = [variant.name for variant in variants if not variant.skipped]
    if not running:
        alike = grouped(variants, lambda variant: variant.skipped)
        reasons = "; ".join(
            f"{', '.join(variant.name for variant in group)}: {reason}"
            for reason, group in alike.items()
        )
        raise Unavailable(f"no variant can run here ({reasons})", "Try --lab, or another host.")
    pairs = [
        (trial, resolution)
        for name in running
        for trial, resolution in zip(trials[name], resolutions[name], strict=True)
        if trial.windows
    ]
    planned, used = [trial for trial, _ in pairs], [resolution for _, resolution in pairs]
    cpus = max(len(known.cpus) for known in facts.values())
    own, full = estimate.extent(scenario, cpus), estimate.full_extent(scenario, cpus)
    own = replace(own, iterations=extended_to or own.iterations)
    raised = {
        "emulated": flags.is_emulated(planned, site, facts),
        "shortened": full and own.is_shorter_than(full),
        "substituted": flags.stand_ins(planned),
        "partial": flags.is_partial(scenario, variants, own, full),
    }
    places = Places(planned, site, facts, registry)
    departures = [flag for flag, is_raised in raised.items() if is_raised]
    planned = [
        places.marked(trial, r.cell.file.run.allow_ram, flags.is_rehearsal(departures, trial))
        for trial, r in pairs
    ]
    if any(trial.in_memory for trial in planned):
        departures.append("in-memory")
    considered = [resolution for name in chosen for resolution in resolutions[name]]
    labels = dict.fromkeys(label for trial in planned for _, label in trial.images())
    recipes = {label: images.recipe(label) for label in labels}
    baseline = scenario.baseline if scenario.baseline in running else running[0]
    return Plan(
        scenario=scenario,
        facts=facts,
        trials=planned,
        variants=_with_shortcuts(variants, planned),
        baseline=baseline,
        images=recipes,
        cpu_sets={
            host: {name: sorted(cpus.cpus) for name, cpus in placement.sets.items()}
            for host, placement in used[0].placements.items()
        },
        flags=departures,
        grants=list(dict.fromkeys(g for r in considered for g in r.grants)),
        obstacles=[
            *(o for r in used for o in r.obstacles),
            *(o for r in considered if r.is_impossible for o in r.obstacles),
            *places.obstacles,
            *lacks_of_memory(planned, facts, places.in_ram, recipes.values()),
            *_unbuildable(recipes.values()),
        ],
        files=files,
        baseline_tunings=own_tunings(resolutions[baseline]),
        cpu_maps=cpu_maps(pairs),
        unmet_needs=unmet_needs(scenario, trials, site, facts),
        extended_to=extended_to,
        summary=_summary(scenario, files),
        full_seconds=full.seconds if full else None,
    )


def _with_shortcuts(
    variants: Sequence[VariantInfo], trials: Sequence[TrialSpec]
) -> list[VariantInfo]:
    found = grouped(shortcuts(trials), lambda shortcut: shortcut.variant)
    notes = {name: dict.fromkeys(one.note for one in own) for name, own in found.items()}
    return [replace(one, notes=[*one.notes, *notes.get(one.name, ())]) for one in variants]


def _summary(scenario: Scenario, files: ScenarioFiles) -> str:
    """Not among the files that decide what is measured, so it may change before a resume."""
    name = scenario.header.report.summary
    with located(scenario.document), under("report", "summary"):
        return read_text(files.find(name)) if name else ""


def _unbuildable(recipes: Iterable[Recipe]) -> Iterator[Obstacle]:
    """An image that is built already needs no emulator."""
    foreign = (recipe for recipe in recipes if recipe.architecture != platform.machine())
    for architecture in sorted({one.architecture for one in foreign if not ImageCache().has(one)}):
        try:
            emulation.require(architecture)
        except VbenchError as error:
            yield Obstacle(InputError(error.message, error.hint))
