"""Settings of the host that slow the VM down."""

from collections.abc import Iterator

from vbench.api import Advice, Knob, Rule, RuleContext, format_cpu_list

CPU = "/sys/devices/system/cpu"
# The microseconds to wake from an idle state at which one I/O is clearly the slower for it.
SLOW_WAKING = 50
# A program that holds this device open limits the idle states, and sysfs doesn't show that.
LATENCY_LIMIT = Knob.command(["od", "-An", "-td4", "-N4", "/dev/cpu_dma_latency"], r"(\d+)")
BALANCING = Knob.file("/proc/sys/kernel/numa_balancing")


class Power(Rule):
    """The governor and the idle states of the CPUs that the VM runs on.

    - `governor`: one of them has another governor than performance.
    - `idle-states`: one may take 50 µs or more to wake.
    """

    name = "power"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        facts, pinned = context.facts, context.vm.vcpu_cpus()
        cpus = set(facts.cpus)
        if all(pinned):
            cpus &= {cpu for own in pinned for cpu in own}

        def read(name: str) -> dict[str, str]:
            readings = facts.probe(Knob.file(f"{CPU}/cpu[0-9]*/{name}"), None).readings
            return {one.target: one.observed for one in readings if _cpu(one.target) in cpus}

        governors = read("cpufreq/scaling_governor")
        if slow := {path: name for path, name in governors.items() if name != "performance"}:
            yield Advice(
                "governor",
                "The host lowers the frequency of its CPUs between bursts of work.",
                f"CPU {format_cpu_list(map(_cpu, slow))}: {', '.join(sorted({*slow.values()}))}",
                "Use the governor performance. It takes more power.",
                {"tune.governor": {"governor": "performance"}},
            )
        limit, disabled = facts.probe(LATENCY_LIMIT, None).value, read("cpuidle/state*/disable")
        deep = {
            path: int(latency)
            for path, latency in read("cpuidle/state*/latency").items()
            if SLOW_WAKING <= int(latency) <= int(limit or latency)
            and disabled.get(path.replace("/latency", "/disable")) != "1"
        }
        if deep:
            sleepers = format_cpu_list(set(map(_cpu, deep)))
            yield Advice(
                "idle-states",
                "The host's CPUs sleep deeply, so each interrupt may first have to wake one.",
                f"CPU {sleepers} take up to {max(deep.values())} µs to wake",
                "Turn the deep idle states off there, if latency matters more than power.",
                {"tune.cstates": {"max_latency": f"{SLOW_WAKING - 1}us"}},
                severity="low",
            )


def _cpu(path: str) -> int:
    return int(path.removeprefix(f"{CPU}/cpu").partition("/")[0])


class NumaBalancing(Rule):
    """Automatic NUMA balancing, for a VM that has been placed by hand.

    Its finding is `numa-balancing`.
    """

    name = "numa-balancing"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm, facts = context.vm, context.facts
        # The kernel balances neither memory that is bound nor reserved huge pages.
        is_scanned = not vm.page_size and not vm.host_nodes
        has_nodes = len({core.node for core in facts.cores}) > 1
        value = facts.probe(BALANCING, None).value
        if is_scanned and has_nodes and all(vm.vcpu_cpus()) and value not in (None, "0"):
            yield Advice(
                "numa-balancing",
                "It is pinned, and the host still unmaps its pages to see where they belong.",
                f"kernel.numa_balancing is {value}",
                "Turn that off, if all the host's guests are pinned.",
                {"tune.numa": {"on": "hv", "balancing": False}},
                likelihood=0.45,
            )
