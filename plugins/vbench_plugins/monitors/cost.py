"""What a result costs its hosts in CPU time."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from vbench.api import (
    AGGREGATE,
    Figure,
    Measurement,
    Metric,
    Monitor,
    MonitorContext,
    Params,
    Remark,
    RunningGuest,
    Span,
    Strings,
)
from vbench_plugins.hypervisors.qemu.threads import may_use_vhost
from vbench_plugins.monitors import proc

BUSY = Metric("cpu_busy", "CPUs", "lower")
# For the workload's metric of that name: the cost, and how much of the metric is one unit of work.
COSTS = {
    "iops": (Metric("cpu_per_io", "s/op", "lower"), 1.0),
    "transactions": (Metric("cpu_per_transaction", "s/op", "lower"), 1.0),
    "throughput": (Metric("cpu_per_gigabit", "s/Gbit", "lower"), 1e9),
}
THREAD_PARTS = ("vcpu", "iothread", "vhost")
GUEST_PARTS = (*THREAD_PARTS, "emulator")
# The share of a cost that may be others' work, which can't be told apart in the host's counters.
MOST_OTHER_WORK = 0.1


class CostParams(Params):
    busy: float = 0.25
    """Gives no total cost if others' programs keep more than this many of a host's CPUs busy, and
    that is over a tenth of its work."""
    hosts: Strings = ()
    """Counts only these hosts' CPUs. By default, all."""


def machines(hosts: Sequence[str], context: MonitorContext) -> dict[str, list[str]]:
    """The roles that share each kernel, by the first of them. Their CPUs count once."""
    roles: dict[str, list[str]] = {}
    for role in context.trial.hosts:
        roles.setdefault(context.facts[role].machine or role, []).append(role)
    counted = set(hosts or context.trial.hosts)
    # A total that lacked a Xen host's guests would look like a saving.
    if not all(context.facts[role].guests_are_processes for role in counted & context.facts.keys()):
        return {}
    return {sharing[0]: sharing for sharing in roles.values() if counted.intersection(sharing)}


def has_other_work(host: str, busy: float, params: CostParams, context: MonitorContext) -> bool:
    """Whether others' programs are too large a share of the `busy` CPUs of a host."""
    return context.other_work.get(host, 0) > max(params.busy, MOST_OTHER_WORK * busy)


def has_phases(context: MonitorContext) -> bool:
    """Whether a tool runs its parts one after another. Counters cover only the first."""
    return any(task.job.phases > 1 for task in context.window.tasks())


def work_rates(totals: Sequence[Measurement]) -> dict[str, float]:
    """The units of work in a second, by the name of each metric that counted some."""
    rates = {
        name: sum(one.value for one in totals if one.metric.name == name) / unit
        for name, (_, unit) in COSTS.items()
    }
    return {name: rate for name, rate in rates.items() if rate}


def _guests(roles: Sequence[str], context: MonitorContext) -> list[RunningGuest]:
    return [guest for name, guest in context.guests.items() if context.trial.host_of(name) in roles]


def split(span: Span, guests: Sequence[RunningGuest]) -> dict[str, float]:
    """/proc/stat's busy seconds by part. `other` is the rest, with any tool on the host."""
    spent = proc.cpu_spent(span)
    seconds = dict.fromkeys(GUEST_PARTS, 0.0)
    by_pid = {str(guest.pid): guest for guest in guests}
    for path, text in span.after.items():
        thread = re.fullmatch(r"/proc/(\d+)/task/(\d+)/stat", path)
        if thread and thread[1] in by_pid:
            patterns = {part: by_pid[thread[1]].thread_pattern(part) for part in THREAD_PARTS}
            label = f"{proc.task(text)[0]} ({thread[2]})"
            for part in (part for part in patterns if re.search(patterns[part], label)):
                seconds[part] += proc.task_spent(span, path)
    # From the processes' totals, which keep the time of workers that have come and gone.
    whole = sum(proc.task_spent(span, f"/proc/{guest.pid}/stat") for guest in guests)
    seconds["emulator"] = max(0.0, whole - sum(seconds.values()))
    seconds["vhost"] += sum(
        proc.task_spent(span, f"/proc/{pid}/stat") for g in guests for pid in g.helpers
    )
    interrupts = spent["irq"] + spent["softirq"]
    busy = spent["user"] + spent["nice"] + spent["system"] + interrupts
    of_guests = sum(seconds.values())
    if of_guests > busy:
        # Threads are timed exactly, and /proc/stat is sampled at each tick.
        seconds = {part: own * busy / of_guests for part, own in seconds.items()}
    rest = max(0.0, busy - of_guests)
    # Most kernels also book an interrupt to the thread that it ran in, which then has it already.
    seconds["interrupts"] = min(interrupts, rest)
    return seconds | {"other": rest - seconds["interrupts"]}


