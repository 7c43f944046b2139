"""What a VM's counters show while it is watched. The rule `limits` judges its limits by them.

All of these are of high severity, so each has a threshold at which it costs the guest dearly.
"""

from collections.abc import Iterator

from vbench.api import (
    Activity,
    Advice,
    Rule,
    RuleContext,
    format_cpu_list,
    format_size,
    format_value,
)
from vbench_plugins.rules.advice import listed, percent
from vbench_plugins.rules.limits import reached_limits

# Shares of a thread's time.
LONG_WAIT, SATURATED, BUSY = 0.15, 0.85, 0.2
# A share of its memory in swap, or else faults a second that bring some back.
MUCH_SWAPPED, MANY_FAULTS = 0.1, 50
LEAST_SWAPPED = 16 << 20
MOST_REMOTE = 0.5
# Seconds for a request, and for a flush. A disk that is faster than this in either is only busy.
SLOW_REQUEST, SLOW_FLUSH = 0.02, 0.01
FAST_IOPS, FAST_BANDWIDTH = 1000, 200e6
# The share of the time for which a disk must keep its guest waiting.
HELD = 0.3
MANY_DROPS, DROPPED_SHARE = 10, 0.005
# For each vCPU and second. An exit to QEMU takes about 10 µs, and another about 2.
MANY_DEVICE_EXITS, MANY_EXITS = 20_000, 100_000


def _measured(name: str, likelihood: float, text: str, evidence: str, remedy: str) -> Advice:
    return Advice(name, text, evidence, remedy, {}, "high", likelihood, is_measured=True)


class WatchedThreads(Rule):
    """With --watch: vCPUs that wait for a CPU, a saturated thread of QEMU's, and many exits.

    - `waiting-vcpus`: a vCPU waits for 15% of the time, beyond any quota.
    - `busy-emulator`, `busy-vhost`: QEMU's main thread is busy for 85% of the time, or a vhost
      thread for 95%.
    - `many-exits`: each vCPU has 100,000 exits a second, or 20,000 for emulated devices.
    """

    name = "watched-threads"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        if activity := context.activity:
            yield from _waiting(activity)
            yield from _saturated(activity)
            yield from _exits(activity, context.vm.vcpus)


def _waiting(activity: Activity) -> Iterator[Advice]:
    # The kernel counts the time that a quota stops a thread as waiting too.
    stopped = max((one.stopped for one in activity.throttling), default=0)
    vcpus = activity.of_role("vcpu")
    waiting = [one for one in vcpus if one.waiting - stopped >= LONG_WAIT]
    if not waiting:
        return
    worst = max(one.waiting for one in waiting)
    cpus = format_cpu_list(cpu for one in waiting for cpu in one.cpus)
    evidence = f"{len(waiting)} of its {len(vcpus)} vCPUs waited on CPU {cpus}"
    rivals = [f"{name} used {percent(share)} of a CPU" for name, share in activity.rivals.items()]
    remedy = "Give it CPUs that nothing else uses, or move the other work away."
    if not rivals:
        remedy = "Give its threads more of the host's CPUs, or give it fewer vCPUs."
    yield _measured(
        "waiting-vcpus",
        min(0.8, 0.3 + worst - stopped),
        f"Its vCPUs are ready and get no CPU for up to {percent(worst)} of the time.",
        evidence + (f", where {listed(rivals)}" if rivals else ""),
        remedy,
    )


def _saturated(activity: Activity) -> Iterator[Advice]:
    """An IOThread polls while it has work, so that its being busy tells nothing."""
    for thread in activity.of_role("emulator"):
        if thread.running + thread.waiting >= SATURATED:
            yield _measured(
                "busy-emulator",
                0.6,
                "QEMU's main thread has more work than it can do, so its devices wait.",
                f"it ran for {percent(thread.running)} of the time, and waited for a CPU for"
                f" {percent(thread.waiting)}",
                "Give its disks IOThreads, use virtio NICs with vhost-net, and give the emulator a"
                " CPU of its own. A backup or a migration keeps it busy too.",
            )
    if full := [one for one in activity.of_role("vhost") if one.running + one.waiting >= 0.95]:
        yield _measured(
            "busy-vhost",
            0.5,
            "A thread that moves its packets has more work than it can do.",
            listed([f"{one.name} ran for {percent(one.running)} of the time" for one in full]),
            "Give the NIC more queues, or a larger MTU, and give those threads CPUs of their own.",
        )


def _exits(activity: Activity, vcpus: int) -> Iterator[Advice]:
    exits = activity.exits
    of_devices = exits.get("io_exits", 0) + exits.get("mmio_exits", 0)
    is_devices = of_devices >= MANY_DEVICE_EXITS * vcpus
    if not is_devices and exits.get("exits", 0) < MANY_EXITS * vcpus:
        return
    remedy = "Look for what keeps waking or interrupting it, such as a fast timer or nested guests."
    if is_devices:
        remedy = "Use virtio devices, and kvm-clock or Hyper-V's clock in the guest."
    commonest = sorted(exits, key=lambda kind: -exits[kind])
    yield _measured(
        "many-exits",
        0.4,
        "It leaves for the host very often" + (", for emulated devices." if is_devices else "."),
        listed([f"{exits[kind]:,.0f} {kind} a second" for kind in commonest[:4]]),
        remedy,
    )


