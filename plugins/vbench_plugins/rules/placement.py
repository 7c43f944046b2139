"""Mistakes in where a VM's threads and memory are on its host."""

from collections.abc import Iterable, Iterator

from vbench.api import Advice, Core, Rule, RuleContext, format_cpu_list, format_size
from vbench_plugins.rules.advice import listed, where
from vbench_plugins.rules.place import better_place, claimed_by, device_nodes, moving, nodes_needed


def _cores(cpus: Iterable[int], context: RuleContext) -> set[Core]:
    wanted = set(cpus)
    return {core for core in context.facts.cores if wanted.intersection(core.cpus)}


def _nodes(cpus: Iterable[int], context: RuleContext) -> set[int]:
    return {core.node for core in _cores(cpus, context)}


def _all_cpus(context: RuleContext) -> set[int]:
    """Empty unless every vCPU is confined."""
    pinned = context.vm.vcpu_cpus()
    return {cpu for own in pinned for cpu in own} if all(pinned) else set()


class Pins(Rule):
    """No pins, pins that the host lacks or that another guest has, and siblings pinned apart.

    - `unpinned`: it has no pins, and the host has several L3 caches and free cores.
    - `missing-cpus`, `overlapping-pins`: the host lacks its CPUs, or a running guest has them too.
    - `siblings-apart`, `hidden-siblings`: its cores don't match the host's that they are pinned to.
    - `distant-iothread`: its IOThreads are behind another L3 cache than its vCPUs.
    """

    name = "pins"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm, facts = context.vm, context.facts
        if missing := {cpu for cpus in vm.pins.values() for cpu in cpus} - set(facts.cpus):
            yield moving(
                "missing-cpus",
                ("medium", 0.9),
                "It is pinned to CPUs that this host doesn't have.",
                f"it has no CPU {format_cpu_list(missing)}",
                "Audit it for the host that it runs on, or pin it anew.",
                context,
            )
            return
        caches = len({core.l3 for core in facts.cores})
        is_loose = not any(vm.vcpu_cpus()) and not vm.is_placed_elsewhere
        if is_loose and caches > 1 and better_place(context):
            yield moving(
                "unpinned",
                ("low", 0.4),
                "Its vCPUs move between the host's caches, and leave their data behind.",
                f"it has no pins, and the host has {caches} L3 caches",
                "Pin each vCPU, if the host has cores to spare.",
                context,
            )
        yield from _siblings(context)
        yield from _overlaps(context)
        near = {core.l3 for core in _cores(_all_cpus(context), context)}
        far = {core.l3 for core in _cores(vm.pins.get("iothread", ()), context)}
        spare = (c for c in facts.cores if c.l3 in near and _all_cpus(context).isdisjoint(c.cpus))
        if far and near.isdisjoint(far) and any(spare):
            yield moving(
                "distant-iothread",
                ("low", 0.55),
                "Its IOThreads share no cache with its vCPUs.",
                f"they are pinned to CPU {format_cpu_list(vm.pins['iothread'])}",
                "Pin them behind the same L3 cache as the vCPUs.",
                context,
            )


def _siblings(context: RuleContext) -> Iterator[Advice]:
    vm, pinned = context.vm, context.vm.vcpu_cpus()
    cores = [_cores(cpus, context) for cpus in pinned]
    if any(len(own) != 1 for own in cores):
        return
    threads = vm.cpu.threads
    apart = [
        f"vCPU {first}-{first + threads - 1} are one core, on CPU "
        + ", ".join(map(format_cpu_list, pinned[first : first + threads]))
        for first in range(0, vm.vcpus, threads)
        if any(own != cores[first] for own in cores[first : first + threads])
    ]
    if apart:
        yield moving(
            "siblings-apart",
            ("medium", 0.65),
            "vCPUs that the guest takes for one core are on different cores of the host.",
            listed(apart),
            "Pin each of the guest's cores to one of the host's.",
            context,
        )
    elif threads == 1 and len({core for own in cores for core in own}) < len(set(pinned)):
        yield moving(
            "hidden-siblings",
            ("medium", 0.35),
            "Some of its vCPUs share a core of the host, and the guest's scheduler isn't told.",
            f"it sees one thread for each core, on CPU {format_cpu_list(_all_cpus(context))}",
            "Give it as many threads for each core as the host has, and pin them in pairs."
            + where(vm, "topology"),
            context,
        )


