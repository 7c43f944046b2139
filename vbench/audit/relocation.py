"""Moves the copy of a user's VM off the CPUs to which running VMs are pinned."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from vbench.model.definition import Definition
from vbench.model.errors import InputError
from vbench.model.facts import Core, HostFacts
from vbench.model.grouping import grouped
from vbench.model.spec.guest import Cpus
from vbench.model.units import format_cpu_list

# Ways to deal the VM's nodes to the host's. With sixteen of each, there would be no end to them.
MOST_TRIED = 5000


@dataclass(frozen=True)
class Relocation:
    """A VM in the place that its copy is to have."""

    vm: Definition
    # The CPUs for its threads that have no pin. Empty if they may run anywhere.
    rest: Cpus = ()
    substituted: Sequence[str] = ()
    left_out: Sequence[str] = ()


def relocate(vm: Definition, facts: HostFacts, running: Sequence[Definition]) -> Relocation:
    """`running` are the VMs that run on the host, of which the VM itself may be one."""
    taken = {cpu for other in running for cpu in other.dedicated_cpus(facts.cpus)}
    free = [core for core in facts.cores if taken.isdisjoint(core.cpus)]
    if len(free) == len(facts.cores):
        return Relocation(vm)
    if not free:
        raise InputError(
            "running VMs are pinned to every core of the host, so a copy would disturb them",
            "Stop the VM while its copy is measured, or name another host with --site.",
        )
    # The scheduler never moves a thread among isolated CPUs.
    rest = _cpus([core for core in free if not core.isolated] or free)
    own = vm.dedicated_cpus(facts.cpus)
    used = [core for core in facts.cores if own.intersection(core.cpus)]
    busy = format_cpu_list(taken)
    twins = {core: core for core in used} if set(used) <= set(free) else _twins(used, free)
    if twins is None:
        why = f"running VMs are pinned to CPU {busy}, and no cores like its own are free"
        return Relocation(replace(vm, pins={}), rest, left_out=[f"its pins, since {why}"])
    moved = _moved(vm, twins, _cpus(free), rest)
    said = [f"It keeps off the cores of CPU {busy}, to which running VMs are pinned."]
    if (new := _cpus(twins.values())) != _cpus(used):
        said.append(f"It has the cores of CPU {format_cpu_list(new)}, which lie as its own do.")
    return Relocation(moved, rest, said)


def _cpus(cores: Collection[Core]) -> Cpus:
    return tuple(sorted(cpu for core in cores for cpu in core.cpus))


def _twins(used: Sequence[Core], free: Sequence[Core]) -> dict[Core, Core] | None:
    """A free core for each, so that two share a cache or a node just if they did before."""
    wanted, offered = (grouped(cores, lambda core: core.node) for cores in (used, free))
    fits = {
        (node, target): _within_node(cores, room)
        for node, cores in wanted.items()
        for target, room in offered.items()
    }
    ways = itertools.islice(itertools.permutations(offered, len(wanted)), MOST_TRIED)
    for targets in (tuple(wanted), *ways):
        parts = [fits.get(pair, {}) for pair in zip(wanted, targets, strict=True)]
        if all(parts):
            return {core: twin for part in parts for core, twin in part.items()}
    return None


def _within_node(used: Sequence[Core], free: Sequence[Core]) -> dict[Core, Core]:
    """Empty if they don't fit."""
    caches = grouped(free, lambda core: core.l3)
    twins: dict[Core, Core] = {}
    for cores in sorted(grouped(used, lambda core: core.l3).values(), key=len, reverse=True):
        # The host's own work mostly runs on its first core, so that is taken last.
        order = sorted(caches, key=lambda l3: (l3 != cores[0].l3, 0 in _cpus(caches[l3])))
        chosen = next(filter(None, (_within_cache(cores, caches[l3]) for l3 in order)), None)
        if not chosen:
            return {}
        del caches[chosen[cores[0]].l3]
        twins |= chosen
    return twins


def _within_cache(used: Sequence[Core], free: Sequence[Core]) -> dict[Core, Core]:
    """Empty if they don't fit."""
    twins = {core: core for core in used if core in free}
    for core in (core for core in used if core not in free):
        alike = [
            one
            for one in free
            if (one.kind, len(one.cpus)) == (core.kind, len(core.cpus))
            and one not in twins.values()
        ]
        if not alike:
            return {}
        twins[core] = min(alike, key=lambda one: (one.isolated != core.isolated, 0 in one.cpus))
    return twins


def _moved(vm: Definition, twins: Mapping[Core, Core], free: Cpus, rest: Cpus) -> Definition:
    cpus = {
        old: new
        for core, twin in twins.items()
        for old, new in zip(core.cpus, twin.cpus, strict=True)
    }
    nodes = {core.node: twin.node for core, twin in twins.items()}
    # Memory on a node that its vCPUs move to goes to one that they leave, and so stays remote.
    entered, left = set(nodes.values()) - nodes.keys(), nodes.keys() - set(nodes.values())
    nodes |= dict(zip(sorted(entered), sorted(left), strict=True))

    def pin(own: Cpus) -> Cpus:
        if cpus.keys() >= set(own):
            return tuple(sorted(cpus[cpu] for cpu in own))
        return tuple(cpu for cpu in own if cpu in free) or rest

    def bind(own: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(nodes.get(node, node) for node in own))

    return replace(
        vm,
        pins={role: pin(own) for role, own in vm.pins.items()},
        host_nodes=bind(vm.host_nodes),
        nodes=[replace(node, host_nodes=bind(node.host_nodes)) for node in vm.nodes],
    )
