"""Limits on a VM. One that is seen to hold it back is measured, and one that isn't ranks low."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from vbench.api import (
    Activity,
    Advice,
    DefinedDisk,
    DefinedNic,
    Definition,
    DiskActivity,
    NicActivity,
    Rule,
    RuleContext,
    counted,
    format_size,
    format_value,
)
from vbench_plugins.rules.advice import Devices, listed, percent, quoted

# Of a limit. A rate over a few seconds is not exact, and TCP keeps below a rate that is policed.
AT_LIMIT = 0.85
# Of the time, for which a quota has to stop the VM to count as a cause.
LEAST_STOPPED = 0.1
# By the end of a limit's name: from here on, few applications would notice it.
GENEROUS = {"iops": 20_000, "bandwidth": 500e6, "bound": 120e6}


class Limits(Rule):
    """Limits on its CPU time, disks, NICs and memory, and a low weight against other guests.

    - `cpu-limit`: it has a quota. That is measured if it, or one of a cgroup above, stops the VM
      for 10% of a watch.
    - `disk-limit`, `nic-limit`: a device has a limit. That is measured if a rate reaches 85% of it
      in any of up to twelve parts of a watch.
    - `host-device-limit`, `memory-limit`: its use of a host's device, or QEMU's memory, is limited.
    - `cpu-weight`: its weight is at most half of the usual one, or of another guest's.
    """

    name = "limits"

    def examine(self, context: RuleContext) -> Iterator[Advice]:
        vm, activity = context.vm, context.activity
        yield from _of_cpu(vm, activity)
        yield from _of_devices("disk", vm.disks, activity.disks if activity else {})
        yield from _of_devices("nic", vm.nics, activity.nics if activity else {})
        if vm.device_limits:
            yield Advice(
                "host-device-limit",
                "Its use of one of the host's block devices is limited.",
                f"<blkiotune> has {vm.device_limits}",
                "Raise or remove that limit, unless it protects other guests.",
                severity="high",
                likelihood=0.85,
            )
        if vm.memory_limit and vm.memory_limit <= (vm.current_memory or vm.memory):
            yield Advice(
                "memory-limit",
                "The host swaps its memory out, or ends it, before the guest has used it all.",
                f"<memtune> allows QEMU {format_size(vm.memory_limit)}, and the guest has"
                f" {format_size(vm.memory)}",
                "Remove that limit. To make it smaller, give the guest less memory.",
                severity="high",
                likelihood=0.9,
            )
        yield from _weight(context)


def _of_cpu(vm: Definition, activity: Activity | None) -> Iterator[Advice]:
    limits, groups = vm.cpu_limits, activity.throttling if activity else ()
    option = "`cpulimit`" if vm.manager == "proxmox" else "the quota in its <cputune>"
    share = min(limits.vcpu or 1, (limits.total or vm.vcpus) / vm.vcpus)
    evidence = f"{option} leaves {counted(vm.vcpus, 'vCPU')} at most {percent(share)} of their time"
    if share >= 1:
        evidence = f"{option} is enough for its vCPUs, but holds QEMU's own threads back"
    suspected = Advice(
        "cpu-limit",
        f"Its CPU time is limited to {limits}.",
        evidence,
        f"Raise or remove {option}, unless it protects other guests.",
        {"tune.limit": None},
        "high" if share <= 0.75 else "medium",
        0.95,
    )
    if stopped := [one for one in groups if one.stopped >= LEAST_STOPPED]:
        worst = max(one.stopped for one in stopped)
        lines = [
            f"the cgroup {one.group}, whose quota is {percent(one.quota)} of a CPU, was stopped for"
            f" {percent(one.stopped)} of the time"
            for one in stopped
        ]
        elsewhere = "Raise or remove the quota of that cgroup, which its definition doesn't set."
        yield replace(
            suspected,
            text=f"Its quota of CPU time stops it for {percent(worst)} of the time.",
            evidence=listed(lines),
            remedy=suspected.remedy if limits else elsewhere,
            severity="high",
            likelihood=0.8 + worst / 5,
            is_measured=True,
        )
    elif limits:
        yield _not_reached(suspected) if groups else suspected


def _not_reached(advice: Advice) -> Advice:
    text = f"{advice.text} It stayed below that while it was watched."
    return replace(advice, text=text, severity="low", likelihood=0.9)


def _given(device: DefinedDisk | DefinedNic) -> dict[str, int]:
    """An activity has a rate of the same name for each."""
    return {key: value for key, value in vars(device.limits).items() if value}


def _of_devices(
    kind: str,
    devices: Devices,
    seen: Mapping[str, DiskActivity | NicActivity],
) -> Iterator[Advice]:
    limited = [device for device in devices if device.limits]
    if not limited:
        return
    is_tight = any(
        value < enough
        for device in limited
        for key, value in _given(device).items()
        for ending, enough in GENEROUS.items()
        if key.endswith(ending)
    )
    suspected = Advice(
        f"{kind}-limit",
        " ".join(f"{device.name} is limited to {device.limits}." for device in limited),
        quoted(limited),
        "Raise or remove the limit, unless it protects other guests.",
        {f"tune.limit-{device.name}": None for device in limited},
        "high" if is_tight else "medium",
        0.9 if kind == "disk" else 0.8,
    )
    reached = [one for device in limited for one in reached_limits(device, seen.get(device.name))]
    if reached:
        yield replace(
            suspected,
            text=f"It runs into a limit. {suspected.text}",
            evidence=listed([line for _, line in reached]),
            severity="high",
            likelihood=0.6 + 0.4 * max(share for share, _ in reached),
            is_measured=True,
        )
    elif all(device.name in seen for device in limited):
        yield _not_reached(suspected)
    else:
        yield suspected


def reached_limits(
    device: DefinedDisk | DefinedNic, seen: DiskActivity | NicActivity | None
) -> Iterator[tuple[float, str]]:
    """For each limit that it was at: the share of the time, and the evidence."""
    if seen is None:
        return
    for key, limit in _given(device).items():
        rates = [getattr(part, key) for part in seen.parts or [seen]]
        if high := [rate for rate in rates if rate >= AT_LIMIT * limit]:
            mean, share = sum(high) / len(high), len(high) / len(rates)
            rate = f"{mean:,.0f} IOPS" if "iops" in key else format_value(mean, "B/s")
            line = f"{device.name} had {rate} for {percent(share)} of the time"
            if isinstance(seen, DiskActivity):
                line += f", and a request took {format_value(seen.latency, 's')}"
            yield share, line


def _weight(context: RuleContext) -> Iterator[Advice]:
    """The usual weight is 100 with cgroups of version 2, and more with version 1."""
    weight = context.vm.cpu_weight
    greatest = max([100, *(other.cpu_weight or 0 for other in context.neighbours)])
    if (weight or 100) <= greatest / 2 and (weight or greatest > 2048):
        yield Advice(
            "cpu-weight",
            "When the host's CPUs are all busy, other guests get them first.",
            f"its weight is {weight or 'the usual one'}, and others have {greatest}",
            "Raise its `cpuunits`." if context.vm.manager == "proxmox" else "Raise its <shares>.",
            likelihood=0.55,
        )