def _overlaps(context: RuleContext) -> Iterator[Advice]:
    own = claimed_by(context.vm, context)
    shared = [
        f"{other.name or 'another guest'} also has CPU {format_cpu_list(both)}"
        for other in context.neighbours
        if (both := own & claimed_by(other, context))
    ]
    if shared:
        yield moving(
            "overlapping-pins",
            ("high", 0.7),
            "Its vCPUs are pinned to the same CPUs as those of another running guest.",
            listed(shared),
            "Give each guest cores of its own.",
            context,
        )


class Nodes(Rule):
    """Memory or a device on another NUMA node, and a large guest with no NUMA layout.

    - `remote-memory`, `remote-device`, `unbound-memory`: its memory or a passed-through device is
      on another node than its vCPUs, or may be.
    - `no-numa-layout`: it spans the host's nodes, and sees only one.
    """

    name = "nodes"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm, facts = context.vm, context.facts
        if len({core.node for core in facts.cores}) < 2:
            return
        cpus = _all_cpus(context)
        if not cpus.issubset(facts.cpus):
            return
        home = _nodes(cpus, context)
        is_spread = len(home) > 1 and bool(claimed_by(vm, context))
        if len(vm.nodes) < 2 and (nodes_needed(context) > 1 or is_spread):
            spans = f"on node {format_cpu_list(home)}" if is_spread else "which no one node holds"
            yield moving(
                "no-numa-layout",
                ("medium", 0.65),
                "It spans the host's NUMA nodes, and sees only one.",
                f"it has {vm.vcpus} vCPUs and {format_size(vm.memory)}, {spans}",
                "Keep it on one node if it fits. Otherwise give it a node for each of the host's.",
                context,
            )
        yield from _memory(context, home)
        used = home or set(vm.host_nodes)
        remote = {a: node for a, node in device_nodes(context).items() if used and node not in used}
        if remote:
            # The device isn't carried over, so no variant could show the gain.
            yield Advice(
                "remote-device",
                "A device that is passed through to it is on another NUMA node.",
                listed([f"{address} is on node {node}" for address, node in remote.items()])
                + f", and the guest on node {format_cpu_list(used)}",
                "Move its vCPUs and memory to the device's node, or the card to another slot.",
            )


def _memory(context: RuleContext, home: set[int]) -> Iterator[Advice]:
    vm, facts, pinned = context.vm, context.facts, context.vm.vcpu_cpus()
    parts = [(node.vcpus, node.host_nodes) for node in vm.nodes]
    remote = []
    for vcpus, bound in parts or [(tuple(range(vm.vcpus)), vm.host_nodes)]:
        running = _nodes((cpu for vcpu in vcpus for cpu in pinned[vcpu]), context)
        # A node that has no memory of its own must use another's.
        local = {n for n in running if n not in facts.nodes or facts.nodes[n].memory != 0}
        if bound and local and local.isdisjoint(bound):
            remote.append(
                f"vCPU {format_cpu_list(vcpus)} run on node {format_cpu_list(running)},"
                f" and their memory is bound to node {format_cpu_list(bound)}"
            )
    if remote:
        yield moving(
            "remote-memory",
            ("high", 0.6),
            "Its memory is on another NUMA node than its vCPUs.",
            listed(remote),
            "Bind its memory to the node that its vCPUs are pinned to.",
            context,
        )
    is_bound = vm.host_nodes or any(bound for _, bound in parts)
    if home and claimed_by(vm, context) and not is_bound and not vm.is_placed_elsewhere:
        yield moving(
            "unbound-memory",
            ("medium", 0.4),
            "Its vCPUs are pinned, and its memory may come from any NUMA node.",
            f"its vCPUs are on node {format_cpu_list(home)}, and its memory is bound to none",
            "Bind its memory to the node that its vCPUs are pinned to.",
            context,
        )
