"""Measurements: what a parser returns, and what a run stores."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from vbench.model.grouping import grouped
from vbench.model.spec.window import Point
from vbench.model.units import conversion_factor

Better = Literal["higher", "lower"]
Average = Literal["geometric", "mean", "max"]
AGGREGATE = "all"
"""The `machine` of a sample that covers all the machines of a workload."""
WATTS = "W"
"""The unit of power. The answer says so if its best variant draws more or less of it."""
SAMPLE_COLUMNS = (
    *("variant", "iteration", "workload", "case", "machine", "metric"),
    *("value", "unit", "better", "valid", "flags"),
)
"""The columns of samples.csv that precede those of the sweep axes."""


@dataclass(frozen=True)
class Metric:
    """A quantity in its base unit, and how several machines' values make one.

    `over_iterations` says how its iterations make one: by their geometric mean, their ordinary
    mean or their maximum. By default that follows from its name, its unit and its direction.
    """

    name: str
    unit: str
    better: Better
    combine: Literal["sum", "mean", "max"] = "mean"
    over_iterations: Average | None = field(default=None, compare=False)


IOPS = Metric("iops", "1/s", "higher", "sum")
"""Disk operations in a second."""
TRANSACTIONS = Metric("transactions", "1/s", "higher", "sum")
"""Requests that were answered in a second."""
BANDWIDTH = Metric("bandwidth", "B/s", "higher", "sum")
"""Bytes moved in a second, for disks and memory."""
THROUGHPUT = Metric("throughput", "bit/s", "higher", "sum")
"""Bits moved in a second, for networks."""
LATENCY_MEAN = Metric("latency_mean", "s", "lower")
"""The mean time that an operation took."""
LATENCY_P50 = Metric("latency_p50", "s", "lower")
"""The time within which half of the operations ended."""
LATENCY_P99 = Metric("latency_p99", "s", "lower")
"""The time within which 99% of the operations ended."""
LATENCY_P999 = Metric("latency_p999", "s", "lower")
"""The time within which 99.9% of the operations ended."""
LATENCY_MAX = Metric("latency_max", "s", "lower", "max")
"""The longest time that an operation took."""
SYNC_LATENCY_MEAN = Metric("sync_latency_mean", "s", "lower")
"""The mean time that a flush took, such as fdatasync."""
SYNC_LATENCY_P99 = Metric("sync_latency_p99", "s", "lower")
"""The time within which 99% of the flushes ended."""
JITTER = Metric("jitter", "s", "lower")
"""How much the delay of packets varied."""
ELAPSED = Metric("elapsed", "s", "lower", "max")
"""How long a tool took that runs to completion."""
PACKETS = Metric("packets", "1/s", "higher", "sum")
"""Packets that arrived in a second."""
BOOT_TIME = Metric("boot_time", "s", "lower", "max")
"""How long after its trial began to start guests a guest was ready."""
MIGRATION_TIME = Metric("migration_time", "s", "lower", "max")
"""How long a live migration took."""
DOWNTIME = Metric("downtime", "s", "lower", "max")
"""How long a migrating guest ran on neither host."""
MIGRATION_BYTES = Metric("migration_bytes", "B", "lower", "sum")
"""The bytes that a migration sent."""
DIP = Metric("dip", "fraction", "lower")
"""The most work by which a workload fell behind in an action, as a share of that time's work."""
STALL = Metric("stall", "s", "lower", "max")
"""The longest time for which a workload made no progress during an action."""
MIGRATION_METRICS = (MIGRATION_TIME, DOWNTIME, MIGRATION_BYTES, DIP)
"""What a window with a migration measures, beside `STALL` and its workloads' own metrics."""
# What vbench itself gives of each workload, in a window with any action.
ACTION_METRICS = (DIP, STALL)
KNOWN_METRICS = (
    IOPS,
    TRANSACTIONS,
    BANDWIDTH,
    THROUGHPUT,
    LATENCY_MEAN,
    LATENCY_P50,
    LATENCY_P99,
    LATENCY_P999,
    LATENCY_MAX,
    SYNC_LATENCY_MEAN,
    SYNC_LATENCY_P99,
    JITTER,
    ELAPSED,
    PACKETS,
    BOOT_TIME,
    MIGRATION_TIME,
    DOWNTIME,
)
"""The metrics whose unit and direction are known from their names."""
PERCENTILES = {LATENCY_P50: 0.5, LATENCY_P99: 0.99, LATENCY_P999: 0.999}
SYNC_PERCENTILES = {SYNC_LATENCY_P99: 0.99}


@dataclass(frozen=True)
class Measurement:
    """One figure from one tool. `weight` is its share in a mean, such as a count of operations.

    `resolution` is the distance between neighbouring values that the tool can give, such as the
    width of a histogram's bucket. Without it, that is taken from the figures' last digits.
    """

    metric: Metric
    value: float
    case: str = ""
    weight: float = 1.0
    resolution: float = 0.0


Histogram = Mapping[float, int]
"""How many operations took each latency, in seconds."""


@dataclass(frozen=True)
class Buckets:
    """How wide a histogram's buckets are: so many seconds, or such a share of their latency.

    If latencies overflowed the histogram, `end` is the last that it tells apart. A percentile
    beyond that is unknown, and is left out.
    """

    seconds: float = 0.0
    share: float = 0.0
    end: float = math.inf

    def width_at(self, latency: float) -> float:
        """The width of the bucket that holds this latency."""
        return max(self.seconds, self.share * latency)


