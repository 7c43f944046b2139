"""What KVM counts of a guest. What a machine doesn't have is absent, never zero."""

from collections.abc import Iterator, Mapping, Sequence

from vbench.api import (
    CounterSource,
    Figure,
    Measurement,
    Metric,
    Monitor,
    MonitorContext,
    Params,
    Remark,
    Span,
)
from vbench_plugins.hypervisors.qemu.threads import kvm_statistics
from vbench_plugins.monitors.counters import STEAL, steal

# By KVM's names. The kinds of exit differ between architectures.
RATES = {
    name: Metric(f"kvm_{name}", "1/s", "lower")
    for name in (
        *("exits", "halt_exits", "io_exits", "mmio_exits", "irq_exits", "irq_window_exits"),
        *("signal_exits", "hypercalls", "insn_emulation", "irq_injections", "wfi_exit_stat"),
    )
}
HITS = Metric("halt_poll_hits", "1/s", "higher")
MISSES = Metric("halt_poll_misses", "1/s", "lower")
# Asking takes a program for each guest, beside the workload.
MOST_ASKED = 4
TIMEOUT = 30.0
DEBUGFS = "/sys/kernel/debug/kvm"


class Kvm(Monitor[Params]):
    """Each KVM guest's exits by kind, halt polling, injected interrupts and steal time.

    All but the steal time are asked of QEMU, for up to four guests that run a tool. That needs
    QEMU 7.1 and Linux 5.14. Otherwise there is only the total of exits, if debugfs is mounted.
    """

    name = "kvm"
    metrics = (*RATES.values(), HITS, MISSES, STEAL)

    def counters(
        self, params: Params, context: MonitorContext
    ) -> Mapping[str, Sequence[str | CounterSource]]:
        wanted: dict[str, list[str | CounterSource]] = {}
        asked = sorted(context.window.machines() & context.guests.keys())[:MOST_ASKED]
        for name, guest in context.guests.items():
            host = context.trial.host_of(name)
            facts = context.facts[host].for_guest(context.trial.guests[name])
            if not facts.accelerated or not guest.pid:
                continue
            wanted[name] = ["/proc/stat"]
            wanted.setdefault(host, []).append(f"{DEBUGFS}/{guest.pid}-*/exits")
            if name in asked and (command := guest.kvm_statistics_command()):
                # QEMU before 7.1 refuses, which must not cost the other counters.
                argv = ["sh", "-c", '"$@" || true', "sh", *command]
                wanted[host].append(CounterSource.command(name, *argv, timeout=TIMEOUT))
        return wanted

    def derive(
        self,
        params: Params,
        context: MonitorContext,
        spans: Mapping[str, Span],
        totals: Sequence[Measurement],
    ) -> Iterator[Figure | Remark]:
        for name in (name for name in context.guests if name in spans):
            yield steal(name, spans[name])
            role = context.trial.host_of(name)
            span = spans[role]
            counts = _from_qemu(name, span) or _from_debugfs(context.guests[name].pid, span)
            for key in (key for key in RATES if key in counts):
                yield Figure(name, Measurement(RATES[key], counts[key] / span.seconds))
            if "halt_attempted_poll" in counts:
                hits = counts["halt_successful_poll"]
                misses = max(0, counts["halt_attempted_poll"] - hits)
                yield Figure(name, Measurement(HITS, hits / span.seconds))
                yield Figure(name, Measurement(MISSES, misses / span.seconds))
            lockdown = context.facts[role].environment.get("lockdown", "[none]")
            if not counts and "[none]" not in lockdown:
                yield Remark(
                    f"KVM's exits are not counted, as the kernel of {role} is locked down."
                )


def _from_qemu(guest: str, span: Span) -> dict[str, int]:
    before, after = (kvm_statistics(texts.get(guest, "")) for texts in (span.before, span.after))
    return {name: after[name] - before[name] for name in after if name in before}


def _from_debugfs(pid: int, span: Span) -> dict[str, int]:
    for path in span.before.keys() & span.after.keys():
        if path.startswith(f"{DEBUGFS}/{pid}-"):
            return {"exits": int(span.after[path]) - int(span.before[path])}
    return {}