class WatchedMemory(Rule):
    """With --watch: memory that is swapped out, hard to come by, or on another NUMA node.

    - `swapped`: 10% of its memory is in the host's swap, or it waits for 50 swapped pages a second.
    - `memory-limit`, `memory-stall`: without swapping, it waits for memory for 15% of the time.
    - `remote-memory`: its vCPUs are busy, and confined to nodes that have under half of its memory.
    """

    name = "watched-memory"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        if activity := context.activity:
            yield from list(_swapped(activity)) or _stalled(activity, context)
            yield from _remote(activity, context)


def _swapped(activity: Activity) -> Iterator[Advice]:
    share = activity.swapped / max(1, activity.swapped + activity.resident)
    is_faulting = activity.major_faults >= MANY_FAULTS
    if activity.swapped < LEAST_SWAPPED or not (is_faulting or share >= MUCH_SWAPPED):
        return
    yield _measured(
        "swapped",
        0.9 if is_faulting else share,
        f"The host has swapped out {percent(share)} of its memory, and each use of that stalls it.",
        f"{format_size(activity.swapped)} are in swap and {format_size(activity.resident)} in RAM;"
        f" it waited for a page {activity.major_faults:,.0f} times a second",
        "Free memory on the host, and remove any limit on that of this VM. Locked memory and huge"
        " pages are never swapped.",
    )


def _stalled(activity: Activity, context: RuleContext) -> Iterator[Advice]:
    if activity.memory_stall < LONG_WAIT:
        return
    limit = context.vm.memory_limit
    yield _measured(
        "memory-limit" if limit else "memory-stall",
        0.5 + activity.memory_stall / 2,
        f"It waits for memory from the host for {percent(activity.memory_stall)} of the time.",
        f"it has {format_size(activity.resident)} in RAM"
        + (f", and <memtune> allows {format_size(limit)}" if limit else ""),
        "Remove any limit on its memory, or free memory on the host.",
    )


def _remote(activity: Activity, context: RuleContext) -> Iterator[Advice]:
    """The kernel moves vCPUs that aren't confined, and their memory after them."""
    vcpus, sizes = activity.of_role("vcpu"), activity.memory_by_node
    allowed = {cpu for one in vcpus for cpu in one.cpus}
    nodes = {core.node for core in context.facts.cores if not allowed.isdisjoint(core.cpus)}
    # A node that has no memory of its own must use another's.
    has_memory = any(known.memory for node, known in context.facts.nodes.items() if node in nodes)
    remote = sum(size for node, size in sizes.items() if node not in nodes)
    is_busy = any(one.running >= BUSY for one in vcpus)
    if is_busy and has_memory and remote > MOST_REMOTE * sum(sizes.values()):
        yield _measured(
            "remote-memory",
            0.35,
            f"{percent(remote / sum(sizes.values()))} of its memory is on another NUMA node than"
            " its vCPUs.",
            f"they run on node {format_cpu_list(nodes)}; "
            + listed([f"node {node} has {format_size(size)}" for node, size in sizes.items()]),
            "Bind its memory to the node that its vCPUs are pinned to.",
        )


class WatchedDevices(Rule):
    """With --watch: storage that answers slowly, and dropped packets.

    - `slow-storage`: requests take 20 ms, or flushes 10 ms, and fill 30% of the time, at under
      1,000 IOPS and 200 MB/s.
    - `dropped-packets`: the host drops 0.5% of a NIC's packets, and ten or more a second.
    """

    name = "watched-devices"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        if activity := context.activity:
            yield from _slow_disks(activity, context)
            yield from _drops(activity)


def _slow_disks(activity: Activity, context: RuleContext) -> Iterator[Advice]:
    lines = []
    for disk in (disk for disk in context.vm.disks if disk.name in activity.disks):
        seen = activity.disks[disk.name]
        # The wait for a limit is a part of a request's time.
        is_at_limit = any(reached_limits(disk, seen))
        is_fast = seen.iops >= FAST_IOPS or seen.bandwidth >= FAST_BANDWIDTH
        if is_at_limit or is_fast:
            continue
        if seen.latency >= SLOW_REQUEST and seen.iops * seen.latency >= HELD:
            took = format_value(seen.latency, "s")
            lines.append(f"a request of {disk.name} took {took}, at {seen.iops:,.0f} IOPS")
        if seen.flush_latency >= SLOW_FLUSH and seen.flushes * seen.flush_latency >= HELD:
            took = format_value(seen.flush_latency, "s")
            lines.append(f"a flush of {disk.name} took {took}, at {seen.flushes:,.0f} a second")
    if lines:
        yield _measured(
            "slow-storage",
            0.55,
            "It waits for the host's storage, which answers slowly.",
            listed(lines),
            "See with `iostat -x` what else uses that storage, or move the disk to a faster one."
            " Slow flushes call for a drive or a log device with a protected cache.",
        )


def _drops(activity: Activity) -> Iterator[Advice]:
    lines = [
        f"{name} dropped {nic.drops:,.0f} packets a second, and carried {nic.packets:,.0f}"
        for name, nic in activity.nics.items()
        # One that carries nothing is down in the guest, and drops the network's broadcasts.
        if nic.packets and nic.drops >= max(MANY_DROPS, DROPPED_SHARE * nic.packets)
    ]
    if lines:
        yield _measured(
            "dropped-packets",
            0.45,
            "The host drops its packets, mostly when the guest doesn't take them in time.",
            listed(lines),
            "Give the NIC more queues or a longer one, and the vCPUs that serve it more time.",
        )