@dataclass(frozen=True)
class Timeline:
    """A tool's rate as its measurement went on."""

    metric: Metric
    # For each step in order: the seconds into the measurement at which it ended, and its rate.
    points: Sequence[tuple[float, float]]
    # If it knows more finely than its steps tell: the seconds, in order, at which it finished some
    # work. There is one in each `tick` of seconds in which it finished any.
    marks: Sequence[float] = ()
    tick: float = 0.0

    def mean(self, start: float, end: float) -> float | None:
        """The rate between those seconds. None if no step lies there."""
        work = covered = began = 0.0
        for ended, rate in self.points:
            seconds = max(0.0, min(ended, end) - max(began, start))
            work, covered, began = work + rate * seconds, covered + seconds, ended
        return work / covered if covered else None


@dataclass(frozen=True)
class ToolResult:
    """What a parser read. Latency percentiles come from `histograms`, which are by case."""

    measurements: Sequence[Measurement]
    histograms: Mapping[str, Histogram] = field(default_factory=dict)
    notes: Sequence[str] = ()
    # Where one output covers several jobs: each one's own result, which `vbench import` lists.
    parts: Mapping[str, "ToolResult"] = field(default_factory=dict)
    # If the job's context had a `timeline_step`, and the tool can give one.
    timeline: Timeline | None = None
    # Those of `histograms`, which give the percentiles their resolution.
    buckets: Buckets = Buckets()


@dataclass(frozen=True)
class ToolRun:
    """One of the runs in a file. Those with equal `settings` are iterations, and others cases.

    If a tool's formats show different settings, `format` names this run's. A setting that no run
    of a format has is then unknown for those runs, and doesn't set them apart.
    """

    output: str
    settings: Mapping[str, str] = field(default_factory=dict)
    format: str = ""


def is_cost(unit: str) -> bool:
    """CPU seconds for a unit of work."""
    return unit.startswith("s/")


def is_energy(unit: str) -> bool:
    """Joules for a unit of work."""
    return unit.startswith("J/") and unit != "J/s"


def is_for_work(unit: str) -> bool:
    """What a unit of work takes, in CPU time or in energy."""
    return is_cost(unit) or is_energy(unit)


def _words(metric: str) -> list[str]:
    return re.split(r"[\W_]+", metric.lower())


def usual_average(metric: str, unit: str, better: str) -> Average:
    """How the iterations combine of a metric that doesn't say."""
    words = _words(metric)
    if better != "higher" and ("max" in words or "maximum" in words):
        return "max"
    if conversion_factor(unit, "fraction"):
        return "mean"
    is_time = conversion_factor(unit, "s") or is_for_work(unit) or "latency" in words
    # Times and rates of work vary by factors. Anything else may be a count that is often zero.
    return "geometric" if is_time or better == "higher" else "mean"


def is_tail(metric: str) -> bool:
    """Whether its name is that of a maximum, or of a percentile from the 90th on."""
    return any(re.fullmatch(r"max|maximum|p9\d+", word) for word in _words(metric))


def merge_histograms(histograms: Iterable[Histogram]) -> Histogram:
    """One histogram that counts the operations of all of them."""
    total: Counter[float] = Counter()
    for histogram in histograms:
        total.update(histogram)
    return dict(sorted(total.items()))


def percentile(histogram: Histogram, fraction: float) -> float:
    """The least latency that `fraction` of the operations stayed within."""
    rank = fraction * sum(histogram.values())
    seen = 0
    for latency, count in sorted(histogram.items()):
        seen += count
        if count and seen >= rank:
            return latency
    raise ValueError("the histogram is empty")


def combine(results: Sequence[ToolResult]) -> ToolResult:
    """Makes one result of several jobs' or machines'. Percentiles are never averaged."""
    measurements = (one for result in results for one in result.measurements)
    groups = grouped(measurements, lambda one: (one.metric, one.case))
    histograms = {}
    for case in dict.fromkeys(case for result in results for case in result.histograms):
        having = [r for r in results if any(one.case == case for one in r.measurements)]
        if all(case in result.histograms for result in having):
            histograms[case] = merge_histograms(r.histograms[case] for r in having)
    merged = [
        _merge(group)
        for (metric, case), group in groups.items()
        if metric not in PERCENTILES | SYNC_PERCENTILES
        or (len(group) == 1 and case not in histograms)
    ]
    buckets = Buckets()
    if results:
        buckets = replace(results[0].buckets, end=min(result.buckets.end for result in results))
    notes = [note for result in results for note in result.notes]
    for case, histogram in histograms.items():
        ranks = SYNC_PERCENTILES if (SYNC_LATENCY_MEAN, case) in groups else PERCENTILES
        for metric, fraction in ranks.items():
            latency = percentile(histogram, fraction)
            if latency <= buckets.end:
                width = buckets.width_at(latency)
                merged.append(Measurement(metric, latency, case, resolution=width))
            else:
                notes.append(f"{metric.name} lies beyond the histogram's end, and is left out.")
    return ToolResult(merged, histograms, list(dict.fromkeys(notes)), buckets=buckets)


def _merge(group: Sequence[Measurement]) -> Measurement:
    metric, case = group[0].metric, group[0].case
    weight = sum(one.weight for one in group)
    if metric.combine == "mean" and len(group) > 1 and weight:
        value = sum(one.value * one.weight for one in group) / weight
    else:
        value = (sum if metric.combine == "sum" else max)([one.value for one in group])
    resolution = (sum if metric.combine == "sum" else max)([one.resolution for one in group])
    return Measurement(metric, value, case, weight, resolution)


@dataclass(frozen=True, slots=True)
class Sample:
    """One row of samples.csv, and what its metric and its parser said of it."""

    variant: str
    iteration: int
    workload: str
    case: str
    machine: str
    metric: str
    value: float
    unit: str
    better: str
    valid: bool
    params: Point
    over_iterations: Average | None = None
    resolution: float = 0.0