def _lacks_vhost(roles: Sequence[str], span: Span, context: MonitorContext) -> bool:
    """Whether a guest that should have a vhost worker has none that can be found."""
    threads = (path.split("/") for path, text in span.after.items() if "(vhost-" in text)
    with_workers = {int(parts[2]) for parts in threads}
    for name, guest in context.guests.items():
        spec = context.trial.guests[name]
        is_expected = spec.host in roles and may_use_vhost(spec, context.facts[spec.host])
        if is_expected and not guest.helpers and guest.pid not in with_workers:
            return True
    return False


class Cost(Monitor[CostParams]):
    """Host CPU for each I/O, transaction or gigabit, split by the threads that spent it."""

    name = "cost"
    params = CostParams
    metrics = (BUSY, *(metric for metric, _ in COSTS.values()))

    def counters(self, params: CostParams, context: MonitorContext) -> Mapping[str, Sequence[str]]:
        return {
            host: [
                "/proc/stat",
                *(f"/proc/{guest.pid}/task/*/stat" for guest in _guests(roles, context)),
                *(
                    f"/proc/{pid}/stat"
                    for g in _guests(roles, context)
                    for pid in (g.pid, *g.helpers)
                ),
            ]
            for host, roles in machines(params.hosts, context).items()
        }

    def derive(
        self,
        params: CostParams,
        context: MonitorContext,
        spans: Mapping[str, Span],
        totals: Sequence[Measurement],
    ) -> Iterator[Figure | Remark]:
        # A migrating guest's threads end on one host and begin on the other, within the window.
        has_parts = not context.trial.migration
        busy: dict[str, dict[str, float]] = {}
        has_total = True
        for host, roles in machines(params.hosts, context).items():
            span = spans[host]
            busy[host] = {
                p: s / span.seconds for p, s in split(span, _guests(roles, context)).items()
            }
            yield Figure(host, Measurement(BUSY, sum(busy[host].values())))
            if _lacks_vhost(roles, span, context):
                yield Remark(
                    f"No vhost thread was found for a guest on {host}, so the cost's `vhost` part"
                    " lacks it. Either QEMU serves its NICs, or their time is under `other`."
                )
            if has_other_work(host, sum(busy[host].values()), params, context):
                has_total = False
                busy[host] = {part: busy[host][part] for part in GUEST_PARTS}
                yield Remark(
                    f"Other programs ran on CPUs of {host} that the trial didn't need. The cost"
                    " would include them, so only the parts of the guests' own threads are given."
                )
        if has_phases(context) or not busy:
            return
        for name, work in work_rates(totals).items():
            metric, _ = COSTS[name]
            if has_total:
                total = sum(sum(parts.values()) for parts in busy.values())
                yield Figure(AGGREGATE, Measurement(metric, total / work))
            # A part is often zero.
            of_part = replace(metric, over_iterations="mean")
            for host, parts in busy.items() if has_parts else ():
                yield from (
                    Figure(host, Measurement(of_part, cpus / work, part))
                    for part, cpus in parts.items()
                )
