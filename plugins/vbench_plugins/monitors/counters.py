"""Counters that explain a result. What a machine doesn't have is absent, never zero."""

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence

from vbench.api import Figure, Measurement, Metric, Monitor, MonitorContext, Params, Remark, Span
from vbench_plugins.monitors import proc

EXITS = Metric("kvm_exits", "1/s", "lower")
STEAL = Metric("steal", "fraction", "lower")
FREQUENCY = Metric("frequency", "Hz", "higher")
SHARED = Metric("ksm_pages_sharing", "pages", "higher")
NUMA = {
    name: Metric(name, "1/s", "lower")
    for name in ("numa_miss", "numa_other", "numa_pages_migrated")
}
KSM = "/sys/kernel/mm/ksm/pages_sharing"
FREQUENCIES = "/sys/devices/system/cpu/cpufreq/policy*/scaling_cur_freq"
Results = Iterator[Figure | Remark]


def _steal(machine: str, span: Span) -> Figure:
    spent = proc.cpu_spent(span)
    return Figure(machine, Measurement(STEAL, spent["steal"] / (sum(spent.values()) or 1)))


class Kvm(Monitor[Params]):
    """Each KVM guest's exits, if debugfs is mounted, and its steal time."""

    name = "kvm"
    metrics = (EXITS, STEAL)

    def counters(self, params: Params, context: MonitorContext) -> Mapping[str, Sequence[str]]:
        wanted: dict[str, list[str]] = {}
        for name, guest in context.guests.items():
            host = context.trial.host_of(name)
            if context.facts[host].accelerated and guest.pid:
                wanted.setdefault(host, []).append(f"/sys/kernel/debug/kvm/{guest.pid}-*/exits")
                wanted[name] = ["/proc/stat"]
        return wanted

    def derive(
        self,
        params: Params,
        context: MonitorContext,
        spans: Mapping[str, Span],
        totals: Sequence[Measurement],
    ) -> Results:
        for name in (name for name in context.guests if name in spans):
            yield _steal(name, spans[name])
            host = spans[context.trial.host_of(name)]
            for path in host.before.keys() & host.after.keys():
                if path.startswith(f"/sys/kernel/debug/kvm/{context.guests[name].pid}-"):
                    exits = int(host.after[path]) - int(host.before[path])
                    yield Figure(name, Measurement(EXITS, exits / host.seconds))


class HostState(Monitor[Params]):
    """Each host's NUMA and KSM counters, its CPUs' frequency, and time stolen from it."""

    name = "host"
    metrics = (FREQUENCY, SHARED, STEAL, *NUMA.values())

    def counters(self, params: Params, context: MonitorContext) -> Mapping[str, Sequence[str]]:
        return dict.fromkeys(context.trial.hosts, ("/proc/stat", "/proc/vmstat", KSM, FREQUENCIES))

    def derive(
        self,
        params: Params,
        context: MonitorContext,
        spans: Mapping[str, Span],
        totals: Sequence[Measurement],
    ) -> Results:
        for host, span in spans.items():
            stolen = _steal(host, span)
            yield stolen
            if stolen.measurement.value > 0.05:
                yield Remark(
                    f"{host} is itself a guest, and lost over 5% of its CPU time to its own host."
                )
            before, after = (
                dict(re.findall(r"(\w+) (\d+)", f["/proc/vmstat"]))
                for f in (span.before, span.after)
            )
            for name in (name for name in NUMA if name in after):
                yield Figure(
                    host,
                    Measurement(NUMA[name], (int(after[name]) - int(before[name])) / span.seconds),
                )
            if KSM in span.after:
                yield Figure(host, Measurement(SHARED, float(span.after[KSM])))
            edges = (*span.before.items(), *span.after.items())
            kilohertz = [
                int(text) for path, text in edges if "cpufreq" in path and text.strip().isdigit()
            ]
            if kilohertz:
                yield Figure(host, Measurement(FREQUENCY, 1e3 * statistics.fmean(kilohertz)))
