"""The hardware and the settings that a claim is about, and that a run would not have."""

from collections.abc import Iterator, Mapping, Sequence

from vbench.model.errors import InputError
from vbench.model.facts import HostFacts
from vbench.model.results.claims import Claim, Needs
from vbench.model.spec.trial import TrialSpec
from vbench.model.spec.window import Task
from vbench.model.units import format_value
from vbench.registry import Registry
from vbench.scenario.edits import UNSET, Path
from vbench.scenario.loader import Scenario
from vbench.scenario.site import Site
from vbench.scenario.site_disk import SiteDisk
from vbench.scenario.source import dotted, value_at
from vbench.scenario.variants import edits_of


def unmet_needs(
    scenario: Scenario,
    trials: Mapping[str, Sequence[TrialSpec]],
    site: Site,
    facts: Mapping[str, HostFacts],
) -> dict[str, list[str]]:
    """By the claims' ids. `trials` are by variant."""
    found = {}
    unedited = _without_sets(scenario)
    for claim in scenario.header.claims:
        sides = _sides(claim, scenario)
        reasons = [
            reason
            for trial in (trial for name in sides for trial in trials.get(name, ()))
            for task in _tasks(claim, trial)
            for reason in _hardware(claim.needs, task, trial, site, facts, scenario.registry)
        ]
        if unedited and claim.is_a_papers(has_source=scenario.header.source is not None):
            reasons += _edits(claim, sides, unedited, scenario)
        if reasons:
            found[claim.id] = list(dict.fromkeys(reasons))
    return found


def _sides(claim: Claim, scenario: Scenario) -> list[str]:
    of = claim.of.variant or ""
    if claim.kind == "value":
        return [of]
    return [of, claim.other_variant(scenario.baseline)]


def _tasks(claim: Claim, trial: TrialSpec) -> Iterator[Task]:
    for workload in trial.workloads():
        if claim.workload in (None, workload.name):
            yield from workload.tasks


def _hardware(
    needs: Needs,
    task: Task,
    trial: TrialSpec,
    site: Site,
    facts: Mapping[str, HostFacts],
    registry: Registry,
) -> Iterator[str]:
    host = trial.host_of(task.machine)
    nodes = len({core.node for core in facts[host].cores})
    if nodes < needs.nodes:
        yield f"it needs {needs.nodes} NUMA nodes, and {host} has {nodes}"
    if not needs.nic:
        return
    hosts = _hosts_crossed(needs.nic, task, trial, site, registry)
    if not hosts:
        yield f"its {'traffic' if task.server else 'I/O'} doesn't cross a NIC `{needs.nic}`"
    for role in hosts:
        named = site.host(role).nics.get(needs.nic)
        if not named:
            yield f"the site names no NIC `{needs.nic}` on {role}"
        elif nic := (facts[role].nics or {}).get(named[0]):
            yield from _link(needs, f"{named[0]} on {role}", nic.details)


def _hosts_crossed(
    nic: str, task: Task, trial: TrialSpec, site: Site, registry: Registry
) -> list[str]:
    """The hosts whose NIC of that name carries the task's traffic, or its disks' I/O."""
    host = trial.host_of(task.machine)
    if task.server:
        far = trial.host_of(task.server.machine)
        return [] if far == host or site.namespaces else [host, far]
    disks = (site.host(host).disks.get(backing.source) for backing in task.disks.values())
    return [host] if any(disk and _crosses(disk, nic, registry) for disk in disks) else []


def _crosses(disk: SiteDisk, nic: str, registry: Registry) -> bool:
    if disk.nic:
        return disk.nic == nic
    storage = disk.storage(registry)
    return bool(storage and storage[0].is_remote)


def _link(needs: Needs, name: str, details: Mapping[str, str]) -> Iterator[str]:
    if needs.mtu and int(details["mtu"]) < needs.mtu:
        yield f"it needs an MTU of {needs.mtu}, and {name} has {details['mtu']}"
    # The kernel gives Mbit/s, and -1 or nothing where it doesn't know.
    speed = int(details.get("speed") or -1) * 1e6
    if needs.speed and speed != needs.speed:
        actual = format_value(speed, "bit/s") if speed > 0 else "no known speed"
        yield f"it needs a link of {format_value(needs.speed, 'bit/s')}, and {name} has {actual}"


def _without_sets(scenario: Scenario) -> Scenario | None:
    """None if there is no `--set`, or if the scenario is incomplete without."""
    if not scenario.sets or not scenario.header.claims:
        return None
    try:
        return Scenario(scenario.source, scenario.registry, scenario.scale)
    except InputError:
        return None


def _edits(
    claim: Claim, sides: Sequence[str], unedited: Scenario, scenario: Scenario
) -> Iterator[str]:
    """What `--set` changed of the keys in which the claim's two variants differ."""
    if not set(sides) <= unedited.variants.keys():
        return
    own: list[set[tuple[Path, str]]] = [
        {(e.path, repr(e.value)) for e in edits_of(name, unedited.variants) if e.value is not UNSET}
        for name in sides
    ]
    differing = own[0] ^ own[1] if own[1:] else own[0]
    # A tuning counts as a whole, since `enabled = false` changes none of its keys.
    paths = sorted({path[:2] if path[0] == "tune" else path for path, _ in differing})
    for name in sides:
        before, after = unedited.tables_of(name), scenario.tables_of(name)
        for path in paths:
            if path[-1] not in claim.can_lack and value_at(before, path) != value_at(after, path):
                yield f"--set changed `{dotted(path)}`"
