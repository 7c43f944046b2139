"""vCPUs that get less than a fast CPU each, by the VM's own definition."""

from collections import Counter
from collections.abc import Iterator

from vbench.api import Advice, Rule, RuleContext, counted, format_cpu_list
from vbench_plugins.rules.advice import listed
from vbench_plugins.rules.place import better_place, free_cpus, moving

# vCPUs for each of the host's CPUs, beyond which even guests that are partly idle wait.
MOST_OVERCOMMIT = 5


class Crowding(Rule):
    """More vCPUs than CPUs, threads that share pins, isolated CPUs, and efficiency cores.

    - `too-many-vcpus`: it has more vCPUs than the host has CPUs.
    - `overcommitted-cpus`: the running guests have over five times as many.
    - `crowded-pins`, `isolated-cpus`: its threads are pinned to too few CPUs, or share a range of
      isolated ones.
    - `efficiency-cores`, `mixed-cores`: its vCPUs are pinned to efficiency cores, or may run there.
    """

    name = "crowding"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm, cpus = context.vm, context.facts.cpus
        if not {cpu for own in vm.pins.values() for cpu in own}.issubset(cpus):
            return
        in_all = vm.vcpus + sum(other.vcpus for other in context.neighbours)
        if vm.vcpus > len(cpus):
            yield Advice(
                "too-many-vcpus",
                "Its vCPUs can never all run at once, so they wait for each other's locks.",
                f"it has {vm.vcpus} vCPUs, and the host has {counted(len(cpus), 'CPU')}",
                "Give it fewer vCPUs than the host has CPUs.",
                severity="high",
                likelihood=0.85,
            )
            return
        if in_all > MOST_OVERCOMMIT * len(cpus):
            yield Advice(
                "overcommitted-cpus",
                "It shares the host's CPUs with very many other vCPUs.",
                f"the running guests have {in_all} vCPUs on {counted(len(cpus), 'CPU')}",
                "Give guests only the vCPUs that they use. `--watch` shows whether it waits.",
                likelihood=0.6,
            )
        yield from _crowded(context)
        if not vm.is_placed_elsewhere:
            yield from _isolated(context)
            yield from _efficient(context)


def _crowded(context: RuleContext) -> Iterator[Advice]:
    vm = context.vm
    sets = Counter(frozenset(own) for own in vm.vcpu_cpus() if own)
    whole = frozenset().union(*sets)
    # A set is too small if more vCPUs are confined within it than it has CPUs.
    within = {cpus: sum(n for own, n in sets.items() if own <= cpus) for cpus in (whole, *sets)}
    crowded = [cpus for cpus, vcpus in within.items() if vcpus > len(cpus)]
    is_full = within[whole] >= len(whole)
    helpers = [
        name
        for role, name in (("emulator", "the emulator"), ("iothread", "the IOThreads"))
        if is_full and role in vm.pins and whole.issuperset(vm.pins[role])
    ]
    free = free_cpus(context) - whole
    if not crowded and not (helpers and free):
        return
    lines = [
        f"{counted(within[cpus], 'vCPU')} on CPU {format_cpu_list(cpus)}"
        for cpus in ([whole] if whole in crowded or not crowded else crowded)
    ]
    evidence = listed(lines) + (f", with {' and '.join(helpers)}" if helpers else "")
    yield moving(
        "crowded-pins",
        ("high", 0.9) if crowded else ("medium", 0.6),
        "Several of its threads are pinned to the same CPUs, and take turns there.",
        evidence + (f"; CPU {format_cpu_list(free)} are free" if free else ""),
        "Give each vCPU a CPU of its own, and pin the emulator and the IOThreads elsewhere.",
        context,
    )


def _isolated(context: RuleContext) -> Iterator[Advice]:
    facts, pinned = context.facts, context.vm.vcpu_cpus()
    users = Counter(cpu for own in pinned for cpu in own)
    shared = {cpu for cpu in facts.isolated_cpus if users[cpu] > 1}
    # One that may go anywhere is as good as unpinned, and starts among the other CPUs.
    stuck = [
        vcpu
        for vcpu, own in enumerate(pinned)
        if 1 < len(own) < len(facts.cpus) and not shared.isdisjoint(own)
    ]
    if stuck:
        yield moving(
            "isolated-cpus",
            ("high", 0.9),
            "The kernel balances nothing over isolated CPUs, so its vCPUs may all stay on one.",
            f"vCPU {format_cpu_list(stuck)} share the isolated CPU {format_cpu_list(shared)}",
            "Pin each vCPU to a CPU of its own, or use CPUs that aren't isolated.",
            context,
        )


def _efficient(context: RuleContext) -> Iterator[Advice]:
    pinned = context.vm.vcpu_cpus()
    slow = {cpu for core in context.facts.cores if core.efficient for cpu in core.cpus}
    used = {cpu for own in pinned for cpu in own}
    fast = free_cpus(context) - slow
    confined = [vcpu for vcpu, own in enumerate(pinned) if own and slow.issuperset(own)]
    if confined and fast - used:
        yield moving(
            "efficiency-cores",
            ("high", 0.7) if 2 * len(confined) >= len(pinned) else ("medium", 0.7),
            "Its vCPUs are pinned to efficiency cores, while performance cores are free.",
            f"vCPU {format_cpu_list(confined)} are on CPU {format_cpu_list(used & slow)}; the"
            f" efficiency cores are CPU {format_cpu_list(slow)}",
            "Pin them to performance cores.",
            context,
        )
    elif slow and not confined and (not all(pinned) or used & slow) and len(fast) >= len(pinned):
        change = better_place(context)
        if change and slow.isdisjoint(change["tune.pin"]["each_vcpu"]):
            yield moving(
                "mixed-cores",
                ("medium", 0.45),
                "The host may run its vCPUs on efficiency cores, and the guest isn't told.",
                f"nothing keeps them off CPU {format_cpu_list(slow)}",
                "Keep them on performance cores.",
                context,
            )
