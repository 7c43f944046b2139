"""How the host's scheduler and its interrupts treat a guest's vCPUs."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from vbench.api import (
    Figure,
    Measurement,
    Metric,
    Monitor,
    MonitorContext,
    Params,
    RunningGuest,
    Span,
)
from vbench_plugins.monitors import proc

WAIT = Metric("vcpu_wait", "fraction", "lower")
SWITCHES = Metric("vcpu_switches", "1/s", "lower")
HOST_SWITCHES = Metric("host_switches", "1/s", "lower")
INTERRUPTS = Metric("pinned_interrupts", "1/s", "lower")
TABLE = "/proc/interrupts"


def interrupts_on(cpus: Collection[int], table: str) -> int:
    """A CPU that is offline has no column, and a line such as ERR has only one for all."""
    header, *lines = table.splitlines()
    names = header.split()
    columns = [place for place, name in enumerate(names) if int(name.removeprefix("CPU")) in cpus]
    total = 0
    for line in lines:
        name, _, rest = line.partition(":")
        counts = rest.split()[: len(names)]
        is_whole = len(counts) == len(names) and all(map(str.isdecimal, counts))
        if is_whole and name.strip() not in ("ERR", "MIS"):
            total += sum(int(counts[column]) for column in columns)
    return total


class Scheduling(Monitor[Params]):
    """vCPUs' wait for a CPU, context switches, and interrupts on the CPUs of their pins."""

    name = "scheduling"
    metrics = (WAIT, SWITCHES, HOST_SWITCHES, INTERRUPTS)

    def counters(self, params: Params, context: MonitorContext) -> Mapping[str, Sequence[str]]:
        wanted = {host: {"/proc/stat": None} for host in context.trial.hosts}
        for name, guest in _guests(context).items():
            spec = context.trial.guests[name]
            paths = [f"/proc/{guest.pid}/task/*/{file}" for file in ("stat", "schedstat")]
            wanted[spec.host] |= dict.fromkeys([*paths, TABLE] if spec.vcpu_pins() else paths)
        return {host: list(paths) for host, paths in wanted.items()}

    def derive(
        self,
        params: Params,
        context: MonitorContext,
        spans: Mapping[str, Span],
        totals: Sequence[Measurement],
    ) -> Iterator[Figure]:
        for host, span in spans.items():
            found = [
                re.search(r"^ctxt (\d+)", t["/proc/stat"], re.M) for t in (span.before, span.after)
            ]
            if found[0] and found[1]:
                rate = (int(found[1][1]) - int(found[0][1])) / span.seconds
                yield Figure(host, Measurement(HOST_SWITCHES, rate))
        for name, guest in _guests(context).items():
            spec = context.trial.guests[name]
            span = spans[spec.host]
            if vcpus := list(_of_vcpus(guest, span)):
                waited = sum(nanoseconds for nanoseconds, _ in vcpus) / 1e9 / len(vcpus)
                yield Figure(name, Measurement(WAIT, waited / span.seconds))
                yield Figure(name, Measurement(SWITCHES, sum(n for _, n in vcpus) / span.seconds))
            if spec.vcpu_pins() and span.before.get(TABLE) and span.after.get(TABLE):
                before, after = (
                    interrupts_on(spec.vcpu_pins(), t[TABLE]) for t in (span.before, span.after)
                )
                # Each count wraps at 32 bits.
                yield Figure(name, Measurement(INTERRUPTS, (after - before) % 2**32 / span.seconds))


def _guests(context: MonitorContext) -> dict[str, RunningGuest]:
    working = context.window.machines()
    return {name: guest for name, guest in context.guests.items() if guest.pid and name in working}


def _of_vcpus(guest: RunningGuest, span: Span) -> Iterator[tuple[int, int]]:
    """For each: the nanoseconds that it waited for a CPU, and how often it was given one."""
    for path, text in span.after.items():
        thread = re.fullmatch(rf"/proc/{guest.pid}/task/(\d+)/schedstat", path)
        stat = span.after.get(path.replace("schedstat", "stat")) if thread else None
        if not thread or not stat or path not in span.before:
            continue
        if re.search(guest.thread_pattern("vcpu"), f"{proc.task(stat)[0]} ({thread[1]})"):
            before, after = (list(map(int, one.split())) for one in (span.before[path], text))
            if after[0]:  # a kernel that keeps no such figures gives zeros
                yield after[1] - before[1], after[2] - before[2]
