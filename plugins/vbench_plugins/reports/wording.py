"""Results in words."""

import re
from collections.abc import Iterator
from operator import attrgetter

from vbench.api import (
    AGGREGATE,
    WATTS,
    ClaimResult,
    Evidence,
    Run,
    RunInfo,
    Series,
    Summary,
    describe_point,
    format_change,
    format_value,
    is_energy,
)

TONES = {"better": "good", "reproduced": "good", "worse": "bad", "contradicted": "bad"}
ANSWER_COLUMNS = ["", "variant", "verdict", "change", "95% interval", "CPU cost", "energy"]
# A key or a command, as vbench's own sentences quote one.
QUOTED = re.compile(r"`([^`\n]+)`")
# In each, `{}` is where the tool's case goes, such as "read".
METRICS = {
    "iops": "{} IOPS",
    "transactions": "{} transactions a second",
    "events": "{} events a second",
    "latency_mean": "mean {} latency",
    "latency_p50": "median {} latency",
    "latency_p99": "99th percentile of {} latency",
    "latency_p999": "99.9th percentile of {} latency",
    "latency_max": "longest {} latency",
    "sync_latency_mean": "mean flush latency",
    "sync_latency_p99": "99th percentile of flush latency",
    "elapsed": "{} time to finish",
    "packets": "{} packets a second",
    "boot_time": "boot time",
    "migration_time": "migration time",
    "downtime": "downtime",
    "migration_bytes": "bytes sent",
    "dip": "dip in the rate",
    "stall": "longest stall",
    "snapshot_time": "snapshot time",
    "snapshot_pause": "pause",
    "snapshot_removal_time": "removal time",
    "backup_time": "backup time",
    "backup_bytes": "bytes copied",
    "balloon_time": "balloon time",
    "memory_used": "memory used",
    "memory_swapped": "memory in swap",
    "memory_pressure": "wait for memory",
    "major_faults": "major faults",
    "cpu_per_io": "{} CPU time for each I/O",
    "cpu_per_transaction": "{} CPU time for each transaction",
    "cpu_per_gigabit": "{} CPU time for each gigabit",
    "cpu_busy": "busy CPUs",
    "power": "{} power",
    "energy_per_io": "{} energy for each I/O",
    "energy_per_transaction": "{} energy for each transaction",
    "energy_per_gigabit": "{} energy for each gigabit",
    "kvm_exits": "exits",
    "kvm_irq_injections": "injected interrupts",
    "vcpu_wait": "vCPUs' wait for a CPU",
    "vcpu_switches": "vCPUs' context switches",
    "host_switches": "context switches",
    "pinned_interrupts": "interrupts on the pinned CPUs",
}


def tone(verdict: str) -> str:
    """Also of a verdict on several points, such as "better at 5, the same at 2"."""
    tones = {TONES[word] for word in verdict.split() if word in TONES}
    return tones.pop() if len(tones) == 1 else "plain"


def is_of_power(unit: str) -> bool:
    return unit == WATTS or is_energy(unit)


def own_tunings(info: RunInfo) -> Iterator[str]:
    """Every change is from the baseline, so a reader must know if that was tuned."""
    if info.setup and info.setup.tunings and info.setup.baseline == info.baseline:
        names = ", ".join(info.setup.tunings)
        yield f"The baseline, {info.baseline}, is itself tuned, with {names}."


def has_backquotes(run: Run) -> bool:
    """Whether any name of the user's has one. All backquotes must then stay as they are."""
    kinds = set(map(attrgetter("variant", "workload", "case", "metric"), run.samples))
    names = {text for kind in kinds for text in kind}
    names |= {variant.name for variant in run.info.variants}
    names |= {text for axis, labels in run.info.axes.items() for text in (axis, *labels)}
    return any("`" in name for name in names)


def quantity(series: Series) -> str:
    """Such as "mean read latency". A metric of the user's own keeps its name."""
    template = METRICS.get(series.metric)
    if template is None:
        is_kvm = series.metric.startswith(("kvm_", "halt_poll_"))
        name = series.metric.removeprefix("kvm_").replace("_", " ") if is_kvm else series.metric
        return f"{series.case} {name}".strip()
    before, _, after = template.partition("{}")
    return " ".join(f"{before}{series.case if '{}' in template else ''}{after}".split())


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def in_words(series: Series, summary: Summary) -> str:
    """A heading. It names the workload only where the run has several."""
    text = capitalised(quantity(series))
    if series.machine not in ("", AGGREGATE):
        text += f" on {series.machine}"
    return f"{text} in {series.workload}" if len(summary.headlines) > 1 else text


def figure(claim: ClaimResult, value: float) -> str:
    return format_change(value) if claim.kind == "change" else format_value(value, claim.unit)


def bounds(claim: ClaimResult) -> str:
    ends = (("at least", claim.min), ("at most", claim.max))
    limits = ", ".join(f"{word} {figure(claim, end)}" for word, end in ends if end is not None)
    if claim.over == "each":
        return f"{claim.kind} {limits}"
    points = "any point" if claim.over == "any" else f"{claim.over} points"
    return f"{claim.kind} {limits}, at {points}"


def measured(claim: ClaimResult, one: Evidence) -> str:
    has_cases = any(other.case != one.case for other in claim.evidence)
    where = f"{one.case if has_cases else ''} {describe_point(one.params)}".strip()
    text = figure(claim, one.value)
    if one.low is not None and one.high is not None:
        text += f" ({figure(claim, one.low)} to {figure(claim, one.high)})"
    return f"{where}: {text}" if where else text
